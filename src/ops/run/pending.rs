//! The observers of an apply that may be tried again without a default.

use std::cell::RefCell;

use crate::exec::{Event, Observer, Report};
use crate::ops::config::denied_defaults::Optional;
use crate::plan::Plan;
use crate::record::ClusterRecord;

/// Holds back the news that a change failed or was skipped, for as long as a second try may overtake it.
pub(super) struct Pending<'a> {
    observer: &'a dyn Observer,
    held: RefCell<Vec<usize>>,
    /// By operation: whether its failure could be a default's.
    may_recover: Vec<bool>,
}

impl<'a> Pending<'a> {
    pub fn new(observer: &'a dyn Observer, plan: &Plan, record: &ClusterRecord) -> Self {
        let steps = plan.operations.iter().map(|operation| &plan.steps[operation.step]);
        let may_recover = steps.map(|step| Optional::behind(step, record).is_some()).collect();
        Self { observer, held: RefCell::default(), may_recover }
    }

    /// Tells how the held changes have ended after all.
    pub fn release(self, report: &Report) {
        let held = self.held.into_inner();
        for (operation, ending) in report.endings.iter().filter(|(operation, _)| held.contains(operation)) {
            self.observer.notify(*operation, ending);
        }
    }
}

impl Observer for Pending<'_> {
    fn notify(&self, operation: usize, event: &Event) {
        match event {
            Event::Skipped => self.held.borrow_mut().push(operation),
            Event::Failed(_) if self.may_recover[operation] => self.held.borrow_mut().push(operation),
            _ => self.observer.notify(operation, event),
        }
    }
}

/// A second try follows a plan that the user's observer does not know.
pub(super) struct Unobserved;

impl Observer for Unobserved {
    fn notify(&self, _: usize, _: &Event) {}
}

//! Runs a plan: a ready queue over its operations, each retried until its time is up.

mod converge;
mod read;
mod retry;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use converge::Doubt;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
pub use read::read;
pub use retry::{Runner, Stop, Timing, Wait};
use tokio::time::Instant;

use crate::graph::{Outputs, TaskGraph};
use crate::plan::{Action, Operation, Plan, Verb};
use crate::resource::{Cloud, FaultClass, Lifecycle, Owner, Status, Wanted};

/// An operation that has started holds its whole spec, even while it waits for its turn.
const STARTED_LIMIT: usize = 256;

/// What happens to an operation.
#[derive(Debug, Clone)]
pub enum Event {
    Started,
    Waiting(Wait),
    Done(Duration),
    /// Access was denied, and the lifecycle allows that.
    Denied(String),
    Failed(String),
    /// It never started: something that it needs failed, or the run was interrupted.
    Skipped,
}

pub trait Observer {
    fn notify(&self, operation: usize, event: &Event);
}

impl<A: Observer, B: Observer> Observer for (&A, &B) {
    fn notify(&self, operation: usize, event: &Event) {
        self.0.notify(operation, event);
        self.1.notify(operation, event);
    }
}

pub struct Execution<'a> {
    pub plan: &'a Plan,
    pub graph: &'a TaskGraph,
    pub owner: &'a Owner,
    /// The shared tasks, which tell a second read where the cluster lives.
    pub surroundings: &'a BTreeMap<&'static str, Vec<Wanted>>,
    pub cloud: &'a dyn Cloud,
    pub runner: &'a Runner,
    pub observer: &'a dyn Observer,
}

pub struct Report {
    /// The last event of each operation that had work to do, by its position.
    pub endings: Vec<(usize, Event)>,
    pub outputs: Outputs,
    /// The operations that failed because access was denied.
    pub denials: Vec<usize>,
}

impl Report {
    pub fn is_complete(&self) -> bool {
        self.endings.iter().all(|(_, ending)| matches!(ending, Event::Done(_) | Event::Denied(_)))
    }
}

/// Whether the operation calls the cloud. An unchanged resource that is not ready yet is waited for.
pub fn has_work(plan: &Plan, operation: &Operation) -> bool {
    let step = &plan.steps[operation.step];
    let is_pending = step.found.as_ref().is_some_and(|found| matches!(found.status, Status::Pending(_)));
    operation.verb == Verb::Remove || step.action.writes() || (is_pending && step.lifecycle == Lifecycle::Sync)
}

impl Execution<'_> {
    pub async fn run(&self) -> Report {
        let operations = &self.plan.operations;
        let mut dependants = vec![Vec::new(); operations.len()];
        for (position, operation) in operations.iter().enumerate() {
            operation.after.iter().for_each(|other| dependants[*other].push(position));
        }
        let mut awaited: Vec<usize> = operations.iter().map(|operation| operation.after.len()).collect();
        let mut endings: Vec<Option<Event>> = vec![None; operations.len()];
        let (outputs, doubts) = (RefCell::new(self.plan.outputs.clone()), RefCell::default());
        let denials = RefCell::default();

        let mut ready: VecDeque<usize> = (0..operations.len()).filter(|position| awaited[*position] == 0).collect();
        let (mut running, room) = (FuturesUnordered::new(), STARTED_LIMIT.max(self.runner.concurrency()));
        loop {
            let admitted = ready.drain(..ready.len().min(room - running.len()));
            running.extend(admitted.map(|position| self.perform(position, &outputs, &doubts, &denials)));
            let Some((position, ending)) = running.next().await else { break };
            if matches!(ending, Event::Done(_) | Event::Denied(_)) {
                for dependant in &dependants[position] {
                    awaited[*dependant] -= 1;
                    if awaited[*dependant] == 0 {
                        ready.push_back(*dependant);
                    }
                }
            }
            endings[position] = Some(ending);
        }
        drop(running);
        let doubts = doubts.into_inner();
        let settle = async |(position, doubt): &(usize, Doubt)| (*position, doubt.remove_twins(self).await);
        for (position, result) in futures::future::join_all(doubts.iter().map(settle)).await {
            if let Err(stop) = result {
                endings[position] = Some(Event::Failed(format!("it is made, but may have a twin: {stop}")));
            }
        }
        let never_started =
            (0..operations.len()).filter(|at| endings[*at].is_none() && has_work(self.plan, &operations[*at]));
        never_started.for_each(|position| self.observer.notify(position, &Event::Skipped));
        let with_work =
            endings.into_iter().enumerate().filter(|(position, _)| has_work(self.plan, &operations[*position]));
        let endings = with_work.map(|(position, ending)| (position, ending.unwrap_or(Event::Skipped))).collect();
        Report { endings, outputs: outputs.into_inner(), denials: denials.into_inner() }
    }

    async fn perform(
        &self,
        position: usize,
        outputs: &RefCell<Outputs>,
        doubts: &RefCell<Vec<(usize, Doubt)>>,
        denials: &RefCell<Vec<usize>>,
    ) -> (usize, Event) {
        let operation = &self.plan.operations[position];
        if !has_work(self.plan, operation) {
            return (position, Event::Done(Duration::ZERO));
        }
        if self.runner.is_interrupted() {
            self.observer.notify(position, &Event::Skipped);
            return (position, Event::Skipped);
        }
        let (step, started) = (&self.plan.steps[operation.step], Instant::now());
        self.observer.notify(position, &Event::Started);
        let on_wait = |wait| self.observer.notify(position, &Event::Waiting(wait));
        // Boxed, so that the many operations with nothing to do stay small.
        let result = match (operation.verb, &step.found) {
            // A value that was not known at planning has turned out as it was, so the resource is its own replacement.
            (Verb::Remove, Some(found))
                if step.action == Action::Replace
                    && outputs.borrow().known(&step.id, "id") == Some(found.id().into()) =>
            {
                Ok(())
            }
            (Verb::Remove, Some(found)) => {
                let delete = async || self.cloud.delete(found).await;
                Box::pin(self.runner.retry_past_lag(step.schema.service, delete, on_wait)).await
            }
            _ => Box::pin(converge::run(self, operation, outputs, on_wait))
                .await
                .map(|doubt| doubts.borrow_mut().extend(doubt.map(|doubt| (position, doubt)))),
        };
        let ending = match result {
            Ok(()) => Event::Done(started.elapsed()),
            Err(Stop::Interrupted) => Event::Skipped,
            Err(Stop::Fault(fault))
                if fault.class == FaultClass::Denied && step.lifecycle == Lifecycle::WarnIfInsufficientAccess =>
            {
                Event::Denied(fault.message)
            }
            Err(Stop::Fault(fault)) if fault.class == FaultClass::Denied => {
                denials.borrow_mut().push(position);
                Event::Failed(Stop::Fault(fault).to_string())
            }
            Err(stop) => Event::Failed(stop.to_string()),
        };
        self.observer.notify(position, &ending);
        (position, ending)
    }
}

#[cfg(test)]
mod tests;

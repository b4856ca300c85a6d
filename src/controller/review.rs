//! The controller as a workflow's frontend: it holds back what needs approval, and keeps the object's status true.

use std::cell::Cell;
use std::time::Duration;

use super::gate::{self, Gate};
use super::queue::Next;
use super::source::{Object, Removal};
use super::status::{Approval, Stage};
use super::tracker::Tracker;
use super::verdict::{Step, Verdict};
use crate::diag::Diagnostics;
use crate::exec::{Observer, Report};
use crate::names::count;
use crate::ops::run::Run;
use crate::ops::workflow::{Converged, Frontend, Review};
use crate::plan::{Action, Plan};
use crate::spec::Autonomy;
use crate::store::Store;

pub struct Reviewer<'a> {
    pub store: &'a Store,
    pub tell: &'a dyn Fn(&str),
    pub object: &'a Object,
    pub tracker: &'a Tracker,
    /// How long the spec must still stand before it is believed to ask for a deletion.
    pub doubt: Option<Duration>,
    /// For a delete, how the object has left its source.
    pub removal: Option<Removal>,
    /// For an update that goes on without some of its changes, the verdict that says why.
    pub wait: Cell<Option<Verdict>>,
}

impl Reviewer<'_> {
    /// What the run must leave out, and the verdict that says why.
    async fn gate(&self, run: &Run<'_>, allowed: &Autonomy) -> Step<(Gate, Option<Verdict>)> {
        let name = &self.object.name;
        let gate = Gate::of(run, allowed);
        if gate.changes.is_empty() {
            self.drop_approval().await?;
            return Ok((gate, None));
        }
        let token = self.tracker.ask(&gate.changes).token;
        let stored = Approval::load(self.store, name).await?.filter(|approval| approval.token == token);
        let annotated = self.object.approval.as_ref().filter(|given| **given == token).map(|_| "its annotation".into());
        let listed = gate.changes.join(", ");
        let Some(author) = stored.map(|approval| approval.author).or(annotated) else {
            let changes = if listed.len() < 500 { listed } else { format!("make {} changes", gate.changes.len()) };
            let message =
                format!("waits for approval to {changes}; give it with: prov controller approve {name} {token}");
            return Ok((gate, Some(Verdict::pending(message))));
        };
        if run.options().applying {
            (self.tell)(&format!("{name}: approved by {author}: {listed}"));
        }
        Ok((Gate::default(), None))
    }

    pub async fn drop_approval(&self) -> Step<()> {
        if self.tracker.stop_asking() {
            Approval::remove(self.store, &self.object.name).await?;
        }
        Ok(())
    }

    async fn review_update(&self, run: &Run<'_>) -> Step<Review> {
        let allowed = &run.desired().configuration.settings.autonomy;
        let doubted = if self.doubt.is_some() { gate::removals(run) } else { Vec::new() };
        // This is the second plan, and nothing that needs approval may be left in it.
        if run.desired().is_held() {
            if !doubted.is_empty() || !Gate::of(run, allowed).changes.is_empty() {
                return Err(Verdict::new(Stage::Pending, "the cloud changed while it was read", Next::Retry));
            }
            return Ok(Review::GoOn);
        }
        if let Some(doubt) = self.doubt.filter(|_| !doubted.is_empty()) {
            let message =
                format!("waits for its folder to stay valid and its file as it is, to {}", doubted.join(", "));
            return Err(Verdict::new(Stage::Pending, message, Next::After(doubt)));
        }
        let (gate, wait) = self.gate(run, allowed).await?;
        self.tracker.observe(run, &gate);
        let review = if wait.is_some() { Review::Hold(gate.tasks(&run.plan().steps)) } else { Review::GoOn };
        self.wait.set(wait);
        Ok(review)
    }

    /// A delete goes on whole or not at all.
    async fn review_delete(&self, run: &Run<'_>, removal: Removal) -> Step<Review> {
        let mut spec = run.desired().configuration.settings.autonomy.clone();
        if let Some(leave) = self.tracker.status().leave {
            leave.narrow(&mut spec);
        }
        let allowed = match removal {
            _ if spec.paused && removal != Removal::Asked => return Err(Verdict::pending("paused")),
            Removal::Asked => Autonomy { allow_destructive_changes: true, ..spec },
            Removal::Inferred => spec,
            Removal::Doubtful => Autonomy::default(),
        };
        let (gate, wait) = self.gate(run, &allowed).await?;
        self.tracker.observe(run, &gate);
        wait.map_or(Ok(Review::GoOn), Err)
    }
}

impl Frontend for Reviewer<'_> {
    type Error = Verdict;

    fn note(&self, text: &str) {
        (self.tell)(&format!("{}: {text}", self.object.name));
    }

    fn warn(&self, diagnostics: &Diagnostics) {
        diagnostics.iter().for_each(|diagnostic| self.note(&diagnostic.to_string().replace(char::is_control, " ")));
    }

    async fn review(&self, run: &Run<'_>) -> Step<Review> {
        match self.removal {
            Some(removal) => self.review_delete(run, removal).await,
            None => self.review_update(run).await,
        }
    }

    fn follow(&self, plan: &Plan) -> Box<dyn Observer + '_> {
        let changes = plan.steps.iter().filter(|step| step.action.writes()).count();
        if changes > 0 {
            self.tracker.set_stage(Stage::InProgress, &format!("making {}", count(changes, "change")));
        }
        for step in plan.steps.iter().filter(|step| matches!(step.action, Action::Delete | Action::Replace)) {
            let id = step.found.as_ref().map(|found| found.id().escape_debug().to_string()).unwrap_or_default();
            self.note(&format!("will {} `{}` ({id})", step.action.name(), step.id));
        }
        Box::new(self.tracker.follow(plan))
    }

    fn applied(&self, _: &Plan, report: &Report) {
        self.tracker.learn_ids(&report.outputs);
    }

    fn converged(&self, _: &Converged<'_>) -> Step<()> {
        Ok(())
    }
}

//! Going without a default whose permissions the credentials lack.
//!
//! A policy that an earlier release printed lacks the permissions of later defaults. The run then goes without such a
//! default. That leaves the tasks of earlier phases alone: the other teams' resources must stay as they made them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use super::run::SECOND_LOOK;
use super::{Draft, Failure, Run};
use crate::diag::{Diagnostic, Diagnostics};
use crate::exec::{Event, Observer, Report};
use crate::plan::{Action, Goal, Inventory, Plan, Step};
use crate::spec::{Defaults, KopsDefault, Spec};
use crate::store::ClusterRecord;
use crate::value::{Map, Value, field};

/// The kinds that only the termination handler's queue needs.
const QUEUE_KINDS: [&str; 2] = ["aws.queue", "aws.event_rule"];
const ROLE_TASK: &str = "service_account_role/aws-node-termination-handler.kube-system";
const QUEUE_TASK: &str = "termination_queue";

/// A default that needs permissions of its own.
#[derive(Clone, Copy)]
struct Optional {
    default: KopsDefault,
    /// What a cluster that is denied it goes without.
    loss: &'static str,
}

const BASTION_BALANCER: Optional = Optional {
    default: KopsDefault::BastionLoadBalancer,
    loss: "the bastion's load balancer, so only your own network can reach it",
};
const HANDLER_QUEUE: Optional = Optional {
    default: KopsDefault::TerminationHandler,
    loss: "the termination handler's queue, so scale-in does not drain nodes",
};
const HANDLER_ROLE: Optional = Optional {
    default: KopsDefault::TerminationHandlerRole,
    loss: "the termination handler's role and queue, so scale-in does not drain nodes",
};
const GROUP_METRICS: Optional =
    Optional { default: KopsDefault::GroupMetrics, loss: "the Auto Scaling groups' CloudWatch metrics" };
const OPTIONAL: [Optional; 4] = [BASTION_BALANCER, HANDLER_QUEUE, HANDLER_ROLE, GROUP_METRICS];

impl Optional {
    /// The default that may be why this step's write is denied.
    fn behind(step: &Step, record: &ClusterRecord) -> Option<Self> {
        let was_built = record.last_applied.contains_key(&step.id);
        let key = step.id.split('/').nth(1);
        match step.schema.kind {
            "aws.autoscaling_group" => Some(GROUP_METRICS),
            _ if was_built => None,
            _ if step.id == ROLE_TASK => Some(HANDLER_ROLE),
            kind if QUEUE_KINDS.contains(&kind) => Some(HANDLER_QUEUE),
            "aws.load_balancer"
            | "aws.listener"
            | "aws.target_group"
            | "gce.address"
            | "gce.health_check"
            | "gce.backend_service"
            | "gce.forwarding_rule"
                if matches!(key, Some("bastion" | "ssh")) =>
            {
                Some(BASTION_BALANCER)
            }
            _ => None,
        }
    }

    /// Notes that the cluster goes without the default. Returns whether it had it until now.
    fn deny(self, record: &mut ClusterRecord, spec: &Spec) -> bool {
        let is_new = spec.cluster.defaults.contains(&self.default) && record.denied_defaults.insert(self.default);
        if is_new && matches!(self.default, KopsDefault::TerminationHandler | KopsDefault::TerminationHandlerRole) {
            // An earlier phase has noted their names, and a run reads every resource whose name it has.
            record.locators.retain(|locator| !QUEUE_KINDS.contains(&locator.kind.as_str()));
        }
        is_new
    }

    fn warning(self, cluster: &str) -> Diagnostic {
        let advice = format!("`prov upgrade cluster {cluster} --only-defaults --yes` has the next update try again");
        Diagnostic::warning(format!("access is denied to a default, and the cluster goes without {}", self.loss))
            .help(format!("grant what `prov toolbox iam-policy` prints now; {advice}"))
    }
}

/// Goes without the defaults that need permissions of their own, for a policy that has no room for those.
pub fn leave_out_optional(draft: &mut Draft) -> Result<(), Diagnostics> {
    if let Some(spec) = &draft.configuration.spec {
        for optional in OPTIONAL {
            optional.deny(&mut draft.record, spec);
        }
    }
    draft.configuration.follow(&draft.record)
}

/// One warning for each default that the cluster would have, and was denied.
pub(super) fn warnings(record: &ClusterRecord, spec: &Spec) -> Diagnostics {
    let missed = &record.denied_defaults & &spec.cluster.defaults;
    let mut warnings = Diagnostics::default();
    for optional in OPTIONAL.iter().filter(|optional| missed.contains(&optional.default)) {
        warnings.push(optional.warning(&record.name));
    }
    warnings
}

/// The models' `groups`, less the metrics that only a denied default asked for.
pub(super) fn groups_without(denied: &Defaults, spec: &Spec, resolved: &Map) -> Value {
    if !denied.contains(&KopsDefault::GroupMetrics) {
        return field(resolved, "groups").clone();
    }
    let mut groups = spec.groups.clone();
    for group in groups.iter_mut().filter(|group| group.prov.enabled_metrics == spec.cluster.prov.enabled_metrics) {
        group.prov.enabled_metrics = None;
    }
    Value::of(&groups)
}

impl Run<'_> {
    /// Returns whether the cluster had the default until now.
    fn go_without(&mut self, optional: Optional) -> bool {
        self.configuration.spec.as_ref().is_some_and(|spec| optional.deny(&mut self.record, spec))
    }

    /// The ids of the steps that make what only a default asks for. The apply can do without them.
    pub(super) fn optional_steps(&self) -> BTreeSet<&str> {
        let Some(spec) = &self.configuration.spec else { return BTreeSet::new() };
        let is_optional = |step: &&Step| match Optional::behind(step, &self.record) {
            // Only the metrics can be left out, and not the group.
            Some(Optional { default: KopsDefault::GroupMetrics, .. }) | None => false,
            Some(Optional { default, .. }) => step.action == Action::Create && spec.cluster.defaults.contains(&default),
        };
        self.plan.steps.iter().filter(is_optional).map(|step| step.id.as_str()).collect()
    }

    /// Returns whether the queue is given up. One that has been built never is, just because a run cannot read it.
    pub(super) fn go_without_unreadable_queue(&mut self, inventory: &Inventory) -> bool {
        let is_unreadable = QUEUE_KINDS.iter().any(|kind| inventory.denied.contains_key(kind));
        is_unreadable && !self.record.last_applied.contains_key(QUEUE_TASK) && self.go_without(HANDLER_QUEUE)
    }

    /// Carries out the plan. If a write that only a default asks for is denied, it tries again without that default.
    pub async fn apply(&mut self, observer: &dyn Observer) -> Result<Report, Failure> {
        let pending = Pending::new(observer, &self.plan, &self.record);
        let mut report = self.apply_plan(&pending).await?;
        let finished = self.finish_without_denied_defaults(&mut report).await;
        pending.release(&report);
        finished.map(|()| report)
    }

    /// Rewrites the report if the second try succeeds. Otherwise the defaults were not the cause, and are kept.
    async fn finish_without_denied_defaults(&mut self, report: &mut Report) -> Result<(), Failure> {
        let step_of = |operation: &usize| &self.plan.steps[self.plan.operations[*operation].step];
        let suspects: Option<Vec<Optional>> =
            report.denials.iter().map(|operation| Optional::behind(step_of(operation), &self.record)).collect();
        let (denied_before, locators) = (self.record.denied_defaults.clone(), self.record.locators.clone());
        let has_queue = report.endings.iter().any(|(operation, ending)| {
            let step = step_of(operation);
            QUEUE_KINDS.contains(&step.schema.kind) && (step.found.is_some() || matches!(ending, Event::Done(_)))
        });
        let mut suspects = suspects.filter(|_| self.options.goal == Goal::Converge).unwrap_or_default();
        suspects.retain(|optional| self.go_without(*optional));
        let Some(first) = suspects.first() else { return Ok(()) };

        if has_queue {
            // The second try must find what the first has made, to delete it.
            self.record.locators.clone_from(&locators);
        }
        let shown = self.plan.clone();
        let second = self.apply_again().await;
        let outputs = std::mem::replace(&mut self.plan, shown).outputs;
        if !second.as_ref().is_ok_and(Report::is_complete) {
            self.record.denied_defaults = denied_before;
            self.record.locators.extend(locators);
            return Ok(self.store.save(&mut self.record).await?);
        }
        self.plan.outputs = outputs;
        for (operation, ending) in &mut report.endings {
            let step = &self.plan.steps[self.plan.operations[*operation].step];
            let is_gone = self.configuration.graph.position(&step.id).is_none() && step.action != Action::Delete;
            if is_gone || report.denials.contains(operation) {
                let optional = Optional::behind(step, &self.record).unwrap_or(*first);
                let Diagnostic { message, help, .. } = optional.warning(&self.record.name);
                *ending = Event::Denied(format!("{message}; {help}"));
            } else if !matches!(ending, Event::Done(_) | Event::Denied(_)) {
                *ending = Event::Done(Duration::ZERO);
            }
        }
        Ok(())
    }

    async fn apply_again(&mut self) -> Result<Report, Failure> {
        self.configuration.follow(&self.record)?;
        self.replan_after(Duration::ZERO).await?;
        if self.is_surprised() {
            self.replan_after(SECOND_LOOK).await?;
        }
        Box::pin(self.apply(&Unobserved)).await
    }
}

/// Holds back the news that a change failed or was skipped, for as long as a second try may overtake it.
struct Pending<'a> {
    observer: &'a dyn Observer,
    held: RefCell<Vec<usize>>,
    /// By operation: whether its failure could be a default's.
    may_recover: Vec<bool>,
}

impl<'a> Pending<'a> {
    fn new(observer: &'a dyn Observer, plan: &Plan, record: &ClusterRecord) -> Self {
        let steps = plan.operations.iter().map(|operation| &plan.steps[operation.step]);
        let may_recover = steps.map(|step| Optional::behind(step, record).is_some()).collect();
        Self { observer, held: RefCell::default(), may_recover }
    }

    /// Tells how the held changes have ended after all.
    fn release(self, report: &Report) {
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
struct Unobserved;

impl Observer for Unobserved {
    fn notify(&self, _: usize, _: &Event) {}
}

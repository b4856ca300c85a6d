//! kops's defaults in a run: those that a stored cluster has yet to accept, and those that its credentials are denied.
//!
//! A policy that an earlier release printed lacks the permissions of later defaults. The run then goes without such a
//! default. That leaves the tasks of earlier phases alone: the other teams' resources must stay as they made them.

use std::cell::RefCell;

use super::Draft;
use crate::diag::{Diagnostic, Diagnostics};
use crate::exec::{Event, Observer, Report};
use crate::plan::{Inventory, Plan, Step};
use crate::spec::{self, Defaults, KopsDefault, Manifest, Spec};
use crate::store::ClusterRecord;
use crate::value::{Map, Value, field};

/// The kinds that only the termination handler's queue needs.
const QUEUE_KINDS: [&str; 2] = ["aws.queue", "aws.event_rule"];
const ROLE_TASK: &str = "service_account_role/aws-node-termination-handler.kube-system";
const QUEUE_TASK: &str = "termination_queue";

/// The defaults that would change the cluster, and that it has not accepted or was denied.
pub fn proposals(record: &ClusterRecord) -> Result<Defaults, Diagnostics> {
    let manifests: Vec<Manifest> = super::stored_manifests(record, &[])?;
    let (manifests, _) = super::imports::bind(record, &manifests)?;
    let effective =
        spec::resolve(&manifests, &record.allocations, false, &mut Diagnostics::default())?.cluster.defaults;
    Ok(&effective - &(&record.defaults - &record.denied_defaults))
}

pub fn accept_all(record: &mut ClusterRecord) {
    record.defaults = KopsDefault::all();
    record.denied_defaults.clear();
}

/// Goes without the defaults that need permissions of their own, for a policy that has no room for those.
pub fn leave_out_optional(draft: &mut Draft) -> Result<(), Diagnostics> {
    use KopsDefault::*;
    for default in [TerminationHandler, TerminationHandlerRole, GroupMetrics, BastionLoadBalancer] {
        if let Some(spec) = &draft.configuration.spec {
            deny(&mut draft.record, spec, default);
        }
    }
    draft.configuration.follow(&draft.record)
}

pub(super) fn warning(default: KopsDefault, cluster: &str) -> Diagnostic {
    let lacking = match default {
        KopsDefault::TerminationHandler => "the termination handler's queue, so scale-in does not drain nodes",
        KopsDefault::TerminationHandlerRole => {
            "the termination handler's role and queue, so scale-in does not drain nodes"
        }
        KopsDefault::BastionLoadBalancer => "the bastion's load balancer, so only your own network can reach it",
        _ => "the Auto Scaling groups' CloudWatch metrics",
    };
    let advice = format!("`prov upgrade cluster {cluster} --only-defaults --yes` has the next update try again");
    Diagnostic::warning(format!("access is denied to a default, and the cluster goes without {lacking}"))
        .help(format!("grant what `prov toolbox iam-policy` prints now; {advice}"))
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

/// Notes that the cluster goes without a default. Returns whether that is new.
pub(super) fn deny(record: &mut ClusterRecord, spec: &Spec, default: KopsDefault) -> bool {
    let is_new = spec.cluster.defaults.contains(&default) && record.denied_defaults.insert(default);
    if is_new && matches!(default, KopsDefault::TerminationHandler | KopsDefault::TerminationHandlerRole) {
        // An earlier phase has noted their names, and a run reads every resource whose name it has.
        record.locators.retain(|locator| !QUEUE_KINDS.contains(&locator.kind.as_str()));
    }
    is_new
}

/// Whether the queue cannot even be read. One that has been built is never given up for that.
pub(super) fn is_queue_denied(record: &ClusterRecord, inventory: &Inventory) -> bool {
    QUEUE_KINDS.iter().any(|kind| inventory.denied.contains_key(kind)) && !record.last_applied.contains_key(QUEUE_TASK)
}

/// The default that may be why this step's write was denied.
pub(super) fn behind(step: &Step, record: &ClusterRecord) -> Option<KopsDefault> {
    let was_built = record.last_applied.contains_key(&step.id);
    let key = step.id.split('/').nth(1);
    match step.schema.kind {
        "aws.autoscaling_group" => Some(KopsDefault::GroupMetrics),
        _ if was_built => None,
        _ if step.id == ROLE_TASK => Some(KopsDefault::TerminationHandlerRole),
        kind if QUEUE_KINDS.contains(&kind) => Some(KopsDefault::TerminationHandler),
        "aws.load_balancer"
        | "aws.listener"
        | "aws.target_group"
        | "gce.address"
        | "gce.health_check"
        | "gce.backend_service"
        | "gce.forwarding_rule"
            if matches!(key, Some("bastion" | "ssh")) =>
        {
            Some(KopsDefault::BastionLoadBalancer)
        }
        _ => None,
    }
}

/// Holds back the news that a change failed or was skipped, for as long as a second try may overtake it.
pub(super) struct Pending<'a> {
    observer: &'a dyn Observer,
    held: RefCell<Vec<usize>>,
    /// By operation: whether its failure could be a default's.
    may_recover: Vec<bool>,
}

impl<'a> Pending<'a> {
    pub(super) fn new(observer: &'a dyn Observer, plan: &Plan, record: &ClusterRecord) -> Self {
        let may_recover = plan.operations.iter().map(|operation| behind(&plan.steps[operation.step], record).is_some());
        Self { observer, held: RefCell::default(), may_recover: may_recover.collect() }
    }

    /// Tells how the held changes have ended after all.
    pub(super) fn release(self, report: &Report) {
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

//! Warns of the changes to a running cluster's addons that can cut its pods off.

use crate::diag::{Diagnostic, Diagnostics};
use crate::plan::{Action, Plan};
use crate::spec::ClusterSpec;
use crate::store::ClusterRecord;

/// Every cluster has this addon, so one that has it already is running.
const BOOTSTRAP: &str = "addon/node-bootstrap";

pub(super) fn warnings(plan: &Plan, cluster: &ClusterSpec, record: &ClusterRecord) -> Diagnostics {
    let has = |action: Action, is_meant: &dyn Fn(&str) -> bool| {
        plan.steps.iter().any(|step| step.action == action && step.id.strip_prefix("addon/").is_some_and(is_meant))
    };
    let is_running = plan.steps.iter().any(|step| step.id == BOOTSTRAP && step.found.is_some());
    let mut warnings = Diagnostics::default();
    if is_running && has(Action::Create, &|name| name == "pod-network") {
        let warning = Diagnostic::warning("this installs a pod network, over any that you have installed yourself");
        warnings.push(warning.help("to keep your own, write `networking: {cni: {}}`"));
    }
    if has(Action::Delete, &|name| name == "node-local-dns") {
        let warning = Diagnostic::warning("this removes NodeLocal DNS, and the pods that ask it will resolve no name");
        warnings.push(warning.help("first set `kubelet.clusterDNS` to the DNS service's address, and roll"));
    }
    if cluster.karpenter.enabled && has(Action::Delete, &|name| name == "node-termination-handler") {
        let message = "this removes the termination handler, so spot interruptions and scale-in will not drain nodes";
        let help = "a cluster with Karpenter has none by default; `nodeTerminationHandler: {enabled: true}` keeps it";
        warnings.push(Diagnostic::warning(message).help(help));
    }
    // Charts came with the first defaults, so only a cluster that has accepted none can have such a control plane.
    let may_lack_charts = record.defaults.is_empty();
    if may_lack_charts && has(Action::Create, &|name| name.starts_with("chart-")) && has(Action::Delete, &|_| true) {
        let message = "a control plane from before prov had charts would prune the old addon and not install the chart";
        warnings.push(Diagnostic::warning(message).help("if it has not been rolled since, roll it first"));
    }
    warnings
}

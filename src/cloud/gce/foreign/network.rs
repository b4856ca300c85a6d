//! The firewall rules and routes of a network that neither Kubernetes nor Google has made.

use super::Handle;
use crate::cloud::gce::kind::prelude::*;
use crate::value::Value;

/// How the descriptions of the cloud controller's rules start, and those of the ingress controller's.
const CONTROLLERS_DESCRIPTIONS: [&str; 3] = ["{\"kubernetes.io/", "{\"networking.gke.io/", "GCE L7 firewall rule"];

/// It may be for another cluster, if the network is a stack's. A rule for health checks can lack a description.
fn is_from_kubernetes(rule: &Json) -> bool {
    let (name, description) = (rule["name"].text(), rule["description"].text());
    // A load balancer's name is `a` and the id of its Service.
    let is_of_balancer = name.get(..32).is_some_and(|start| start.chars().all(|c| c.is_ascii_hexdigit()));
    let is_for_checks = name.ends_with("-hc") && (name.starts_with("k8s-") || is_of_balancer);
    CONTROLLERS_DESCRIPTIONS.iter().any(|start| description.starts_with(start))
        || (description.is_empty() && is_for_checks)
}

/// What some of a resource's lists hold, or `all` if they are empty.
fn listed(resource: &Json, lists: &[&str]) -> String {
    let items: Vec<String> = lists.iter().flat_map(|list| resource[*list].texts()).collect();
    if items.is_empty() { "all".to_owned() } else { items.join(", ") }
}

/// The rule as an addition to its network, unless Kubernetes has made it.
pub fn firewall_rule(rule: &Json) -> Option<Addition> {
    if is_from_kubernetes(rule) {
        return None;
    }
    let (verb, entries) =
        if rule["denied"].is_null() { ("allows", &rule["allowed"]) } else { ("denies", &rule["denied"]) };
    let traffic = entries.list().iter().map(|entry| {
        format!("{} {}", entry["IPProtocol"].text(), entry["ports"].texts().join(",")).trim_end().to_owned()
    });
    let traffic = traffic.collect::<Vec<_>>().join(" and ");
    let flow = if rule["direction"] == "EGRESS" {
        format!("egress {traffic} to {}", listed(rule, &["destinationRanges"]))
    } else {
        format!("ingress {traffic} from {}", listed(rule, &["sourceRanges", "sourceTags", "sourceServiceAccounts"]))
    };
    let targets = listed(rule, &["targetTags", "targetServiceAccounts"]);
    let state = if rule["disabled"] == true { " (disabled)" } else { "" };
    let name = rule["name"].text();
    Some(Addition::whole(&format!("firewall rule `{name}`, which {verb} {flow} for {targets} instances{state}")))
}

/// Google routes each subnet and what is peered by itself, and gives a new network a route to the internet.
fn is_from_google(route: &Json) -> bool {
    let is_derived = ["nextHopNetwork", "nextHopPeering", "nextHopHub"].iter().any(|hop| !route[*hop].is_null());
    let is_default = route["name"].text().starts_with("default-route-") && !route["nextHopGateway"].is_null();
    is_derived || is_default
}

pub async fn routes(gce: &Gce, network: &str) -> Outcome<Vec<Addition>> {
    let mut routes = gce.items(&format!("projects/{}/global/routes", project_of(network))).await?;
    routes.retain(|route| {
        let is_for_pods = route["description"] == "k8s-node-route" && !route["nextHopInstance"].is_null();
        route["network"].path() == network && !is_for_pods && !is_from_google(route)
    });
    let addition = |route: &Json| {
        let hop = route.as_object().into_iter().flatten().find(|(key, _)| key.starts_with("nextHop"));
        let hop = hop.map(|(_, hop)| hop.name()).unwrap_or_default();
        let what = format!("route `{}` to {} through {hop}", route["name"].text(), route["destRange"].text());
        Addition::new(&what, Value::of(&Handle::Route(route["selfLink"].path())))
    };
    Ok(routes.iter().map(addition).collect())
}

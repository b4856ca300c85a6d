//! On GCE, `prov.flowLogs` and `prov.vpcEndpoints` are settings of each subnet.

use crate::diag::suggest;
use crate::spec::resolve::Report;
use crate::spec::{ClusterSpec, FlowLogs, GCE_FLOW_LOG_INTERVALS, TrafficType};

const API_DOMAIN: &str = ".googleapis.com";
/// The APIs that clusters commonly call. Any other goes by its whole name, so that one of AWS's is not taken for one.
const APIS: [&str; 16] = [
    "all-apis",
    "artifactregistry",
    "cloudkms",
    "cloudresourcemanager",
    "compute",
    "container",
    "containerregistry",
    "dns",
    "iam",
    "iamcredentials",
    "logging",
    "monitoring",
    "pubsub",
    "secretmanager",
    "storage",
    "sts",
];

pub fn resolve(cluster: &mut ClusterSpec, report: &mut Report<'_>) {
    report.warn_if_blank("flowLogs");
    if let Some(logs) = &mut cluster.prov.flow_logs {
        resolve_flow_logs(logs, report);
    }
    for (position, endpoint) in cluster.prov.vpc_endpoints.iter().enumerate() {
        let (path, service) = (format!("prov.vpcEndpoints.{position}.service"), endpoint.service.as_str());
        if service.is_empty() {
            report.missing(&path, "storage");
        } else if !APIS.contains(&service) && !service.ends_with(API_DOMAIN) {
            let help = format!("{}; write any other as NAME{API_DOMAIN}", suggest(service, APIS));
            report.error(&path, format!("`{service}` is not an API that Private Google Access reaches"), help);
        }
    }
}

/// The interval becomes a number of seconds.
fn resolve_flow_logs(logs: &mut FlowLogs, report: &mut Report<'_>) {
    if logs.traffic_type.is_some_and(|traffic| traffic != TrafficType::All) {
        let message = "on GCE, `trafficType` cannot choose what the flow logs hold";
        report.unsupported("prov.flowLogs.trafficType", message, "remove it", "all traffic is sampled");
    }
    let interval = logs.interval.get_or_insert_with(|| GCE_FLOW_LOG_INTERVALS[0].to_string());
    let seconds = interval.parse().ok().or_else(|| Some(humantime::parse_duration(interval).ok()?.as_secs_f64()));
    match GCE_FLOW_LOG_INTERVALS.into_iter().find(|known| Some(f64::from(*known)) == seconds) {
        Some(seconds) => *interval = seconds.to_string(),
        None => {
            let help = "use 5s, 30s, 1m, 5m, 10m or 15m";
            report.error("prov.flowLogs.interval", format!("GCE has no interval of `{interval}`"), help);
        }
    }
}

//! Where a VPC's flow logs go on AWS, and what they hold.

use super::Report;
use crate::spec::FlowLogs;
use crate::spec::resolve::report::is_dns_name;

const PATH: &str = "prov.flowLogs";

/// It is spelt out, so that a flow log goes back to it when `format` leaves the manifest.
const DEFAULT_FORMAT: &str = "${version} ${account-id} ${interface-id} ${srcaddr} ${dstaddr} ${srcport} ${dstport} \
    ${protocol} ${packets} ${bytes} ${start} ${end} ${action} ${log-status}";

pub fn resolve(logs: &mut FlowLogs, report: &mut Report<'_>) {
    resolve_destination(logs, report);
    logs.traffic_type.get_or_insert_default();
    logs.format = Some(resolve_format(logs.format.as_deref().unwrap_or(DEFAULT_FORMAT), report));

    let interval = logs.interval.get_or_insert_with(|| "10m".to_owned());
    let seconds = interval.parse().ok().or_else(|| Some(humantime::parse_duration(interval).ok()?.as_secs()));
    match seconds {
        Some(60) => *interval = "1m".to_owned(),
        Some(600) => *interval = "10m".to_owned(),
        _ => report.error(&format!("{PATH}.interval"), format!("AWS has no interval of `{interval}`"), "use 1m or 10m"),
    }
}

fn resolve_destination(logs: &mut FlowLogs, report: &mut Report<'_>) {
    let (group_path, role_path) = (format!("{PATH}.logGroup"), format!("{PATH}.role"));
    match (&mut logs.bucket, &logs.log_group) {
        (None, None) => {
            let help = "name an S3 bucket, as in `flowLogs: s3://my-logs/vpc`, or give `logGroup` and `role`";
            report.error(PATH, "`flowLogs` does not say where the logs go", help);
        }
        (Some(_), Some(_)) => {
            report.error(&group_path, "a flow log has one destination", "keep `bucket` or `logGroup`")
        }
        (Some(bucket), None) => {
            resolve_bucket(bucket, report);
            if logs.role.is_some() {
                report.error(&role_path, "AWS writes to a bucket without a role", "remove `role`");
            }
        }
        (None, Some(group)) => {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-/.#".contains(c);
            if group.len() > 512 || !group.chars().all(is_allowed) {
                let help = "give its name, not its ARN: up to 512 letters, digits and `_-/.#`";
                report.error(&group_path, format!("`{group}` is not the name of a log group"), help);
            }
            match &logs.role {
                Some(role) => report.arn(&role_path, role, "iam", "role"),
                None => report.missing(&role_path, "arn:aws:iam::123456789012:role/flow-logs"),
            }
        }
    }
}

/// Leaves `BUCKET` or `BUCKET/FOLDER/`, so that all ways to write one place are the same flow log. A VPC can log only
/// to its own partition, which the model adds.
fn resolve_bucket(given: &mut String, report: &mut Report<'_>) {
    let path = format!("{PATH}.bucket");
    let place = match given.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", _, "s3", "", "", place] => place,
        ["arn", _, "logs", ..] => {
            let help = "write `flowLogs: {logGroup: NAME, role: ARN}`";
            return report.error(&path, "a log group needs a role that writes to it", help);
        }
        _ => given.strip_prefix("s3://").unwrap_or(given),
    };
    let (bucket, folder) = place.split_once('/').unwrap_or((place, ""));
    if !(3..=63).contains(&bucket.len()) || !is_dns_name(bucket) {
        let help = "write its name, s3://BUCKET/FOLDER or arn:aws:s3:::BUCKET/FOLDER";
        return report.error(&path, format!("`{given}` is not an S3 bucket"), help);
    }
    if folder.split('/').any(|part| part == "AWSLogs") {
        return report.error(&path, "AWS adds the folder `AWSLogs` itself, and refuses it here", "leave it out");
    }
    *given = match folder.trim_matches('/') {
        "" => bucket.to_owned(),
        folder => format!("{bucket}/{folder}/"),
    };
}

/// AWS adds fields often, so only their form is checked. They may stand on several lines.
fn resolve_format(format: &str, report: &mut Report<'_>) -> String {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let is_field = |word: &str| word.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).is_some_and(is_name);
    let words: Vec<&str> = format.split_whitespace().collect();
    if words.is_empty() || !words.iter().all(|word| is_field(word)) {
        let help = "write fields with spaces between them, like ${srcaddr} ${dstaddr}";
        report.error(&format!("{PATH}.format"), format!("`{}` is not a format of flow logs", format.trim()), help);
    }
    words.join(" ")
}

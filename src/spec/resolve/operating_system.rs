//! Whether a group's image can run prov's boot script and agent, as far as its name tells.

use super::report::Report;
use crate::spec::{GroupRole, GroupSpec};

/// These lack Python, a package manager or a writable /usr/local. Each is a word of an image's name.
const UNABLE: [&str; 6] = ["bottlerocket", "coreos", "cos", "flatcar", "talos", "windows"];

/// These have a Python older than 3.10, or a curl that cannot sign requests. Each is a part of an image's name.
const TOO_OLD: [&str; 19] = [
    "al2023",
    "amzn2",
    "bionic",
    "bullseye",
    "buster",
    "centos",
    "debian-10",
    "debian-11",
    "focal",
    "jessie",
    "rhel-8",
    "rhel-9",
    "rocky-8",
    "rocky-9",
    "rocky-linux-8",
    "rocky-linux-9",
    "stretch",
    "ubuntu-2004",
    "ubuntu/server/20.04",
];

const ADVICE: &str = "use Ubuntu 24.04, which is the default";

pub fn check_group(group: &GroupSpec, report: &mut Report<'_>) {
    // A bastion runs no agent.
    if group.is(GroupRole::Bastion) {
        return;
    }
    let image = group.image.as_deref().unwrap_or_default().to_lowercase();
    let mut words = image.split(|c: char| !c.is_ascii_alphanumeric());
    if let Some(system) = words.find(|word| UNABLE.contains(word)) {
        let message = format!("prov's agent cannot run on this image ({system}), so no node of this group would join");
        report.unsupported("image", message, ADVICE, "its instances start and never join");
    } else if let Some(system) = TOO_OLD.iter().find(|part| image.contains(*part)) {
        let message =
            format!("this image ({system}) is too old for prov's agent, so nodes of this group will not join");
        report.warning("image", message, format!("they need Python 3.10 and curl 7.75; {ADVICE}"));
    }
}

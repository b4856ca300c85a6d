//! The machine types that a zone offers.

use std::collections::BTreeSet;

use crate::cloud::gce::kind::prelude::*;

pub const ACTIONS: [&str; 2] = ["compute.machineTypes.get", "compute.machineTypes.list"];

fn collection(gce: &Gce, zone: &str) -> String {
    format!("projects/{}/zones/{zone}/machineTypes", gce.project)
}

/// Each is asked for by itself, since no list holds the custom types.
pub async fn offered(gce: &Gce, zone: &str, wanted: &[&str]) -> Outcome<BTreeSet<String>> {
    let mut offered = BTreeSet::new();
    for name in wanted {
        if gce.fetch(&format!("{}/{name}", collection(gce, zone))).await.or_absent()?.is_some() {
            offered.insert((*name).to_owned());
        }
    }
    Ok(offered)
}

pub async fn all(gce: &Gce, zone: &str) -> Outcome<BTreeSet<String>> {
    Ok(gce.items(&collection(gce, zone)).await?.iter().map(|listed| listed["name"].text()).collect())
}

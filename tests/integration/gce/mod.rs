//! The real binary against the fake of Google Cloud in `tests/gce_fake`.

mod encryption;
mod faults;
mod kills;
mod kinds;
mod manifests;
mod rights;
mod rolls;
mod sharing;
mod stacks;
mod storage;
mod terraform;

use crate::support::*;

/// The pauses that let a real cluster settle have nothing to wait for here.
const ROLL: &str =
    "--yes --cloudonly --control-plane-interval 0s --node-interval 0s --bastion-interval 0s --validate-count 1";

/// With records in the zone `example.com`, and a bastion behind a balancer of its own.
fn varied() -> Manifest {
    let mut manifest = Manifest::on_gce();
    manifest.spec["topology"] =
        json!({"dns": {"type": "Public"}, "bastion": {"bastionPublicName": "bastion.example.com"}});
    manifest.spec["cloudLabels"] = json!({"team": "platform"});
    manifest.add_subnet(json!({"name": "utility", "region": "us-east1", "type": "Utility", "cidr": "10.0.2.0/24"}));
    manifest.groups["bastions"] = json!({"role": "Bastion", "minSize": 1, "maxSize": 1, "zones": ["us-east1-b"]});
    manifest
}

//! The seam between a roll and a cloud.

use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::resource::Outcome;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MachineState {
    Starting,
    Running,
    Stopping,
}

#[derive(Debug, Clone)]
pub struct Machine {
    pub id: String,
    pub state: MachineState,
    pub zone: String,
    pub machine_type: String,
    pub version: Option<String>,
    /// A roll has taken it out of its group, which has started another in its place.
    pub is_detached: bool,
    /// How it differs from what its group launches now.
    pub differences: Vec<String>,
    /// Why the cloud has failed to start it.
    pub obstacle: Option<String>,
}

/// A group as the cloud has it.
#[derive(Debug, Clone, Default)]
pub struct Pool {
    /// As the manifest calls it.
    pub name: String,
    pub id: String,
    /// How many machines it is meant to have now.
    pub size: usize,
    /// Of the Kubernetes that it launches.
    pub version: Option<String>,
    pub machines: Vec<Machine>,
    /// The out-of-date machines that wait to be put into service, as in a warm pool.
    pub stale_spares: Vec<String>,
    /// In Unix seconds, by the ids of the machines for which the cloud tells.
    pub launch_times: BTreeMap<String, u64>,
}

/// A group's last try to start a machine that has failed.
#[derive(Debug, serde::Serialize)]
pub struct FailedLaunch {
    /// In Unix seconds.
    pub time: u64,
    pub cause: String,
}

/// Where a cluster has been applied.
#[derive(Debug, Clone, Default)]
pub struct Home {
    pub account: String,
    /// The bucket, and the folder in it that machines write to.
    pub state_folder: String,
    /// It is being taken over from kops, whose machines are all out of date.
    pub may_have_kops_machines: bool,
}

/// Among a machine's differences, it stands for all that its boot configuration holds.
pub const USER_DATA: &str = "user_data";

/// The user data of a group's machines.
#[derive(Debug, Default)]
pub struct Launched {
    /// What the group launches now.
    pub current: String,
    /// By id. It lacks the machines for which the cloud no longer tells.
    pub by_machine: BTreeMap<String, String>,
}

/// Every write may be repeated. No method retries or sleeps.
#[async_trait]
pub trait Fleet: Sync {
    async fn pools(&self) -> Outcome<Vec<Pool>>;

    /// The groups whose instances Karpenter has launched, which no roll replaces. `stamps` has, for each group, a hash of
    /// what it launches now.
    async fn karpenter_pools(&self, _stamps: &BTreeMap<String, String>) -> Outcome<Vec<Pool>> {
        Ok(Vec::new())
    }

    async fn user_data(&self, pool: &Pool) -> Outcome<Launched>;

    /// The image that the group launches, if it is known to be gone.
    async fn withdrawn_image(&self, _pool: &Pool) -> Outcome<Option<String>> {
        Ok(None)
    }

    /// For a cloud whose machines keep their reports in the cluster's bucket.
    fn set_home(&mut self, _home: &Home) {}

    /// What the machine has written of itself, if anything. Nothing in it has been checked.
    async fn report(&self, machine: &Machine) -> Outcome<Option<String>>;

    /// The end of the machine's serial console output. It is empty if the cloud has none.
    async fn console(&self, machine: &Machine) -> Outcome<String>;

    /// The group's last failure to start a machine, unless it is too old to say anything of the present.
    async fn failed_launch(&self, pool: &Pool) -> Outcome<Option<FailedLaunch>>;

    /// Has the group start another machine, while this one runs on.
    async fn detach(&self, pool: &Pool, machine: &str) -> Outcome;

    /// The group starts another in its place, unless it is detached or a spare, or the group `shrinks`.
    async fn terminate(&self, pool: &Pool, machine: &str, shrinks: bool) -> Outcome;

    /// With no size, the group keeps its machines.
    async fn resize(&self, pool: &Pool, minimum: usize, size: Option<usize>) -> Outcome;
}

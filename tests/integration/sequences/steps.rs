//! One run of the binary on one cluster, and how the next is chosen.

use std::fmt;

use fastrand::Rng;

use super::NAMES;
use super::config::{Config, Edit};
use super::model::Cluster;
use super::site::Site;
use crate::support::*;

/// Each denies the writes whose IAM action holds it.
const DENIALS: [&str; 9] =
    [":Create", ":Delete", "autoscaling:", "autoscaling:Create", "ec2:", "SecurityGroup", "Volume", "iam:", "s3:"];

pub enum Command {
    Update(Vec<Edit>),
    Rollback(u64),
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    Denied(&'static str),
    /// The fault proxy's throttling, errors and lost answers, with this seed.
    Faults(u16),
}

pub struct Step {
    pub command: Command,
    /// What the command is to bring about.
    pub config: Config,
    pub phase: Option<&'static str>,
    pub prunes: bool,
    pub allows_data_loss: bool,
    pub trouble: Option<Trouble>,
}

pub struct Outcome {
    pub ran: Ran,
    /// Whether the step made a call that was denied.
    pub met_denial: bool,
}

impl Outcome {
    pub fn is_success(&self) -> bool {
        self.ran.code == 0
    }
}

fn one_in(times: u8, luck: &mut Rng) -> bool {
    luck.u8(0..times) == 0
}

fn choose_trouble(luck: &mut Rng) -> Trouble {
    if one_in(4, luck) { Trouble::Faults(luck.u16(..)) } else { Trouble::Denied(luck.choice(DENIALS).unwrap()) }
}

impl Step {
    fn plain(command: Command, config: Config) -> Self {
        Self { command, config, phase: None, prunes: false, allows_data_loss: false, trouble: None }
    }

    pub fn create(cluster: &Cluster, luck: &mut Rng) -> Self {
        let trouble = one_in(6, luck).then(|| choose_trouble(luck));
        Self { trouble, ..Self::plain(Command::Update(Vec::new()), cluster.config.clone()) }
    }

    pub fn change(cluster: &Cluster, luck: &mut Rng) -> Self {
        let mut step = if cluster.revisions.len() > 1 && one_in(3, luck) {
            let earlier = cluster.revisions.iter().rev().skip(1);
            let (number, config) = luck.choice(earlier).unwrap();
            Self::plain(Command::Rollback(*number), config.clone())
        } else {
            Self::edit(cluster, luck)
        };
        step.prunes = !one_in(3, luck);
        step.allows_data_loss = luck.bool();
        step.trouble = one_in(3, luck).then(|| choose_trouble(luck));
        step
    }

    /// A run costs the same however much it changes, so it gets several edits.
    fn edit(cluster: &Cluster, luck: &mut Rng) -> Self {
        let mut config = cluster.config.clone();
        let mut edits = Vec::new();
        for _ in 0..luck.u8(1..=3) {
            let edit = config.choose_edit(luck);
            // The model must know which version the control plane booted with.
            if cluster.was_built || !matches!(edit, Edit::Version(_)) {
                config.apply(edit);
                edits.push(edit);
            }
        }
        let phase = one_in(4, luck).then(|| luck.choice(["iam", "network", "cluster"]).unwrap());
        Self { phase, ..Self::plain(Command::Update(edits), config) }
    }

    /// Only the first try at a delete may meet trouble, so that the second must end it.
    pub fn delete(cluster: &Cluster, luck: &mut Rng) -> Self {
        let trouble = (!cluster.is_being_deleted && one_in(5, luck)).then(|| choose_trouble(luck));
        Self { trouble, ..Self::plain(Command::Delete, cluster.config.clone()) }
    }

    pub fn is_delete(&self) -> bool {
        matches!(self.command, Command::Delete)
    }

    pub fn covers(&self, phase: &str) -> bool {
        self.phase.is_none_or(|own| own == phase)
    }

    fn flags(&self) -> String {
        let phase = self.phase.map(|phase| format!("--phase {phase}"));
        let flags =
            [phase.as_deref(), self.prunes.then_some("--prune"), self.allows_data_loss.then_some("--allow-data-loss")];
        Vec::from_iter(flags.into_iter().flatten()).join(" ")
    }

    pub fn run(&self, world: &World, site: &Site, cluster: usize) -> Outcome {
        let name = NAMES[cluster];
        world.write("cluster.yaml", &self.config.manifest(site, cluster).yaml());
        let words = match self.command {
            Command::Update(_) => "update cluster -f cluster.yaml".to_owned(),
            Command::Rollback(number) => format!("rollback cluster {name} --to-revision {number}"),
            Command::Delete => format!("delete cluster {name}"),
        };
        let trouble = self.trouble;
        let is_denied = move |call: &Call| matches!(trouble, Some(Trouble::Denied(part)) if call.is_write() && call.action.contains(part));
        world.proxy.intercept(move |call| is_denied(call).then_some(Reply::DENIED));
        if let Some(Trouble::Faults(seed)) = trouble {
            world.set_weather(json!({"seed": seed, "faulty": 0.1}));
        }
        let limits = "--max-task-duration 2m --wait-after-all-tasks-failed 1s";
        let ran = world.prov(&format!("{words} {} --yes {limits}", self.flags()));
        world.proxy.intercept(|_| None);
        world.set_weather(json!({}));
        Outcome { met_denial: ran.calls.iter().any(is_denied), ran }
    }

    /// The preview of the manifest that was last run, with this step's flags.
    pub fn preview_again(&self, world: &World) -> Ran {
        world.prov(&format!("update cluster -f cluster.yaml {} --detailed-exitcode", self.flags()))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.command {
            Command::Update(edits) => write!(f, "update {edits:?}")?,
            Command::Rollback(number) => write!(f, "rollback to {number}")?,
            Command::Delete => write!(f, "delete")?,
        }
        write!(f, " {}", self.flags())?;
        self.trouble.map_or(Ok(()), |trouble| write!(f, " with {trouble:?}"))
    }
}

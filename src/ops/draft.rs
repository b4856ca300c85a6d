//! A run's input, checked and expanded, before the cloud is read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::providers::{Clients, Connections};
use super::revisions::Motive;
use super::{Configuration, Customization, Failure, Identity, stored_manifests};
use crate::cloud::Connection;
use crate::diag::{Diagnostic, Diagnostics, suggest};
use crate::exec::{Runner, Timing};
use crate::names::{quoted, subject};
use crate::plan::{Consent, Goal, Policy};
use crate::resource::{Lifecycle, Phase};
use crate::spec::{GroupRole, GroupSpec, Manifest, ManifestKind};
use crate::store::ClusterRecord;

/// How long the first call may keep failing. It shows wrong endpoints and credentials, which time does not cure.
const FIRST_CONTACT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct RunOptions {
    pub goal: Goal,
    pub phases: BTreeSet<Phase>,
    pub applying: bool,
    pub overrides: BTreeMap<String, Lifecycle>,
    pub consent: Consent,
    pub timing: Timing,
    pub customization: Customization,
    pub identity: Identity,
    pub motive: Motive,
    /// Workers keep their settings, so that the control plane can go first.
    pub holds_workers: bool,
    pub connections: Connections,
    pub interrupt: CancellationToken,
}

pub struct Draft {
    pub record: ClusterRecord,
    pub configuration: Configuration,
    pub policy: Policy,
}

impl Draft {
    pub fn new(mut record: ClusterRecord, given: &[Manifest], options: &RunOptions) -> Result<Self, Diagnostics> {
        let (configuration, policy) = configure(&mut record, given, options)?;
        let help = if record.is_stack() {
            "put the old region back; another needs a new stack"
        } else {
            "put the old zones back; another region needs a new cluster"
        };
        let region = &configuration.settings.site.region;
        check_pin(record.region.get_or_insert_with(|| region.clone()), region, "region", help)?;
        Ok(Self { record, configuration, policy })
    }

    /// Fails if a stack whose outputs it takes has none yet.
    pub fn check_stacks(&self) -> Result<(), Diagnostic> {
        self.configuration.awaited.first().map_or(Ok(()), |stack| {
            let error = Diagnostic::error(format!("{} has not been applied, or is being deleted", quoted(stack)));
            Err(error.help(format!("run `prov update {} --yes`, with the same --state", subject(stack))))
        })
    }

    /// The tasks of the instance groups other than those with these names and roles. An empty list chooses all.
    pub fn tasks_of_other_groups(&self, names: &[String], roles: &[GroupRole]) -> Result<Vec<String>, Diagnostic> {
        let known = || self.configuration.spec.iter().flat_map(|spec| &spec.groups).map(|group| group.name.as_str());
        if let Some(unknown) = names.iter().find(|name| !known().any(|known| known == *name)) {
            let message = format!("cluster `{}` has no instance group `{unknown}`", self.record.name);
            return Err(Diagnostic::error(message).help(suggest(unknown, known())));
        }
        let is_other = |group: &GroupSpec| {
            let has_name = names.is_empty() || names.contains(&group.name);
            let has_role = roles.is_empty() || roles.iter().any(|role| group.is(*role));
            !(has_name && has_role)
        };
        Ok(group_tasks(&self.configuration, is_other).collect())
    }

    /// Pins a new cluster to the account of the credentials. Returns whether it was new.
    pub(super) async fn learn_account(&mut self, clients: &Clients, options: &RunOptions) -> Result<bool, Failure> {
        let is_new = self.record.account.is_none();
        if is_new {
            self.configuration.expand(Some(self.record.account.insert(account(clients, options).await?)))?;
        }
        Ok(is_new)
    }
}

async fn account(clients: &Clients, options: &RunOptions) -> Result<String, Failure> {
    let timing = Timing { max_task_duration: FIRST_CONTACT.min(options.timing.max_task_duration), ..options.timing };
    let runner = Runner::new(timing, options.interrupt.clone());
    let ask = async |cloud: &dyn Connection| runner.retry("account", async || cloud.account().await, drop).await;
    let accounts = BTreeSet::from_iter(futures::future::try_join_all(clients.all().map(ask)).await?);
    let listed = Vec::from_iter(accounts).join(" and ");
    if listed.contains(' ') {
        let message = format!("this run's roles are in the accounts {listed}, but a cluster is in one");
        return Err(Diagnostic::error(message).help("correct `spec.prov.roles`").into());
    }
    Ok(listed)
}

pub(super) async fn check_account(
    record: &ClusterRecord,
    clients: &Clients,
    options: &RunOptions,
) -> Result<(), Failure> {
    let (pinned, current) = (record.account.as_deref().unwrap_or_default(), account(clients, options).await?);
    Ok(check_pin(pinned, &current, "account", "use credentials for the cluster's account")?)
}

/// Holds the run to the account and region that the cluster was first applied in.
fn check_pin(pinned: &str, current: &str, what: &str, help: &str) -> Result<(), Diagnostic> {
    let message = || format!("the cluster is in the {what} {pinned}, but this run is in {current}");
    if pinned == current { Ok(()) } else { Err(Diagnostic::error(message()).help(help)) }
}

/// The tasks that are keyed by the name of a chosen group, and that decide what its machines run.
fn group_tasks(
    Configuration { spec, graph, .. }: &Configuration,
    is_chosen: impl Fn(&GroupSpec) -> bool,
) -> impl Iterator<Item = String> {
    let is_of_group = move |id: &str| {
        spec.iter()
            .flat_map(|spec| &spec.groups)
            .any(|group| is_chosen(group) && id.rsplit('/').next() == Some(&group.name))
    };
    let mut open: Vec<usize> = graph
        .tasks()
        .enumerate()
        .filter(|(_, task)| task.schema.runs_machines && is_of_group(&task.id))
        .map(|(at, _)| at)
        .collect();
    std::iter::from_fn(move || {
        let position = open.pop()?;
        let is_held = |at: &usize| {
            let task = graph.task(*at);
            task.phase == Phase::Cluster
                && !task.shared
                && is_of_group(&task.id)
                && !task.id.starts_with("role_secrets/")
        };
        open.extend(graph.dependencies(position).filter(is_held));
        Some(graph.task(position).id.clone())
    })
}

/// With `--prune`, the groups that left the manifest are no part of this run.
pub(super) fn configure(
    record: &mut ClusterRecord,
    given: &[Manifest],
    options: &RunOptions,
) -> Result<(Configuration, Policy), Diagnostics> {
    let mut manifests = stored_manifests(record, given)?;
    let mut notes = Diagnostics::default();
    for left in record.manifests.iter().filter(|stored| stored.left) {
        if options.consent.prune || options.goal == Goal::Destroy {
            manifests.retain(|manifest| (manifest.kind, &manifest.name) != (left.kind, &left.name));
        } else {
            let (what, along) = if left.kind == ManifestKind::InstanceGroup {
                ("instance group", " and its machines")
            } else {
                ("SSH key", "")
            };
            let message = format!("{what} `{}` left the manifest, and is kept as it was", left.name);
            notes.push(Diagnostic::warning(message).help(format!("--prune deletes it{along}")));
        }
    }
    let mut configuration = Configuration::new(record, &manifests, &options.customization).map_err(|mut errors| {
        errors.append(notes.clone());
        errors
    })?;
    configuration.warnings.append(notes);

    let (mut overrides, mut problems) = (configuration.overrides.clone(), Diagnostics::default());
    for (_, message) in overrides.extend(&options.overrides, &configuration.catalog, &configuration.graph) {
        problems.push(Diagnostic::error(format!("--lifecycle-overrides: {message}")));
    }
    problems.check()?;
    if options.holds_workers {
        overrides.set(group_tasks(&configuration, |group| group.is(GroupRole::Node)), Lifecycle::Ignore);
    }
    Ok((configuration, Policy { phases: options.phases.clone(), overrides, applying: options.applying, only: None }))
}

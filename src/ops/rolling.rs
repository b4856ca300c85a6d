//! One roll of a stored cluster: which machines, in which order, and what is noted of it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::access::ClientOptions;
use super::{Failure, Identity, access, karpenter, revisions, versions};
use crate::cloud::Connection;
use crate::diag::{Diagnostic, Diagnostics, suggest};
use crate::exec::{Runner, Timing};
use crate::k8s::nodes::Nodes;
use crate::roll::{self, Ask, Pace, Pool, Prompt, Roll, RollError, Target};
use crate::spec::{GroupRole, GroupSpec, Strategy};
use crate::store::{ClusterRecord, Store, UnfinishedRoll};

/// Of the certificate that a roll signs for itself. It is never written down.
const CERTIFICATE_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// With nothing chosen, it is every machine that is out of date.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub groups: Vec<String>,
    pub roles: Vec<GroupRole>,
    /// Also the machines that are current.
    pub force: bool,
    /// This machine alone.
    pub machine: Option<String>,
    /// Whether that machine's replacement starts before it goes, whatever its group's `maxSurge` says.
    pub surge: Option<bool>,
}

#[derive(Debug, Clone)]
pub struct RollOptions {
    pub cloud_only: bool,
    pub client: ClientOptions,
    pub pace: Pace,
    /// Asks after each machine whether to go on.
    pub ask: Option<Ask>,
}

pub struct Survey {
    pub record: ClusterRecord,
    pub targets: Vec<Target>,
    /// The chosen groups whose instances are Karpenter's to replace.
    pub left_to_karpenter: Vec<Target>,
    /// The control plane's groups, chosen or not.
    pub slots: Vec<Pool>,
    slot_names: Vec<String>,
    selection: Selection,
    /// Of every group, chosen or not.
    machines: BTreeSet<String>,
    cloud: Arc<dyn Connection>,
    runner: Runner,
}

impl Selection {
    fn takes(&self, group: &GroupSpec) -> bool {
        (self.groups.is_empty() || self.groups.contains(&group.name))
            && (self.roles.is_empty() || self.roles.iter().any(|role| group.is(*role)))
    }

    /// `--force` chooses once: a run that goes on with an unfinished roll does not choose the new machines.
    fn forced(&self, pool: &Pool, record: &ClusterRecord) -> BTreeSet<String> {
        let earlier = record.roll.as_ref().and_then(|roll| roll.forced.get(&pool.name)).cloned();
        let chosen = pool
            .living()
            .map(|machine| machine.id.clone())
            .filter(|id| self.force || self.machine.as_ref() == Some(id));
        earlier.filter(|_| self.force).unwrap_or_else(|| chosen.collect())
    }
}

impl Survey {
    /// Reads the cloud. It writes nothing.
    pub async fn take(
        record: ClusterRecord,
        selection: Selection,
        identity: &Identity,
        writes: bool,
        interrupt: &CancellationToken,
    ) -> Result<Self, Failure> {
        access::output(&record, "server")?;
        let spec = super::stored_spec(&record)?;
        let groups = &spec.groups;
        if let Some(unknown) = selection.groups.iter().find(|name| groups.iter().all(|group| group.name != **name)) {
            let help = suggest(unknown, groups.iter().map(|group| group.name.as_str()));
            return Err(Diagnostic::error(format!("cluster `{}` has no instance group `{unknown}`", record.name))
                .help(help)
                .into());
        }
        let cloud = access::connect(&record, access::role(&record, identity, writes).as_deref()).await?;
        let runner = Runner::new(Timing::default(), interrupt.clone());
        let pools = runner.retry_past_lag("machines", async || cloud.fleet(record.owner()).pools().await, drop).await?;
        let pool_of = |group: &GroupSpec| pools.iter().find(|pool| pool.name == group.name).cloned();
        let slots = || groups.iter().filter(|group| group.is(GroupRole::ControlPlane));
        let targets = groups.iter().filter(|group| selection.takes(group)).filter_map(|group| {
            let pool = pool_of(group)?;
            let forced = selection.forced(&pool, &record);
            let mut target = Target::new(group.clone(), pool, &forced);
            if let Some(only) = &selection.machine {
                target.doomed.retain(|(id, _)| id == only);
                (target.spec.prov.strategy, target.spec.rolling_update.drain_and_terminate) = (Strategy::Rolling, None);
                // A control-plane machine never surges, since its replacement needs its etcd volumes.
                if let Some(surges) = selection.surge
                    && !group.is(GroupRole::ControlPlane)
                {
                    target.spec.rolling_update.max_surge = Some(u8::from(surges).to_string());
                }
            }
            (selection.machine.is_none() || !target.doomed.is_empty()).then_some(target)
        });
        let mut targets: Vec<Target> = targets.collect();
        targets.sort_by_key(|target| roll::rank(&target.spec));
        let (slot_names, slots) =
            (slots().map(|group| group.name.clone()).collect(), slots().filter_map(pool_of).collect());
        let machines = pools.iter().flat_map(Pool::living).map(|machine| machine.id.clone()).collect();
        let mut left_to_karpenter = karpenter::targets(&*cloud, &record, &spec, &runner).await?;
        left_to_karpenter.retain(|target| selection.takes(&target.spec));
        Ok(Self { record, targets, left_to_karpenter, slots, slot_names, selection, machines, cloud, runner })
    }

    /// The versions of Kubernetes that the control plane runs, lowest first. With no machine, the one last applied.
    pub fn versions(&self) -> Vec<String> {
        let running = self.slots.iter().flat_map(Pool::living).filter_map(|machine| machine.version.clone());
        let mut running: Vec<String> = running.collect();
        running.extend(versions::applied(&self.record).filter(|_| running.is_empty()).map(str::to_owned));
        running.sort_by_key(|version| semver::Version::parse(version).ok());
        running
    }

    /// How many machines it replaces.
    pub fn count(&self) -> usize {
        self.targets.iter().filter(|target| !target.is_left_to_the_user()).map(Target::count).sum()
    }

    /// An unfinished roll may have left a node to remove, a size to restore, or a last machine to validate.
    pub fn has_work(&self) -> bool {
        self.count() > 0 || self.record.roll.is_some()
    }

    pub fn check(&self) -> Result<(), Diagnostic> {
        roll::check_versions(&self.targets, &self.slots.iter().collect::<Vec<_>>(), versions::check_step)
    }

    /// Refuses to terminate instances that nothing could replace, unless the user has named one.
    async fn check_images(&self) -> Result<(), Diagnostic> {
        if self.selection.machine.is_some() {
            return Ok(());
        }
        let fleet = self.cloud.fleet(self.record.owner());
        for target in self.targets.iter().filter(|target| target.count() > 0 && !target.is_left_to_the_user()) {
            // This is only a precaution, so the roll goes on if it cannot be made.
            if let Ok(Some(image)) = fleet.withdrawn_image(&target.pool).await {
                let message = format!("`{}` cannot start instances, since {image} was withdrawn", target.spec.name);
                let help =
                    "give the group another `image` and run `update cluster`, or choose others with --instance-group";
                return Err(Diagnostic::error(message).help(help));
            }
        }
        Ok(())
    }

    async fn nodes(&self, store: &Store, options: &RollOptions) -> Result<Option<Nodes>, Diagnostics> {
        if options.cloud_only {
            return Ok(None);
        }
        let nodes = Nodes::new(access::client(store, &self.record, &options.client, CERTIFICATE_LIFE).await?);
        match nodes.view().await {
            // An unfinished roll may be why it is down.
            Err(cause) if self.record.roll.is_none() => Err(Diagnostic::error(cause)
                .help("nothing was changed; --cloudonly replaces machines without draining or validating them")
                .into()),
            _ => Ok(Some(nodes)),
        }
    }

    /// The outer error is one that came before the roll began, or from the state store.
    pub async fn roll(
        &mut self,
        store: &Store,
        options: &RollOptions,
        log: &dyn Fn(&str),
    ) -> Result<Result<(), RollError>, Failure> {
        self.check()?;
        self.check_images().await?;
        let (nodes, is_resumed) = (self.nodes(store, options).await?, self.record.roll.is_some());
        self.targets.retain(|target| !target.is_left_to_the_user());
        let fresh = || UnfinishedRoll { veterans: self.machines.clone(), ..UnfinishedRoll::default() };
        let note = self.record.roll.get_or_insert_with(fresh);
        let veterans = note.veterans.clone();
        for target in &self.targets {
            if self.selection.force {
                note.forced
                    .entry(target.spec.name.clone())
                    .or_insert_with(|| target.doomed.iter().map(|(id, _)| id.clone()).collect());
            }
            if target.spec.prov.strategy == Strategy::Recreate && !target.doomed.is_empty() {
                note.sizes.entry(target.spec.name.clone()).or_insert(target.pool.size);
            }
        }
        store.save(&mut self.record).await?;

        let (terminated, detached) = Default::default();
        let fleet = self.cloud.fleet(self.record.owner());
        let (slots, pace) = (self.slot_names.clone(), options.pace);
        let roll = Roll {
            fleet: &*fleet,
            nodes: nodes.as_ref(),
            slots,
            veterans,
            runner: &self.runner,
            pace,
            log,
            prompt: Prompt::new(options.ask),
            terminated,
            detached,
        };
        let (targets, record) = (&mut self.targets, &mut self.record);
        let result = async {
            roll.order(targets).await?;
            roll.tidy_up(targets).await?;
            for target in targets.iter().filter(|target| is_resumed || target.count() > 0) {
                roll.discard_spares(target).await?;
                if let Some(size) = record.roll.as_ref().and_then(|note| note.sizes.get(&target.spec.name)) {
                    roll.recreate(target, *size).await?;
                    record.roll.iter_mut().for_each(|note| _ = note.sizes.remove(&target.spec.name));
                }
                roll.rolling(target, targets).await?;
            }
            roll.tidy_up(&[]).await
        };
        let result = result.await;
        drop(fleet);
        match &result {
            Ok(()) => self.finish(),
            Err(error @ RollError::Unhealthy { .. }) => {
                revisions::note_roll(&mut self.record, Some(&error.to_string()));
            }
            Err(_) => {}
        }
        store.save(&mut self.record).await?;
        Ok(result)
    }

    /// What an unfinished roll noted of the groups that were not chosen stays.
    fn finish(&mut self) {
        if let Some(note) = &mut self.record.roll {
            self.targets.iter().for_each(|target| _ = note.forced.remove(&target.spec.name));
        }
        self.record.roll.take_if(|note| note.forced.is_empty() && note.sizes.is_empty());
        if self.selection.groups.is_empty() && self.selection.roles.is_empty() && self.selection.machine.is_none() {
            self.record.roll = None;
            revisions::note_roll(&mut self.record, None);
        }
    }
}

/// See [`Survey::versions`]. A cluster that has not been built runs none.
pub async fn running_versions(record: &ClusterRecord, identity: &Identity) -> Result<Vec<String>, Failure> {
    if record.outputs.is_empty() {
        return Ok(versions::applied(record).map(str::to_owned).into_iter().collect());
    }
    Ok(Survey::take(record.clone(), Selection::default(), identity, false, &CancellationToken::new()).await?.versions())
}

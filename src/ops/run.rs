//! One run of `update` or `delete`: read, plan, and if asked, apply.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::draft::{self, Draft, RunOptions};
use super::providers::{Clients, Providers};
use super::{
    Configuration, Failure, bookkeeping, charts, checksums, denied_defaults, issuer, karpenter, retirement, revisions,
    shared_vpc, withdrawn_images,
};
use crate::cloud::Site;
use crate::diag::{Diagnostic, Diagnostics};
use crate::exec::{self, Event, Execution, Observer, Report, Runner};
use crate::keys::{KeyStore, KeyTasks};
use crate::plan::{self, Action, Goal, Inventory, Plan, Policy, Request, Step};
use crate::plugin::Plugins;
use crate::resource::{Lifecycle, Phase, Query, Role, Wanted};
use crate::spec::{Manifest, ManifestKind};
use crate::store::{ClusterRecord, HandsOff, Store};

/// How long lists are given to catch up with a run that has just ended.
pub(super) const SECOND_LOOK: Duration = Duration::from_secs(3);

/// A dying cluster can make more, so a delete reads the cloud again until nothing is left. Lists can be behind, so each
/// read comes this many seconds after the round before it.
pub const DELETE_PAUSES: [u64; 8] = [0, 1, 1, 2, 3, 5, 8, 13];

pub struct Run<'a> {
    pub record: ClusterRecord,
    pub configuration: Configuration,
    pub plan: Plan,
    pub options: RunOptions,
    pub store: &'a Store,
    pub(super) policy: Policy,
    pub(super) cloud: Providers<'a>,
    pub(super) runner: Runner,
    /// Some changes are left for later.
    pub(super) is_held: bool,
}

impl<'a> Run<'a> {
    /// Reads the cloud and plans. It writes nothing.
    pub async fn prepare(
        store: &'a Store,
        mut draft: Draft,
        given: &[Manifest],
        options: RunOptions,
    ) -> Result<Self, Failure> {
        if options.goal == Goal::Converge {
            draft.check_stacks()?;
        }
        let clients = Clients::connect(&draft.configuration.settings, &options).await?;
        let is_new = draft.learn_account(&clients, &options).await?;
        if shared_vpc::learn_cidr(&mut draft, &clients, &options).await? {
            draft.configuration = draft::configure(&mut draft.record, given, &options)?.0;
        }
        let Draft { record, configuration, policy } = draft;
        let Site { cloud, region, project } = &configuration.settings.site;
        let context = serde_json::json!({"owner": record.name, "cloud": cloud, "region": region, "project": project});
        let cloud = Providers {
            clients,
            plugins: Plugins { context, broken: record.broken_plugins.clone() },
            keys: KeyTasks::new(KeyStore::new(store, &record.name), record.owner(), options.goal == Goal::Converge),
        };
        let runner = Runner::new(options.timing, options.interrupt.clone());
        let mut run = Self {
            record,
            configuration,
            plan: Plan::default(),
            options,
            store,
            policy,
            cloud,
            runner,
            is_held: false,
        };
        let may_be_left = super::restored::find_newer_resources(&mut run, given).await?;
        run.fetch_checksums().await?;

        // Reading does no harm in the wrong account, so it need not wait. The account's error comes first.
        let account = async {
            if is_new { Ok(()) } else { draft::check_account(&run.record, &run.cloud.clients, &run.options).await }
        };
        let inventory = futures::try_join!(account, async { Ok(run.read().await) })?.1?;
        run.plan = run.plan_with_permitted_defaults(inventory).await?;
        if run.options.applying && run.is_surprised() {
            run.replan_after(SECOND_LOOK).await?;
        }
        if run.forget_groups_never_built() {
            let (configuration, policy) = draft::configure(&mut run.record, given, &run.options)?;
            (run.configuration, run.policy) = (configuration, Policy { only: run.policy.only.take(), ..policy });
            run.replan_after(Duration::ZERO).await?;
        }
        run.configuration.warnings.append(may_be_left);
        if let Some(warning) = issuer::warning(&run).await {
            run.configuration.warnings.push(warning);
        }
        if run.options.goal == Goal::Converge {
            karpenter::check_removal(&run)?;
            charts::check(&run.configuration, &run.plan, &run.policy).await?;
        }
        Ok(run)
    }

    /// Only the cluster phase writes what machines download, so the other teams need not reach a publisher.
    async fn fetch_checksums(&mut self) -> Result<(), Diagnostics> {
        let is_needed = self.options.goal == Goal::Converge && self.options.phases.contains(&Phase::Cluster);
        if !is_needed || self.configuration.spec.is_none() {
            return Ok(());
        }
        let fetched = checksums::fetch_missing(&self.configuration).await?;
        if fetched.is_empty() {
            return Ok(());
        }
        self.record.checksums.extend(fetched);
        self.configuration.follow(&self.record)
    }

    /// Goes without the termination handler's queue if the manifest has not asked for it and it cannot be read.
    async fn plan_with_permitted_defaults(&mut self, mut seen: (Inventory, Query)) -> Result<Plan, Failure> {
        if self.go_without_unreadable_queue(&seen.0) {
            self.configuration.follow(&self.record)?;
            seen = self.read().await?;
        }
        self.plan_from(seen).await
    }

    /// Whether the plan is what lists that are behind would lead to: something that was made is missing, or is seen
    /// only by what it holds.
    pub fn is_surprised(&self) -> bool {
        let was_made = |step: &Step| self.record.applied.get(&step.phase) == Some(&self.configuration.digest);
        self.plan.steps.iter().any(|step| match self.options.goal {
            Goal::Converge => {
                matches!(step.action, Action::Create | Action::Fail) && step.found.is_none() && was_made(step)
            }
            Goal::Destroy => step.is_spared && !self.plan.blockers.is_empty(),
        })
    }

    /// A group that has left the manifest is kept only if it is there to keep.
    fn forget_groups_never_built(&mut self) -> bool {
        let new = self.plan.steps.iter().filter(|step| step.schema.runs_machines && step.action == Action::Create);
        let new: BTreeSet<&str> = new.filter_map(|step| step.id.rsplit('/').next()).collect();
        let before = self.record.manifests.len();
        self.record.manifests.retain(|stored| {
            !(stored.left && stored.kind == ManifestKind::InstanceGroup && new.contains(stored.name.as_str()))
        });
        self.record.manifests.len() < before
    }

    fn wanted(&self) -> BTreeMap<&'static str, Vec<Wanted>> {
        plan::wanted(&self.configuration.graph, &self.configuration.catalog, &self.record.locators)
    }

    pub async fn replan_after(&mut self, pause: Duration) -> Result<(), Failure> {
        self.runner.pause(pause).await?;
        self.plan = self.plan_from(self.read().await?).await?;
        Ok(())
    }

    /// Plans again without these steps.
    pub async fn hold(&mut self, ids: impl IntoIterator<Item = String>) -> Result<(), Failure> {
        self.policy.overrides.set(ids, Lifecycle::Ignore);
        self.is_held = true;
        self.replan_after(Duration::ZERO).await
    }

    async fn read(&self) -> Result<(Inventory, Query), Failure> {
        let (mut inventory, mut query) = (Inventory::default(), Query::new(&self.record.name, self.wanted()));
        // A delete asks the objects themselves whose they are.
        if self.options.goal == Goal::Converge {
            query.receipts.clone_from(&self.record.receipts);
        }
        let kinds = self.configuration.kinds_to_read(self.options.goal, &self.policy);
        exec::read(&self.cloud, &self.runner, &kinds, &query, &mut inventory).await?;
        if self.options.goal == Goal::Converge {
            withdrawn_images::recall(self, &mut inventory).await;
        }
        Ok((inventory, query))
    }

    async fn plan_from(&self, (mut inventory, mut query): (Inventory, Query)) -> Result<Plan, Failure> {
        let (Configuration { graph, catalog, settings, .. }, goal) = (&self.configuration, self.options.goal);
        let (owner, settled) =
            (self.record.owner(), bookkeeping::settled_phases(&self.record, &self.configuration.digest, goal));
        let (policy, consent, left_alone) = (&self.policy, self.options.consent, &self.record.left_alone);
        let is_protected = settings.is_protected || self.record.was_protected;
        let (settled, retired) = (&settled, &retirement::all(&self.record));
        let request =
            Request { goal, graph, policy, owner: &owner, consent, is_protected, left_alone, settled, retired };

        plan::check_access(&inventory, graph, policy)?;
        let is_blind = !inventory.denied.is_empty();

        let mut plan = plan::plan(&request, &inventory);
        let needed = if plan.retired.is_empty() || !plan.has_changes() {
            retired.clone()
        } else {
            retirement::needed(&self.record, &plan)
        };
        let request = Request { retired: &needed, ..request };
        if needed != *retired {
            plan = plan::plan(&request, &inventory);
        }
        query.doomed = plan.doomed();
        let followups = plan::followup_kinds(catalog, &inventory, &query.doomed);
        if !followups.is_empty() {
            exec::read(&self.cloud, &self.runner, &followups, &query, &mut inventory).await?;
            plan = plan::plan(&request, &inventory);
        }
        for (schema, fault) in
            inventory.denied.values().filter(|(schema, _)| schema.role == Role::Holder || goal == Goal::Destroy)
        {
            if self.options.phases.contains(&schema.phase) {
                plan.warnings.push(format!("cannot look for `{}`: {fault}", schema.kind));
            }
        }
        if goal == Goal::Converge {
            plan::attribute(&mut plan, graph, &self.record.last_applied);
        }
        // What could not be read may still be there.
        plan.kept += usize::from(is_blind);
        Ok(plan)
    }

    /// Every warning, as the JSON output lists them.
    pub fn warnings(&self) -> Diagnostics {
        let mut warnings = self.configuration.warnings.clone();
        self.plan.warnings.iter().for_each(|warning| warnings.push(Diagnostic::warning(warning)));
        for blocker in self.plan.blockers.iter().filter(|blocker| blocker.only_stops_apply) {
            warnings.push(
                Diagnostic::warning(format!("the apply would stop: {}", blocker.diagnostic.message))
                    .help(&blocker.diagnostic.help),
            );
        }
        if self.record.was_protected && !self.configuration.settings.is_protected {
            warnings.push(Diagnostic::warning("this turns `deletionProtection` off, from the next run on"));
        }
        warnings.append(super::versions::warnings(self));
        if let Some(spec) = self.configuration.spec.as_ref().filter(|_| self.options.goal == Goal::Converge) {
            warnings.append(super::addons::warnings(&self.plan, &spec.cluster, &self.record));
            warnings.append(denied_defaults::warnings(&self.record, spec));
        }
        let is_shared_work =
            self.options.phases.len() < Phase::ALL.len() || std::env::var_os("CI").is_some_and(|ci| !ci.is_empty());
        if self.options.applying && self.options.goal == Goal::Converge && self.store.is_default && is_shared_work {
            let message = format!(
                "the state store is only the default, {}, which other teams and pipelines cannot see",
                self.store.location
            );
            warnings.push(Diagnostic::warning(message).help("share one with --state or PROV_STATE_STORE"));
        }
        warnings
    }

    /// Fails if the plan must not be applied.
    pub fn check(&self) -> Result<(), Failure> {
        let blockers = || self.plan.blockers.iter().filter(|blocker| !blocker.only_stops_apply);
        let mut errors = Diagnostics::default();
        // A plan that is refused outright makes its failed checks mere consequences.
        let is_refused = blockers().any(|blocker| !blocker.is_lifecycle);
        blockers().for_each(|blocker| errors.push(blocker.diagnostic.clone()));
        errors.check().map_err(if is_refused { Failure::Error } else { Failure::Lifecycle })
    }

    /// The record is stored first: whatever a run that dies has made can then be found again.
    pub(super) async fn apply_plan(&mut self, observer: &dyn Observer) -> Result<Report, Failure> {
        self.check()?;
        if self.options.consent.prune && self.options.phases.contains(&Phase::Cluster) {
            self.record.manifests.retain(|stored| !stored.left);
        }
        let had = self.record.hands_off;
        bookkeeping::note_options(&mut self.record, &self.options, &self.policy);
        if self.options.goal == Goal::Converge {
            retirement::note(&mut self.record, &self.plan);
            self.store.set_unlisted_revision_aside(&self.record).await?;
            revisions::begin(self).await?;
            if self.plan.has_changes() {
                bookkeeping::begin(&mut self.record, &self.configuration.graph, &self.plan, &self.options.phases);
                self.store.save(&mut self.record).await?;
            }
        } else if had != Some(HandsOff::Deleting) {
            self.store.save(&mut self.record).await?;
        }

        let mut surroundings = self.wanted();
        surroundings.values_mut().for_each(|tasks| tasks.retain(|task| task.shared));
        let (plan, graph, owner) = (&self.plan, &self.configuration.graph, &self.record.owner());
        let report = Execution {
            plan,
            graph,
            owner,
            surroundings: &surroundings,
            cloud: &self.cloud,
            runner: &self.runner,
            observer,
        }
        .run()
        .await;
        self.plan.outputs.clone_from(&report.outputs);
        if self.options.goal == Goal::Converge {
            let undone = report.endings.iter().filter(|(_, ending)| !matches!(ending, Event::Done(_)));
            let undone = undone.map(|(operation, _)| self.plan.operations[*operation].step).collect();
            bookkeeping::remember(&mut self.record, &self.configuration.graph, &self.plan, &undone);
        }
        if self.options.goal == Goal::Converge && report.is_complete() {
            if !self.is_held && self.plan.failures.errors() == 0 {
                bookkeeping::finish(&mut self.record, &self.configuration, &self.plan, &self.options.phases);
            }
            if self.options.phases.contains(&Phase::Cluster) || self.record.is_stack() {
                let outputs = self.configuration.evaluate("outputs", |task, name| report.outputs.known(task, name))?;
                bookkeeping::note_outputs(&mut self.record, outputs.as_map().cloned().unwrap_or_default());
                karpenter::note_spared(&mut self.record, &self.plan);
            }
        }
        if self.options.goal == Goal::Converge {
            revisions::end(self, &report).await?;
        }
        Ok(report)
    }

    /// Whether an apply would change nothing, in the cloud or in the store.
    pub fn is_at_rest(&self) -> bool {
        let (Self { record, plan, .. }, digest) = (self, &self.configuration.digest);
        let is_applied = self.options.phases.iter().all(|phase| record.applied.get(phase) == Some(digest));
        !plan.has_changes()
            && plan.blockers.is_empty()
            && plan.failures.errors() == 0
            && record.is_saved()
            && record.revisions.last().is_some_and(|latest| latest.digest == *digest)
            && (is_applied || self.is_held)
    }

    /// Whether a delete needs another round.
    pub fn has_more_to_delete(&self) -> bool {
        self.plan.has_changes() || self.is_surprised()
    }

    /// After a delete whose plan is empty: forgets the cluster if nothing of it is left. Returns whether it did.
    pub async fn finish_delete(&mut self) -> Result<bool, Failure> {
        self.record.applied.retain(|phase, _| {
            !self.options.phases.contains(phase)
                || self.plan.steps.iter().any(|step| step.phase == *phase && step.action == Action::Ignore)
        });
        let is_gone = self.plan.kept == 0 && !self.plan.has_changes() && self.record.applied.is_empty();
        if is_gone {
            self.store.remove(&self.record.name, true).await?;
        } else {
            self.store.save(&mut self.record).await?;
        }
        Ok(is_gone)
    }

    /// The first phase that has not been applied with the present configuration.
    pub fn next_phase(&self) -> Option<Phase> {
        let digest = &self.configuration.digest;
        Phase::ALL.into_iter().find(|phase| {
            self.record.applied.get(phase) != Some(digest)
                && !self.policy.covers(*phase)
                && self.options.phases != [Phase::Addons].into()
        })
    }
}

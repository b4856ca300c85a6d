//! Reads kops's store, the cloud and the cluster, and comes to the whole plan of a takeover with every obstacle to it.

use std::time::Duration;

use super::migration::{Migration, census, kops_cloud, spec_of};
use crate::cloud::kops::Census;
use crate::diag::{Diagnostic, Diagnostics};
use crate::k8s::kops::{self, Expected};
use crate::k8s::kubeconfig::{self, Access};
use crate::keys::{KUBERNETES_CA, KeyStore, Sort, certificate};
use crate::ops::config::{Desired, Draft, stored_spec};
use crate::ops::failure::Failure;
use crate::ops::kops_store::KopsStore;
use crate::ops::run::Run;
use crate::ops::takeover::{KopsKeys, KopsSource, Outline, addons, estate, fit, obstacles};
use crate::ops::workflow::frontend::MigrationFrontend;
use crate::record::{Takeover, TakeoverStep};
use crate::resource::Phase;
use crate::spec::{Manifest, ManifestKind};
use crate::store::Store;

/// Of the certificate with which kops's API is checked.
const CERTIFICATE_LIFE: Duration = Duration::from_secs(60 * 60);

pub(super) struct Assessment<'a> {
    /// The plan of all the steps, as it is before the first.
    pub whole: Run<'a>,
    /// With all that was learnt. The store does not have that yet.
    pub takeover: Takeover,
    /// Only the cluster phase reads any, and only while kops's control plane runs.
    pub keys: KopsKeys,
    pub outline: Outline,
    pub obstacles: Diagnostics,
}

/// A stored cluster keeps its manifests. A new one has those that the user gives, or else kops's.
async fn draft(store: &Store, source: &KopsSource<'_>, given: &[Manifest]) -> Result<Draft, Diagnostics> {
    let name = &source.cluster.name;
    let is_stored = store.load(name).await?.is_some();
    let is_whole = given.iter().any(|manifest| manifest.kind == ManifestKind::Cluster);
    let mut manifests = if is_stored || is_whole { Vec::new() } else { source.cluster.manifests.clone() };
    manifests.retain(|own| !given.iter().any(|other| (other.kind, &other.name) == (own.kind, &own.name)));
    manifests.extend_from_slice(given);

    let mut draft = Draft::for_update(store, name, &manifests).await?;
    if !is_stored && !is_whole {
        draft.warnings.append(source.cluster.warnings.clone());
    }
    if draft.intent.takeover.is_none() && draft.record.account().is_some() {
        let message = format!("prov has applied `{name}` already, so it cannot be taken over from kops");
        return Err(Diagnostic::error(message).help("check the name and --state").into());
    }
    let all = draft.manifests()?;
    draft.assume_secrets(&all);
    let new = || Takeover { source: source.path(""), was_imported: is_stored, ..Takeover::default() };
    source.carry_settings(&mut draft.intent.takeover.get_or_insert_with(new).inherited);
    Ok(draft)
}

/// What `toolbox iam-policy` needs to cover a takeover that may not have begun. It reads no key, and calls no cloud.
pub async fn draft_for_policy(
    store: &Store,
    from: &KopsStore,
    name: &str,
    given: &[Manifest],
) -> Result<Draft, Diagnostics> {
    let source = KopsSource::open(from, name, true).await?;
    fit::check_cluster(&source)?;
    let mut draft = draft(store, &source, given).await?;
    let spec = stored_spec(&draft.record.with_intent(draft.intent.clone()))?;
    estate::seek(draft.intent.takeover.get_or_insert_default(), &spec);
    Ok(draft)
}

impl<'a, F: MigrationFrontend> Migration<'a, F> {
    pub(super) async fn assess(&self, source: &KopsSource<'_>, given: &[Manifest]) -> Result<Assessment<'a>, Failure> {
        let (store, options) = (self.roller.store, self.options());
        fit::check_cluster(source)?;
        let mut draft = draft(store, source, given).await?;
        let mut takeover = draft.intent.takeover.clone().unwrap_or_default();
        let kops_runs = takeover.stopped_kops_at.is_none();
        let is_for_cluster = self.has_phase(Phase::Cluster);

        let mut obstacles = Diagnostics::default();
        obstacles.keep(source.check_version().await);
        let mut keys = KopsKeys::default();
        if is_for_cluster && kops_runs {
            obstacles.keep(source.check_is_at_rest().await);
            takeover.inherited.etcd_images = obstacles.keep(source.etcd_images().await).unwrap_or_default();
            keys = KopsKeys::read(source, &mut obstacles).await?;
            obstacles.keep(keys.check_against(&KeyStore::new(store, self.roller.name)).await);
            draft.intent.secrets.extend(keys.names(Sort::Secret));
            draft.pending_keys.clone_from(&keys.0);
        }
        let Some(mut desired) = obstacles.keep(Desired::new(draft, &options)) else {
            let help = format!(
                "save the manifests with `prov import cluster {} --from {} --dry-run`, correct them, and give them with -f",
                self.roller.name, takeover.source
            );
            obstacles.push(Diagnostic::error("the cluster cannot be taken over with these manifests").help(help));
            return Err(obstacles.into());
        };
        obstacles.append(fit::check(source, &desired.configuration, &store.location));
        if is_for_cluster && kops_runs {
            obstacles.append(addons::check(source, &desired.configuration).await?);
        }

        // The models need the names and the policies that kops has used, so the first plan serves only to read them.
        if let Some(spec) = &desired.configuration.spec {
            estate::seek(&mut takeover, spec);
        }
        desired = desired.knowing(|draft| draft.intent.takeover = Some(takeover.clone()))?;
        let mut whole = Box::pin(Run::prepare(store, desired, options.clone())).await?;
        if let Err(wrong_account) = obstacles::check_account(&whole) {
            obstacles.push(wrong_account);
            return Err(obstacles.into());
        }
        obstacles.append(estate::inherit(&mut takeover.inherited, whole.inventory(), spec_of(&whole)?));
        estate::note_leftovers(&mut takeover, whole.inventory(), spec_of(&whole)?);
        if whole.desired().draft.intent.takeover.as_ref() != Some(&takeover) {
            let mut draft = whole.desired().draft.clone();
            draft.intent.takeover = Some(takeover.clone());
            let Some(desired) = obstacles.keep(whole.desired().redrafted(draft, &options)) else {
                return Err(obstacles.into());
            };
            whole = Box::pin(Run::prepare(store, desired, options)).await?;
        }

        let spec = spec_of(&whole)?;
        estate::note_adopted(&mut takeover, &whole);
        estate::note_leftovers(&mut takeover, whole.inventory(), spec);
        estate::note_left(&mut takeover, &whole, &self.dhcp_options(&whole).await?);
        obstacles.append(obstacles::in_plan(&whole, &takeover));
        let census = census(&whole).await?;
        estate::note_unplanned_stop(&mut takeover, &census, spec);
        if is_for_cluster && takeover.stopped_kops_at.is_none() {
            let has_begun = whole.record().progress().applied.contains_key(&Phase::Cluster);
            obstacles.append(obstacles::in_groups(&census, spec, has_begun));
            obstacles.append(obstacles::in_volumes(&whole, spec, &takeover, !self.roller.rolling.cloud_only));
            obstacles.append(self.check_cluster(&whole, &census).await?);
        }
        let outline = Outline::of_takeover(&whole, spec, source, &takeover).with_obstacles(&obstacles);
        Ok(Assessment { whole, takeover, keys, outline, obstacles })
    }

    async fn dhcp_options(&self, run: &Run<'_>) -> Result<Vec<String>, Failure> {
        if !self.has_phase(Phase::Network) {
            return Ok(Vec::new());
        }
        let cloud = kops_cloud(run, Phase::Network)?;
        Ok(run.runner().retry("ec2", async || cloud.dhcp_options(self.roller.name).await, drop).await?)
    }

    /// What kops's API shows to be amiss. Without a sound CA nothing is asked, and that is an obstacle already.
    pub(super) async fn check_cluster(&self, run: &Run<'_>, census: &Census) -> Result<Diagnostics, Failure> {
        if self.roller.rolling.cloud_only {
            return Ok(Diagnostics::default());
        }
        let Some(client) = self.client_of_kops(run).await? else { return Ok(Diagnostics::default()) };
        let spec = spec_of(run)?;
        let etcd_clusters: Vec<String> = spec.cluster.etcd_clusters.iter().map(|etcd| etcd.name.clone()).collect();
        let expected = Expected {
            control_plane: &obstacles::control_plane_instances(census, spec),
            etcd_clusters: &etcd_clusters,
            kubernetes_version: &spec.cluster.kubernetes_version,
        };
        let troubles = run.runner().until_interrupted(kops::troubles(&client, &expected)).await?;
        Ok(obstacles::in_cluster(troubles))
    }

    /// The record has neither the API's address nor the CA yet, so both come from the plan.
    async fn client_of_kops(&self, run: &Run<'_>) -> Result<Option<kube::Client>, Failure> {
        let (name, options) = (self.roller.name, &self.roller.rolling.client);
        if options.use_kubeconfig == Some(true) {
            let config = kubeconfig::read(options.kubeconfig.as_deref())?;
            return Ok(Some(kubeconfig::client(config, name, options.server.as_deref()).await?));
        }
        let outputs =
            run.desired().configuration.evaluate("outputs", |task, name| run.plan().outputs.known(task, name))?;
        let server = options.server.as_deref().or(outputs.at("adminServer").as_str());
        let keyset = run.desired().draft.pending_keys.get(&(Sort::Keyset, KUBERNETES_CA.to_owned()));
        let Some((server, keyset)) = server.zip(keyset) else { return Ok(None) };
        let admin =
            certificate::client(&keyset.open(keyset.primary()?)?, "prov-admin", "system:masters", CERTIFICATE_LIFE);
        let access = Access {
            cluster: name.to_owned(),
            server: server.to_owned(),
            tls_name: options.server.as_ref().map(|_| "kubernetes".to_owned()),
            authorities: Some(keyset.bundle()),
            admin: Some(admin.map_err(Diagnostic::error)?),
            plugin: None,
        };
        Ok(Some(access.client().await?))
    }

    /// The steps of other teams that must come before this run's.
    pub(super) fn awaited_steps(&self, takeover: &Takeover) -> Diagnostics {
        let mut awaited = Diagnostics::default();
        for step in [TakeoverStep::Iam, TakeoverStep::Network] {
            if self.has_phase(Phase::Cluster) && !self.has_phase(step.phase()) && !takeover.done.contains(&step) {
                let command = format!(
                    "prov migrate cluster {} --from {} --phase {step} --yes",
                    self.roller.name, takeover.source
                );
                awaited.push(
                    Diagnostic::error(format!("the {step} phase has not been migrated"))
                        .help(format!("run `{command}`")),
                );
            }
        }
        awaited
    }
}

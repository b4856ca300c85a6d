//! Makes the cloud match a cluster's or a stack's manifests, or previews that.

use std::path::Path;

use super::frontend::{Converged, Frontend, Written};
use super::lock::{Locking, exclusively};
use super::steps;
use crate::diag::Diagnostics;
use crate::ops::config::{Desired, Draft, edits};
use crate::ops::guard::takeover;
use crate::ops::options::RunOptions;
use crate::ops::saved_plan::{Basis, Input, SavedPlan};
use crate::ops::{cloudinit, terraform};
use crate::spec::{GroupRole, Manifest};
use crate::store::Store;

/// What an update does besides converging.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// The plan must be exactly this one.
    pub saved: Option<&'a SavedPlan>,
    /// Where to save the plan, and the files that it was made from.
    pub save_to: Option<(&'a Path, &'a Input)>,
    /// Terraform makes the cloud's resources, from files in this folder.
    pub terraform: Option<&'a Path>,
    /// The folder for each group's cloud-config.
    pub cloud_configs: Option<&'a Path>,
}

/// `update cluster` or `update stack`.
pub struct Update<'a> {
    pub name: &'a str,
    pub given: &'a [Manifest],
    /// A public key to use in place of the stored one.
    pub ssh_key: Option<&'a str>,
    /// The other instance groups are left as they are. An empty list chooses all.
    pub groups: &'a [String],
    pub roles: &'a [GroupRole],
    pub extras: Extras<'a>,
    pub options: &'a RunOptions,
}

impl Update<'_> {
    fn desired(&self, mut draft: Draft) -> Result<Desired, Diagnostics> {
        if let Some(key) = self.ssh_key {
            edits::set_ssh_key(&mut draft, key)?;
        }
        if let Some(saved) = self.extras.saved {
            saved.lend_checksums(&mut draft.intent);
        }
        let desired = Desired::new(draft, self.options)?.only_groups(self.groups, self.roles)?;
        if let Some(saved) = self.extras.saved {
            saved.check_basis(&Basis::of(&desired))?;
        }
        Ok(desired)
    }
}

pub async fn update<'s, F: Frontend>(
    frontend: &F,
    store: &'s Store,
    locking: Option<&Locking<'_>>,
    request: &Update<'_>,
) -> Result<Converged<'s>, F::Error> {
    if let Some(saved) = request.extras.saved {
        saved.check_is_for_update(&request.options.phases)?;
    }
    let load = async || Draft::for_update(store, request.name, request.given).await;
    // A mistake in the input is reported before any lock is taken or waited for.
    let mut desired = request.desired(load().await?)?;
    let work = async {
        if locking.is_some() {
            let draft = load().await?;
            if draft.record.stored_version() != desired.draft.record.stored_version() {
                desired = request.desired(draft)?;
            }
        }
        converge(frontend, store, desired, request.options, request.extras).await
    };
    exclusively(store, request.name, locking, work).await
}

/// The road of `update`, `create --yes`, `rollback` and the controller. `reconcile` takes the same steps, with rolls
/// between them. If it applies, the caller holds the lock.
pub async fn converge<'s, F: Frontend>(
    frontend: &F,
    store: &'s Store,
    mut desired: Desired,
    options: &RunOptions,
    extras: Extras<'_>,
) -> Result<Converged<'s>, F::Error> {
    if let Some(folder) = extras.terraform {
        takeover::check_none_is_open(&desired.draft.record).map_err(Diagnostics::from)?;
        terraform::check_folder(folder, desired.name(), &options.phases)?;
        desired = desired.for_terraform()?;
    }
    // The apply of a saved plan compares this before it has read the cloud, so it must not hold what the run learns.
    let to_save = extras.save_to.map(|(path, input)| (path, input, Basis::of(&desired)));

    let run = steps::plan(frontend, store, desired, options).await?;
    if let Some(saved) = extras.saved {
        saved.check_cloud(&run)?;
    }
    steps::check(frontend, &run).await?;
    if let Some(folder) = extras.terraform {
        // This also shows, before anything is stored, that the graph can be written.
        frontend.warn(&terraform::check_succession(&run, &terraform::render(&run, None)?, folder)?);
    }

    let mut outcome = None;
    if options.applying {
        outcome = Some(steps::apply(frontend, &run, None).await?);
    }

    let mut converged = Converged { run, outcome, written: Vec::new() };
    write_products(&mut converged, extras)?;
    if let Some((path, input, basis)) = to_save {
        SavedPlan::of(&converged.run, input, basis)?.write(path)?;
        converged.written.push(Written::Plan(path.to_owned()));
    }
    frontend.converged(&converged)?;
    Ok(converged)
}

fn write_products(converged: &mut Converged<'_>, extras: Extras<'_>) -> Result<(), Diagnostics> {
    let run = &converged.run;
    if let Some(folder) = extras.terraform {
        let module = terraform::render(run, converged.outcome.as_ref())?;
        terraform::write(run, converged.record(), &module, folder)?;
        converged.written.push(Written::Terraform { folder: folder.to_owned(), resources: module.resources });
    }
    if let Some(folder) = extras.cloud_configs {
        let outputs = converged.outcome.as_ref().map_or(&run.plan().outputs, |outcome| &outcome.report.outputs);
        let (files, have_stand_ins) = cloudinit::write(&run.desired().configuration, outputs, folder)?;
        converged.written.push(Written::CloudConfigs { folder: folder.to_owned(), files, have_stand_ins });
    }
    Ok(())
}

use std::time::Duration;

use clap::{Args, Subcommand};
use tokio_util::sync::CancellationToken;

use super::session::{Session, exclusively};
use super::{Ending, Global, Interrupt, Success};
use crate::cli::flags::{Planning, parse_duration, parse_stack};
use crate::cli::output;
use crate::diag::Diagnostic;
use crate::exec::Timing;
use crate::names::subject;
use crate::ops::saved_plan::Input;
use crate::ops::{self, Draft, Failure, Run, RunOptions};
use crate::plan::{self, Consent, Goal};
use crate::spec::ManifestKind;
use crate::store::{ClusterRecord, Store, StoredManifest};

#[derive(Args)]
#[command(arg_required_else_help = true)]
pub struct Delete {
    #[command(subcommand)]
    what: Option<What>,
    /// Delete the clusters, instance groups and SSH keys that this manifest names; repeat it for more
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<String>,
    /// With -f, delete. Without it, the command previews and writes nothing
    #[arg(short, long)]
    yes: bool,
}

#[derive(Subcommand)]
enum What {
    /// Delete everything that the cluster owns, its etcd volumes included
    #[command(alias = "clusters")]
    Cluster {
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
        #[command(flatten)]
        deletion: Deletion,
        /// Also delete the volumes that Kubernetes made
        #[arg(long, conflicts_with = "unregister")]
        delete_volumes: bool,
        #[command(flatten)]
        limits: Limits,
        /// Fail unless the cluster is in this region
        #[arg(long)]
        region: Option<String>,
        #[arg(long, hide = true)]
        external: bool,
    },
    /// Delete everything that a stack owns, unless a cluster or another stack uses it
    #[command(alias = "stacks")]
    Stack {
        #[arg(value_name = "NAME", value_parser = parse_stack)]
        stack: String,
        #[command(flatten)]
        deletion: Deletion,
    },
    /// Take a group out of the stored manifest; `update cluster --prune` then deletes it
    #[command(name = "instancegroup", visible_aliases = ["ig", "instancegroups"])]
    Group(DeleteGroup),
    /// Drain one machine and have its group replace it
    Instance(super::instances::DeleteInstance),
    /// Remove a secret that you stored
    #[command(alias = "secrets")]
    Secret { secret: String },
    /// Remove the stored SSH key
    Sshpublickey {
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
    },
}

#[derive(Args)]
pub struct Deletion {
    #[command(flatten)]
    planning: Planning,
    /// Only remove it from the state store, and leave the cloud as it is
    #[arg(long, conflicts_with_all = ["phase", "lifecycle_overrides"])]
    unregister: bool,
}

/// kops's ways to limit a deletion.
#[derive(Args, Default)]
pub struct Limits {
    /// Give up when the whole deletion has taken this long; 0s never does
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, conflicts_with = "max_task_duration")]
    wait: Option<Duration>,
    /// The same as --wait-after-all-tasks-failed
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with = "wait_after_all_tasks_failed")]
    interval: Option<Duration>,
    /// Give up on a resource that is still there after this many intervals; 0 sets no such limit
    #[arg(long, value_name = "N", conflicts_with = "max_task_duration")]
    count: Option<u32>,
}

impl Limits {
    fn apply_to(&self, timing: &mut Timing) {
        timing.max_wait = self.interval.unwrap_or(timing.max_wait);
        if self.wait.is_some() {
            timing.max_task_duration = Duration::MAX;
        }
        if let Some(count @ 1..) = self.count {
            timing.max_task_duration = timing.max_wait.saturating_mul(count);
        }
    }

    /// When `--wait` runs out, the work is stopped as an interrupt would stop it, so that calls in flight finish.
    async fn enforce(&self, stop: CancellationToken, work: impl Future<Output = Ending>) -> Ending {
        let Some(wait) = self.wait.filter(|wait| !wait.is_zero()) else { return work.await };
        let mut work = std::pin::pin!(work);
        if let Ok(ending) = tokio::time::timeout(wait, &mut work).await {
            return ending;
        }
        stop.cancel();
        work.await.map_err(|_| {
            let message = format!("the deletion is unfinished after {}", humantime::format_duration(wait));
            Diagnostic::error(message).help("run the same command again, or raise --wait").into()
        })
    }
}

#[derive(Args)]
pub struct DeleteGroup {
    group: String,
    /// Store the change
    #[arg(short, long)]
    yes: bool,
}

impl Delete {
    pub(super) async fn run(&self, global: &Global, interrupt: &Interrupt) -> Ending {
        match &self.what {
            None => super::delete_files::run(&self.files, self.yes, global, interrupt).await,
            Some(_) if !self.files.is_empty() || self.yes => {
                let message = "-f and --yes before a subcommand belong to `delete -f`, which takes none";
                Err(Diagnostic::error(message).help("put --yes at the end").into())
            }
            Some(what) => what.run(global, interrupt).await,
        }
    }
}

impl What {
    async fn run(&self, global: &Global, interrupt: &Interrupt) -> Ending {
        match self {
            Self::Cluster { external: true, .. } => {
                let message =
                    "--external would delete by name alone, and only the state store proves what a cluster owns";
                Err(Diagnostic::error(message)
                    .help("give the cluster's --state; for a cluster of kops, use kops")
                    .into())
            }
            Self::Cluster { cluster, deletion, delete_volumes, limits, region, .. } => {
                let name = global.required_cluster(cluster.as_ref())?;
                if let Some(region) = region {
                    check_region(&global.load(&name).await?.1, region)?;
                }
                deletion.run(&name, *delete_volumes, limits, global, interrupt).await
            }
            Self::Stack { stack, deletion } => deletion.run(stack, false, &Limits::default(), global, interrupt).await,
            Self::Group(command) => command.run(global).await,
            Self::Instance(command) => command.run(global, interrupt).await,
            Self::Secret { secret } => super::secrets::delete(secret, global).await,
            Self::Sshpublickey { cluster } => super::secrets::delete_key(cluster.as_ref(), global).await,
        }
    }
}

fn check_region(record: &ClusterRecord, expected: &str) -> Result<(), Failure> {
    let region = match &record.region {
        Some(pinned) => pinned.clone(),
        None => ops::stored_spec(record)?.cluster.region,
    };
    if region == expected {
        return Ok(());
    }
    let message = format!("cluster `{}` is in {region}, not {expected}", record.name);
    Err(Diagnostic::error(message).help("check its name, or leave --region out").into())
}

/// What `delete cluster NAME` does with no flag but perhaps `--yes`.
pub(super) async fn plainly(name: &str, yes: bool, global: &Global, interrupt: &Interrupt) -> Ending {
    let mut planning = Planning::applying();
    planning.yes = yes;
    Deletion { planning, unregister: false }.run(name, false, &Limits::default(), global, interrupt).await
}

/// Takes an instance group out of the record's manifest. `update cluster --prune` deletes its machines.
pub(super) fn take_group_out(record: &mut ClusterRecord, group: &str) -> Result<(), Diagnostic> {
    let stored = super::get::find(record, ManifestKind::InstanceGroup, group)?.clone();
    record.set_manifest(StoredManifest { left: true, ..stored });
    Ok(())
}

/// What to tell the user of a group that is taken out, or with no `--yes` would be.
pub(super) fn group_outcome(cluster: &str, group: &str, yes: bool) -> String {
    if yes {
        format!(
            "Instance group {group} left the manifest. Delete its machines with: prov update cluster {cluster} --prune --yes"
        )
    } else {
        format!("This was a preview. Add --yes to take instance group {group} out of the manifest.")
    }
}

impl Deletion {
    async fn run(
        &self,
        name: &str,
        workload_data: bool,
        limits: &Limits,
        global: &Global,
        interrupt: &Interrupt,
    ) -> Ending {
        let consent = Consent { workload_data, ..Consent::default() };
        let mut options = self.planning.options(Goal::Destroy, consent, global, interrupt)?;
        limits.apply_to(&mut options.timing);
        options.interrupt = interrupt.token.child_token();
        let store = global.store_of(name).await?;
        let stop = options.interrupt.clone();
        let work = Box::pin(limits.enforce(stop, Box::pin(self.delete(&store, name, options, interrupt))));
        exclusively(&store, name, self.planning.patience(), interrupt, work).await
    }

    async fn delete(&self, store: &Store, name: &str, options: RunOptions, interrupt: &Interrupt) -> Ending {
        let mut record = ops::load_stored(store, name).await?;
        ops::imports::check_unused(store, name).await?;
        // The account is pinned before the first write, so a cluster without one has nothing in any cloud.
        if self.unregister || record.account.is_none() {
            if self.planning.yes && record.is_protected() {
                return Err(plan::protected(name).into());
            }
            return self.forget(store, name).await;
        }
        ops::gather(None, &mut record, &[]).await?;
        let mut run = Run::prepare(store, Draft::new(record, &[], &options)?, &[], options).await?;
        let mut session = Session::show(&run, &self.planning, &Input::default())?;
        let closing = self.destroy(&mut run, &mut session, interrupt).await;
        session.end(closing)
    }

    async fn destroy(
        &self,
        run: &mut Run<'_>,
        session: &mut Session<'_>,
        interrupt: &Interrupt,
    ) -> Result<String, Failure> {
        session.check(run).await?;
        let (name, whole) = (run.record.name.clone(), subject(&run.record.name));
        if !self.planning.yes {
            let outlook = if run.plan.blockers.is_empty() {
                "Add --yes to delete."
            } else {
                "The deletion would stop: see the warnings."
            };
            return Ok(format!(
                "{}This was a preview. {outlook}",
                if run.plan.has_changes() { "" } else { "The cloud holds nothing to delete. " }
            ));
        }
        for seconds in ops::DELETE_PAUSES {
            if run.has_more_to_delete() && !session.passed_over {
                // What seems to block a later round may be gone already.
                if run.check().is_ok() {
                    session.apply(run, interrupt).await?;
                }
                run.replan_after(Duration::from_secs(seconds)).await?;
            }
        }
        if run.is_surprised() && !session.passed_over {
            run.check()?;
        }
        let tally = Some(session.tally()).filter(|tally| !tally.is_empty()).unwrap_or("nothing to delete".into());
        match run.finish_delete().await? {
            true => Ok(format!("Deleted {whole}: {tally}, and it is no longer stored.")),
            false if run.plan.has_changes() && !session.passed_over => {
                Err(Diagnostic::error(format!("resources of {name} keep coming back"))
                    .help("run the command again")
                    .into())
            }
            false => {
                Ok(format!("Of {whole}: {tally}. It stays in the state store, since some of its resources remain."))
            }
        }
    }

    async fn forget(&self, store: &Store, name: &str) -> Ending {
        let cloud = if self.unregister {
            "Its cloud resources and its keys stay as they are."
        } else {
            "It was never applied."
        };
        let closing = if self.planning.yes {
            store.remove(name, !self.unregister).await?;
            format!("Removed {} from the state store. {cloud}", subject(name))
        } else {
            format!("This was a preview. Add --yes to remove {} from the state store. {cloud}", subject(name))
        };
        Session::without_plan(name, &self.planning).end(Ok(closing))
    }
}

impl DeleteGroup {
    async fn run(&self, global: &Global) -> Ending {
        let (store, mut record) = global.stored(None).await?;
        take_group_out(&mut record, &self.group)?;
        ops::manage::check_remainder(&mut record, &global.customization())?;
        if self.yes {
            store.save(&mut record).await?;
        }
        output::result(&group_outcome(&record.name, &self.group, self.yes))?;
        Ok(Success::Done)
    }
}

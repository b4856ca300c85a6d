use clap::{Args, Subcommand};

use super::rolling_update::Rolling;
use super::session::exclusively;
use super::{Ending, Global, Interrupt, Success, update};
use crate::cli::flags::{Files, PlanFormat, Planning};
use crate::cli::output;
use crate::diag::Diagnostic;
use crate::ops::rolling::{Selection, Survey};
use crate::ops::{self, Draft, Failure, RunOptions, manage, versions};
use crate::plan::{Consent, Goal};
use crate::resource::Phase;
use crate::spec::GroupRole;

#[derive(Subcommand)]
pub enum Reconcile {
    /// Update and roll. A new Kubernetes version reaches the workers only when the control plane runs it
    #[command(alias = "clusters")]
    Cluster(ReconcileCluster),
}

#[derive(Args)]
pub struct ReconcileCluster {
    /// A stored cluster; not needed with -f
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    planning: Planning,
    /// Delete the instance groups that left the manifest
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    _downgrade: update::Downgrade,
    #[command(flatten)]
    rolling: Rolling,
}

impl Reconcile {
    pub(super) async fn run(&self, global: &Global, interrupt: &Interrupt) -> Ending {
        let Self::Cluster(ReconcileCluster { cluster, files, planning, prune, rolling, .. }) = self;
        let options =
            planning.options(Goal::Converge, Consent { prune: *prune, ..Consent::default() }, global, interrupt)?;
        if planning.output != PlanFormat::Text
            || planning.timeline.is_some()
            || !options.phases.contains(&Phase::Cluster)
        {
            let message = "`reconcile` takes several steps, so it needs the cluster phase, prints only text, and draws no timeline";
            return Err(Diagnostic::error(message).help("use `update cluster` and `rolling-update cluster`").into());
        }
        let (name, given) = files.read_one(global.named_cluster(cluster.as_ref())?)?;
        let store = global.store_of(&name).await?;
        let yes = planning.yes;
        let draft = async |options: &RunOptions| {
            let mut record = manage::load_for(&store, &name, &given).await?;
            ops::merge_for_update(&mut record, &given);
            Ok::<_, Failure>(Draft::new(record, &given, options)?)
        };
        let update = async |holds_workers: bool| {
            let options = RunOptions { holds_workers, ..options.clone() };
            Box::pin(update::plainly(&store, draft(&options).await?, &given, options, planning, interrupt)).await
        };
        let survey = async |roles: &[GroupRole]| {
            let selection = Selection { roles: roles.to_vec(), ..Selection::default() };
            Survey::take(ops::load_stored(&store, &name).await?, selection, &options.identity, yes, &interrupt.token)
                .await
        };
        let roll = async |roles: &[GroupRole]| {
            Box::pin(rolling.carry_out(&store, survey(roles).await?, yes, global, interrupt)).await
        };
        let Draft { record, configuration, .. } = draft(&options).await?;
        let wanted = configuration.kubernetes_version();
        let work = async {
            if record.outputs.is_empty() {
                return Ok(update(false).await?.0);
            }
            let running = survey(&[]).await?.versions();
            versions::check_steps(&running, wanted)?;
            if running.iter().any(|from| from != wanted) {
                output::note(&format!(
                    "First the control plane is updated to Kubernetes {wanted} and rolled; then the workers are."
                ));
                if !yes {
                    return Ok(update(true).await?.0);
                }
                update(true).await?;
                roll(&[GroupRole::Bastion, GroupRole::ControlPlane]).await?;
            }
            let (updated, outdated) = update(false).await?;
            if !yes && !outdated.is_empty() {
                output::result(&format!("Then the machines of {} are replaced.", outdated.join(", ")))?;
                if survey(&[]).await?.count() == 0 {
                    return Ok(updated);
                }
            }
            let rolled = roll(&[]).await?;
            Ok(if planning.detailed_exitcode && rolled == Success::ChangesPending { rolled } else { updated })
        };
        exclusively(&store, &name, planning.patience(), interrupt, Box::pin(work)).await
    }
}

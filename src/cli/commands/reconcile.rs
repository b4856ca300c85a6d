use clap::{Args, Subcommand};

use super::update;
use crate::cli::ending::Ending;
use crate::cli::flags::{Files, PlanFormat, Planning};
use crate::cli::global::Global;
use crate::cli::roll_flags::Rolling;
use crate::cli::session::Session;
use crate::diag::Diagnostic;
use crate::ops::workflow::reconcile::reconcile;
use crate::ops::workflow::roll::Roller;
use crate::plan::{Consent, Goal};
use crate::resource::Phase;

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
    /// Drain and delete the instance groups that left the manifest, once the other nodes are ready
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    _downgrade: update::Downgrade,
    #[command(flatten)]
    rolling: Rolling,
}

impl Reconcile {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let Self::Cluster(ReconcileCluster { cluster, files, planning, prune, rolling, .. }) = self;
        let options = planning.options(Goal::Converge, Consent { prune: *prune, ..Consent::default() }, global)?;
        if planning.output != PlanFormat::Text
            || planning.timeline.is_some()
            || !options.phases.contains(&Phase::Cluster)
        {
            let message = "`reconcile` takes several steps, so it needs the cluster phase, prints only text, and draws no timeline";
            return Err(Diagnostic::error(message).help("use `update cluster` and `rolling-update cluster`").into());
        }
        let (name, given) = files.read_one(global.named_cluster(cluster.as_ref())?)?;
        let store = global.store_of(&name).await?;
        let session = Session::new(&name, planning);
        let roller =
            Roller { frontend: &session, store: &store, name: &name, rolling: &rolling.options()?, options: &options };
        session.end(reconcile(&roller, global.locking(planning.yes).as_ref(), &given).await)
    }
}

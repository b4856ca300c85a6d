//! `create cluster`.

mod flags;
mod shared_vpc;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::get::{Format, print_manifests};
use super::session::{Session, exclusively};
use super::{Ending, Global, Interrupt, Success, terraform, update};
use crate::cli::flags::Planning;
use crate::cli::output;
use crate::diag::{Diagnostic, Source};
use crate::ops::manage::{self, Mode};
use crate::ops::saved_plan::Input;
use crate::ops::{self, Configuration, Draft, Run};
use crate::plan::{Consent, Goal};
use crate::spec::{Manifest, check_cluster_name, parse_manifests, scaffold};
use crate::store::{ClusterRecord, Store};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Target {
    Direct,
    Terraform,
}

#[derive(Args)]
pub struct CreateCluster {
    /// The cluster's DNS name, such as demo.example.com
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    shape: flags::Shape,
    /// `terraform` stores the cluster with its keys and secrets, and writes HCL into --out. It needs no --yes
    #[arg(long, default_value = "direct")]
    target: Target,
    /// The folder for --target's files [default: out/terraform]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Only print the manifests
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// How --dry-run prints them
    #[arg(short, long, value_name = "FORMAT", requires = "dry_run")]
    output: Option<Format>,
    /// Apply too
    #[arg(short, long)]
    yes: bool,
}

impl CreateCluster {
    /// Should another run store the cluster first, the record's first write fails.
    async fn apply(
        &self,
        store: &Store,
        record: ClusterRecord,
        manifests: &[Manifest],
        global: &Global,
        interrupt: &Interrupt,
    ) -> Ending {
        let name = record.name.clone();
        let planning = Planning::applying();
        let options = planning.options(Goal::Converge, Consent::default(), global, interrupt)?;
        let mut draft = Draft::new(record, manifests, &options)?;
        let work = async {
            if self.target == Target::Direct {
                let (ending, _) = update::plainly(store, draft, manifests, options, &planning, interrupt).await?;
                return Ok(ending);
            }
            let folder = self.out.as_deref().unwrap_or(Path::new(terraform::DEFAULT_FOLDER));
            ops::terraform::check_folder(folder, &name, &options.phases)?;
            ops::terraform::divide(&mut draft)?;
            let mut run = Run::prepare(store, draft, manifests, options).await?;
            let session = Session::show(&run, &planning, &Input::default())?;
            terraform::carry_out(&mut run, session, folder, interrupt).await
        };
        exclusively(store, &name, planning.patience(), interrupt, Box::pin(work)).await
    }

    pub(super) async fn run(&self, global: &Global, interrupt: &Interrupt) -> Ending {
        let name = global.required_cluster(self.cluster.as_ref())?;
        check_cluster_name(&name).map_err(Diagnostic::error)?;
        if self.out.is_some() && self.target == Target::Direct {
            return Err(Diagnostic::error("--out has no use with --target direct")
                .help("add --target terraform")
                .into());
        }
        let mut choices = self.shape.choices(&name, global.store_location(&name).as_deref())?;
        shared_vpc::complete(&mut choices, &global.identity()?).await?;
        let manifests = parse_manifests(&Source::new("<new cluster>", scaffold::manifests(&choices)?), false)?;
        if self.dry_run {
            let mut record = ClusterRecord::new(&name);
            ops::assume_secrets(&mut record, &manifests);
            let configuration = Configuration::new(&mut record, &manifests, &global.customization())?;
            output::diagnostics(&configuration.warnings);
            print_manifests(&manifests, self.output.unwrap_or(Format::Yaml))?;
            return Ok(Success::Done);
        }
        let store = global.store_of(&name).await?;
        manage::check_is_new(&store, &name, "change it with `edit`, and apply it with `update cluster`").await?;
        if ops::kops_store::has_cluster(&store, &name).await {
            let warning = Diagnostic::warning(format!("kops has a cluster `{name}` in {} too", store.location));
            output::diagnostics(
                &warning.help("prov builds nothing beside its resources; see `prov import cluster`").into(),
            );
        }
        let (mut record, warnings) =
            manage::with_manifests(&store, &name, &manifests, Mode::Create, &global.customization()).await?;
        if self.yes || self.target == Target::Terraform {
            return self.apply(&store, record, &manifests, global, interrupt).await;
        }
        output::diagnostics(&warnings);
        store.save(&mut record).await?;
        output::result(&format!("Stored cluster {name} in {}", store.location))?;
        output::note(&format!("The cloud is unchanged. Preview with: prov update cluster {name}"));
        Ok(Success::Done)
    }
}

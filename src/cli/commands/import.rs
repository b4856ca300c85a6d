use clap::{Args, Subcommand};

use crate::cli::ending::{Ending, Success};
use crate::cli::global::Global;
use crate::cli::output;
use crate::cli::output::{Format, print_manifests};
use crate::cli::suggestions::quote;
use crate::diag::Diagnostic;
use crate::ops::config::edits::{self, Mode};
use crate::ops::kops_store::{KopsCluster, KopsStore};
use crate::ops::open_store;
use crate::ops::workflow::amend;

#[derive(Subcommand)]
pub enum Import {
    /// Store the spec, the groups and the SSH key that a state store of kops holds. That store is only read
    Cluster(ImportCluster),
}

#[derive(Args)]
pub struct ImportCluster {
    /// [default: the only one there]
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// kops's state store, or the cluster's folder in it: a bucket's address or a folder
    #[arg(long, value_name = "STORE")]
    from: String,
    /// Warn of fields that prov does not implement, instead of stopping
    #[arg(long)]
    allow_unsupported: bool,
    /// Only print the manifests, unchecked, so that you can edit them
    #[arg(long)]
    dry_run: bool,
    /// How --dry-run prints them
    #[arg(short, long, value_name = "FORMAT", requires = "dry_run")]
    output: Option<Format>,
}

impl Import {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let Self::Cluster(command) = self;
        let source = KopsStore(open_store(Some(&command.from), &global.identity()?).await?);
        let KopsCluster { name, manifests, warnings, .. } =
            source.read(global.cluster(command.cluster.as_ref())?.as_deref(), command.allow_unsupported).await?;
        output::diagnostics(&warnings);
        if command.dry_run {
            print_manifests(&manifests, command.output.unwrap_or(Format::Yaml))?;
            return Ok(Success::Done);
        }
        let store = global.store_of(&name).await?;
        edits::check_is_new(&store, &name, "print the manifests with --dry-run, and use `replace -f`").await?;
        let change =
            async || edits::with_manifests(&store, &name, &manifests, Mode::Create, &global.customization()).await;
        let checked = amend::check(&store, &change).await.map_err(|mut errors| {
            let help = "save the manifests with --dry-run, mend them, and store them with `create -f`";
            errors.push(Diagnostic::error(format!("cluster `{name}` is not imported")).help(help));
            errors
        })?;
        output::diagnostics(&amend::commit(&store, &global.store_locking(), checked, &change).await?);
        for manifest in &manifests {
            output::result(&format!("Stored {} {}", manifest.kind, manifest.name))?;
        }
        output::note(&format!(
            "The cloud and kops's files are unchanged. Preview the takeover of the running cluster with: {}",
            global.suggestions().command(&format!("migrate cluster {name} --from {}", quote(&command.from)))
        ));
        Ok(Success::Done)
    }
}

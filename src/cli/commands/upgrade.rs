use clap::{Args, Subcommand};
use semver::Version;

use super::{Ending, Global, Success};
use crate::cli::output;
use crate::diag::{Diagnostic, Source};
use crate::ops::{self, Failure, defaults, manage, rolling, versions};
use crate::spec::{self, Defaults, ManifestKind};
use crate::store::ClusterRecord;
use crate::value::Value;

#[derive(Subcommand)]
pub enum Upgrade {
    /// Raise the stored `kubernetesVersion` by one minor version at most, and accept new defaults
    #[command(alias = "clusters")]
    Cluster(UpgradeCluster),
}

#[derive(Args)]
pub struct UpgradeCluster {
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// [default: the newest known patch of the next minor version]
    #[arg(long, value_name = "VERSION", value_parser = |text: &str| text.trim_start_matches('v').parse::<Version>())]
    kubernetes_version: Option<Version>,
    /// Leave the version as it is
    #[arg(long, conflicts_with_all = ["kubernetes_version", "keep_defaults"])]
    only_defaults: bool,
    /// Leave the defaults as they are
    #[arg(long)]
    keep_defaults: bool,
    /// Only `stable`, which prov's table of versions follows
    #[arg(long, value_name = "CHANNEL")]
    channel: Option<String>,
    /// Store it
    #[arg(short, long)]
    yes: bool,
}

impl Upgrade {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let Self::Cluster(command) = self;
        command.check_channel()?;
        let (store, mut record) = global.stored(command.cluster.as_ref()).await?;
        let (name, stored) = (record.name.clone(), ops::stored_spec(&record)?.cluster.kubernetes_version);
        // What is stored or applied, and runs nowhere yet, is no step to build on.
        let running = match command.only_defaults {
            true => Vec::new(),
            false => rolling::running_versions(&record, &global.identity()?).await?,
        };
        let from = running.first().unwrap_or(&stored);
        let to = command.target(from).unwrap_or_else(|| stored.clone());

        let mut lines = Vec::new();
        if to != stored {
            versions::check_step(from, &to)?;
            versions::check_steps(&running, &to)?;
            set_version(&mut record, &to, global)?;
            lines.push(format!("kubernetesVersion: {stored} -> {to}"));
        } else if *from != stored {
            let advice = format!("Go on with: prov reconcile cluster {name} --yes");
            output::result(&format!("{name} runs Kubernetes {from}, and {to} is stored. {advice}"))?;
        }
        let proposals = if command.keep_defaults { Defaults::new() } else { defaults::proposals(&record)? };
        if !proposals.is_empty() {
            defaults::accept_all(&mut record);
            lines.push("New defaults, as in kops:".to_owned());
            lines.extend(proposals.iter().map(|default| format!("  {}: {}", Value::of(default), default.effect())));
            lines.push("They may need more IAM permissions: print each team's policy again.".to_owned());
        }

        if lines.is_empty() {
            if *from == stored {
                output::result(&format!("No upgrade required: {name} is at Kubernetes {from}."))?;
            }
            return Ok(Success::Done);
        }
        if command.yes {
            store.save(&mut record).await?;
            let next = if to == stored { "Apply it" } else { "Change your own files too, and apply it" };
            lines.push(format!("Stored it. {next} with: prov reconcile cluster {name} --yes"));
        } else {
            lines.push("This was a preview. Add --yes to store it.".to_owned());
        }
        output::result(&lines.join("\n"))?;
        Ok(Success::Done)
    }
}

impl UpgradeCluster {
    fn check_channel(&self) -> Result<(), Diagnostic> {
        match self.channel.as_deref() {
            None | Some("" | "stable") => Ok(()),
            Some(other) => Err(Diagnostic::error(format!("prov does not read the channel `{other}`"))
                .help("its own table follows kops's stable channel; name any other release with --kubernetes-version")),
        }
    }

    /// The version to go to, if there is one.
    fn target(&self, from: &str) -> Option<String> {
        if self.only_defaults {
            return None;
        }
        let proposal = || versions::next(&from.parse().ok()?, &versions::known());
        self.kubernetes_version.clone().or_else(proposal).map(|version| version.to_string())
    }
}

fn set_version(record: &mut ClusterRecord, version: &str, global: &Global) -> Result<(), Failure> {
    let name = record.name.clone();
    let old = super::get::find(record, ManifestKind::Cluster, &name)?.clone();
    let manifest = old.parse()?.pop().ok_or_else(|| Diagnostic::error("the stored Cluster is empty"))?;
    let text = spec::edit::apply(&manifest, &[format!("spec.kubernetesVersion={version}")], &[])?;
    let source = Source::new(format!("<upgraded Cluster {name}>"), text);
    output::diagnostics(&manage::with_edit(record, &old, &source, false, &global.customization())?);
    Ok(())
}

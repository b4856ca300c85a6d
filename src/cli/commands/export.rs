use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};

use super::api_flags::parse_server;
use super::{Ending, Global, Success};
use crate::cli::flags::parse_duration;
use crate::cli::output;
use crate::diag::{Diagnostic, Diagnostics};
use crate::k8s::kubeconfig;
use crate::ops::access::{self, AccessOptions};
use crate::store::{ClusterRecord, Store};

pub(super) const ADMIN_LIFE: Duration = Duration::from_secs(18 * 60 * 60);

#[derive(Subcommand)]
pub enum Export {
    /// Add the cluster's entries to your kubeconfig, or bring them up to date
    #[command(visible_alias = "kubecfg")]
    Kubeconfig(Kubeconfig),
}

#[derive(Args)]
pub struct Kubeconfig {
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Add an administrator's certificate that lasts this long [default: 18h]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "18h", value_name = "TIME", value_parser = parse_duration)]
    admin: Option<Duration>,
    /// Use this user of the kubeconfig
    #[arg(long, conflicts_with = "admin")]
    user: Option<String>,
    /// Use the API's address inside the VPC
    #[arg(long)]
    internal: bool,
    /// Use this address, such as a tunnel's
    #[arg(long, value_name = "URL", conflicts_with = "internal", value_parser = parse_server)]
    api_server: Option<String>,
    /// The file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// Returns what to tell the user.
pub(super) async fn write(
    store: &Store,
    record: &ClusterRecord,
    options: &AccessOptions,
    file: Option<&Path>,
    user: Option<&str>,
) -> Result<String, Diagnostics> {
    let path = file.map(Path::to_owned).or_else(kubeconfig::default_path);
    let path =
        path.ok_or_else(|| Diagnostic::error("there is no home folder for a kubeconfig").help("set KUBECONFIG"))?;
    access::access(store, record, options).await?.export(&path, user)?;
    let credentials = match options.admin {
        Some(life) => format!(" Its administrator's certificate lasts {}.", humantime::format_duration(life)),
        None if user.is_none() => " No credentials were added; --admin or --user does that.".to_owned(),
        None => String::new(),
    };
    Ok(format!("The current context of {} is now {}.{credentials}", path.display(), record.name))
}

impl Export {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let Self::Kubeconfig(command) = self;
        let (store, record) = global.stored(command.cluster.as_ref()).await?;
        let options =
            AccessOptions { admin: command.admin, internal: command.internal, server: command.api_server.clone() };
        output::result(
            &write(&store, &record, &options, command.kubeconfig.as_deref(), command.user.as_deref()).await?,
        )?;
        Ok(Success::Done)
    }
}

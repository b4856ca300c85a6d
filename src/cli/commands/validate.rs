use std::time::{Duration, Instant};

use clap::{Args, Subcommand};

use crate::cli::api_flags::ApiFlags;
use crate::cli::ending::{Ending, Success};
use crate::cli::flags::parse_duration;
use crate::cli::global::Global;
use crate::cli::output;
use crate::cli::output::{Format, print, row};
use crate::diag::Diagnostic;
use crate::k8s::health::{self, Health};
use crate::names::count;
use crate::ops::machines::access;

#[derive(Subcommand)]
pub enum Validate {
    /// Hold the groups against the nodes, and check the system's pods and the addons
    Cluster(ValidateCluster),
}

#[derive(Args)]
pub struct ValidateCluster {
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Keep trying for this long
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// How many checks in a row must pass
    #[arg(long, default_value_t = 1, value_name = "N")]
    count: u16,
    /// The time between checks
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = parse_duration)]
    interval: Duration,
    /// Pass although up to this many workers are not ready
    #[arg(long, default_value_t = 0, value_name = "N")]
    max_unready_nodes: usize,
    #[command(flatten)]
    api: ApiFlags,
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

fn tables(health: &Health) -> String {
    let nodes =
        health.nodes.iter().map(|node| row(&[&node.name, &node.group, if node.ready { "True" } else { "False" }]));
    let failures = health.failures.iter().map(|failure| row(&[failure.kind, &failure.name, &failure.message]));
    let with_head = |head, rows: Vec<_>| (!rows.is_empty()).then(|| output::table(&[vec![row(head)], rows].concat()));
    let tables = [
        with_head(&["NODE", "GROUP", "READY"], nodes.collect()),
        with_head(&["KIND", "NAME", "PROBLEM"], failures.collect()),
    ];
    tables.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

impl Validate {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let Self::Cluster(command) = self;
        let ((store, record), started, wait) =
            (global.stored(command.cluster.as_ref()).await?, Instant::now(), command.wait.unwrap_or_default());
        let life = wait
            .saturating_add(command.interval.saturating_mul(command.count.into()))
            .saturating_add(Duration::from_secs(3600));
        let client = access::client(&store, &record, &command.api.options(), life).await?;
        let (cloud, mut passed) =
            (access::connect(&record, access::role(&record, &global.identity()?, false).as_deref()).await?, 0);
        let health = loop {
            let groups = access::groups(&*cloud, &record).await?;
            let health = health::observe(&client, &groups, command.max_unready_nodes).await;
            passed = if health.failures.is_empty() { passed + 1 } else { 0 };
            match health.failures.first() {
                None if passed >= command.count => break health,
                None => output::note(&format!("passed {passed} of {} checks", command.count)),
                Some(_) if started.elapsed() >= wait => break health,
                Some(first) => output::note(&format!(
                    "{}, such as: {} {} {}",
                    count(health.failures.len(), "problem"),
                    first.kind,
                    first.name,
                    first.message
                )),
            }
            tokio::time::sleep(command.interval).await;
        };
        for warning in &health.warnings {
            output::diagnostics(&Diagnostic::warning(warning).into());
        }
        let is_ready = health.failures.is_empty();
        print(command.output, &health, || {
            tables(&health)
                + &if is_ready { format!("\nYour cluster {} is ready", record.name()) } else { String::new() }
        })?;
        if is_ready {
            return Ok(Success::Done);
        }
        let message = format!("cluster {} is not ready: {}", record.name(), count(health.failures.len(), "problem"));
        Err(Diagnostic::error(message).help("on a machine, `journalctl -u prov-agent` says what it waits for").into())
    }
}

use clap::{Args, Subcommand};
use serde::Serialize;

use crate::cli::ending::{Ending, Success};
use crate::cli::global::Global;
use crate::cli::output;
use crate::cli::output::{Format, print, row};
use crate::describe::{Sensitive, without_secrets};
use crate::diag::Diagnostics;
use crate::ops::load_stored;
use crate::record::{ClusterRecord, Revision, RevisionContent, RevisionStatus};
use crate::resource::compare::digest;
use crate::store::Store;
use crate::value::{Map, Value, field};

/// The fields that often hold secrets, and whose changes a preview shows better.
const PRIVATE: [&str; 4] = ["command", "content", "environment", "manifest"];

#[derive(Subcommand)]
pub enum History {
    /// List a cluster's revisions, show one, or compare two
    #[command(alias = "clusters")]
    Cluster(HistoryCluster),
}

#[derive(Args)]
pub struct HistoryCluster {
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Show this revision with its resolved spec
    #[arg(long, value_name = "N", conflicts_with = "compare")]
    revision: Option<u64>,
    /// Show what differs between two revisions; with one, between it and the latest
    #[arg(long, alias = "diff", value_delimiter = ',', value_name = "N,M")]
    compare: Vec<u64>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: String,
    #[serde(flatten)]
    revision: &'a Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    configuration: Option<Value>,
}

/// Without what is not set, and with digests in place of what may be secret.
fn public(value: &Value, is_address: bool) -> Value {
    let entry = |(key, inner): (&String, &Value)| match PRIVATE.contains(&key.as_str()) && !is_address {
        true => (key.clone(), digest(&inner.to_string()).into()),
        false => (key.clone(), public(inner, key == "addons")),
    };
    match value {
        Value::Map(map) => {
            let entries = map.iter().filter(|(_, inner)| **inner == Value::Bool(false) || !inner.is_empty()).map(entry);
            entries.collect::<Map>().into()
        }
        Value::List(items) => items.iter().map(|item| public(item, is_address)).collect::<Vec<_>>().into(),
        _ => value.clone(),
    }
}

/// Each revision as it may be shown. What one of them marks as sensitive is hidden in all.
fn configurations<const N: usize>(record: &ClusterRecord, contents: [RevisionContent; N]) -> [Value; N] {
    let mut sensitive = Sensitive::default();
    for content in &contents {
        sensitive.add(&content.spec);
    }
    contents.map(|content| configuration(&content, &without_secrets(&content.spec, &sensitive, record.id())))
}

fn configuration(content: &RevisionContent, spec: &Value) -> Value {
    let mut all = public(spec, false).as_map().cloned().unwrap_or_default();
    let named = field(&all, "groups")
        .items()
        .iter()
        .filter_map(|group| Some((field(group.as_map()?, "name").to_string(), group.clone())));
    let files = content
        .overlays
        .iter()
        .flat_map(|overlay| overlay.files.iter().map(|(name, text)| (format!("{}/{name}", overlay.folder), text)));
    // A model's own files go to machines, as file assets do.
    let files = files
        .map(|(path, text)| (path.clone(), if path.contains("/files/") { digest(text) } else { text.clone() }.into()));
    let parts = [
        ("groups", named.collect::<Map>().into()),
        ("overlays", files.collect::<Map>().into()),
        ("featureFlags", Value::of(&content.feature_flags)),
    ];
    all.extend(parts.into_iter().filter(|(_, part)| !part.is_empty()).map(|(name, part)| (name.to_owned(), part)));
    all.into()
}

fn table(entries: &[Entry<'_>]) -> String {
    let rows = entries.iter().map(|Entry { name, revision, .. }| {
        let phases: Vec<&str> = revision.phases.iter().map(|phase| phase.name()).collect();
        let notes: Vec<&str> = [&revision.message, &revision.detail]
            .into_iter()
            .filter(|note| !note.is_empty())
            .map(String::as_str)
            .collect();
        let cells = [
            &revision.number.to_string(),
            name,
            &revision.status.to_string(),
            &revision.time,
            &revision.author,
            &phases.join(","),
            &notes.join("; "),
        ];
        cells.map(|cell| cell.replace(char::is_control, " ")).to_vec()
    });
    output::table(
        &[row(&["REVISION", "NAME", "STATUS", "TIME", "BY", "PHASES", "MESSAGE"])]
            .into_iter()
            .chain(rows)
            .collect::<Vec<_>>(),
    )
}

fn entries(record: &ClusterRecord) -> impl Iterator<Item = Entry<'_>> {
    record.progress().revisions.iter().map(|revision| Entry {
        name: format!("{}-{}", record.name(), revision.number),
        revision,
        configuration: None,
    })
}

/// The record, with a revision whose run has died shown as failed.
async fn with_true_status(store: &Store, record: ClusterRecord) -> Result<ClusterRecord, Diagnostics> {
    let seems_running = record.progress().revisions.iter().any(|revision| revision.status == RevisionStatus::Running);
    if !seems_running || store.has_live_run(record.name()).await? {
        return Ok(record);
    }
    // The run may have ended just before the lock was read.
    Ok(load_stored(store, record.name()).await?.without_live_run())
}

impl History {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let Self::Cluster(command) = self;
        let (store, record) = global.stored(command.cluster.as_ref()).await?;
        let record = with_true_status(&store, record).await?;
        let load = async |number: u64| store.load_revision(&record, number).await;
        match (command.revision, &command.compare[..]) {
            (Some(number), _) => {
                let [configuration] = configurations(&record, [load(number).await?]).map(Some);
                let shown = entries(&record).filter(|entry| entry.revision.number == number);
                let shown: Vec<Entry<'_>> =
                    shown.map(|entry| Entry { configuration: configuration.clone(), ..entry }).collect();
                print(command.output, &shown.first(), || {
                    format!("{}\n{}", table(&shown), crate::yaml::to_string(&configuration).unwrap_or_default())
                })?;
            }
            (None, []) => {
                let all: Vec<Entry<'_>> = entries(&record).collect();
                print(command.output, &all, || table(&all))?;
            }
            (None, [from, rest @ ..]) => {
                let to = rest
                    .first()
                    .copied()
                    .or(record.progress().revisions.last().map(|latest| latest.number))
                    .unwrap_or(*from);
                if rest.len() > 1 {
                    return Err(crate::diag::Diagnostic::error("--compare takes two revisions at most").into());
                }
                let [old, new] = configurations(&record, [load(*from).await?, load(to).await?]);
                let lines = output::differences(&old, &new);
                let text = if lines.is_empty() {
                    format!("Revisions {from} and {to} have the same spec and overlays.")
                } else {
                    lines.join("\n")
                };
                print(command.output, &serde_json::json!({"from": from, "to": to, "differences": lines}), || {
                    text.clone()
                })?;
            }
        }
        Ok(Success::Done)
    }
}

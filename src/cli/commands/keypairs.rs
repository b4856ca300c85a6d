//! `create`, `promote`, `distrust`, `trust` and `get` for keypairs: the steps of a rotation.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::get::row;
use super::{Ending, Global, Success};
use crate::cli::output;
use crate::diag::{Diagnostic, Diagnostics, suggest};
use crate::keys::certificate::{self, Issued};
use crate::keys::{Entry, KeyStore, Sort};
use crate::names::sha256;
use crate::ops::{self, Configuration};
use crate::store::ClusterRecord;
use crate::yaml::read_file;

const ALL: &str = "all";

#[derive(Args)]
pub struct Create {
    /// A keyset, or `all`
    keyset: String,
    /// Use this PEM certificate, not a new one
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Sign with it at once, although machines may not trust it yet
    #[arg(long)]
    primary: bool,
}

#[derive(Subcommand)]
pub enum Promote {
    /// Sign with this keypair from now on
    Keypair {
        /// A keyset, or `all`
        keyset: String,
        /// [default: the newest]
        id: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum Distrust {
    /// Refuse whatever these keypairs have signed
    Keypair {
        /// A keyset, or `all`
        keyset: String,
        /// [default: all that are older than the primary one]
        ids: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum Trust {
    /// Accept again whatever these keypairs have signed
    Keypair {
        keyset: String,
        /// As `get keypairs` shows them
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

/// The steps of a rotation, which differ in what must have happened before them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// It may bring a keyset that is not stored yet.
    Create,
    /// The step before it must have been applied.
    Advance,
    /// It takes a step back, whether or not that has been applied.
    Undo,
}

/// A keyset that is not stored yet, if the models have one of that name.
fn new_entry(record: &ClusterRecord, name: &str, global: &Global) -> Result<Entry, Diagnostics> {
    let configuration =
        Configuration::new(&mut record.clone(), &ops::stored_manifests(record, &[])?, &global.customization())?;
    let keysets = || {
        configuration
            .graph
            .tasks()
            .filter(|task| task.schema.kind == "keys.keyset")
            .filter_map(|task| task.spec.get("name")?.as_str())
    };
    if !keysets().any(|known| known == name) {
        return Err(Diagnostic::error(format!("the cluster has no keyset `{name}`"))
            .help(suggest(name, keysets()))
            .into());
    }
    let encryption = ops::stored_spec(record)?.cluster.prov.encryption;
    Ok(Entry::new(&encryption.age_recipients, encryption.kms_key_id.as_deref().unwrap_or_default()))
}

/// Changes every chosen keyset in memory before it stores any.
async fn change(
    chosen: &str,
    step: Step,
    global: &Global,
    edit: impl Fn(&str, &mut Entry) -> Result<String, Diagnostic>,
) -> Ending {
    let (store, record) = global.stored(None).await?;
    let keys = KeyStore::new(&store, &record.name);
    let stored = keys.names(Sort::Keyset).await?;
    let missing = || {
        Diagnostic::error(format!("no keyset `{chosen}` is stored"))
            .help("`prov get keypairs` lists them; the cluster phase makes them")
    };
    let mut changed = Vec::new();
    for name in if chosen == ALL && !stored.is_empty() { stored } else { vec![chosen.to_owned()] } {
        let mut entry = match keys.load(Sort::Keyset, &name).await? {
            Some(entry) => entry,
            None if step == Step::Create && chosen != ALL => new_entry(&record, &name, global)?,
            None => return Err(missing().into()),
        };
        let is_applied = record.outputs.get("keysets").is_none_or(|applied| applied.contains(&sha256(entry.bundle())));
        if step == Step::Advance && !is_applied {
            let help = format!("run `prov update cluster {} --yes` and roll the cluster first", record.name);
            return Err(Diagnostic::error(format!("the last change to `{name}` has not been applied"))
                .help(help)
                .into());
        }
        let said = edit(&name, &mut entry)
            .map_err(|error| Diagnostic { message: format!("`{name}`: {}", error.message), ..error })?;
        changed.push((name, entry, said));
    }
    for (name, mut entry, said) in changed {
        keys.save(Sort::Keyset, &name, &mut entry).await?;
        output::result(&format!("{name}: {said}"))?;
    }
    output::note(&format!(
        "Next: prov update cluster {} --yes, then prov rolling-update cluster --yes, and export your kubeconfig again.",
        record.name
    ));
    Ok(Success::Done)
}

impl Create {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let given = match self.cert.as_ref().zip(self.key.as_ref()) {
            Some(_) if self.keyset == ALL => {
                return Err(Diagnostic::error("a certificate is for one keyset").help("name it").into());
            }
            Some((cert, key)) => {
                Some(Issued { certificate: read_file(cert)?.text.clone(), key: read_file(key)?.text.clone() })
            }
            None => None,
        };
        if given
            .as_ref()
            .is_some_and(|pair| certificate::inspect(&pair.certificate).is_ok_and(|facts| !facts.is_authority))
        {
            return Err(Diagnostic::error("this certificate cannot sign others")
                .help("give a certificate authority's")
                .into());
        }
        let add = |name: &str, entry: &mut Entry| {
            let id = match &given {
                Some(pair) => entry.add(pair)?,
                // Otherwise a lost keyset could be made anew by the way.
                None if entry.keypairs.is_empty() => {
                    return Err(Diagnostic::error("it is not stored")
                        .help("the cluster phase makes it; or give --cert and --key"));
                }
                None => entry.add(&certificate::authority(name).map_err(Diagnostic::error)?)?,
            };
            if self.primary {
                entry.primary.clone_from(&id);
            }
            Ok(format!("added {id}"))
        };
        change(&self.keyset, Step::Create, global, add).await
    }
}

impl Promote {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let Self::Keypair { keyset, id } = self;
        change(keyset, Step::Advance, global, |_, entry| Ok(format!("{} now signs", entry.promote(id.as_deref())?)))
            .await
    }
}

impl Distrust {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let Self::Keypair { keyset, ids } = self;
        change(keyset, Step::Advance, global, |_, entry| Ok(format!("distrusted {}", entry.distrust(ids)?.join(", "))))
            .await
    }
}

impl Trust {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let Self::Keypair { keyset, ids } = self;
        let trust = |_: &str, entry: &mut Entry| {
            let mut outcomes = Vec::new();
            for id in ids {
                outcomes.push(if entry.trust(id)? {
                    format!("trusted {id}")
                } else {
                    format!("{id} was trusted already")
                });
            }
            Ok(outcomes.join(", "))
        };
        change(keyset, Step::Undo, global, trust).await
    }
}

pub(super) async fn list(
    chosen: &[String],
    with_distrusted: bool,
    global: &Global,
) -> Result<Vec<Vec<String>>, Diagnostics> {
    let (store, record) = global.stored(None).await?;
    let (keys, mut rows) = (KeyStore::new(&store, &record.name), vec![row(&["NAME", "ID", "STATE", "EXPIRES"])]);
    for name in if chosen.is_empty() || chosen == [ALL] { keys.names(Sort::Keyset).await? } else { chosen.to_vec() } {
        let entry = keys
            .load(Sort::Keyset, &name)
            .await?
            .ok_or_else(|| Diagnostic::error(format!("no keyset `{name}` is stored")))?;
        for keypair in entry.keypairs.iter().filter(|keypair| with_distrusted || !keypair.distrusted) {
            let state = if keypair.distrusted {
                "distrusted"
            } else if keypair.id == entry.primary {
                "primary"
            } else {
                "trusted"
            };
            let expires = certificate::inspect(&keypair.certificate).map_err(Diagnostic::error)?.expires.date();
            rows.push(row(&[&name, &keypair.id, state, &expires.to_string()]));
        }
    }
    Ok(rows)
}

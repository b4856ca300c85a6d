//! `create`, `get` and `delete` for secrets and the SSH public key.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use clap::Args;
use sha2::{Digest, Sha256};

use super::get::row;
use super::{Ending, Global, Success};
use crate::cli::output;
use crate::diag::{Diagnostic, Diagnostics, Source};
use crate::keys::{Entry, KeyStore, Sort};
use crate::ops;
use crate::spec::{ManifestKind, parse_manifests, scaffold};
use crate::store::{ClusterRecord, StoredManifest};
use crate::yaml;

#[derive(Args)]
pub struct Create {
    /// `dockerconfig`, `encryptionconfig`, or a name that an overlay uses
    secret: String,
    /// The file that holds it, or `-`
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    file: PathBuf,
    /// Replace the stored one
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
pub struct CreateKey {
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// A .pub file
    #[arg(short = 'i', long, value_name = "FILE")]
    ssh_public_key: PathBuf,
}

fn done(what: &str, record: &ClusterRecord) -> Ending {
    output::result(what)?;
    output::note(&format!("The cloud is unchanged. Preview with: prov update cluster {}", record.name));
    Ok(Success::Done)
}

impl Create {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let ((store, mut record), name) = (global.stored(None).await?, &self.secret);
        let text = &if self.file.as_os_str() == "-" { yaml::read_stdin() } else { yaml::read_file(&self.file) }?.text;
        let parsed = serde_yaml::from_str::<serde_yaml::Value>(text).unwrap_or_default();
        let is_valid = match name.as_str() {
            "dockerconfig" => parsed["auths"].is_mapping() && serde_json::from_str::<serde_json::Value>(text).is_ok(),
            "encryptionconfig" => parsed["kind"] == "EncryptionConfiguration" && parsed["resources"].is_sequence(),
            _ => !text.trim().is_empty(),
        };
        if !is_valid {
            return Err(Diagnostic::error(format!("{} is empty, or not a valid {name}", self.file.display())).into());
        }
        let (keys, encryption) =
            (KeyStore::new(&store, &record.name), ops::stored_spec(&record)?.cluster.prov.encryption);
        let mut entry = match keys.load(Sort::Secret, name).await? {
            Some(entry) if !entry.task.is_empty() && !record.secrets.contains(name) => {
                return Err(Diagnostic::error(format!(
                    "prov made the secret `{name}`, and the cluster's data depends on it"
                ))
                .into());
            }
            Some(_) if !self.force && record.secrets.contains(name) => {
                return Err(Diagnostic::error(format!("the secret `{name}` is stored already"))
                    .help("add --force to replace it")
                    .into());
            }
            Some(entry) => entry,
            None => Entry::new(&encryption.age_recipients, encryption.kms_key_id.as_deref().unwrap_or_default()),
        };
        entry.set_secret(text)?;
        record.secrets.insert(name.clone());
        ops::manage::check_remainder(&mut record, &global.customization())?;
        keys.save(Sort::Secret, name, &mut entry).await?;
        store.save(&mut record).await?;
        done(&format!("Stored secret {name}"), &record)
    }
}

pub(super) async fn delete(name: &str, global: &Global) -> Ending {
    let (store, mut record) = global.stored(None).await?;
    if !record.secrets.remove(name) {
        return Err(Diagnostic::error(format!("you have stored no secret `{name}`"))
            .help("those that prov made go with the cluster")
            .into());
    }
    ops::manage::check_remainder(&mut record, &global.customization())?;
    KeyStore::new(&store, &record.name).remove(Sort::Secret, name).await?;
    store.save(&mut record).await?;
    done(&format!("Deleted secret {name}"), &record)
}

pub(super) async fn list(chosen: &[String], global: &Global) -> Result<Vec<Vec<String>>, Diagnostics> {
    let (store, record) = global.stored(None).await?;
    let stored = KeyStore::new(&store, &record.name).names(Sort::Secret).await?;
    if let Some(name) = chosen.iter().find(|name| !stored.contains(name)) {
        return Err(Diagnostic::error(format!("no secret `{name}` is stored")).into());
    }
    let shown = stored.iter().filter(|name| chosen.is_empty() || chosen.contains(name));
    let rows = shown.map(|name| row(&[name, if record.secrets.contains(name) { "stored" } else { "generated" }]));
    Ok([row(&["NAME", "ORIGIN"])].into_iter().chain(rows).collect())
}

pub(super) fn forget_key(record: &mut ClusterRecord) -> bool {
    let before = record.manifests.len();
    record.manifests.retain(|stored| stored.kind != ManifestKind::SSHCredential);
    record.manifests.len() < before
}

pub(super) fn read_public_key(path: &Path) -> Result<String, Diagnostics> {
    // A shell leaves the tilde of `--ssh-public-key=~/…` as it is.
    let in_home = path.strip_prefix("~").ok().zip(dirs::home_dir()).map(|(rest, home)| home.join(rest));
    let key = yaml::read_file(in_home.as_deref().unwrap_or(path))?.text.trim().to_owned();
    match ssh_key::PublicKey::from_openssh(&key) {
        Ok(_) => Ok(key),
        Err(_) => Err(Diagnostic::error(format!("{} is not an OpenSSH public key", path.display()))
            .help("give a .pub file")
            .into()),
    }
}

/// Puts the key of a .pub file in place of the record's.
pub(super) fn set_key(record: &mut ClusterRecord, path: &Path) -> Result<(), Diagnostics> {
    let text = scaffold::ssh_credential(&record.name, &read_public_key(path)?);
    forget_key(record);
    for manifest in parse_manifests(&Source::new("<new SSH key>", text), false)? {
        record.set_manifest(StoredManifest { standalone: true, ..StoredManifest::of(&manifest) });
    }
    Ok(())
}

impl CreateKey {
    pub(super) async fn run(&self, global: &Global) -> Ending {
        let (store, mut record) = global.stored(self.cluster.as_ref()).await?;
        set_key(&mut record, &self.ssh_public_key)?;
        ops::stored_spec(&record)?;
        store.save(&mut record).await?;
        done("Stored the SSH key", &record)
    }
}

pub(super) async fn delete_key(cluster: Option<&String>, global: &Global) -> Ending {
    let (store, mut record) = global.stored(cluster).await?;
    if !forget_key(&mut record) {
        return Err(Diagnostic::error(format!("cluster `{}` has no stored SSH key", record.name)).into());
    }
    store.save(&mut record).await?;
    done("Deleted the SSH key", &record)
}

pub(super) async fn list_keys(cluster: Option<&String>, global: &Global) -> Result<Vec<Vec<String>>, Diagnostics> {
    let (_, mut record) = global.stored(cluster).await?;
    record.manifests.iter_mut().for_each(|stored| stored.left &= stored.kind != ManifestKind::SSHCredential);
    let key = ops::stored_spec(&record)?.ssh_public_key.and_then(|key| ssh_key::PublicKey::from_openssh(&key).ok());
    let found = key.map(|key| {
        let digest = BASE64_STANDARD_NO_PAD.encode(Sha256::digest(key.to_bytes().unwrap_or_default()));
        row(&[key.algorithm().as_str(), &format!("SHA256:{digest}")])
    });
    Ok([row(&["TYPE", "FINGERPRINT"])].into_iter().chain(found).collect())
}

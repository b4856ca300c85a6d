//! What the commands do, apart from reading flags and printing.

pub mod access;
mod addons;
mod bookkeeping;
mod charts;
mod checksums;
pub mod cloudinit;
mod configuration;
pub mod defaults;
pub mod denied_defaults;
mod download;
mod draft;
mod features;
mod files;
mod identity;
pub mod imports;
mod issuer;
mod karpenter;
pub mod kops_store;
pub mod manage;
pub mod preflight;
mod providers;
mod restored;
mod retirement;
pub mod revisions;
pub mod rights;
pub mod rolling;
mod run;
pub mod saved_plan;
mod settings;
mod shared_vpc;
pub mod snapshots;
mod sources;
mod stack;
mod store;
pub mod terraform;
pub mod versions;
mod withdrawn_images;

pub use configuration::Configuration;
pub use draft::{Draft, RunOptions};
pub use files::{check_writable, write_privately};
pub use identity::Identity;
pub use providers::Connections;
pub use providers::catalog;
pub use run::{DELETE_PAUSES, Run};
pub use settings::Settings;
pub use sources::{Customization, assume_secrets, by_cluster, gather, merge_for_update, stored_manifests, stored_spec};
pub use store::{load_stored, open_store};

use crate::diag::{Diagnostic, Diagnostics};
use crate::exec::Stop;
use crate::store::LockError;

/// Why a command did not succeed. Each has its own exit code.
#[derive(Debug)]
pub enum Failure {
    Error(Diagnostics),
    Lifecycle(Diagnostics),
    Locked(Diagnostics),
    Interrupted,
}

impl From<Diagnostics> for Failure {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::Error(diagnostics)
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Error(diagnostic.into())
    }
}

impl From<LockError> for Failure {
    fn from(error: LockError) -> Self {
        match error {
            LockError::Held(diagnostic) => Self::Locked(diagnostic.into()),
            LockError::Store(diagnostic) => diagnostic.into(),
        }
    }
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Interrupted => Self::Interrupted,
            other => Diagnostic::error(other.to_string()).into(),
        }
    }
}

//! A record or a controller's file in a store that is not in use: whole, but wrapped so that no release takes it for state.
//!
//! The notice is repeated in each of them because a run reads its own record anyway. So it learns of a move with no
//! further call and no further permission.

use serde::{Deserialize, Serialize};

use super::Notice;
use super::files::{for_each, is_parkable};
use crate::diag::Diagnostic;
use crate::store::{Store, StoreError, Version};

/// No format will reach it. A release that knows nothing of moves refuses the file, and says to upgrade.
const FORMAT_VERSION: u64 = 1000;
/// How often a controller may write a file between its read and its parking.
const TRIES: usize = 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Parked {
    format_version: u64,
    notice: Notice,
    /// The file as it was.
    pub(super) content: String,
}

impl Parked {
    /// `path` is for errors.
    pub(super) fn wrap(notice: &Notice, content: &[u8], path: &str) -> Result<Vec<u8>, Diagnostic> {
        let content = String::from_utf8(content.to_vec()).map_err(|_| {
            Diagnostic::error(format!("{path} is damaged: it is not text")).help(crate::record::RESTORE)
        })?;
        let parked = Self { format_version: FORMAT_VERSION, notice: notice.clone(), content };
        Ok(serde_json::to_vec_pretty(&parked).unwrap_or_default())
    }

    pub fn decode(content: &[u8]) -> Option<Self> {
        serde_json::from_slice(content).ok()
    }
}

impl Store {
    /// Reads a record or a controller's file, and fails if the store is not in use.
    pub(crate) async fn get_current(&self, key: &str) -> Result<Option<(Vec<u8>, Version)>, Diagnostic> {
        let Some((content, version)) = self.get(key).await? else {
            self.check_in_use().await?;
            return Ok(None);
        };
        match Parked::decode(&content) {
            Some(parked) => Err(self.refuse(&parked.notice)),
            None => Ok(Some((content, version))),
        }
    }

    /// As [`Self::check_in_use`], by way of one record, which may be damaged or absent.
    pub async fn check_in_use_for(&self, owner: &str) -> Result<(), Diagnostic> {
        self.get_current(&crate::store::record_key(owner)?).await.map(drop)
    }

    async fn parkable_keys(&self) -> Result<Vec<String>, Diagnostic> {
        Ok(self.state_keys().await?.into_iter().filter(|key| is_parkable(key)).collect())
    }

    pub(super) async fn park_all(&self, notice: &Notice) -> Result<(), Diagnostic> {
        for_each(&self.parkable_keys().await?, async |key| self.park(key, notice).await).await.map(drop)
    }

    async fn park(&self, key: &str, notice: &Notice) -> Result<(), Diagnostic> {
        for _ in 0..TRIES {
            let Some((content, version)) = self.get(key).await? else { return Ok(()) };
            if Parked::decode(&content).is_some() {
                return Ok(());
            }
            let parked = Parked::wrap(notice, &content, &self.path(key))?;
            match self.backend.put(key, &parked, Some(&version), "").await {
                Err(StoreError::Conflict) => {}
                written => return written.map(drop).map_err(|error| self.failure("write", key, error)),
            }
        }
        Err(self.failure("write", key, StoreError::Conflict))
    }

    /// A file that is not parked any more may be in use, and is left as it is.
    pub(super) async fn unpark_all(&self) -> Result<(), Diagnostic> {
        let unpark = async |key: &String| {
            let Some((content, version)) = self.get(key).await? else { return Ok(()) };
            let Some(parked) = Parked::decode(&content) else { return Ok(()) };
            let written = self.backend.put(key, parked.content.as_bytes(), Some(&version), "").await;
            let version = written.map_err(|error| self.failure("write", key, error))?;
            match self.get(key).await? {
                Some((stored, _)) if stored == parked.content.as_bytes() => Ok(()),
                // A run has taken it up already.
                Some((_, later)) if later != version => Ok(()),
                _ => Err(super::files::unverified(&self.path(key), "differs from what was written")),
            }
        };
        for_each(&self.parkable_keys().await?, unpark).await.map(drop)
    }
}

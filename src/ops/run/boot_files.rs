//! The text of a file that machines boot from, of which a plan holds only a digest.

use std::time::Duration;

use super::pipeline::Run;
use crate::describe::user_data::Location;
use crate::resource::Phase;

/// A preview can do without the file, so it does not wait long for it.
const TIMEOUT: Duration = Duration::from_secs(20);

impl Run<'_> {
    /// None if it is gone or cannot be read.
    pub async fn read_file(&self, location: &Location) -> Option<String> {
        let cloud = self.reader.cloud.clients.of(Phase::Cluster);
        let read = async || cloud.read_file(&location.bucket, &location.key).await;
        self.options().runner_within(TIMEOUT).retry("boot files", read, drop).await.ok()?
    }
}

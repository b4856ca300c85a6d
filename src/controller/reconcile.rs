//! One run for one object, with its status kept true.

use tokio_util::sync::CancellationToken;

use super::job::Job;
use super::queue::Next;
use super::source::{Object, Source};
use super::status::Status;
use super::tracker::Tracker;
use super::verdict::Verdict;
use crate::ops::RunOptions;
use crate::store::Store;

pub struct Reconciler<'a> {
    pub store: &'a Store,
    pub source: &'a dyn Source,
    /// Those of a preview, which each run adapts.
    pub options: RunOptions,
    /// It takes objects that another source has declared.
    pub takes_over: bool,
    /// Gets a line for each piece of news.
    pub tell: &'a dyn Fn(&str),
}

impl Reconciler<'_> {
    pub(super) async fn run(
        &self,
        object: &Object,
        tracker: Option<Tracker>,
        stop: &CancellationToken,
    ) -> (Option<Tracker>, Verdict) {
        let name = &object.name;
        let tracker = match tracker {
            Some(tracker) => tracker,
            None => match Tracker::load(self.store, name).await {
                Ok(tracker) => tracker,
                Err(error) => {
                    (self.tell)(&format!("{name}: failed: {error}"));
                    return (None, error.into());
                }
            },
        };
        tracker.meet(object, self.source.name());
        let (job, done) = (Job { reconciler: self, object, tracker: &tracker, stop }, CancellationToken::new());
        let work = async {
            let _ends_publishing = done.drop_guard_ref();
            job.run().await.unwrap_or_else(|early| early)
        };
        let publishing = async {
            while done.run_until_cancelled(tracker.changed.notified()).await.is_some() {
                tracker.publish(self.store, self.source).await;
            }
        };
        let (mut verdict, ()) = futures::join!(work, publishing);
        if verdict.next == Next::Forget
            && let Err(error) =
                async { Status::forget(self.store, name).await.and(self.source.release(name).await) }.await
        {
            verdict = error.into();
        }
        if tracker.set_stage(verdict.stage, &verdict.message) {
            (self.tell)(&format!("{name}: {}: {}", verdict.stage, tracker.status().message));
        }
        if verdict.next == Next::Forget {
            return (None, verdict);
        }
        tracker.publish(self.store, self.source).await;
        (Some(tracker), verdict)
    }
}

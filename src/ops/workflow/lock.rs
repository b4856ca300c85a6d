//! Work under a cluster's lock.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::Barrier;
use tokio_util::sync::CancellationToken;

use crate::ops::failure::Failure;
use crate::store::Store;

/// How to take the lock. A preview takes none.
pub struct Locking<'a> {
    pub holder: String,
    /// How long to wait for a run that is alive.
    pub timeout: Duration,
    /// It ends the wait, and is cancelled if the lock is lost.
    pub stop: CancellationToken,
    /// Told who holds the lock, if someone does.
    pub on_wait: Box<dyn Fn(&str) + 'a>,
    /// Called when the work is about to begin.
    pub on_hold: Box<dyn Fn() + 'a>,
}

/// Does the work under the lock, if there is to be one. The work must load the record, since it may have changed.
pub async fn exclusively<T, E: From<Failure>>(
    store: &Store,
    name: &str,
    locking: Option<&Locking<'_>>,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let work = Box::pin(work);
    let Some(Locking { holder, timeout, stop, on_wait, on_hold }) = locking else { return work.await };
    let lock = stop.run_until_cancelled(store.lock(name, holder, *timeout, on_wait)).await;
    let lock = lock.ok_or(Failure::Interrupted)?.map_err(Failure::from)?;
    on_hold();
    lock.hold(stop, work).await.map_err(Failure::from)?
}

/// As [`exclusively`], for a command that has not read the record yet. A store that has moved is not even given a lock.
pub async fn exclusively_if_in_use<T>(
    store: &Store,
    name: &str,
    locking: Option<&Locking<'_>>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let work = Box::pin(work);
    if locking.is_some() {
        store.check_in_use_for(name).await?;
    }
    exclusively(store, name, locking, work).await
}

/// Does the work under the locks of all these clusters and stacks. If one is lost, the work is dropped where it is.
///
/// The locks are waited for side by side, so those of a run that died expire together, and none expires while this
/// run waits for another.
pub(super) async fn exclusively_all<T>(
    store: &Store,
    names: &BTreeSet<String>,
    locking: &Locking<'_>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let all_held = Barrier::new(names.len() + 1);
    let over = locking.stop.child_token();
    let hold = async |name: &String| {
        let keep = async {
            over.run_until_cancelled(all_held.wait()).await;
            over.cancelled().await;
            Ok::<(), Failure>(())
        };
        let held = exclusively(store, name, Some(locking), keep).await;
        over.cancel();
        held
    };
    let work_when_held = async {
        let result = over.run_until_cancelled(async {
            all_held.wait().await;
            Box::pin(work).await
        });
        let result = result.await;
        over.cancel();
        result
    };
    let (holds, result) = futures::join!(futures::future::join_all(names.iter().map(hold)), work_when_held);
    holds.into_iter().collect::<Result<(), _>>()?;
    result.ok_or(Failure::Interrupted)?
}

//! All timing: how many calls run at once, how long to wait between tries, and when to give up.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::resource::{Fault, FaultClass, Outcome};

const FIRST_WAIT: Duration = Duration::from_millis(100);
/// How long to go on with a fault that time will probably not cure.
const SHORT_PATIENCE: Duration = Duration::from_secs(2);
/// How long lists may go on naming what has been deleted.
const AFTERGLOW: Duration = Duration::from_secs(30);
const FIRST_GAP: Duration = Duration::from_millis(20);
const LONGEST_GAP: Duration = Duration::from_secs(1);
/// A read has this long however near its deadline is, so that a short limit still allows one whole try.
const SHORTEST_READ: Duration = Duration::from_secs(5);
/// Keeps deadlines within what a clock can hold.
const LONGEST_TASK: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub max_task_duration: Duration,
    pub max_wait: Duration,
    pub concurrency: usize,
}

impl Default for Timing {
    fn default() -> Self {
        Self { max_task_duration: Duration::from_secs(600), max_wait: Duration::from_secs(10), concurrency: 32 }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("gave up after {}: {last}", humantime::format_duration(*.after))]
    TimedOut { after: Duration, last: Fault },
    #[error("interrupted")]
    Interrupted,
}

/// A try has failed and another will follow.
#[derive(Debug, Clone)]
pub struct Wait {
    pub cause: String,
    pub deadline: Instant,
}

#[derive(Default)]
struct Service {
    has_answered: bool,
    /// The spacing of tries. Throttling widens it and success narrows it.
    gap: Duration,
    next_slot: Option<Instant>,
    last_widened: Option<Instant>,
}

pub struct Runner {
    timing: Timing,
    permits: Semaphore,
    services: RefCell<HashMap<&'static str, Service>>,
    interrupt: CancellationToken,
}

fn past_lag<T>(mut attempt: impl AsyncFnMut() -> Outcome<T>) -> impl AsyncFnMut() -> Outcome<T> {
    let mut since = None;
    async move || match attempt().await {
        Err(fault)
            if fault.class == FaultClass::Unseen && since.get_or_insert(Instant::now()).elapsed() < AFTERGLOW =>
        {
            Err(Fault { class: FaultClass::NotYet, ..fault })
        }
        other => other,
    }
}

/// In whole seconds, or in milliseconds if it is less than one.
fn rounded(time: Duration) -> Duration {
    match time.as_secs() {
        0 => Duration::from_millis(time.subsec_millis().into()),
        seconds => Duration::from_secs(seconds),
    }
}

impl Runner {
    pub fn new(timing: Timing, interrupt: CancellationToken) -> Self {
        let permits = Semaphore::new(timing.concurrency.clamp(1, Semaphore::MAX_PERMITS));
        Self { timing, permits, services: RefCell::default(), interrupt }
    }

    pub fn concurrency(&self) -> usize {
        self.timing.concurrency
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_cancelled()
    }

    /// Tries a read until success, a fault that time cannot cure, or the deadline, which also ends a try in flight.
    pub async fn retry<T>(
        &self,
        service: &'static str,
        attempt: impl AsyncFnMut() -> Outcome<T>,
        on_wait: impl Fn(Wait),
    ) -> Result<T, Stop> {
        self.until_interrupted(self.persist(service, self.in_time(attempt), on_wait, |_| true)).await?
    }

    /// As [`Self::retry`], but a try in flight is never cut short, since nobody would know what it had done.
    pub async fn retry_write<T>(
        &self,
        service: &'static str,
        attempt: impl AsyncFnMut() -> Outcome<T>,
        on_wait: impl Fn(Wait),
    ) -> Result<T, Stop> {
        self.persist(service, attempt, on_wait, |_| true).await
    }

    /// A list may be empty because it made no call, so only one with items shows that the service answers.
    pub(super) async fn retry_list<T>(
        &self,
        service: &'static str,
        attempt: impl AsyncFnMut() -> Outcome<Vec<T>>,
    ) -> Result<Vec<T>, Stop> {
        let attempt = self.in_time(past_lag(attempt));
        self.until_interrupted(self.persist(service, attempt, drop, |items| !items.is_empty())).await?
    }

    fn in_time<T>(&self, mut attempt: impl AsyncFnMut() -> Outcome<T>) -> impl AsyncFnMut() -> Outcome<T> {
        let mut first_try = None;
        async move || self.read_in_time(*first_try.get_or_insert_with(Instant::now), attempt()).await
    }

    /// Gives up on a read at the deadline of the task whose first try was at `first_try`.
    pub(super) async fn read_in_time<T>(
        &self,
        first_try: Instant,
        read: impl Future<Output = Outcome<T>>,
    ) -> Outcome<T> {
        let end = self.deadline(first_try).max(Instant::now() + SHORTEST_READ);
        let unanswered = "no answer; check the network and the endpoint, or raise --max-task-duration";
        timeout_at(end, read).await.unwrap_or_else(|_| Err(Fault::new(FaultClass::Transient, unanswered)))
    }

    fn deadline(&self, first_try: Instant) -> Instant {
        first_try + self.timing.max_task_duration.min(LONGEST_TASK)
    }

    async fn persist<T>(
        &self,
        service: &'static str,
        mut attempt: impl AsyncFnMut() -> Outcome<T>,
        on_wait: impl Fn(Wait),
        is_answer: fn(&T) -> bool,
    ) -> Result<T, Stop> {
        let (mut first_try, mut ceiling, mut doubtful_since) = (None, FIRST_WAIT, None);
        loop {
            self.pause_until(self.slot(service)).await?;
            let permit = self.interrupt.run_until_cancelled(self.permits.acquire()).await.ok_or(Stop::Interrupted)?;
            let tried = Instant::now();
            let started = *first_try.get_or_insert(tried);
            let deadline = self.deadline(started);
            let result = attempt().await;
            drop(permit);
            let has_answered = self.observe(service, tried, result.as_ref().map(is_answer));
            let fault = match result {
                Ok(value) => return Ok(value),
                Err(fault) => fault,
            };

            let now = Instant::now();
            let is_doubtful = match fault.class {
                FaultClass::Fatal | FaultClass::Denied | FaultClass::Exists | FaultClass::Unknown => {
                    return Err(fault.into());
                }
                FaultClass::Unseen => true,
                FaultClass::Unreachable => !has_answered,
                FaultClass::NotYet | FaultClass::Transient | FaultClass::Throttled => false,
            };
            if is_doubtful && now >= *doubtful_since.get_or_insert(tried) + SHORT_PATIENCE {
                return Err(fault.into());
            }
            if now >= deadline {
                return Err(Stop::TimedOut { after: rounded(now - started), last: fault });
            }
            tracing::debug!(service, "will try again: {fault}");
            on_wait(Wait { cause: fault.message, deadline });
            ceiling = ceiling.min(self.timing.max_wait);
            self.pause_until(Some(deadline.min(now + ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)))).await?;
            ceiling = ceiling.mul_f64(1.5).min(LONGEST_TASK);
        }
    }

    /// For a read that follows up on what a list names, and so meets `Unseen` when the list is behind.
    pub async fn retry_past_lag<T>(
        &self,
        service: &'static str,
        attempt: impl AsyncFnMut() -> Outcome<T>,
        on_wait: impl Fn(Wait),
    ) -> Result<T, Stop> {
        self.retry(service, past_lag(attempt), on_wait).await
    }

    /// As [`Self::retry_past_lag`], for work that writes.
    pub async fn retry_write_past_lag<T>(
        &self,
        service: &'static str,
        attempt: impl AsyncFnMut() -> Outcome<T>,
        on_wait: impl Fn(Wait),
    ) -> Result<T, Stop> {
        self.retry_write(service, past_lag(attempt), on_wait).await
    }

    /// For work that may be dropped at any point.
    pub async fn until_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        self.interrupt.run_until_cancelled(work).await.ok_or(Stop::Interrupted)
    }

    pub async fn pause(&self, time: Duration) -> Result<(), Stop> {
        self.pause_until(Some(Instant::now() + time)).await
    }

    async fn pause_until(&self, moment: Option<Instant>) -> Result<(), Stop> {
        match moment {
            Some(moment) => self.interrupt.run_until_cancelled(sleep_until(moment)).await.ok_or(Stop::Interrupted),
            None => Ok(()),
        }
    }

    /// When the service may next be called, if it is being slowed.
    fn slot(&self, service: &'static str) -> Option<Instant> {
        let mut services = self.services.borrow_mut();
        let service = services.get_mut(service).filter(|service| !service.gap.is_zero())?;
        let slot = service.next_slot.map_or(Instant::now(), |slot| slot.max(Instant::now()));
        service.next_slot = Some(slot + service.gap);
        Some(slot)
    }

    /// Returns whether the service has ever answered.
    fn observe(&self, service: &'static str, tried: Instant, is_answer: Result<bool, &Fault>) -> bool {
        let mut services = self.services.borrow_mut();
        let service = services.entry(service).or_default();
        match is_answer.err().map(|fault| fault.class) {
            Some(FaultClass::Unreachable) => return service.has_answered,
            // A burst that is throttled together counts once.
            Some(FaultClass::Throttled) if service.last_widened.is_none_or(|widened| tried > widened) => {
                (service.gap, service.last_widened) =
                    ((service.gap * 2).clamp(FIRST_GAP, LONGEST_GAP), Some(Instant::now()));
            }
            Some(FaultClass::Throttled | FaultClass::Transient) => {}
            _ if service.gap < FIRST_GAP / 4 => service.gap = Duration::ZERO,
            _ => service.gap = service.gap.mul_f64(0.8),
        }
        service.has_answered |= is_answer.unwrap_or(true);
        service.has_answered
    }
}

//! Ctrl-C, SIGTERM and SIGHUP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub const EXIT_CODE: u8 = 130;

#[derive(Clone, Default)]
pub struct Interrupt {
    pub token: CancellationToken,
    is_writing: Arc<AtomicBool>,
    was_asked_to_stop: Arc<AtomicBool>,
}

impl Interrupt {
    /// A signal ends the program at once, unless it is writing: then the first lets calls in flight finish.
    pub fn listen() -> Self {
        let interrupt = Self::default();
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        if !is_ignored(SignalKind::hangup()) {
            kinds.push(SignalKind::hangup());
        }
        for kind in kinds {
            let Ok(mut signals) = signal(kind) else { continue };
            let interrupt = interrupt.clone();
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    interrupt.receive(kind);
                }
            });
        }
        interrupt
    }

    fn receive(&self, kind: SignalKind) {
        // A terminal that closes often sends SIGHUP twice, or SIGTERM beside it. Nobody is asking to quit at once.
        let is_repeated = kind != SignalKind::hangup() && self.was_asked_to_stop.swap(true, Ordering::SeqCst);
        if is_repeated || !self.is_writing.load(Ordering::SeqCst) {
            std::process::exit(EXIT_CODE.into());
        }
        self.token.cancel();
        super::output::note("Finishing the calls in flight. Interrupt again to quit at once.");
    }

    pub fn begin_writing(&self) {
        self.is_writing.store(true, Ordering::SeqCst);
    }
}

/// `nohup` starts a program with SIGHUP ignored. Listening for it would undo that.
fn is_ignored(kind: SignalKind) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills in the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        let status = libc::sigaction(kind.as_raw_value(), std::ptr::null(), &mut current);
        status == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

//! What the thread that supervises a child tells its owner, and shares with it.

use crate::quiet::Roster;
use crate::{Guard, Overlay, Sockets, Task, VirtualClock};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// Why children cannot be traced here.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// There is no tracing at all.
    Whole(String),
    /// `ptrace` is allowed, but something else that the tracer needs is not.
    Partial(String),
}

impl Refusal {
    pub fn cause(&self) -> &str {
        let (Refusal::Whole(cause) | Refusal::Partial(cause)) = self;
        cause
    }
}

/// What the supervising thread shares with the owner of the child.
#[derive(Default)]
pub(crate) struct Shared {
    pub roster: Arc<Roster>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub guard: Guard,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub clock: Option<Arc<VirtualClock>>,
    pub overlay: Option<Overlay>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub sockets: Option<Arc<Sockets>>,
    /// What the tracer is to interrupt when the doorbell rings.
    pub interruption: std::sync::Mutex<Option<Interruption>>,
    /// The first process has been reaped, so its id may be someone else's.
    pub ended: AtomicBool,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Interruption {
    Wait(Task),
    Listeners,
    Blocked,
}

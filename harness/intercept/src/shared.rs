//! What the tracer and the owner of a child tell each other.

use crate::doorbell::Doorbell;
use crate::overlay::Lookups;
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

/// What the supervising thread shares with the owner of the child, for one execution.
#[derive(Default)]
pub(crate) struct Shared {
    pub roster: Arc<Roster>,
    pub guard: Guard,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub clock: Option<Arc<VirtualClock>>,
    pub overlay: Option<Overlay>,
    pub sockets: Option<Arc<Sockets>>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub rewinds: bool,
    pub doorbell: Doorbell,
    /// What the tracer is to interrupt when the doorbell rings.
    pub interruption: std::sync::Mutex<Option<Interruption>>,
    /// The first process has been rewound, or has been reaped, so that its id may be someone else's.
    pub ended: AtomicBool,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Interruption {
    Wait(Task),
    Listeners,
    Blocked,
    /// Rewinds the child, or else kills it.
    Rewind,
}

/// How an execution has left the child.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Ending {
    Gone,
    /// It is gone, since it could not be rewound for this reason.
    Refused(String),
    Rewound {
        lookups: Arc<Lookups>,
        bytes: usize,
    },
}

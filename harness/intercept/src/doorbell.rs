//! Wakes the tracer, which sleeps in `waitpid`. Only its thread may resume a tracee.

use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, Once, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

/// Ignored by default, so one that arrives from elsewhere changes nothing.
const SIGNAL: libc::c_int = libc::SIGURG;
/// A signal that comes just before `waitpid` does not end it, so it is sent until it is answered.
const REPEAT: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Doorbell {
    ringing: Mutex<bool>,
    answered: Condvar,
    is_disconnected: AtomicBool,
}

impl Doorbell {
    /// Returns once the tracer has answered, or the execution has ended.
    pub fn ring(&self, tracer: &JoinHandle<()>) {
        install_handler();
        *self.ringing.lock().unwrap_or_else(PoisonError::into_inner) = true;
        while !self.is_disconnected.load(Ordering::Acquire) && !tracer.is_finished() {
            // SAFETY: the thread has not been joined, so its id is valid.
            unsafe { libc::pthread_kill(tracer.as_pthread_t() as _, SIGNAL) };
            let ringing = self.ringing.lock().unwrap_or_else(PoisonError::into_inner);
            let waited = self.answered.wait_timeout_while(ringing, REPEAT, |ringing| *ringing);
            if !*waited.unwrap_or_else(PoisonError::into_inner).0 {
                return;
            }
        }
    }

    /// Nobody will answer any more.
    pub fn disconnect(&self) {
        self.is_disconnected.store(true, Ordering::Release);
        self.answer(|| {});
    }

    /// Runs `work` if the bell has been rung.
    pub fn answer(&self, work: impl FnOnce()) {
        let mut ringing = self.ringing.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::take(&mut *ringing) {
            work();
            drop(ringing);
            self.answered.notify_one();
        }
    }
}

fn install_handler() {
    extern "C" fn interrupt(_: libc::c_int) {}
    static INSTALL: Once = Once::new();
    // SAFETY: the handler does nothing, and all zeros is a valid sigaction without SA_RESTART.
    INSTALL.call_once(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = interrupt as extern "C" fn(libc::c_int) as usize;
        libc::sigaction(SIGNAL, &action, std::ptr::null_mut());
    });
}

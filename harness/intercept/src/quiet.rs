//! Tells when a traced process has nothing left to do.
//!
//! It is quiet when every task is asleep or parked on two passes over `/proc`, and none has run in
//! between. One pass is not enough: a task that was looked at can be woken by one that has yet to be.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The backend shares our core, so giving way is usually all that it needs.
const YIELDS_BEFORE_SLEEP: u32 = 20;
const PAUSE: Duration = Duration::from_micros(50);

#[derive(Default)]
struct Member {
    /// Its `stat` and `schedstat`, opened when first needed.
    files: Option<[Option<File>; 2]>,
    parked: bool,
    /// It is in a sleep of no length. That lasts for the kernel's timer slack, and ends by itself.
    naps: bool,
    /// It never sleeps, so it is no longer waited for.
    restless: bool,
    /// It is a thread of ours.
    is_companion: bool,
}

/// The live tasks of one child, shared between the tracer and the runner.
#[derive(Default)]
pub(crate) struct Roster(Mutex<BTreeMap<i32, Member>>);

/// Starts our own threads that carry a child's requests and replies. While one is awake, a reply
/// may be on its way though the child is asleep.
#[derive(Clone)]
pub struct Companions(pub(crate) Arc<Roster>);

impl Companions {
    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        let (roster, (enlisted, has_enlisted)) = (self.0.clone(), std::sync::mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            #[cfg(target_os = "linux")]
            let id = rustix::thread::gettid().as_raw_pid();
            #[cfg(not(target_os = "linux"))]
            let id = 0;
            roster.lock().entry(id).or_default().is_companion = true;
            let _ = enlisted.send(());
            work();
            roster.remove(id);
        })?;
        has_enlisted.recv().map_err(std::io::Error::other)
    }
}

/// Each task that is not parked, with its `schedstat`, which changes whenever it runs.
type Pass = Vec<(i32, [u8; 64])>;

impl Roster {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<i32, Member>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, id: i32) {
        self.lock().entry(id).or_default();
    }

    pub fn remove(&self, id: i32) {
        self.lock().remove(&id);
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn set_parked(&self, id: i32, parked: bool) {
        self.lock().entry(id).and_modify(|member| member.parked = parked);
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn set_napping(&self, id: i32, naps: bool) {
        self.lock().entry(id).and_modify(|member| member.naps = naps);
    }

    /// The error is a task that is awake.
    fn pass(&self, with_companions: bool) -> Result<Pass, i32> {
        let mut members = self.lock();
        let watched = members.iter_mut().filter(|(_, member)| {
            !member.parked && !member.restless && (with_companions || !member.is_companion)
        });
        let look = |(id, member): (&i32, &mut Member)| {
            let open = |name| File::open(format!("/proc/{id}/task/{id}/{name}")).ok();
            let files = member.files.get_or_insert_with(|| ["stat", "schedstat"].map(open));
            let [stat, runs] = files.each_ref().map(|file| {
                let mut text = [0; 64];
                file.as_ref().map(|file| rustix::io::pread(file, &mut text, 0));
                text
            });
            if member.naps || is_awake(&stat) { Err(*id) } else { Ok((*id, runs)) }
        };
        watched.map(look).collect()
    }

    pub fn is_quiet(&self) -> bool {
        self.pass(true).is_ok_and(|first| self.pass(true) == Ok(first))
    }

    /// Returns false if a task stayed awake for `limit`. It is left out from then on.
    pub fn settle(&self, limit: Duration) -> bool {
        let (mut started, mut settled) = (Instant::now(), true);
        let mut previous = None;
        for round in 0.. {
            match self.pass(false) {
                Ok(pass) if pass.len() <= 1 || previous.as_ref() == Some(&pass) => break,
                Ok(pass) if previous.is_none() => {
                    previous = Some(pass);
                    continue;
                }
                Ok(_) if started.elapsed() >= limit => return false,
                Err(awake) if started.elapsed() >= limit => {
                    self.lock().entry(awake).and_modify(|member| member.restless = true);
                    (started, settled) = (Instant::now(), false);
                }
                _ if round < YIELDS_BEFORE_SLEEP => std::thread::yield_now(),
                _ => std::thread::sleep(PAUSE),
            }
            previous = None;
        }
        settled
    }
}

/// Running, in disk I/O, or stopped for the tracer. The state follows the name, which is in
/// brackets and may hold any character.
fn is_awake(stat: &[u8]) -> bool {
    let name_end = stat.iter().rposition(|byte| *byte == b')');
    matches!(name_end.and_then(|end| stat.get(end + 2)), Some(b'R' | b'D' | b't'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_state_is_found_after_any_name() {
        assert!(is_awake(b"7 (a) S (b) R 1 7"));
        assert!(!is_awake(b"7 (a) R (b) S 1 7"));
        assert!(!is_awake(&[0; 64]), "a task that has gone");
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_task_that_never_sleeps_is_reported_once_and_a_parked_one_never() {
        let (roster, own) = (Roster::default(), rustix::thread::gettid().as_raw_pid());
        roster.add(own);
        roster.set_parked(own, true);
        assert!(roster.settle(Duration::ZERO));
        roster.set_parked(own, false);
        assert!(!roster.settle(Duration::ZERO));
        assert!(roster.settle(Duration::ZERO));
    }
}

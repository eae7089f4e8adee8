//! Every interleaving of queries, retirements and a close, on the store's real lifetime code.

use loom::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use loom::sync::{Arc, Mutex};

#[path = "../src/read/lifetime.rs"]
#[allow(dead_code, reason = "a fake connection cannot fail")]
mod lifetime;
use lifetime::{Attempt, Failure, Lifetime};

/// A fake connection is the version of the database that it was opened on.
trait Reader: Send + Sync + 'static {
    fn create() -> Self;
    fn read(&self, database: &AtomicUsize) -> Result<usize, Failure<()>>;
    fn close(&self);
}

impl Reader for Lifetime<usize> {
    fn create() -> Self {
        Lifetime::new()
    }

    fn read(&self, database: &AtomicUsize) -> Result<usize, Failure<()>> {
        let validate = |seen: &mut usize| {
            if *seen == database.load(SeqCst) { Attempt::Done(*seen) } else { Attempt::Retire }
        };
        self.query(|| Ok(database.load(SeqCst)), validate)
    }

    fn close(&self) {
        Lifetime::close(self);
    }
}

/// The obvious design: threads share a handle, and one state means both retired and closed.
struct Conflating(Mutex<Arc<Mutex<Option<usize>>>>);

impl Reader for Conflating {
    fn create() -> Self {
        Conflating(Mutex::new(Arc::new(Mutex::new(Some(0)))))
    }

    fn read(&self, database: &AtomicUsize) -> Result<usize, Failure<()>> {
        let mut current = self.0.lock().unwrap();
        let now = database.load(SeqCst);
        if current.lock().unwrap().take_if(|seen| *seen != now).is_some() {
            *current = Arc::new(Mutex::new(Some(now)));
        }
        let handle = current.clone();
        drop(current);
        handle.lock().unwrap().ok_or(Failure::Closed)
    }

    fn close(&self) {
        *self.0.lock().unwrap().lock().unwrap() = None;
    }
}

fn explore<R: Reader>(with_close: bool) {
    loom::model(move || {
        let shared = Arc::new((R::create(), AtomicUsize::new(0), AtomicBool::new(false)));
        let spawn = |work: fn(&(R, AtomicUsize, AtomicBool))| {
            let shared = shared.clone();
            loom::thread::spawn(move || work(&shared))
        };
        fn query<R: Reader>((reader, database, closing): &(R, AtomicUsize, AtomicBool)) {
            let committed = database.load(SeqCst);
            match reader.read(database) {
                Ok(seen) => assert!(seen >= committed, "stale"),
                Err(failure) => assert!(
                    failure == Failure::Closed && closing.load(SeqCst),
                    "closed without a close"
                ),
            }
        }
        let threads = [
            spawn(query),
            spawn(|shared| {
                shared.1.fetch_add(1, SeqCst);
                query(shared);
            }),
        ];
        let (reader, database, closing) = &*shared;
        if with_close {
            closing.store(true, SeqCst);
            reader.close();
            assert!(R::create().read(database).is_ok(), "the same database opens again");
            assert_eq!(reader.read(database), Err(Failure::Closed), "a close is final");
        }
        for thread in threads {
            thread.join().unwrap();
        }
    });
}

#[test]
fn the_store_never_confuses_a_retired_handle_with_a_closed_one() {
    explore::<Lifetime<usize>>(false);
    explore::<Lifetime<usize>>(true);
}

#[test]
#[should_panic = "closed without a close"]
fn the_same_model_catches_a_reader_that_does() {
    explore::<Conflating>(false);
}

//! Runs generated cases, and those that they suggest.

use crate::error::Result;
use crate::explore::feedback::{FeedbackQueue, QUEUES};
use crate::explore::generate::Generator;
use crate::explore::shared::Shared;
use crate::explore::worker::{Queue, Worker};
use crate::report::CaseId;
use std::sync::{Mutex, MutexGuard};

pub struct FuzzStage {
    generator: Generator,
    queue: Queue,
    feedback: Vec<Mutex<FeedbackQueue>>,
}

impl FuzzStage {
    pub fn new(shared: &Shared) -> Self {
        FuzzStage {
            generator: Generator::new(shared.profile.clone()),
            queue: Queue::default(),
            feedback: (0..QUEUES.max(shared.plan.shard.1)).map(|_| Mutex::default()).collect(),
        }
    }

    pub fn run(&self, worker: &mut Worker, cases: u64) -> Result<()> {
        let (plan, queues) = (worker.shared.plan, self.feedback.len() as u64);
        let (shard, shards) = plan.shard;
        while worker.may_go_on(&self.queue) {
            let index = self.queue.take();
            if index >= cases {
                break;
            }
            let (queue, round) = (index % queues, index / queues);
            if queue % shards != shard - 1 {
                continue;
            }
            let Some(mut feedback) = self.await_round(worker, queue, round) else { break };
            let (case, schedule) = match feedback.derived() {
                Some(schedule) => (CaseId::Fuzz(index, true), schedule),
                None => (CaseId::Fuzz(index, false), self.generator.case(plan.seed, index)),
            };
            let run = worker.run_further_case(&schedule)?;
            feedback.learn(&worker.shared.profile, &run);
            drop(feedback);
            worker.triage(case, &run)?;
        }
        Ok(())
    }

    /// Another worker may have taken the queue's previous case and not yet begun it.
    fn await_round(
        &self,
        worker: &Worker,
        queue: u64,
        round: u64,
    ) -> Option<MutexGuard<'_, FeedbackQueue>> {
        while !worker.is_stopped() {
            let feedback = self.feedback[queue as usize].lock().ok()?;
            if feedback.round == round {
                return Some(feedback);
            }
            drop(feedback);
            std::thread::yield_now();
        }
        None
    }
}

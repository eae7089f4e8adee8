//! A recovery in words: what the restart showed, beside what undisturbed runs show.

use super::race::side_by_side;
use crate::answers::difference::outline;
use crate::run::{Recovery, RecoveryVerdict, Run, Whole};
use crate::text::excerpt;
use staleproof_model::{Kind, Outcome};

const MAX_LINES: usize = 13;

pub fn headline(recovery: &Recovery, kind: Kind) -> String {
    let title = excerpt(&recovery.title(), 100);
    let place = if recovery.crash.call.is_some() {
        format!("after a crash inside {title}")
    } else {
        "after a crash".into()
    };
    match &recovery.verdict {
        RecoveryVerdict::Damaged(problem) => {
            format!("corrupt database: {place}: {}", excerpt(problem, 300))
        }
        _ if kind == Kind::LostWrite => {
            format!("lost write: {place}, what the program had acknowledged is not there")
        }
        RecoveryVerdict::BreaksInvariant(_) => {
            format!("half done: {place}, the restart leaves an invariant broken")
        }
        RecoveryVerdict::BlocksRetry(_) => {
            format!("half done: {place}, the write is not there and cannot be made again")
        }
        RecoveryVerdict::Wrong { subject: None, .. } => {
            format!("half done: {place}, the program does not start again")
        }
        RecoveryVerdict::Wrong { subject: Some(subject), seen, .. }
            if !matches!(seen, Outcome::Answered(_)) =>
        {
            format!("half done: {place}, {} fails", excerpt(subject, 100))
        }
        _ if recovery.crash.write().is_some() => {
            format!("half done: {place}, the program shows neither all of it nor none of it")
        }
        _ => format!("half done: {place}, the next start does not end as an undisturbed one does"),
    }
}

pub fn comparison(run: &Run, recovery: &Recovery) -> Vec<String> {
    let (subject, seen, after_retry, allowed) = match &recovery.verdict {
        RecoveryVerdict::Wrong { subject, seen, after_retry, allowed, .. } => {
            (subject, seen, after_retry, allowed)
        }
        RecoveryVerdict::BreaksInvariant(broken) => {
            return broken.lines().map(String::from).collect();
        }
        RecoveryVerdict::BlocksRetry(reply) => return failure("The retry", reply, run),
        _ => return Vec::new(),
    };
    let Some(subject) = subject.as_ref().map(|subject| excerpt(subject, 100)) else {
        return failure("The restart", seen, run);
    };
    if !matches!(seen, Outcome::Answered(_)) {
        return failure(&format!("After the restart, {subject}"), seen, run);
    }
    let mut titles = vec!["After the restart:"];
    titles.extend(allowed.iter().map(|(whole, _)| match whole {
        _ if recovery.crash.write().is_none() => "With no crash:",
        Whole::WithoutWrite => "Without the write:",
        _ => "With all of it:",
    }));
    let due: Vec<_> = allowed.iter().map(|(_, due)| Some(due)).collect();
    let mut answers = side_by_side(seen, &due, run);
    if let Some(after_retry) = after_retry {
        titles.push("After a retry:");
        answers.push(side_by_side(after_retry, &due[due.len() - 1..], run).swap_remove(0));
    }
    let width = titles.iter().map(|title| title.len()).max().unwrap_or(0);
    let line = |(title, answer): (&&str, Option<String>)| {
        format!("{title:width$} {subject} gave {}", answer.unwrap_or_default())
    };
    let mut lines: Vec<_> = titles.iter().zip(answers).map(line).collect();
    if after_retry.is_some() {
        lines.push(
            "If it is a batch that may be left half done, add `atomic = false` to its [[write]]."
                .into(),
        );
    }
    lines
}

/// With the end of the program's log.
fn failure(subject: &str, outcome: &Outcome, run: &Run) -> Vec<String> {
    let message = match outcome {
        Outcome::Failed(error) => run.redactor.message(&error.message),
        Outcome::Crashed(message) => run.redactor.message(message),
        other => outline(other, &run.redactor),
    };
    let message = format!("{subject} failed: {message}");
    message.lines().take(MAX_LINES).map(|line| excerpt(line, 300)).collect()
}

//! Made-up histories, right and wrong, for every kind of finding.

use staleproof_model::*;
use std::sync::Arc;

const RULES: Rules = Rules {
    creates_sidecars: true,
    peers_excuse_busy: true,
    checkpoints: false,
    commits: false,
    recovers: false,
    waits: false,
};
const STRICT: Rules = Rules { creates_sidecars: false, peers_excuse_busy: false, ..RULES };

fn table(texts: &[&str]) -> Table {
    let put = |(id, text): (&str, &&str)| {
        Change::Put(Arc::new(Row { id: id.into(), text: text.to_string(), vector: vec![] }))
    };
    Table::default().with(&["a", "b", "c"].into_iter().zip(texts).map(put).collect::<Vec<_>>())
}

/// State 0 is a0 b0. State 1 is a1 b1, started at 10.
fn history(fate: Fate) -> History {
    let mut history = History::default();
    history.states.push(State { started: 10, fate });
    history
}

fn call(request: Request, (called, returned): (Tick, Tick), outcome: Outcome) -> Call {
    Call {
        request,
        called,
        returned,
        outcome,
        lag: None,
        waits: Waits::default(),
        commits: Vec::new(),
        excuses: Excuses::default(),
    }
}

fn scan(span: (Tick, Tick), texts: &[&str]) -> Call {
    let answer = expected(&table(texts), &Read::Scan).unwrap();
    call(Request::Read(Read::Scan), span, Outcome::Answered(answer))
}

fn failure(kind: ErrorKind, message: &str) -> Outcome {
    Outcome::Failed(ReadError::new(kind, message))
}

fn rows(drafts: Vec<(Tick, Table)>) -> RowModel {
    RowModel { states: vec![table(OLD), table(NEW)], drafts, own: None }
}

fn kinds(history: &History, rules: &Rules) -> Vec<Kind> {
    judge(history, rules, &mut rows(vec![])).violations.iter().map(|found| found.kind).collect()
}

fn verdict(fate: Fate, calls: Vec<Call>) -> Vec<Kind> {
    kinds(&History { calls, ..history(fate) }, &RULES)
}

const ACKNOWLEDGED: Fate = Fate::Acknowledged(20);
const OLD: &[&str] = &["a0", "b0"];
const NEW: &[&str] = &["a1", "b1"];

#[test]
fn an_old_answer_is_stale_only_once_the_commit_was_acknowledged_before_the_call() {
    for span in [(1, 2), (5, 25), (15, 16), (19, 30)] {
        assert_eq!(verdict(ACKNOWLEDGED, vec![scan(span, OLD)]), []);
    }
    assert_eq!(verdict(ACKNOWLEDGED, vec![scan((21, 21), OLD)]), [Kind::Stale]);
    assert_eq!(verdict(ACKNOWLEDGED, vec![scan((21, 21), NEW)]), []);
}

#[test]
fn mixed_empty_and_future_answers_are_torn() {
    assert_eq!(verdict(ACKNOWLEDGED, vec![scan((5, 25), &["a0", "b1"])]), [Kind::Torn]);
    assert_eq!(verdict(ACKNOWLEDGED, vec![scan((5, 25), &[])]), [Kind::Torn]);
    assert_eq!(verdict(ACKNOWLEDGED, vec![scan((5, 9), NEW)]), [Kind::Torn]);
    assert_eq!(verdict(ACKNOWLEDGED, vec![scan((5, 11), NEW)]), []);
}

#[test]
fn an_answer_from_an_open_transaction_is_uncommitted() {
    let with_draft = |call| {
        let drafts = vec![(30, table(&["a1", "bX", "cX"]))];
        let history = History { calls: vec![call], ..history(ACKNOWLEDGED) };
        let violations = judge(&history, &RULES, &mut rows(drafts)).violations;
        violations.iter().map(|found| found.kind).collect::<Vec<_>>()
    };
    assert_eq!(with_draft(scan((30, 30), &["a1", "bX"])), [Kind::Uncommitted]);
    assert_eq!(with_draft(scan((29, 29), &["a1", "bX"])), [Kind::Torn], "it had not begun");
    let count = Outcome::Answered(Answer::Count(3));
    assert_eq!(with_draft(call(Request::Read(Read::Count), (30, 30), count)), [Kind::Uncommitted]);
    assert_eq!(with_draft(scan((30, 30), &["a1", "b0"])), [Kind::Torn]);
    assert_eq!(with_draft(scan((30, 30), &["a1", "junk"])), [Kind::Torn]);
    for (value, kind) in [("\"bX\"", Kind::Uncommitted), ("\"a1\"", Kind::Torn)] {
        let fields = Outcome::Answered(Answer::Fields([("/0".into(), value.into())].into()));
        assert_eq!(with_draft(call(Request::Read(Read::Query("q")), (30, 30), fields)), [kind]);
    }
    assert_eq!(with_draft(scan((30, 30), NEW)), []);
}

#[test]
fn a_read_goes_backwards_only_against_one_that_returned_before_it_was_called() {
    let after_new = |span| verdict(ACKNOWLEDGED, vec![scan((11, 12), NEW), scan(span, OLD)]);
    assert_eq!(after_new((13, 14)), [Kind::Backwards]);
    assert_eq!(after_new((11, 14)), []);
    assert_eq!(after_new((12, 14)), []);
}

#[test]
fn a_lagging_cache_goes_backwards_only_against_its_own_answers() {
    let lagging = |session, call| Call { lag: Some(Lag { due: 5, session }), ..call };
    let after_new = |call| verdict(ACKNOWLEDGED, vec![lagging(1, scan((30, 30), NEW)), call]);
    let old = scan((40, 40), OLD);
    assert_eq!(after_new(lagging(1, old.clone())), [Kind::Backwards]);
    assert_eq!(after_new(lagging(2, old.clone())), []);
    let request = Request::Read(Read::Get(vec!["a".into(), "b".into()]));
    assert_eq!(after_new(lagging(1, Call { request, ..old })), []);
}

#[test]
fn a_commit_in_doubt_may_be_missed_until_a_read_sees_it() {
    let (missed, seen) = (scan((30, 30), OLD), scan((40, 40), NEW));
    assert_eq!(verdict(Fate::InDoubt, vec![missed.clone(), seen.clone()]), []);
    let overlapping = scan((35, 45), OLD);
    let calls = vec![missed, seen, overlapping, scan((50, 50), OLD)];
    assert_eq!(verdict(Fate::InDoubt, calls), [Kind::Backwards]);
}

#[test]
fn an_answer_that_fits_both_states_proves_neither() {
    let count = call(Request::Read(Read::Count), (30, 30), Outcome::Answered(Answer::Count(2)));
    assert_eq!(verdict(Fate::InDoubt, vec![count, scan((40, 40), OLD)]), []);
}

#[test]
fn each_error_needs_its_own_witness() {
    let none = Excuses::default();
    let lone = Excuses { lone_sidecar: true, ..none };
    let lock = Excuses { lock_refused: true, ..none };
    let peer = Excuses { peer_step: true, ..none };
    let file = Excuses { file_step: true, ..none };
    let untended = Excuses { needs_writer: true, ..none };
    let cut = Excuses { wal_cut: true, ..none };
    let both = Excuses { wal_cut: true, ..untended };
    let cases: [(ErrorKind, &str, Rules, &[Excuses]); 9] = [
        (ErrorKind::Busy, "a writer is about", STRICT, &[lock, file]),
        (ErrorKind::Refused, "no", RULES, &[lone, untended, both]),
        (ErrorKind::Busy, "database is locked", RULES, &[lock, peer, file, untended, both]),
        (ErrorKind::Busy, "database is locked", STRICT, &[lock, file, untended, both]),
        (ErrorKind::Busy, "database disk image is malformed", RULES, &[]),
        (ErrorKind::Other, "attempt to write a readonly database", RULES, &[untended, both]),
        (ErrorKind::Other, "disk I/O error", RULES, &[both]),
        (ErrorKind::Other, "no such table", RULES, &[]),
        (ErrorKind::Closed, "closed", RULES, &[]),
    ];
    for (kind, message, rules, sufficient) in cases {
        for excuses in [none, lone, lock, peer, file, untended, cut, both] {
            let call = Call { excuses, ..call(Request::Open, (1, 1), failure(kind, message)) };
            let found = kinds(&History { calls: vec![call], ..history(ACKNOWLEDGED) }, &rules);
            let due: &[Kind] = if sufficient.contains(&excuses) { &[] } else { &[Kind::Error] };
            assert_eq!(found, due, "{kind} {message:?} with {excuses:?}");
        }
    }
}

#[test]
fn crashes_hangs_writes_and_uses_after_close() {
    let one = |request, outcome| verdict(ACKNOWLEDGED, vec![call(request, (1, 1), outcome)]);
    assert_eq!(one(Request::Open, Outcome::Done), []);
    assert_eq!(one(Request::Close, Outcome::Crashed("panic".into())), [Kind::Error]);
    assert_eq!(one(Request::Open, Outcome::Hung), [Kind::Hang]);
    assert_eq!(one(Request::ForbiddenWrite, Outcome::Done), [Kind::Contract]);
    assert_eq!(one(Request::ForbiddenWrite, failure(ErrorKind::Other, "readonly")), []);
    assert_eq!(one(Request::UseAfterClose, Outcome::Done), [Kind::Contract]);
    assert_eq!(one(Request::UseAfterClose, failure(ErrorKind::Closed, "")), []);
    assert_eq!(one(Request::UseAfterClose, failure(ErrorKind::Other, "")), [Kind::Error]);
}

#[test]
fn a_call_that_was_made_to_fail_may_fail_or_crash_but_not_hang() {
    let excuses = Excuses { made_to_fail: true, ..Excuses::default() };
    let one = |outcome| {
        verdict(ACKNOWLEDGED, vec![Call { excuses, ..call(Request::Open, (1, 1), outcome) }])
    };
    assert_eq!(one(failure(ErrorKind::Other, "disk I/O error")), []);
    assert_eq!(one(Outcome::Crashed("abort".into())), []);
    assert_eq!(one(Outcome::Hung), [Kind::Hang]);
}

#[test]
fn a_violation_names_its_request_and_cause() {
    let busy = call(Request::Open, (1, 2), failure(ErrorKind::Busy, "locked"));
    let history = History { calls: vec![busy], ..history(ACKNOWLEDGED) };
    let found = &judge(&history, &RULES, &mut rows(vec![])).violations[0];
    assert_eq!((found.at, found.request.as_deref()), (2, Some("open")));
    assert_eq!(format!("{}: {}", found.kind, found.message), "error: busy: locked");
}

#[test]
fn damaged_files_are_a_violation() {
    let history = History { corrupted: Some((3, "page 2".into())), ..history(ACKNOWLEDGED) };
    assert_eq!(kinds(&history, &RULES), [Kind::Corrupt]);
}

#[test]
fn housekeeping_is_allowed_only_by_the_contract() {
    let effect = Effect {
        at: 1,
        during: "scan".into(),
        touch: Touch::Removed,
        file: "f".into(),
        is_sidecar: true,
        is_housekeeping: true,
        is_commit: false,
    };
    let history = History { effects: vec![effect], ..history(ACKNOWLEDGED) };
    assert_eq!(kinds(&history, &RULES), [Kind::SideEffect]);
    assert_eq!(kinds(&history, &Rules { checkpoints: true, ..RULES }), []);
}

#[test]
fn only_creating_a_sidecar_can_be_allowed() {
    let found = |touch, is_sidecar, rules| {
        let effect = Effect {
            at: 1,
            during: "scan".into(),
            touch,
            file: "f".into(),
            is_sidecar,
            is_housekeeping: false,
            is_commit: false,
        };
        kinds(&History { effects: vec![effect], ..history(ACKNOWLEDGED) }, rules)
    };
    assert_eq!(found(Touch::Created, true, &RULES), []);
    assert_eq!(found(Touch::Created, true, &STRICT), [Kind::SideEffect]);
    assert_eq!(found(Touch::Created, false, &RULES), [Kind::SideEffect]);
    assert_eq!(found(Touch::Changed, true, &RULES), [Kind::SideEffect]);
    assert_eq!(found(Touch::Removed, true, &RULES), [Kind::SideEffect]);
}

#[test]
fn a_blocked_writer_is_an_obstruction_unless_a_peer_explains_it() {
    let found = |explained| {
        let blocked_writes = vec![(1, "commit".into(), explained)];
        kinds(&History { blocked_writes, ..history(ACKNOWLEDGED) }, &RULES)
    };
    assert_eq!(found(true), []);
    assert_eq!(found(false), [Kind::Obstruction]);
}

#[test]
fn only_an_acknowledged_commit_can_be_lost() {
    let found = |fate, texts: &[&str]| {
        let survivors = Some((99, texts.iter().map(|text| text.to_string()).collect()));
        kinds(&History { survivors, ..history(fate) }, &RULES)
    };
    assert_eq!(found(ACKNOWLEDGED, NEW), []);
    assert_eq!(found(ACKNOWLEDGED, OLD), [Kind::LostWrite]);
    assert_eq!(found(Fate::InDoubt, OLD), []);
    assert_eq!(found(Fate::InDoubt, NEW), []);
}

/// Prints the number of the state, and fails on state 0.
struct Printer;

impl Expectations for Printer {
    fn fits(&mut self, state: StateId, _: &Read, answer: &Answer) -> bool {
        *answer == Answer::Output(state.to_string())
    }

    fn fails(&mut self, state: StateId, _: &Read, error: &ReadError) -> bool {
        state == 0 && error.message == "no rows"
    }

    fn shows_draft(&self, moment: Tick, newest: StateId, read: &Read, answer: &Answer) -> bool {
        rows(vec![(0, table(&["a1", "bX"]))]).shows_draft(moment, newest, read, answer)
    }

    fn has_texts(&self, _: StateId, _: &[String]) -> bool {
        false
    }
}

#[test]
fn by_rows_alone_no_output_and_no_failure_of_a_command_is_right() {
    let run =
        |outcome| verdict(ACKNOWLEDGED, vec![call(Request::Read(Read::Run(0)), (1, 1), outcome)]);
    assert_eq!(run(Outcome::Answered(Answer::Output("0".into()))), [Kind::Torn]);
    assert_eq!(run(failure(ErrorKind::Other, "no rows")), [Kind::Error]);
}

#[test]
fn a_command_is_judged_by_its_own_output_on_each_state() {
    let found = |at, outcome| {
        let calls = vec![call(Request::Read(Read::Run(0)), (at, at), outcome)];
        let history = History { calls, ..history(ACKNOWLEDGED) };
        judge(&history, &RULES, &mut Printer).violations.first().map(|found| found.kind)
    };
    let prints = |text: &str| Outcome::Answered(Answer::Output(text.into()));
    assert_eq!(found(30, prints("1")), None);
    assert_eq!(found(30, prints("0")), Some(Kind::Stale));
    assert_eq!(found(30, prints("a1")), Some(Kind::Torn));
    assert_eq!(found(30, prints("b|bX")), Some(Kind::Uncommitted));
    assert_eq!(found(5, failure(ErrorKind::Other, "no rows")), None);
    assert_eq!(found(30, failure(ErrorKind::Other, "no rows")), Some(Kind::Error));
}

struct Doubler;

impl OwnModel for Doubler {
    fn expected(&self, table: &Table, _: Verb, _: &[Argument]) -> Answer {
        Answer::Count(2 * table.count() as u64)
    }

    fn agrees(&self, table: &Table, verb: Verb, arguments: &[Argument], answer: &Answer) -> bool {
        *answer == self.expected(table, verb, arguments)
    }
}

#[test]
fn a_subjects_own_read_is_judged_by_its_own_model() {
    let mut model = RowModel { own: Some(&Doubler), ..rows(vec![]) };
    let read = Read::Own(
        Verb(&VerbSyntax {
            name: "double",
            place: 0,
            parameters: &[],
            broad: Vec::new,
            generate: |_, _| Vec::new(),
        }),
        Vec::new(),
    );
    assert_eq!(model.expected(0, &read), Some(Answer::Count(4)));
    assert_eq!([4, 2].map(|count| model.fits(0, &read, &Answer::Count(count))), [true, false]);
}

#[test]
fn busy_is_excused_only_after_a_wait_that_the_harness_caused() {
    let kinds = |kind, has_waited, was_held_up, lacks_write_lock, waits| {
        let failed = Outcome::Failed(ReadError::new(kind, "no"));
        let mut write = call(Request::named_write("add"), (1, 1), failed);
        write.waits = Waits { has_waited, was_held_up, lacks_write_lock };
        let history = History { calls: vec![write], ..History::default() };
        let judgement = judge(&history, &Rules { waits, ..RULES }, &mut RowModel::default());
        judgement.violations.iter().map(|violation| violation.kind).collect::<Vec<_>>()
    };
    assert_eq!(kinds(ErrorKind::Busy, false, true, false, true), [Kind::Locked]);
    assert_eq!(kinds(ErrorKind::Other, false, true, true, true), [Kind::Locked]);
    assert_eq!(kinds(ErrorKind::Busy, true, false, true, true), [Kind::Locked]);
    assert_eq!(kinds(ErrorKind::Busy, true, true, true, true), []);
    assert_eq!(kinds(ErrorKind::Refused, false, true, true, true), []);
    assert_eq!(kinds(ErrorKind::Busy, false, true, true, false), []);
}

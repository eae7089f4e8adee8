//! Made-up races, beside made-up serial runs.

use staleproof_model::*;

fn writes(rules: &[ReplyRule]) -> Vec<RacedWrite> {
    let write = |reply: &ReplyRule| RacedWrite {
        name: "add".into(),
        called: 1,
        returned: 9,
        reply: *reply,
    };
    rules.iter().map(write).collect()
}

/// `!409 words` is a failure with that status.
fn outcome(text: &str) -> Outcome {
    let Some((status, message)) = text.strip_prefix('!').and_then(|rest| rest.split_once(' '))
    else {
        return Outcome::Answered(Answer::Output(text.into()));
    };
    let kind = if status == "409" { ErrorKind::Refused } else { ErrorKind::Other };
    Outcome::Failed(ReadError { kind, message: message.into(), status: status.parse().ok() })
}

/// Two replies and a read, separated by ` / `.
fn run(text: &str) -> Visible {
    let mut parts: Vec<_> = text.split(" / ").map(outcome).collect();
    let reads = parts.split_off(2);
    Visible { replies: parts.into_iter().enumerate().collect(), reads }
}

fn mismatch(rules: &[ReplyRule], seen: &str, serial: &[&str]) -> Mismatch {
    let (writes, mut noise) = (writes(rules), Noise::default());
    let serial: Vec<_> = serial.iter().map(|text| run(text)).collect();
    noise.learn(&writes, &serial.iter().collect::<Vec<_>>());
    compare(&writes, &run(seen), &serial[0], &noise)
}

fn differs(seen: &str, serial: &[&str]) -> bool {
    !mismatch(&[ReplyRule::Whole; 2], seen, serial).is_none()
}

#[test]
fn harm_is_a_difference() {
    for (seen, serial) in [
        (r#"ok / ok / {"likes": 1}"#, r#"ok / ok / {"likes": 2}"#),
        ("ok / ok / [(1, 'a'), (2, 'a')]", "ok / ok / [(1, 'a')]"),
        (r#"{"id": 1} / {"id": 1} / none"#, r#"{"id": 1} / {"id": 2} / none"#),
        (r#"{"job": 7} / {"job": 7} / none"#, r#"{"job": 7} / {"job": null} / none"#),
        ("ok / ok / tags: a", "ok / ok / tags: a,b"),
        ("ok / ok / none", "ok / !400 taken / none"),
        ("ok / !500 oops / none", "ok / !400 taken / none"),
        ("ok / !- UNIQUE constraint failed / none", "ok / !- exists / none"),
        ("ok / ok / 12:00:01 total 1.5", "ok / ok / 12:00:01 total 2.5"),
        (
            r#"ok / ok / [{"a": "x", "b": "y"}, {"a": "z", "b": "w"}]"#,
            r#"ok / ok / [{"a": "x", "b": "w"}, {"a": "z", "b": "y"}]"#,
        ),
    ] {
        assert!(differs(seen, &[serial]), "{seen}");
    }
}

#[test]
fn order_ids_and_times_are_no_difference() {
    for (seen, serial) in [
        ("ok / ok / a\nb", "ok / ok / b\na"),
        ("ok / ok / tags: a,b", "ok / ok / tags: b,a"),
        (r#"ok / ok / [[1, "a"], [2, "b"]]"#, r#"ok / ok / [[1, "b"], [2, "a"]]"#),
        (
            r#"{"id": 1} / {"id": 3} / [{"id": 1}, {"id": 3}]"#,
            r#"{"id": 1} / {"id": 2} / [{"id": 1}, {"id": 2}]"#,
        ),
        (r#""/items/1/" / "/items/2/" / none"#, r#""/items/2/" / "/items/1/" / none"#),
        (
            "2026-01-02T03:04:05.678Z / 1767323045123 / at 3:04",
            "2026-01-03T00:00:00.000Z / 1767323999999 / at 23:59",
        ),
        ("ok / ok / 0.6000000000000001", "ok / ok / 0.6"),
        ("ok / !404 gone / none", "ok / !409 again / none"),
    ] {
        assert!(!differs(seen, &[serial]), "{seen}");
    }
}

#[test]
fn what_varies_serially_is_left_out_and_nothing_beside_it() {
    let serial = ["took 3 of 2 / ok / none", "took 41 of 2 / ok / none"];
    assert!(!differs("took 900 of 2 / ok / none", &serial));
    assert!(differs("took 900 of 1 / ok / none", &serial));
    let serial = ["ok / ok / (finished, 9f8e7d6c5b)", "ok / ok / (finished, 1a2b3c4d5e)"];
    assert!(!differs("ok / ok / (finished, 5555aaaa11)", &serial));
    assert!(differs("ok / ok / (5555aaaa11)", &serial));
}

#[test]
fn random_tokens_are_renamed_one_to_one() {
    let form = |first, second, [of_ann, of_bob]: [&str; 2]| {
        format!(
            r#"{{"key": "{first}"}} / {{"key": "{second}"}} / [{{"who": "ann", "key": "{of_ann}"}}, {{"who": "bob", "key": "{of_bob}"}}]"#
        )
    };
    let linked = |first, second| form(first, second, [first, second]);
    let serial = [linked("aaaa1111", "bbbb2222"), linked("cccc3333", "dddd4444")];
    let (serial, x, y) = ([&*serial[0], &*serial[1]], "eeee5555", "ffff6666");
    assert!(!differs(&linked(x, y), &serial));
    assert!(differs(&linked(x, x), &serial));
    assert!(differs(&form(x, y, [y, x]), &serial));
}

#[test]
fn each_rule_excuses_its_own_part_of_a_reply() {
    use ReplyRule::{Status, TimedOut, Whole};
    let serial = ["one / two / same"];
    assert_eq!(
        mismatch(&[Whole, Whole], "one / other / same", &serial),
        Mismatch { replies: true, ..Mismatch::default() }
    );
    assert!(mismatch(&[Whole, Status], "one / other / same", &serial).is_none());
    assert!(mismatch(&[Whole, Status], "one / !500 oops / same", &serial).status);
    assert!(mismatch(&[Whole, TimedOut], "one / !500 oops / same", &serial).is_none());
    assert_eq!(mismatch(&[Whole, TimedOut], "one / !500 oops / other", &serial).read, Some(0));
}

#[test]
fn orders_respect_real_time_and_may_leave_out_what_was_turned_away() {
    use ReplyRule::{Refused, TimedOut, Whole};
    assert_eq!(serial_orders(&writes(&[Whole, Whole])), [[0, 1], [1, 0]]);
    assert_eq!(serial_orders(&writes(&[Refused, Whole])), [&[0, 1][..], &[1, 0], &[1]]);
    let mut apart = writes(&[TimedOut, Whole]);
    (apart[1].called, apart[1].returned) = (10, 10);
    assert_eq!(serial_orders(&apart), [&[0, 1][..], &[1]]);
}

#[test]
fn a_restart_must_come_up_and_show_what_an_undisturbed_run_shows() {
    let answer = |text: &str| Outcome::Answered(Answer::Output(text.into()));
    let failure = || Outcome::Failed(ReadError::new(ErrorKind::Other, "no such table"));
    let due = [Outcome::Done, answer("a 1 at 10:00"), answer("b 2")];
    for (seen, of_answers, of_statuses) in [
        ([Outcome::Done, answer("a 1 at 10:01"), answer("b 2")], None, None),
        ([Outcome::Done, answer("a 1 at 10:00"), answer("b 3")], Some(2), None),
        ([Outcome::Done, failure(), answer("b 2")], Some(1), Some(1)),
        ([failure(), Outcome::Hung, Outcome::Hung], Some(0), Some(0)),
    ] {
        let difference = |demand| first_difference(&seen, &due, demand, &Noise::default());
        assert_eq!(
            (difference(Demand::Answers), difference(Demand::Statuses)),
            (of_answers, of_statuses)
        );
    }
    assert_eq!(
        first_difference(&[failure()], &[failure()], Demand::Answers, &Noise::default()),
        Some(0)
    );
}

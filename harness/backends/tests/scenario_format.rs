//! The scenario format and the protocol's replies, on good and bad input.

mod support;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use staleproof_core::driver::protocol::parse_reply;
use staleproof_core::explore::Generator;
use staleproof_core::scenario::Scenario;
use staleproof_core::schedule::{Action, Edit, Schedule, Step};
use staleproof_model::{Outcome, Read, Request};
use std::sync::LazyLock;

static GENERATOR: LazyLock<Generator> =
    LazyLock::new(|| Generator::of(&support::setup("store:locked")));

fn parse(text: &str) -> Result<Scenario, String> {
    staleproof_backends::parse(text, "x").map_err(|error| error.to_string())
}

fn any_text() -> impl Strategy<Value = String> {
    prop_oneof!["[^\0]{0,8}", "(until|all|bare|put|=>|#|-|'|\"|\\\\|,| |\u{9b}){1,2}"]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

    #[test]
    fn printing_and_parsing_round_trip(
        mut schedule in GENERATOR.strategy(),
        [id, text, reason] in [any_text(), any_text(), any_text()],
        vector in prop::collection::vec(prop::num::f32::NORMAL | prop::num::f32::ZERO, 1..4),
    ) {
        let put = Edit::Put { id: id.clone(), text: Some(text.clone()), vector: Some(vector) };
        schedule.steps.push(Action::commit(2, vec![put, Edit::Delete(id.clone())]).into());
        schedule.steps.push(Step { expect: vec![("text".into(), text)], ..Action::read(9, Read::Get(vec![id])).into() });
        let scenario = Scenario { accept: Some(reason), ..schedule.into() };
        prop_assert_eq!(parse(&scenario.to_string()), Ok(scenario));
    }

    #[test]
    fn a_damaged_scenario_parses_or_names_its_line(schedule in GENERATOR.strategy(), at: prop::sample::Index, junk in any_text()) {
        let mut text = schedule.to_string();
        prop_assume!(!text.is_empty());
        let place = at.index(text.len());
        text.replace_range(place..=place, &junk);
        if let Err(message) = parse(&text) {
            prop_assert!(message.starts_with("x:") && message.split(':').nth(2).unwrap().parse::<usize>().is_ok());
        }
    }

    #[test]
    fn a_reply_keeps_its_text_and_a_cut_one_is_refused(id in any_text(), text in any_text(), at: prop::sample::Index) {
        let line = serde_json::json!({ "ok": [{ "id": id, "text": text, "more": 1 }] }).to_string();
        let scan = Request::Read(Read::Scan);
        let rows = staleproof_model::Answer::Rows(vec![staleproof_model::Found::new(id, text)]);
        prop_assert_eq!(parse_reply(line.as_bytes(), &scan), Ok(Outcome::Answered(rows)));
        let problem = parse_reply(&line.as_bytes()[..at.index(line.len())], &scan).unwrap_err();
        prop_assert!(!problem.contains(char::is_control));
    }
}

#[test]
fn replies_of_the_wrong_shape_say_what_is_wrong() {
    let problem =
        |line: &str, read| parse_reply(line.as_bytes(), &Request::Read(read)).unwrap_err();
    assert!(problem(r#"{"ok": "2"}"#, Read::Count).contains("whole number"));
    assert!(
        problem(r#"{"error": "oops"}"#, Read::Count).contains("refused, busy, closed or other")
    );
    assert!(problem(r#"{"result": 2}"#, Read::Count).contains("needs \"ok\""));
    assert!(
        problem(r#"{"ok": [{"id": "a", "text": "x"}]}"#, Read::Nearest { vector: vec![], k: 1 })
            .contains("distance")
    );
    assert!(
        problem(&format!("{{\"ok\": {}", "[".repeat(1_000_000)), Read::Scan)
            .contains("not a JSON object")
    );
}

#[test]
fn a_file_as_people_type_it_reads_like_a_clean_one() {
    let clean = "r1 open\nw1 commit put b \"größe #1\" [0, 1]\nr1 count until stat wal #1\n";
    let typed = "\u{feff}# é\r\n\r\n  R1\tOPEN  # first\r\nw1  Commit PUT b \"größe #1\" [ 0 ,1.0 ]\r\n\u{a0}r1 count Until Stat WAL#1 # why";
    assert_eq!(parse(typed), parse(clean));
    assert_eq!(typed.parse::<Schedule>().unwrap().to_string(), clean);
}

#[test]
fn a_mistake_gets_its_place_and_a_suggestion() {
    for (text, wanted) in [
        ("r1 open\n\n  r1 cuont", "x:3:6: `cuont` is not a reader's step; did you mean `count`?"),
        ("w1 checkpoint", "x:1:14: a checkpoint mode belongs here; choose from passive, full"),
        ("r1 count until stat wal", "x:1:24: say which occurrence"),
        ("w1 commit put b \"open", "x:1:17: this text is not closed"),
        ("w1 commit put é bravo", "x:1:17: the line should end here"),
        ("r1 nearest [1, NaN]", "x:1:16: write a vector of finite numbers"),
        ("staleproof 2\nr1 open", "x:1:12: this format is newer"),
        ("start rows 100000 width 100000\nr1 open", "x:1:1: a scenario may hold"),
        ("# nothing", "x:1:1: there is no step"),
        (&"r1 open\n".repeat(10_001), "x:10001:1: a scenario may hold 10000 steps"),
    ] {
        let message = parse(text).unwrap_err();
        assert!(message.starts_with(wanted), "{message}");
    }
}

/// Files like this one are in users' repositories. It must open, and mean the same, in every release.
#[test]
fn format_1_still_opens() {
    let text = include_str!("format-1.scenario");
    assert_eq!(parse(text).unwrap().to_string(), text);
    let run = support::run(&support::setup("store:locked"), text);
    assert_eq!(run.violations, []);
}

use super::{Accepted, CaseId, Essentials, Explanation, Finding, Identity, Need, Results, Verdict};
use crate::catalogue::Fault;
use crate::evidence::Why;
use crate::scenario::Symptom;
use staleproof_model::Kind;

fn finding(kind: Kind, request: &str, needs: &[Need], why: Option<Why>) -> Finding {
    let symptom = Symptom { kind, request: Some(request.into()), detail: String::new() };
    let identity = Identity { symptom, needs: needs.iter().copied().collect() };
    Finding {
        lead: identity.clone(),
        identity,
        case: CaseId::Given,
        command: None,
        minimised: true,
        steps: 3,
        headline: String::new(),
        start: String::new(),
        trace: Vec::new(),
        serial_orders: None,
        details: Vec::new(),
        differences: Vec::new(),
        persists: None,
        scenario: String::new(),
        explanation: Explanation { why, ..Explanation::default() },
        hides_values: false,
    }
}

fn stale(needs: &[Need]) -> Finding {
    finding(Kind::Stale, "scan", needs, None)
}

fn passing() -> Results {
    Results {
        shard: (1, 1),
        cases: 100,
        explored: true,
        read_followed_commit: true,
        essentials: Some(Essentials { run: 9, total: 9, planned: true, ..Essentials::default() }),
        ..Results::default()
    }
}

#[test]
fn a_run_that_proves_nothing_does_not_pass() {
    let essentials =
        |run, planned| Some(Essentials { run, total: 9, planned, ..Essentials::default() });
    assert_eq!(Results { abandoned: 10, ..passing() }.verdict(), Verdict::Pass);
    for (results, doubt) in [
        (Results { essentials: essentials(8, true), ..passing() }, "only 8 of 9 essentials"),
        (Results { essentials: essentials(9, false), ..passing() }, "of about 9 essentials"),
        (Results { abandoned: 11, ..passing() }, "11 of 100 cases were abandoned"),
        (Results { cases: 0, ..passing() }, "no case ran"),
        (Results { read_followed_commit: false, ..passing() }, "no read followed a commit"),
        (Results { interrupted: true, ..passing() }, "interrupted"),
        (Results { required: vec!["read-after-kill".into()], ..passing() }, "was not reached"),
    ] {
        assert_eq!(results.verdict(), Verdict::Inconclusive, "{doubt}");
        assert!(results.all_doubts()[0].contains(doubt), "{:?}", results.all_doubts());
    }
}

#[test]
fn an_accepted_finding_covers_its_races_but_no_further_fault_and_nothing_simpler() {
    let frozen = Need::Fault(Fault::FrozenStat);
    for (needs, verdict) in [
        (&[frozen][..], Verdict::Pass),
        (&[frozen, Need::PausedReader, Need::Fault(Fault::Kill)], Verdict::Pass),
        (&[frozen, Need::Fault(Fault::Replace)], Verdict::Fail),
        (&[], Verdict::Fail),
    ] {
        let identity = Some(stale(&[frozen]).identity);
        let accepted =
            vec![Accepted { name: String::new(), reason: String::new(), identity, cause: None }];
        assert_eq!(
            Results { accepted, candidates: vec![stale(needs)], ..passing() }.verdict(),
            verdict,
            "{needs:?}"
        );
    }
}

#[test]
fn the_earliest_case_stands_for_a_failure_in_whatever_order_they_arrive() {
    for order in [[1, 2], [2, 1]] {
        let mut results = passing();
        for index in order {
            results.offer(Finding { case: CaseId::Fuzz(index, false), ..stale(&[]) });
        }
        assert_eq!(
            results.findings().iter().map(|it| it.case).collect::<Vec<_>>(),
            [CaseId::Fuzz(1, false)]
        );
    }
}

#[test]
fn findings_are_one_cause_only_if_their_diagnoses_are_of_one_family() {
    for (why, causes) in [(Why::LateFill, 1), (Why::CacheUnchecked, 1), (Why::TwoSnapshots, 2)] {
        let candidates = vec![
            finding(Kind::Stale, "scan", &[], Some(Why::CacheUnchecked)),
            finding(Kind::Stale, "count", &[Need::PausedReader], Some(why)),
        ];
        assert_eq!(Results { candidates, ..passing() }.causes().len(), causes, "{why:?}");
    }
}

#[test]
fn a_query_that_is_named_run_is_not_taken_for_a_command() {
    let query = finding(Kind::Torn, "run", &[], Some(Why::TwoSnapshots));
    let command = Finding { command: Some(0), ..query.clone() };
    assert_eq!((query.read(), command.read()), (Some("run"), None));
    for (finding, ending) in
        [(query, ": run mixed two states"), (command, ": the command mixed two states")]
    {
        assert!(
            Results { candidates: vec![finding], ..passing() }.causes()[0]
                .title()
                .ends_with(ending)
        );
    }
}

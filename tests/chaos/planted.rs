//! The checker catches each breach, planted in the history of a real run.

use std::time::Duration;

use continuo::{
    pb::{self, RunState, update::Kind},
    simulator::{Reply, Status},
};
use tonic::Code;

use crate::{
    checker::{Breach, Breach::*, Guarantee, Guarantee::*, check},
    harness::Storage,
    history::{Generation, History, Read, Run},
    trial::Plan,
};

type Plant = fn(&mut History);

const PLANTS: &[(Guarantee, Breach, Plant)] = &[
    (Durable, RunLost, |it| run(it).audit = None),
    (Durable, DeleteUndone, |it| run(it).deleted = true),
    (Durable, TokenRefused, |it| {
        run(it).refusals.push(Code::FailedPrecondition)
    }),
    (Durable, UpdateLost, |it| {
        read(it, 4, &[5, 6]);
        journal(it).truncate(5);
    }),
    // A crash took an update back, and the next owner wrote the same text in its place.
    (Durable, UpdateLost, |it| {
        read(it, 4, &[5, 6]).updates[1].resume_token = "of the old owner".into()
    }),
    (Exact, UpdateSkipped, |it| _ = read(it, 4, &[6, 7])),
    (Exact, UpdateSkipped, |it| _ = read(it, 4, &[5, 7])),
    (Exact, UpdateSkipped, |it| read(it, 4, &[5]).ended = true),
    (Exact, UpdateRepeated, |it| _ = read(it, 4, &[4, 5])),
    (Exact, UpdateRepeated, |it| _ = read(it, 4, &[5, 5])),
    (Exact, UpdateReordered, |it| _ = read(it, 4, &[6, 5])),
    (Exact, PollDiffers, |it| {
        let earlier = journal(it)[5].resume_token.clone();
        run(it).polls.last_mut().unwrap().resume_token = earlier;
    }),
    (Exact, EventsDiffer, |it| {
        run(it).event_reads[0].events[0]["response"]["id"] = "another".into()
    }),
    (Exact, EventsDiffer, |it| {
        run(it).event_reads[0].after = Some(0)
    }),
    (Exact, EventsDifferFromUpdates, |it| {
        run(it).audit.as_mut().unwrap().events.as_mut().unwrap()[6]["delta"] = "another".into()
    }),
    (Whole, DeltasDifferFromOutput, |it| {
        run(it).audit.as_mut().unwrap().text.push('!')
    }),
    (Whole, DeltasDifferFromUpstream, |it| {
        let mut deltas = journal(it).iter_mut().filter(|it| !it.text().is_empty());
        deltas.next_back().unwrap().kind = Some(Kind::TextDelta(pb::Delta::default()));
    }),
    (Whole, DeltasDifferFromUpstream, |it| {
        ending(it).set_state(RunState::Cancelled);
        run(it).generations[0].output[0]["content"][0]["text"] = "another generation".into();
    }),
    (Whole, ItemsDifferFromUpstream, |it| {
        run(it).audit.as_mut().unwrap().items.clear()
    }),
    (BilledOnce, SecondCreate, |it| {
        run(it).generations.extend_from_within(..)
    }),
    (BilledOnce, SecondCreate, |it| {
        continue_from(it, "");
        ending(it).continuations = 0;
    }),
    (BilledOnce, MovedAfterCreate, |it| {
        continue_from(it, "").upstream = "spare".into()
    }),
    (Whole, PrefixDiffers, |it| _ = continue_from(it, "not said")),
    (Settles, UpstreamMisnamed, |it| {
        ending(it).upstream = "spare".into()
    }),
    (BilledOnce, SecondRun, |it| {
        let mut again = run(it).starts[0].clone();
        again.run.as_mut().unwrap().id = "run_other".into();
        run(it).starts.push(again);
    }),
    (BilledOnce, GenerationAbandoned, |it| {
        fail(it, "UPSTREAM_LOST")
    }),
    (BilledOnce, GenerationAbandoned, |it| {
        fail(it, "UPSTREAM_OUTCOME_UNKNOWN")
    }),
    (Settles, NotSettledOnce, |it| _ = journal(it).pop()),
    (Settles, NotSettledOnce, |it| {
        let last = journal(it).len() - 1;
        journal(it).extend_from_within(last..);
    }),
    (Settles, SettlementChanged, |it| {
        let mut answer = ending(it).clone();
        answer.set_state(RunState::Cancelled);
        run(it).cancel_answer = Some(answer);
    }),
    (Settles, FailureUntyped, |it| fail(it, "")),
    (Settles, OutcomeUnfounded, |it| {
        run(it).generations[0].status = Status::Failed
    }),
    (Settles, OutcomeUnfounded, |it| {
        ending(it).set_state(RunState::Cancelled)
    }),
    (Independent, ReaderCalledUpstream, |it| {
        it.calls_for_readers += 1
    }),
    (Independent, ReaderBlockedOthers, |it| {
        it.blocked_by_stalled_reader = true
    }),
];

#[tokio::test(flavor = "multi_thread")]
async fn each_check_catches_its_planted_faults() {
    let plan = Plan {
        callers: 1,
        cancel_rate: 0.0,
        replies: |_| Reply::words(20).pace(Duration::from_millis(5)),
        ..Plan::on(Storage::sled())
    };
    let report = plan.carry_out().await;
    assert!(report.violations.is_empty(), "{:?}", report.violations);

    for (number, (guarantee, breach, plant)) in PLANTS.iter().enumerate() {
        let mut history = report.history.clone();
        plant(&mut history);
        let found = check(&history);
        let is_caught = (found.iter()).any(|it| it.guarantee == *guarantee && it.breach == *breach);
        assert!(is_caught, "plant {number}, {breach:?}, gave {found:?}");
    }
}

fn run(history: &mut History) -> &mut Run {
    &mut history.runs[0]
}

fn journal(history: &mut History) -> &mut Vec<pb::Update> {
    &mut run(history).audit.as_mut().unwrap().journal
}

fn ending(history: &mut History) -> &mut pb::Run {
    match &mut journal(history).last_mut().unwrap().kind {
        Some(Kind::Settled(run)) => run,
        other => panic!("the journal ends in {other:?}"),
    }
}

fn fail(history: &mut History, reason: &str) {
    ending(history).set_state(RunState::Failed);
    ending(history).failure = Some(pb::Failure {
        reason: reason.into(),
        ..Default::default()
    });
}

/// Adds a generation on a local server.
fn continue_from<'a>(history: &'a mut History, prefix: &str) -> &'a mut Generation {
    ending(history).continuations += 1;
    let generations = &mut run(history).generations;
    generations.push_mut(Generation {
        prefix: Some(prefix.into()),
        ..generations[0].clone()
    })
}

/// Adds a read that resumed `after` one update, and got those with these `sequences`.
fn read<'a>(history: &'a mut History, after: usize, sequences: &[usize]) -> &'a mut Read {
    let journal = journal(history).clone();
    let reads = &mut run(history).reads;
    reads.push(Read {
        token: journal[after - 1].resume_token.clone(),
        updates: sequences.iter().map(|it| journal[it - 1].clone()).collect(),
        ended: false,
    });
    reads.last_mut().unwrap()
}

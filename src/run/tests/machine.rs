//! The state machine, through crashes and under inputs in any order.

use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::Value;

use super::{
    generation::{Generation, Planned, SECRET, generation},
    stored_run::{StoredRun, sending},
};
use crate::{
    responses::{Channel, Snapshot},
    run::{Failure, Input, Reason, RunState, Step, journal::Kind},
};

/// What happens next to a run whose upstream behaves.
#[derive(Clone, Debug)]
enum Move {
    Receive(usize),
    Commit,
    /// A crash, and a replay from the stored cursor.
    Crash,
    /// A replay from the first event, by a server that ignores the cursor.
    Rewind,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let next_move = prop_oneof![
        6 => (1..4_usize).prop_map(Move::Receive),
        3 => Just(Move::Commit),
        2 => Just(Move::Crash),
        1 => Just(Move::Rewind),
    ];
    vec(next_move, 0..30)
}

fn poll(generation: &Generation, status: &str) -> Input {
    let json = generation.response(status).to_string();
    Input::Polled(Box::new(Snapshot::parse(&json).unwrap()))
}

/// Takes the moves, and returns the run with the events that are still to come.
fn play(generation: &Generation, moves: &[Move]) -> (StoredRun, Vec<String>) {
    let mut events: Vec<_> = generation.events().iter().map(Value::to_string).collect();
    let (mut run, mut next) = (StoredRun::sent(), 0);
    // The id is stored first. A crash before that is the doubt that no replay can clear.
    run.receive(&events[0]);
    run.commit();
    for next_move in moves {
        match next_move {
            Move::Receive(count) => {
                let end = events.len().min(next + count);
                events[next..end].iter().for_each(|it| run.receive(it));
                next = end;
            }
            Move::Commit => run.commit(),
            Move::Crash => {
                run.crash();
                next = run.machine.cursor().0.unwrap() as usize;
            }
            Move::Rewind => next = 0,
        }
    }
    (run, events.split_off(next))
}

fn assert_delivered(run: &StoredRun, generation: &Generation) {
    let asks = generation.0.iter().any(|it| matches!(it, Planned::Call));
    let expected = [RunState::Completed, RunState::InputRequired][usize::from(asks)];
    assert_eq!(run.record.run_state(), expected);
    assert_eq!(run.machine.step(), Step::Done);
    assert_eq!(run.record.response_ids, ["resp"]);
    assert_eq!(run.record.usage.unwrap().output_tokens, 5);

    for (index, planned) in (0..).zip(&generation.0) {
        let streamed = [Channel::Answer, Channel::Reasoning].map(|it| run.streamed(index, it));
        assert_eq!(streamed.concat(), planned.text());
    }
    let output: Vec<_> = generation.output().iter().map(Value::to_string).collect();
    assert_eq!(run.items().into_values().collect::<Vec<_>>(), output);
    let items = run.kinds().filter(|it| matches!(it, Kind::Item(_)));
    assert_eq!(items.count(), output.len(), "an item was sent twice");
    assert!(!run.tells(SECRET));
    run.assert_whole();
}

/// Anything that a driver could say, whether or not it makes sense at that moment.
#[derive(Clone, Debug)]
enum AnyInput {
    Send(bool),
    /// A create that is refused, and so costs nothing.
    SendInVain,
    Receive(Index, usize),
    Poll(&'static str),
    Say(Input),
    Commit,
    Crash,
}

fn any_input() -> impl Strategy<Value = AnyInput> {
    let lost = |reason| Input::Lost(Failure::new(reason, "lost"));
    let troubles = vec![
        Input::Waiting("why".into()),
        lost(Reason::UpstreamLost),
        lost(Reason::UpstreamOutcomeUnknown),
    ];
    let endings = vec![
        lost(Reason::UpstreamRejected),
        Input::Fail(Failure::new(Reason::UpstreamAuth, "no")),
        Input::Cancel(crate::run::Keep::Answer),
        Input::TimeOut,
    ];
    let statuses = vec![
        "in_progress",
        "completed",
        "incomplete",
        "failed",
        "cancelled",
    ];
    prop_oneof![
        6 => any::<bool>().prop_map(AnyInput::Send),
        2 => Just(AnyInput::SendInVain),
        6 => (any::<Index>(), 1..5_usize).prop_map(|(from, count)| AnyInput::Receive(from, count)),
        2 => prop::sample::select(statuses).prop_map(AnyInput::Poll),
        4 => prop::sample::select(troubles).prop_map(AnyInput::Say),
        1 => prop::sample::select(endings).prop_map(AnyInput::Say),
        3 => Just(AnyInput::Commit),
        2 => Just(AnyInput::Crash),
    ]
}

proptest! {
    #![proptest_config(super::config(256))]

    #[test]
    fn crashes_and_replays_leave_no_trace(generation in generation(), moves in moves()) {
        let (mut run, rest) = play(&generation, &moves);
        rest.iter().for_each(|event| run.receive(event));
        run.commit();
        assert_delivered(&run, &generation);

        let (mut calm, all) = play(&generation, &[]);
        all.iter().for_each(|event| calm.receive(event));
        calm.commit();
        // Blob ids name their run and owner, so items are compared above.
        let streamed = |kind: &&Kind| !matches!(kind, Kind::Item(_) | Kind::Settled(_));
        prop_assert!(run.kinds().filter(streamed).eq(calm.kinds().filter(streamed)));
    }

    #[test]
    fn a_poll_adds_exactly_what_is_missing(generation in generation(), moves in moves()) {
        let (mut run, _) = play(&generation, &moves);
        run.apply(poll(&generation, "completed"));
        run.commit();
        assert_delivered(&run, &generation);
    }

    #[test]
    fn a_final_text_that_differs_never_completes(streamed in "[ab]{1,4}", last in "[ab]{0,4}") {
        let message = |text: &str| Generation(vec![Planned::Message(vec![text.into()])]);
        let (mut run, _) = play(&message(&streamed), &[Move::Receive(4), Move::Commit, Move::Crash]);
        run.apply(poll(&message(&last), "completed"));
        run.commit();

        let reason = run.record.failure().map(|failure| failure.reason);
        let diverged = !last.starts_with(&streamed);
        prop_assert_eq!(reason, diverged.then_some(Reason::OutputDiverged));
        prop_assert_eq!(run.streamed(0, Channel::Answer), if diverged { streamed } else { last });
    }

    #[test]
    fn any_inputs_settle_once_within_the_attempts(
        generation in generation(),
        max_attempts in 1..4_u32,
        steps in vec(any_input(), 0..40),
    ) {
        let events = generation.events();
        let (mut run, mut billed) = (StoredRun::new(max_attempts), 0);
        for step in steps {
            let may_create = run.machine.step() == Step::Create;
            match step {
                AnyInput::Send(background) => {
                    run.apply(sending(background));
                    run.commit();
                    billed += u32::from(may_create);
                    let is_output = |it: &Kind| matches!(it, Kind::Delta(_) | Kind::Item(_));
                    prop_assert!(!(may_create && run.kinds().any(is_output)), "mixes generations");
                }
                AnyInput::Receive(from, count) => {
                    for event in events.iter().skip(from.index(events.len())).take(count) {
                        run.receive(&event.to_string());
                    }
                }
                AnyInput::Poll(status) => run.apply(poll(&generation, status)),
                AnyInput::SendInVain if may_create => {
                    run.apply(sending(true));
                    run.apply(Input::NotStarted);
                    prop_assert_eq!(run.machine.step(), Step::Create);
                }
                AnyInput::SendInVain => {}
                AnyInput::Say(input) => run.apply(input),
                AnyInput::Commit => run.commit(),
                AnyInput::Crash => run.crash(),
            }
            prop_assert_eq!(billed, run.machine.record().attempts);
        }
        run.apply(Input::TimeOut);
        run.apply(Input::Released(None));
        run.commit();
        prop_assert!(run.record.is_finished());
        run.assert_whole();
    }
}

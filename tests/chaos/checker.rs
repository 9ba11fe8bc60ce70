//! One check for each guarantee, under the guarantee's name.

use std::collections::{BTreeMap, BTreeSet};

use continuo::{
    pb::{self, RunState, update::Kind},
    simulator::Status,
};
use serde_json::Value;

use crate::{
    harness::{
        http::{number_of, streamed_text},
        text_of,
    },
    history::{Audit, EventRead, Generation, History, Run, settlement},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    Durable,
    Exact,
    Whole,
    BilledOnce,
    Settles,
    Independent,
}

/// A way to break a guarantee.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breach {
    RunLost,
    DeleteUndone,
    UpdateLost,
    TokenRefused,
    UpdateSkipped,
    UpdateRepeated,
    UpdateReordered,
    PollDiffers,
    EventsDiffer,
    EventsDifferFromUpdates,
    DeltasDifferFromOutput,
    DeltasDifferFromUpstream,
    ItemsDifferFromUpstream,
    PrefixDiffers,
    SecondRun,
    SecondCreate,
    MovedAfterCreate,
    GenerationAbandoned,
    NotSettledOnce,
    SettlementChanged,
    FailureUntyped,
    OutcomeUnfounded,
    UpstreamMisnamed,
    ReaderCalledUpstream,
    ReaderBlockedOthers,
}

#[derive(Debug)]
pub struct Violation {
    pub guarantee: Guarantee,
    pub breach: Breach,
    /// The run's id, or empty.
    pub run: String,
}

pub fn check(history: &History) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut note = |guarantee, run: &str, breaches: Vec<Breach>| {
        violations.extend(breaches.into_iter().map(|breach| Violation {
            guarantee,
            breach,
            run: run.to_owned(),
        }));
    };
    for run in &history.runs {
        note(Guarantee::Durable, run.id(), durable(run));
        note(Guarantee::BilledOnce, run.id(), billed_once(run));
        if let Some(audit) = &run.audit {
            note(Guarantee::Exact, run.id(), exact(run));
            note(Guarantee::Exact, run.id(), exact_over_http(run, audit));
            note(Guarantee::Whole, run.id(), whole(run, audit));
            note(Guarantee::Settles, run.id(), settles(run));
        }
    }
    note(Guarantee::Independent, "", independent(history));
    violations
}

fn breaches<const N: usize>(rules: [(Breach, bool); N]) -> Vec<Breach> {
    let broken = rules.into_iter().filter(|(_, is_broken)| *is_broken);
    broken.map(|(breach, _)| breach).collect()
}

/// Whatever anyone was told is still there, unchanged.
fn durable(run: &Run) -> Vec<Breach> {
    if run.deleted {
        return breaches([(Breach::DeleteUndone, run.audit.is_some())]);
    }
    let journal = run.journal();
    let seen = run.reads.iter().flat_map(|read| &read.updates);
    let lost: BTreeSet<_> = seen
        .filter(|update| journal.get((update.sequence as usize).wrapping_sub(1)) != Some(update))
        .map(|update| update.sequence)
        .collect();
    let mut found = breaches([
        (Breach::RunLost, run.audit.is_none()),
        (Breach::TokenRefused, !run.refusals.is_empty()),
    ]);
    found.extend(lost.iter().map(|_| Breach::UpdateLost));
    found
}

/// Each read is the stretch of the journal after its token, and each poll the sum of all before its own.
fn exact(run: &Run) -> Vec<Breach> {
    let journal = run.journal();
    let mut found = disorder(0, journal);
    for read in &run.reads {
        // A token that is not in the journal is Durable's business.
        if let Some(position) = run.position(&read.token) {
            found.extend(disorder(position as u64, &read.updates));
        }
        if read.ended && read.updates.last().and_then(settlement).is_none() {
            found.push(Breach::UpdateSkipped);
        }
    }
    for poll in &run.polls {
        let expected = run.position(&poll.resume_token);
        if expected.map(|position| output_of(&journal[..position])) != poll.output {
            found.push(Breach::PollDiffers);
        }
    }
    found
}

/// Each read is the stretch of the last replay after its number, and that replay is the journal.
fn exact_over_http(run: &Run, audit: &Audit) -> Vec<Breach> {
    let Some(events) = &audit.events else {
        return Vec::new();
    };
    let differs = |read: &EventRead| {
        let start = events.partition_point(|event| Some(number_of(event)) <= read.after);
        !events[start..].starts_with(&read.events)
    };
    let is_carried = |update: &pb::Update| {
        let event = events.get(update.sequence as usize..=update.sequence as usize);
        event.is_some_and(|it| {
            number_of(&it[0]) == update.sequence && streamed_text(it) == update.text()
        })
    };
    breaches([
        (Breach::EventsDiffer, run.event_reads.iter().any(differs)),
        (
            Breach::EventsDifferFromUpdates,
            !audit.journal.iter().all(is_carried),
        ),
    ])
}

fn disorder(after: u64, updates: &[pb::Update]) -> Vec<Breach> {
    let (mut found, mut seen, mut highest) = (Vec::new(), BTreeSet::new(), after);
    for sequence in updates.iter().map(|update| update.sequence) {
        if sequence <= after || !seen.insert(sequence) {
            found.push(Breach::UpdateRepeated);
        } else if sequence < highest {
            found.push(Breach::UpdateReordered);
        }
        highest = highest.max(sequence);
    }
    let skipped = (after + 1..highest).filter(|sequence| !seen.contains(sequence));
    found.extend(skipped.map(|_| Breach::UpdateSkipped));
    found
}

fn output_of(updates: &[pb::Update]) -> pb::Output {
    let mut items = BTreeMap::new();
    for update in updates {
        if let Some(Kind::Item(item)) = &update.kind {
            items.insert(item.output_index, (**item).clone());
        }
    }
    pb::Output {
        text: text_of(updates),
        items: items.into_values().collect(),
    }
}

/// The output is the upstream's: all of it, or the start of it if the run stopped short.
fn whole(run: &Run, audit: &Audit) -> Vec<Breach> {
    let upstream = run.generations.first().map_or(&[][..], |it| &it.output);
    let is_complete = matches!(run.outcome(), "COMPLETED" | "INPUT_REQUIRED");

    let mut sent: BTreeMap<_, _> = (0..upstream.len()).map(|i| (i, String::new())).collect();
    for update in &audit.journal {
        if let Some(Kind::TextDelta(delta)) = &update.kind {
            *sent.entry(delta.output_index as usize).or_default() += &delta.text;
        }
    }
    let differs = |(index, sent): (&usize, &String)| {
        let last = upstream.get(*index).map(message_text).unwrap_or_default();
        !last.starts_with(sent) || (is_complete && last != *sent)
    };
    let prefixes = run.generations.iter().flat_map(|it| &it.prefix);
    let is_stored_text = |prefix: &String| audit.text.starts_with(prefix);
    breaches([
        (
            Breach::PrefixDiffers,
            !prefixes.clone().all(is_stored_text) || !prefixes.is_sorted_by_key(String::len),
        ),
        (
            Breach::DeltasDifferFromOutput,
            text_of(&audit.journal) != audit.text,
        ),
        (Breach::DeltasDifferFromUpstream, sent.iter().any(differs)),
        (
            Breach::ItemsDifferFromUpstream,
            is_complete && audit.items != upstream,
        ),
    ])
}

fn message_text(item: &Value) -> String {
    let parts = item["content"].as_array().into_iter().flatten();
    let texts = parts.filter(|part| part["type"] == "output_text");
    texts.flat_map(|part| part["text"].as_str()).collect()
}

/// One request makes one run and one generation, which the run then sees to its end. Only a local
/// server gets more, each in the place of one that was lost.
fn billed_once(run: &Run) -> Vec<Breach> {
    let mut ids = run.starts.iter().flat_map(|start| &start.run);
    let continuations = run.settled().map_or(0, |it| it.continuations as usize);
    // No trial's hosted upstream forgets a generation, or outlasts a run's timeout.
    let gave_up = matches!(run.outcome(), "UPSTREAM_LOST" | "TIMED_OUT");
    let doubted_known_id = run.outcome() == "UPSTREAM_OUTCOME_UNKNOWN"
        && (run.settled()).is_some_and(|it| !it.upstream_response_id.is_empty());
    let has_moved = |[a, b]: &[Generation; 2]| a.upstream != b.upstream;
    let mut found = breaches([
        (Breach::SecondRun, ids.any(|it| it.id != run.id())),
        (
            Breach::MovedAfterCreate,
            run.generations.array_windows().any(has_moved),
        ),
        (
            Breach::GenerationAbandoned,
            (gave_up || doubted_known_id) && !is_out_of_tries(run),
        ),
    ]);
    let further = run.generations.iter().enumerate().skip(1);
    let unexplained = further.filter(|(number, it)| it.prefix.is_none() || *number > continuations);
    found.extend(unexplained.map(|_| Breach::SecondCreate));
    found
}

/// A run gives up once three continuations in a row have brought it nothing.
fn is_out_of_tries(run: &Run) -> bool {
    run.settled().is_some_and(|it| it.continuations >= 3)
}

/// The run ends once, the same for everyone, and as its generation or its caller decided.
fn settles(run: &Run) -> Vec<Breach> {
    let endings = run.journal().iter().filter_map(settlement).count();
    let Some(last) = run.settled().filter(|_| endings == 1) else {
        return vec![Breach::NotSettledOnce];
    };
    let streamed = run.reads.iter().flat_map(|read| &read.updates);
    let mut reported = (streamed.filter_map(settlement))
        .chain(run.starts.iter().flat_map(|start| &start.run))
        .chain(run.polls.iter().flat_map(|poll| &poll.run))
        .filter(|it| it.state().is_settled())
        .chain(&run.cancel_answer);

    let needs_reason = matches!(last.state(), RunState::Failed | RunState::Incomplete);
    let has_reason = (last.failure.as_ref()).is_some_and(|it| !it.reason.is_empty());
    let upstream = run.generations.last().map(|generation| generation.status);
    let is_founded = match last.state() {
        RunState::Completed | RunState::InputRequired => upstream == Some(Status::Completed),
        RunState::Incomplete => upstream == Some(Status::Incomplete),
        RunState::Failed => {
            upstream == Some(Status::Failed)
                || run.outcome() == "UPSTREAM_OUTCOME_UNKNOWN"
                || is_out_of_tries(run)
        }
        RunState::Cancelled => run.cancel_sent,
        RunState::Unspecified | RunState::Queued | RunState::Running => false,
    };
    breaches([
        (
            Breach::SettlementChanged,
            reported.any(|it| !agree(it, last)),
        ),
        (Breach::FailureUntyped, needs_reason != has_reason),
        (Breach::OutcomeUnfounded, !is_founded),
        (
            Breach::UpstreamMisnamed,
            run.generations
                .iter()
                .any(|it| it.upstream != last.upstream),
        ),
    ])
}

/// A run that is cancelled early learns the id of its generation only after it has settled.
fn agree(reported: &pb::Run, last: &pb::Run) -> bool {
    let mut reported = reported.clone();
    if last.upstream_response_id.is_empty() {
        reported.upstream_response_id.clear();
    }
    reported == *last
}

/// Readers leave no trace on the upstream, the run or each other.
fn independent(history: &History) -> Vec<Breach> {
    breaches([
        (Breach::ReaderCalledUpstream, history.calls_for_readers > 0),
        (
            Breach::ReaderBlockedOthers,
            history.blocked_by_stalled_reader,
        ),
    ])
}

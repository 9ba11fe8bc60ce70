package dev.continuo;

import dev.continuo.v1.GetAnswerResponse;
import dev.continuo.v1.ListRunsRequest;
import dev.continuo.v1.Run;
import dev.continuo.v1.RunState;
import dev.continuo.v1.StartRunRequest;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Set;

/** Leads from each run to the one that answers it, and starts that one if nobody has. */
final class ToolLoop {
  /** The refusals that mean that another loop was first. */
  private static final Set<String> CONFLICTS = Set.of("REQUEST_ID_REUSED", "RUN_NOT_WAITING");

  private final Scope scope;
  private final Tools tools;
  private final Runs runs;

  /** What every answer sets. The server carries over all else from the run that asked. */
  private final StartRunRequest limits;

  /** Counts the rounds that this loop has answered itself. */
  private int rounds;

  ToolLoop(Scope scope, Tools tools) {
    this(scope, tools, StartRunRequest.getDefaultInstance());
  }

  ToolLoop(Scope scope, Tools tools, StartRunRequest first) {
    this.scope = scope;
    this.tools = tools;
    this.runs = new Runs(scope);
    var limits = StartRunRequest.newBuilder();
    limits.setMaxAttempts(tools.maxAttempts == 0 ? first.getMaxAttempts() : tools.maxAttempts);
    if (!tools.timeout.isZero()) {
      limits
          .getTimeoutBuilder()
          .setSeconds(tools.timeout.getSeconds())
          .setNanos(tools.timeout.getNano());
    } else if (first.hasTimeout()) {
      limits.setTimeout(first.getTimeout());
    }
    this.limits = limits.build();
  }

  /** Whether another run may follow one that has settled. */
  static boolean goesOn(Run run) {
    return !asker(run).isEmpty();
  }

  /** Follows a run and all that come after it. */
  Snapshot finish(Target first) {
    Snapshot last = runs.settle(first);
    while (goesOn(last.run())) {
      last = runs.settle(advance(last, new Target(last.run().getId())));
    }
    return Runs.unlessFailed(last);
  }

  /** Returns the next run, and before it any failed tries that a stream has yet to show. */
  List<Target> advanceThroughTries(Snapshot last, Target position) {
    Target next = advance(last, position);
    // A token names a run that this loop has just started, having seen all the earlier ones.
    if (!next.isRunId()) {
      return List.of(next);
    }
    Deque<Target> tries = new ArrayDeque<>();
    var session = ListRunsRequest.newBuilder().setSessionId(last.run().getSessionId()).build();
    for (Run run : Runs.list(session, () -> new Retry(scope, position))) {
      if (run.getId().equals(last.run().getId())) {
        break;
      }
      if (run.getId().equals(next.text())) {
        tries.clear(); // The list is newest first, so those came after it.
      } else if (run.getAnswerToRunId().equals(asker(last.run()))) {
        tries.addFirst(new Target(run.getId()));
      }
    }
    tries.addLast(next);
    return List.copyOf(tries);
  }

  /** Returns the run after {@code last}. Another loop would carry on from {@code position}. */
  private Target advance(Snapshot last, Target position) {
    GetAnswerResponse before = null;
    ContinuoException conflict = null;
    while (true) {
      GetAnswerResponse state = Answers.get(new Retry(scope, position), asker(last.run()));
      if (state.hasAnswer() && !state.getAnswer().getId().equals(last.run().getId())) {
        return new Target(state.getAnswer().getId());
      }
      if (state.equals(before)) {
        // No other loop explains the refusal, so another pass would only repeat the calls.
        throw conflict;
      }
      try {
        Started next = Runs.hasFailed(last.run()) ? tryAgain(last, state) : answer(last, state);
        return new Target(next.resumeToken());
      } catch (RefusedException | StartUnconfirmedException e) {
        Throwable cause = e instanceof RefusedException ? e : e.getCause();
        if (!(cause instanceof RefusedException refused && CONFLICTS.contains(refused.reason()))) {
          throw e;
        }
        before = state;
        conflict = e;
      }
    }
  }

  /** Makes the calls that are still open, and sends the answers to the model. */
  private Started answer(Snapshot asking, GetAnswerResponse state) {
    if (!state.getWaiting()) {
      throw new UnansweredException(asking, "its calls were dismissed, or its session has gone on");
    }
    if (rounds >= tools.maxRounds) {
      throw new UnansweredException(asking, "the cap of " + rounds + " rounds is reached");
    }
    var round = new Round(scope, tools, asking, state.getPendingCallIdsList());
    rounds++;
    return runs.start(followUp(asking.run()).addAllInput(round.makeCalls()).build());
  }

  /** Sends the stored answers once more, if attempts are left. */
  private Started tryAgain(Snapshot failed, GetAnswerResponse state) {
    int left = Math.max(1, limits.getMaxAttempts()) - state.getAttempts();
    if (state.getWaiting() && left > 0) {
      var request = followUp(failed.run()).setMaxAttempts(left);
      request.setRequestId(request.getRequestId() + "-" + state.getAttempts());
      Started next = runs.start(request.build());
      if (!next.run().getId().equals(failed.run().getId())) {
        return next;
      }
    }
    throw new RunFailedException(failed);
  }

  private StartRunRequest.Builder followUp(Run last) {
    return limits.toBuilder()
        .setSessionId(last.getSessionId())
        .setAnswerToRunId(asker(last))
        // Not random, so that two loops cannot both start an answer.
        .setRequestId("answer-" + asker(last));
  }

  /** Names the run that may still need an answer once this one has settled, or is empty. */
  private static String asker(Run run) {
    if (run.getState() == RunState.RUN_STATE_INPUT_REQUIRED) {
      return run.getId();
    }
    boolean isPassing =
        run.getState() == RunState.RUN_STATE_FAILED && run.getFailure().getRetryable();
    return isPassing ? run.getAnswerToRunId() : "";
  }
}

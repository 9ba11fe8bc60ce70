package dev.continuo;

import dev.continuo.v1.Item;
import dev.continuo.v1.ListRunsRequest;
import dev.continuo.v1.Output;
import dev.continuo.v1.PollRunRequest;
import dev.continuo.v1.PollRunResponse;
import dev.continuo.v1.Run;
import dev.continuo.v1.RunServiceGrpc;
import dev.continuo.v1.StartRunRequest;
import dev.continuo.v1.StartRunResponse;
import dev.continuo.v1.Update;
import dev.continuo.v1.Usage;
import java.time.Duration;
import java.util.Optional;
import java.util.TreeMap;
import java.util.UUID;
import java.util.function.Supplier;

/** Starting a run and polling it. */
record Runs(Scope scope) {
  /** How long the server is asked to hold a call: within a load balancer's usual idle minute. */
  private static final Duration HOLD = Duration.ofSeconds(30);

  /** The server ends any hold after this long. */
  private static final long LONGEST_HOLD_SECONDS = 50;

  private static final long SHORTEST_POLL_INTERVAL = Duration.ofMillis(100).toNanos();

  Snapshot run(StartRunRequest request) {
    // Under a deadline, the token has to arrive in time for the caller to learn it.
    Duration hold = Duration.ofNanos(Math.min(HOLD.toNanos(), Math.max(0, scope.nanosLeft() / 2)));
    var held = request.toBuilder().setWait(request.hasWait() ? request.getWait() : seconds(hold));
    StartRunResponse reply = send(held);
    if (reply.hasOutput()) {
      return unlessFailed(settled(reply.getRun(), reply.getOutput()));
    }
    return await(new Target(reply.getResumeToken()));
  }

  Started start(StartRunRequest request) {
    StartRunResponse reply = send(request.toBuilder().clearWait());
    return new Started(reply.getRun(), reply.getResumeToken());
  }

  Snapshot await(Target target) {
    return unlessFailed(settle(target));
  }

  /** Waits until a run settles, even as a failure. */
  Snapshot settle(Target target) {
    while (true) {
      long asked = System.nanoTime();
      Snapshot snapshot = poll(target, HOLD);
      if (snapshot.resumeToken().isEmpty()) {
        return snapshot;
      }
      // The time for which the server held the call counts toward the pause.
      long interval = Math.max(Scope.nanos(snapshot.retryAfter()), SHORTEST_POLL_INTERVAL);
      scope.sleep(interval - (System.nanoTime() - asked));
    }
  }

  Snapshot poll(Target target, Duration hold) {
    var request = PollRunRequest.newBuilder();
    target.setOn(request::setResumeToken, request::setRunId);
    if (!hold.isZero()) {
      request.setWait(seconds(hold));
    }
    PollRunResponse reply;
    try {
      reply =
          new Retry(scope, target).call(RunServiceGrpc.getPollRunMethod(), request.build(), hold);
    } catch (RefusedException e) {
      if (e.reason().equals("OUTPUT_TOO_LARGE")) {
        return gather(target);
      }
      throw e;
    }
    requireRun(reply.hasRun());
    var token = Optional.of(reply.getResumeToken()).filter(text -> !text.isEmpty());
    return new Snapshot(
        reply.getRun(), reply.getOutput(), token, Failure.duration(reply.getRetryAfter()));
  }

  static Iterable<Run> list(ListRunsRequest filter, Supplier<Retry> retries) {
    return Page.all(
        filter.getPageToken(),
        token -> {
          var request = filter.toBuilder().setPageToken(token).build();
          var page = retries.get().call(RunServiceGrpc.getListRunsMethod(), request);
          return new Page<>(page.getRunsList(), page.getNextPageToken());
        });
  }

  static Usage totalUsage(Run run) {
    return run.hasTotalUsage() ? run.getTotalUsage() : run.getUsage();
  }

  static boolean hasFailed(Run run) {
    return switch (run.getState()) {
      case RUN_STATE_FAILED, RUN_STATE_INCOMPLETE, RUN_STATE_CANCELLED -> true;
      default -> false;
    };
  }

  private StartRunResponse send(StartRunRequest.Builder request) {
    if (request.getRequestId().isEmpty()) {
      request.setRequestId(UUID.randomUUID().toString());
    }
    long hold = Math.max(0, Math.min(request.getWait().getSeconds(), LONGEST_HOLD_SECONDS));
    var retry = new Retry(scope, null);
    try {
      var reply =
          retry.call(RunServiceGrpc.getStartRunMethod(), request.build(), Duration.ofSeconds(hold));
      requireRun(reply.hasRun());
      return reply;
    } catch (RefusedException | UnavailableException e) {
      throw retry.isInDoubt() ? new StartUnconfirmedException(request.getRequestId(), e) : e;
    }
  }

  /** Builds a run's whole output from its stream. */
  private Snapshot gather(Target target) {
    var text = new StringBuilder();
    var items = new TreeMap<Integer, Item>();
    boolean isWhole = target.isRunId();
    Update update;
    try (var updates = new Follower(scope, target)) {
      do {
        update = updates.next();
        isWhole |= update.getSequence() == 1;
        text.append(update.getTextDelta().getText());
        if (update.hasItem()) {
          items.put(update.getItem().getOutputIndex(), update.getItem());
        }
      } while (!update.hasSettled());
    }
    if (!isWhole) {
      // The token was from the middle. Only the last update reveals the id that names the start.
      return gather(new Target(update.getSettled().getId()));
    }
    var output = Output.newBuilder().setText(text.toString()).addAllItems(items.values());
    return settled(update.getSettled(), output.build());
  }

  private static Snapshot settled(Run run, Output output) {
    return new Snapshot(run, output, Optional.empty(), Duration.ZERO);
  }

  static Snapshot unlessFailed(Snapshot snapshot) {
    if (hasFailed(snapshot.run())) {
      throw new RunFailedException(snapshot);
    }
    return snapshot;
  }

  private static void requireRun(boolean hasRun) {
    if (!hasRun) {
      throw new ContinuoException("the server sent a reply without a run", null);
    }
  }

  private static com.google.protobuf.Duration seconds(Duration duration) {
    return com.google.protobuf.Duration.newBuilder().setSeconds(duration.toSeconds()).build();
  }
}

package dev.continuo;

import dev.continuo.v1.Approval;
import dev.continuo.v1.ApprovalRequest;
import dev.continuo.v1.Input;
import dev.continuo.v1.Item;
import dev.continuo.v1.RunState;
import dev.continuo.v1.StartRunRequest;
import dev.continuo.v1.ToolCall;
import dev.continuo.v1.ToolOutput;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/** Answers INPUT_REQUIRED with the caller's functions. */
record ToolLoop(Scope scope, Tools tools) {
  Snapshot run(StartRunRequest first) {
    var runs = new Runs(scope);
    String extraTools = tools.declare(first.getExtraToolsJson());
    Snapshot snapshot = runs.run(first.toBuilder().setExtraToolsJson(extraTools).build());
    for (int rounds = 0; snapshot.run().getState() == RunState.RUN_STATE_INPUT_REQUIRED; rounds++) {
      if (rounds >= tools.maxRounds) {
        throw new UnansweredException(snapshot, "the cap of " + rounds + " rounds is reached");
      }
      // The server carries over the agent, the model, the instructions and the options.
      var next =
          StartRunRequest.newBuilder()
              .addAllInput(answer(snapshot))
              .setSessionId(snapshot.run().getSessionId())
              // Not random, so that a loop which is repeated after a crash finds its own runs.
              .setRequestId("answer-" + snapshot.run().getId())
              .setMaxAttempts(first.getMaxAttempts())
              .putAllLabels(first.getLabelsMap());
      if (first.hasTimeout()) {
        next.setTimeout(first.getTimeout());
      }
      snapshot = runs.run(next.build());
    }
    return snapshot;
  }

  private List<Input> answer(Snapshot snapshot) {
    scope.position = new Target(snapshot.run().getId());
    var jobs = snapshot.pending().stream().map(item -> job(snapshot, item)).toList();
    ExecutorService threads = Executors.newCachedThreadPool();
    try {
      List<Future<Input>> done = threads.invokeAll(jobs, scope.nanosLeft(), TimeUnit.NANOSECONDS);
      scope.check();
      List<Input> answers = new ArrayList<>();
      for (Future<Input> answer : done) {
        answers.add(answer.get());
      }
      return answers;
    } catch (InterruptedException e) {
      throw Scope.interrupted();
    } catch (ExecutionException e) {
      var stopped = new UnansweredException(snapshot, "answering it threw " + e.getCause());
      stopped.addSuppressed(e.getCause());
      throw stopped;
    } finally {
      threads.shutdownNow();
    }
  }

  /** Returns the work that answers an item, not yet begun. */
  private Callable<Input> job(Snapshot snapshot, Item item) {
    if (item.hasToolCall()) {
      ToolCall call = item.getToolCall();
      if (!tools.has(call.getName())) {
        throw new UnansweredException(snapshot, "no function is named \"" + call.getName() + "\"");
      }
      String arguments = Payloads.read(scope, call.getArguments());
      return () -> {
        var output = ToolOutput.newBuilder().setCallId(call.getCallId());
        output.setOutput(tools.call(call.getName(), arguments));
        return Input.newBuilder().setToolOutput(output).build();
      };
    }
    if (item.hasApprovalRequest()) {
      ApprovalRequest request = item.getApprovalRequest();
      if (tools.approver == null) {
        throw new UnansweredException(snapshot, "no approver is set");
      }
      String arguments = Payloads.read(scope, request.getArguments());
      var question = new Tools.Approval(request.getServerLabel(), request.getName(), arguments);
      return () -> {
        var approval = Approval.newBuilder().setApprovalRequestId(request.getId());
        return Input.newBuilder()
            .setApproval(approval.setApprove(tools.approver.test(question)))
            .build();
      };
    }
    throw new UnansweredException(snapshot, "the loop cannot answer a \"" + item.getType() + "\"");
  }
}

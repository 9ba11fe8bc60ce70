package dev.continuo;

import dev.continuo.v1.Approval;
import dev.continuo.v1.ApprovalRequest;
import dev.continuo.v1.Input;
import dev.continuo.v1.Item;
import dev.continuo.v1.Payload;
import dev.continuo.v1.ToolCall;
import dev.continuo.v1.ToolOutput;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletionService;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorCompletionService;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/** The open calls of one run: asking for consent, making them and saving their answers. */
final class Round {
  private static final String REFUSED = "Error: the user did not allow this call";

  /** How soon a round notices that its stream or its client was closed. */
  private static final long CHECK_INTERVAL = Duration.ofMillis(100).toNanos();

  private record Call(
      String id, boolean isFunction, boolean needsApproval, Tools.Approval details) {}

  private final Scope scope;
  private final Tools tools;
  private final Snapshot asking;
  private final List<Call> calls = new ArrayList<>();
  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final CompletionService<Input> tasks = new ExecutorCompletionService<>(threads);

  /** The tasks whose end has yet to be seen. */
  private final AtomicInteger unseen = new AtomicInteger();

  /** Prepares the calls that have the ids, and throws unless it can answer them all. */
  Round(Scope scope, Tools tools, Snapshot asking, List<String> ids) {
    this.scope = scope;
    this.tools = tools;
    this.asking = asking;
    String otherType = "call";
    for (Item item : asking.pending()) {
      if (item.hasToolCall() && ids.contains(item.getToolCall().getCallId())) {
        add(item.getToolCall());
      } else if (item.hasApprovalRequest() && ids.contains(item.getApprovalRequest().getId())) {
        add(item.getApprovalRequest());
      } else if (item.getActionCase() == Item.ActionCase.ACTION_NOT_SET) {
        otherType = item.getType();
      }
    }
    if (calls.size() < ids.size()) {
      throw new UnansweredException(asking, "the loop cannot answer a \"" + otherType + "\"");
    }
    for (Call call : calls) {
      if (call.needsApproval && tools.approver == null) {
        String why = "\"" + call.details.name() + "\" needs approval, and no approver is set";
        throw new UnansweredException(asking, why);
      }
    }
  }

  private void add(ToolCall call) {
    if (!tools.has(call.getName())) {
      throw new UnansweredException(asking, "no function is named \"" + call.getName() + "\"");
    }
    var details = details("", call.getName(), call.getArguments());
    calls.add(new Call(call.getCallId(), true, tools.needsApproval(call.getName()), details));
  }

  private void add(ApprovalRequest request) {
    var details = details(request.getServerLabel(), request.getName(), request.getArguments());
    calls.add(new Call(request.getId(), false, true, details));
  }

  private Tools.Approval details(String serverLabel, String name, Payload arguments) {
    return new Tools.Approval(serverLabel, name, Payloads.read(scope, arguments));
  }

  /** Saves each answer as it arrives, but returns the last, which the next run brings along. */
  List<Input> makeCalls() {
    try {
      scope.check();
      calls.stream().filter(call -> !call.needsApproval).forEach(call -> begin(call, true));
      unseen.incrementAndGet();
      tasks.submit(this::askInTurn, null);
      return collect();
    } catch (InterruptedException e) {
      throw Scope.interrupted();
    } finally {
      threads.shutdownNow();
    }
  }

  private void askInTurn() {
    for (Call call : calls) {
      if (call.needsApproval && !threads.isShutdown()) {
        begin(call, tools.approver.test(call.details));
      }
    }
  }

  private void begin(Call call, boolean isAllowed) {
    unseen.incrementAndGet();
    tasks.submit(() -> answer(call, isAllowed));
  }

  private Input answer(Call call, boolean isAllowed) throws InterruptedException {
    if (!call.isFunction) {
      var approval = Approval.newBuilder().setApprovalRequestId(call.id).setApprove(isAllowed);
      return Input.newBuilder().setApproval(approval).build();
    }
    String output =
        isAllowed ? tools.call(call.details.name(), call.details.arguments(), call.id) : REFUSED;
    return Input.newBuilder()
        .setToolOutput(ToolOutput.newBuilder().setCallId(call.id).setOutput(output))
        .build();
  }

  private List<Input> collect() throws InterruptedException {
    int outstanding = calls.size();
    Throwable thrown = null;
    while (unseen.getAndDecrement() > 0) {
      Input answer;
      try {
        answer = nextToEnd().get();
      } catch (ExecutionException e) {
        // The calls that are under way are still worth saving.
        thrown = thrown == null ? e.getCause() : thrown;
        continue;
      }
      if (answer == null) {
        continue; // The questions have ended.
      }
      if (--outstanding == 0) {
        return List.of(answer);
      }
      Answers.save(new Retry(scope, scope.position), asking.run().getId(), List.of(answer));
    }
    if (thrown != null) {
      var stopped = new UnansweredException(asking, "answering it threw " + thrown);
      stopped.addSuppressed(thrown);
      throw stopped;
    }
    return List.of();
  }

  private Future<Input> nextToEnd() throws InterruptedException {
    Future<Input> ended;
    do {
      ended = tasks.poll(Math.min(CHECK_INTERVAL, scope.nanosLeft()), TimeUnit.NANOSECONDS);
      scope.check();
    } while (ended == null);
    return ended;
  }
}

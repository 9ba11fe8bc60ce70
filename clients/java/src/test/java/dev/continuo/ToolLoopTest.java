package dev.continuo;

import static dev.continuo.ScriptedServer.error;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.google.rpc.ErrorInfo;
import dev.continuo.v1.GetAnswerResponse;
import dev.continuo.v1.Item;
import dev.continuo.v1.ListRunsResponse;
import dev.continuo.v1.PollRunResponse;
import dev.continuo.v1.Run;
import dev.continuo.v1.RunState;
import dev.continuo.v1.SaveAnswersRequest;
import dev.continuo.v1.SaveAnswersResponse;
import dev.continuo.v1.StartRunRequest;
import dev.continuo.v1.StartRunResponse;
import dev.continuo.v1.StreamRunRequest;
import dev.continuo.v1.StreamRunResponse;
import dev.continuo.v1.ToolCall;
import dev.continuo.v1.Update;
import io.grpc.Status.Code;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(120)
class ToolLoopTest {
  private static final Run DONE =
      Run.newBuilder().setId("run_done").setState(RunState.RUN_STATE_COMPLETED).build();
  private static final List<?> STARTED =
      List.of(StartRunResponse.newBuilder().setRun(DONE).setResumeToken("t0").build());
  private static final List<?> SAVED = List.of(SaveAnswersResponse.getDefaultInstance());
  private static final List<?> ANSWERED =
      List.of(GetAnswerResponse.newBuilder().setAnswer(DONE).build());
  private static final List<?> REUSED =
      List.of(
          error(
              Code.ALREADY_EXISTS, ErrorInfo.newBuilder().setReason("REQUEST_ID_REUSED").build()));

  private final List<String> called = new CopyOnWriteArrayList<>();
  private final Tools.Builder tools =
      Tools.builder().handler("a", String.class, this::note).handler("b", String.class, this::note);

  private String note(String arguments, String callId) {
    called.add(callId);
    return "done";
  }

  /** The poll of a run that calls each function once, under the id "call_" and its name. */
  private static List<PollRunResponse> asks(String... names) {
    var poll = PollRunResponse.newBuilder();
    poll.getRunBuilder().setId("run_asks").setState(RunState.RUN_STATE_INPUT_REQUIRED);
    for (int i = 0; i < names.length; i++) {
      var call = ToolCall.newBuilder().setCallId("call_" + names[i]).setName(names[i]);
      poll.getOutputBuilder().addItems(Item.newBuilder().setOutputIndex(i).setToolCall(call));
      poll.getRunBuilder().addPendingOutputIndexes(i);
    }
    return List.of(poll.build());
  }

  private static List<?> waitsFor(String... ids) {
    return List.of(
        GetAnswerResponse.newBuilder().setWaiting(true).addAllPendingCallIds(List.of(ids)).build());
  }

  private static List<?> polled(Run run) {
    return List.of(PollRunResponse.newBuilder().setRun(run).build());
  }

  private static List<?> settles(Run run) {
    return List.of(
        StreamRunResponse.newBuilder().addUpdates(Update.newBuilder().setSettled(run)).build());
  }

  private static Run failed(String id) {
    var run = Run.newBuilder().setId(id).setState(RunState.RUN_STATE_FAILED);
    run.getFailureBuilder().setRetryable(true);
    return run.setAnswerToRunId("run_asks").build();
  }

  @Test
  void anApprovedCallIsSavedWhileTheNextQuestionIsOpen() throws Exception {
    try (var server =
            new ScriptedServer(
                asks("a", "b"), waitsFor("call_a", "call_b"), SAVED, STARTED, polled(DONE));
        var client = server.client().build()) {
      tools.approver(
          call -> {
            while (call.name().equals("b") && server.requests.size() < 3) {
              LockSupport.parkNanos(1_000_000);
            }
            return call.name().equals("a");
          });
      client.await("run_asks", tools.allNeedApproval().build());

      assertEquals(List.of("call_a"), called);
      var saved = ((SaveAnswersRequest) server.requests.get(2)).getAnswers(0).getToolOutput();
      assertEquals("done", saved.getOutput());
      var sent = ((StartRunRequest) server.requests.get(3)).getInput(0).getToolOutput();
      assertEquals("Error: the user did not allow this call", sent.getOutput());
    }
  }

  @Test
  void theLoserOfEachRaceFollowsTheWinner() throws Exception {
    try (var server =
            new ScriptedServer(asks("a"), waitsFor("call_a"), REUSED, ANSWERED, polled(DONE));
        var client = server.client().build()) {
      assertEquals(DONE, client.await("run_asks", tools.build()).run());
      assertEquals(List.of("call_a"), called);
    }
  }

  @Test
  void conflictsWithoutWinnersRepeatNoCall() throws Exception {
    try (var server =
            new ScriptedServer(asks("a"), waitsFor("call_a"), REUSED, waitsFor("call_a"));
        var client = server.client().build()) {
      assertThrows(RefusedException.class, () -> client.await("run_asks", tools.build()));
      assertEquals(List.of("call_a"), called);
    }
  }

  @Test
  void callsOfAnotherKindStopTheRound() throws Exception {
    try (var server = new ScriptedServer(asks("a"), waitsFor("call_a", "call_shell"));
        var client = server.client().build()) {
      assertThrows(UnansweredException.class, () -> client.await("run_asks", tools.build()));
      assertEquals(List.of(), called);
    }
  }

  @Test
  void anApproverThatThrowsLosesNoOtherAnswer() throws Exception {
    tools
        .needsApproval("a")
        .approver(
            call -> {
              throw new IllegalStateException("nobody is there");
            });
    try (var server = new ScriptedServer(asks("a", "b"), waitsFor("call_a", "call_b"), SAVED);
        var client = server.client().build()) {
      assertThrows(UnansweredException.class, () -> client.await("run_asks", tools.build()));
      var saved = ((SaveAnswersRequest) server.requests.get(2)).getAnswers(0).getToolOutput();
      assertEquals("call_b", saved.getCallId());
    }
  }

  @Test
  void resumedStreamsHaveTheTriesThatFailed() throws Exception {
    var listed =
        ListRunsResponse.newBuilder()
            .addAllRuns(List.of(DONE, failed("run_3"), failed("run_2"), failed("run_1")));
    try (var server =
            new ScriptedServer(
                settles(failed("run_2")),
                polled(failed("run_2")),
                ANSWERED,
                List.of(listed.build()),
                settles(failed("run_3")),
                settles(DONE));
        var client = server.client().build();
        var updates = client.resume("t1", tools.build())) {
      List<String> runs = new ArrayList<>();
      updates.forEach(update -> runs.add(update.message().getSettled().getId()));

      assertEquals(List.of("run_2", "run_3", "run_done"), runs);
      assertEquals("run_3", ((StreamRunRequest) server.requests.get(4)).getRunId());
      assertEquals(Optional.empty(), updates.position());
    }
  }

  @Test
  void closingTheStreamEndsTheRoundAndKeepsThePosition() throws Exception {
    var begun = new CompletableFuture<Void>();
    tools.handler(
        "a",
        String.class,
        json -> {
          begun.complete(null);
          new CountDownLatch(1).await();
          return "never";
        });
    try (var server =
            new ScriptedServer(settles(asks("a").get(0).getRun()), asks("a"), waitsFor("call_a"));
        var client = server.client().build()) {
      RunStream updates = client.resume("t1", tools.build());
      begun.thenRun(updates::close);
      updates.iterator().next();

      assertThrows(CancellationException.class, updates.iterator()::hasNext);
      assertEquals(Optional.of("t1"), updates.position());
    }
  }
}

package dev.continuo;

import com.google.protobuf.Timestamp;
import dev.continuo.v1.Agent;
import dev.continuo.v1.CancelRunRequest;
import dev.continuo.v1.CancelRunsRequest;
import dev.continuo.v1.CreateSessionRequest;
import dev.continuo.v1.DeleteRunRequest;
import dev.continuo.v1.DeleteSessionRequest;
import dev.continuo.v1.DescribeRunRequest;
import dev.continuo.v1.DescribeRunResponse;
import dev.continuo.v1.DismissCallsRequest;
import dev.continuo.v1.GetAnswerResponse;
import dev.continuo.v1.GetSessionRequest;
import dev.continuo.v1.GetUsageRequest;
import dev.continuo.v1.GetUsageResponse;
import dev.continuo.v1.Input;
import dev.continuo.v1.ListAgentsRequest;
import dev.continuo.v1.ListRunsRequest;
import dev.continuo.v1.ListSessionsRequest;
import dev.continuo.v1.Payload;
import dev.continuo.v1.Run;
import dev.continuo.v1.RunServiceGrpc;
import dev.continuo.v1.Session;
import dev.continuo.v1.StartRunRequest;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;

/**
 * A handle to a Continuo service, for any number of threads.
 *
 * <p>It retries, reconnects and resumes by itself, so a restart of the server shows in the caller's
 * code only as a pause. Interrupting a thread ends its call with a {@link
 * java.util.concurrent.CancellationException} and leaves the interrupt flag set. The run goes on.
 *
 * <p>A parameter named {@code target} is a resume token or a run id.
 */
public final class ContinuoClient implements AutoCloseable {
  /** The {@code after_run_id} that names an empty history, to replace a session's first turn. */
  public static final String SESSION_START = "start";

  private final Connection connection;
  private final Duration timeout;

  ContinuoClient(Connection connection, Duration timeout) {
    this.connection = connection;
    this.timeout = timeout;
  }

  /** Returns a client with the default settings. It connects on first use. */
  public static ContinuoClient create(String address) {
    return builder(address).build();
  }

  /** Configures a client for {@code host:port}, or the same after {@code https://}. */
  public static ClientBuilder builder(String address) {
    return new ClientBuilder(address);
  }

  /** Begins a request whose input is one user message. */
  public static StartRunRequest.Builder prompt(String text) {
    return StartRunRequest.newBuilder().addInput(Input.newBuilder().setText(text));
  }

  /** Converts a time for the filter of {@link #list} or {@link #usage}. */
  public static Timestamp timestamp(Instant time) {
    return Timestamp.newBuilder()
        .setSeconds(time.getEpochSecond())
        .setNanos(time.getNano())
        .build();
  }

  /**
   * Returns a view of this client in which each call, stream and tool loop as a whole ends after
   * {@code timeout}, with a {@link DeadlineExceededException}. Closing either closes both.
   */
  public ContinuoClient withTimeout(Duration timeout) {
    return new ContinuoClient(connection, Objects.requireNonNull(timeout));
  }

  /** Runs a plain prompt. */
  public Snapshot run(String prompt) {
    return run(prompt(prompt).build());
  }

  /** Starts a run and waits until it settles, as {@link #await} does. */
  public Snapshot run(StartRunRequest request) {
    return new Runs(scope()).run(request);
  }

  /** Runs a plain prompt with tools. */
  public Snapshot run(String prompt, Tools tools) {
    return run(prompt(prompt).build(), tools);
  }

  /**
   * Runs a request and answers the model's calls until a run completes. The calls of one round are
   * made concurrently, and only if {@code tools} can answer them all.
   *
   * <p>The service stores each answer as it arrives. A loop that is repeated with the same request
   * id makes only the calls that have none.
   *
   * @throws UnansweredException if the loop has to stop first
   */
  public Snapshot run(StartRunRequest request, Tools tools) {
    Scope scope = scope();
    var loop = new ToolLoop(scope, tools, request);
    return loop.finish(new Target(new Runs(scope).start(tools.declareOn(request)).resumeToken()));
  }

  /** Starts a plain prompt. */
  public Started start(String prompt) {
    return start(prompt(prompt).build());
  }

  /**
   * Starts a run and returns once it is stored, whatever the request's {@code wait} says. A request
   * without a request id gets a random one, so that no retry starts a second run.
   */
  public Started start(StartRunRequest request) {
    return new Runs(scope()).start(request);
  }

  /**
   * Returns a run as it stands, even a failed one. Output too large for one message is streamed
   * instead, which lasts until the run settles.
   */
  public Snapshot poll(String target) {
    return new Runs(scope()).poll(new Target(target), Duration.ZERO);
  }

  /**
   * Waits until a run has settled as COMPLETED or INPUT_REQUIRED.
   *
   * @throws RunFailedException on any other end
   */
  public Snapshot await(String target) {
    return new Runs(scope()).await(new Target(target));
  }

  /** Carries on the loop of {@link #run(StartRunRequest, Tools)} from any of its runs. */
  public Snapshot await(String target, Tools tools) {
    return new ToolLoop(scope(), tools).finish(new Target(target));
  }

  /** Streams a plain prompt. */
  public RunStream stream(String prompt) {
    return stream(prompt(prompt).build());
  }

  /** Starts a run and streams it from the beginning. */
  public RunStream stream(StartRunRequest request) {
    Scope scope = scope();
    return new RunStream(scope, new Target(new Runs(scope).start(request).resumeToken()), null);
  }

  /** Streams a plain prompt with tools. */
  public RunStream stream(String prompt, Tools tools) {
    return stream(prompt(prompt).build(), tools);
  }

  /** Starts a run and streams its whole tool loop, as {@link #resume(String, Tools)} does. */
  public RunStream stream(StartRunRequest request, Tools tools) {
    Scope scope = scope();
    var first = new Target(new Runs(scope).start(tools.declareOn(request)).resumeToken());
    return new RunStream(scope, first, new ToolLoop(scope, tools, request));
  }

  /** Streams the updates after a token, or all the updates of a run that is named by its id. */
  public RunStream resume(String target) {
    return new RunStream(scope(), new Target(target), null);
  }

  /**
   * Carries on a tool loop, and streams the updates after the target and those of every later run,
   * failed tries included. A run's calls are made when the reader asks for the update after its
   * last.
   */
  public RunStream resume(String target, Tools tools) {
    Scope scope = scope();
    return new RunStream(scope, new Target(target), new ToolLoop(scope, tools));
  }

  /** Stops a run, here and upstream. A run that has already settled is returned unchanged. */
  public Run cancel(String target) {
    return cancel(target, false);
  }

  /**
   * Stops a run. If it has shown text, its input and that text join its session's history, unless
   * {@code discardTurn} is set.
   */
  public Run cancel(String target, boolean discardTurn) {
    var run = new Target(target);
    var request = CancelRunRequest.newBuilder().setDiscardTurn(discardTurn);
    run.setOn(request::setResumeToken, request::setRunId);
    return new Retry(scope(), run)
        .call(RunServiceGrpc.getCancelRunMethod(), request.build())
        .getRun();
  }

  /**
   * Stops every live run that has all these labels, and returns how many that were. If the call has
   * to be retried, the count leaves out those that its earlier tries stopped.
   */
  public long cancelAll(Map<String, String> labels) {
    var request = CancelRunsRequest.newBuilder().putAllLabels(labels).build();
    return retry().call(RunServiceGrpc.getCancelRunsMethod(), request).getCancelledCount();
  }

  /** Removes a settled run, its blobs and the upstream's stored copy. */
  public void delete(String target) {
    var request = DeleteRunRequest.newBuilder();
    new Target(target).setOn(request::setResumeToken, request::setRunId);
    retry().remove(RunServiceGrpc.getDeleteRunMethod(), request.build());
  }

  /** Returns the runs that match a filter, newest first. Pages are fetched as they are needed. */
  public Iterable<Run> list(ListRunsRequest filter) {
    return Runs.list(filter, this::retry);
  }

  /** Returns a run's timeline, and its input and settings as payloads for {@link #read}. */
  public DescribeRunResponse describe(String runId) {
    var request = DescribeRunRequest.newBuilder().setRunId(runId).build();
    return retry().call(RunServiceGrpc.getDescribeRunMethod(), request);
  }

  /** Counts the runs that match a filter by their state, and adds up their tokens. */
  public GetUsageResponse usage(GetUsageRequest filter) {
    return retry().call(RunServiceGrpc.getGetUsageMethod(), filter);
  }

  /** Returns the agents that this client may use. */
  public List<Agent> agents() {
    var request = ListAgentsRequest.getDefaultInstance();
    return retry().call(RunServiceGrpc.getListAgentsMethod(), request).getAgentsList();
  }

  /** Says whether an INPUT_REQUIRED run still waits, and which run has answered it. */
  public GetAnswerResponse getAnswer(String runId) {
    return Answers.get(new Retry(scope(), new Target(runId)), runId);
  }

  /**
   * Stores the answers to some of a waiting run's calls, and starts nothing. A call that has an
   * answer already keeps that one.
   */
  public void saveAnswers(String runId, List<Input> answers) {
    Answers.save(new Retry(scope(), new Target(runId)), runId, answers);
  }

  /** Closes a waiting run's calls as unanswered. Any other run is left as it is. */
  public void dismiss(String runId) {
    var run = new Target(runId);
    var request = DismissCallsRequest.newBuilder().setRunId(run.text()).build();
    new Retry(scope(), run).call(RunServiceGrpc.getDismissCallsMethod(), request);
  }

  /**
   * Stores a session with labels and a history, and starts nothing. A request without a session id
   * gets a random one, so that no retry creates a second session.
   */
  public Session createSession(CreateSessionRequest request) {
    var identified = request.toBuilder();
    if (request.getSessionId().isEmpty()) {
      identified.setSessionId(UUID.randomUUID().toString());
    }
    return retry().call(RunServiceGrpc.getCreateSessionMethod(), identified.build()).getSession();
  }

  /**
   * Returns the sessions that match a filter, most recently used first. Pages are fetched as they
   * are needed.
   */
  public Iterable<Session> sessions(ListSessionsRequest filter) {
    return Page.all(
        filter.getPageToken(),
        token -> {
          var request = filter.toBuilder().setPageToken(token).build();
          var page = retry().call(RunServiceGrpc.getListSessionsMethod(), request);
          return new Page<>(page.getSessionsList(), page.getNextPageToken());
        });
  }

  /** Returns a session without its history. */
  public Session session(String id) {
    var request = GetSessionRequest.newBuilder().setSessionId(id).setPageSize(1).build();
    return retry().call(RunServiceGrpc.getGetSessionMethod(), request).getSession();
  }

  /** Returns a session's items, oldest first. Pages are fetched as they are needed. */
  public Iterable<Payload> history(String id) {
    return Page.all(
        "",
        token -> {
          var request = GetSessionRequest.newBuilder().setSessionId(id).setPageToken(token).build();
          var page = retry().call(RunServiceGrpc.getGetSessionMethod(), request);
          return new Page<>(page.getItemsList(), page.getNextPageToken());
        });
  }

  /** Returns a session, its whole history and the questions that have yet to join it. */
  public Transcript transcript(String id) {
    return Transcript.read(scope(), id);
  }

  /** Removes a session and its history, but not its runs. */
  public void deleteSession(String id) {
    var request = DeleteSessionRequest.newBuilder().setSessionId(id).build();
    retry().remove(RunServiceGrpc.getDeleteSessionMethod(), request);
  }

  /** Returns a payload's JSON, and fetches it first if it is a blob. */
  public String read(Payload payload) {
    return Payloads.read(scope(), payload);
  }

  /** Cancels the client's calls and streams. Their runs go on. */
  @Override
  public void close() {
    connection.close();
  }

  private Scope scope() {
    return new Scope(connection, timeout);
  }

  private Retry retry() {
    return new Retry(scope(), null);
  }
}

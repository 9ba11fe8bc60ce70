import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonParser;
import com.google.protobuf.Timestamp;
import dev.continuo.ClientBuilder;
import dev.continuo.ContinuoClient;
import dev.continuo.DeadlineExceededException;
import dev.continuo.RefusedException;
import dev.continuo.RunFailedException;
import dev.continuo.RunStream;
import dev.continuo.RunUpdate;
import dev.continuo.Snapshot;
import dev.continuo.StartUnconfirmedException;
import dev.continuo.Started;
import dev.continuo.Tools;
import dev.continuo.Transcript;
import dev.continuo.UnansweredException;
import dev.continuo.UnavailableException;
import dev.continuo.v1.CreateSessionRequest;
import dev.continuo.v1.DescribeRunResponse;
import dev.continuo.v1.GetUsageRequest;
import dev.continuo.v1.GetUsageResponse;
import dev.continuo.v1.IfBusy;
import dev.continuo.v1.Input;
import dev.continuo.v1.Item;
import dev.continuo.v1.ListRunsRequest;
import dev.continuo.v1.ListSessionsRequest;
import dev.continuo.v1.Payload;
import dev.continuo.v1.Run;
import dev.continuo.v1.StartRunRequest;
import dev.continuo.v1.Usage;
import dev.continuo.v1.UsageTotals;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/** Makes one call with the client and prints what it saw, for the scenarios all clients share. */
record Driver(ContinuoClient client, Options options) {
  static final class Options {
    String address = "localhost:50051";
    String apiKey;
    String tenant;
    String caFile;
    String certFile;
    String keyFile;
    Double retryFor;
    Double idleLimit;
    Double deadline;
    String prompt = "";
    String agent = "";
    String model = "";
    String instructions = "";
    JsonArray extraTools;
    String sessionId = "";
    String requestId = "";
    Map<String, String> labels = Map.of();
    String target;
    int pageSize;
    boolean readItems;
    int stopAfter;
    int interruptAfter;
    Integer maxRounds;
    Boolean approve;
    String ifBusy = "unspecified";
    String afterRunId = "";
    int maxAttempts;
    boolean discardTurn;
    boolean unanswered;
    JsonArray items = new JsonArray();
    JsonElement ask = new JsonArray();
    boolean streamed;
    boolean unstuck;
    Long sinceMs;
    Long untilMs;
    List<String> groupBy = List.of();
  }

  record Place(String city) {}

  private static final Gson GSON =
      new GsonBuilder()
          .setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES)
          .serializeNulls()
          .create();
  private static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);

  public static void main(String[] args) throws Exception {
    Options options = GSON.fromJson(args[1], Options.class);
    try (ContinuoClient client = connect(options)) {
      var timed = options.deadline == null ? client : client.withTimeout(seconds(options.deadline));
      new Driver(timed, options).act(args[0]);
    } catch (RunFailedException e) {
      Line line = error("run_failed", e).run(e.snapshot().run());
      line.with("reason", e.reason().isEmpty() ? null : e.reason());
      line.with("text", e.snapshot().text()).print();
    } catch (RefusedException e) {
      error("refused", e).with("code", e.code()).with("reason", e.reason()).print();
    } catch (UnavailableException e) {
      error("unavailable", e).with("resume", e.resume()).print();
    } catch (StartUnconfirmedException e) {
      error("start_unconfirmed", e).with("request_id", e.requestId()).print();
    } catch (UnansweredException e) {
      error("unanswered", e).with("run_id", e.snapshot().run().getId()).print();
    } catch (IllegalArgumentException e) {
      error("invalid", e).print();
    } catch (DeadlineExceededException e) {
      error("deadline", e).print();
    } catch (CancellationException e) {
      error("cancelled", e).print();
    }
  }

  private static ContinuoClient connect(Options options) {
    ClientBuilder builder = ContinuoClient.builder(options.address).apiKey(options.apiKey);
    builder.tenant(options.tenant);
    if (options.caFile != null) {
      builder.caFile(Path.of(options.caFile));
    }
    if (options.certFile != null) {
      builder.identityFiles(Path.of(options.certFile), Path.of(options.keyFile));
    }
    if (options.retryFor != null) {
      builder.retryFor(seconds(options.retryFor));
    }
    if (options.idleLimit != null) {
      builder.idleLimit(seconds(options.idleLimit));
    }
    return builder.build();
  }

  private void act(String action) throws Exception {
    switch (action) {
      case "run" -> show(client.run(request()));
      case "wait" -> show(client.await(options.target));
      case "tools" -> loop();
      case "poll" -> poll();
      case "stream" -> stream();
      case "start" -> {
        Started started = client.start(request());
        line("run_id", started.run().getId()).with("token", started.resumeToken()).print();
      }
      case "cancel" -> new Line().run(client.cancel(options.target, options.discardTurn)).print();
      case "cancel-all" -> line("cancelled", client.cancelAll(options.labels)).print();
      case "describe" -> describeRun();
      case "usage" -> usage();
      case "delete" -> client.delete(options.target);
      case "list" -> {
        var filter = ListRunsRequest.newBuilder().putAllLabels(options.labels);
        filter.setSessionId(options.sessionId).setPageSize(options.pageSize);
        filter.setUnanswered(options.unanswered);
        setPeriod(filter::setStartTime, filter::setEndTime);
        client.list(filter.build()).forEach(run -> new Line().run(run).print());
      }
      case "agents" -> client.agents().forEach(agent -> line("name", agent.getName()).print());
      case "history" -> {
        for (var item : client.history(options.sessionId)) {
          line("item", parse(item)).print();
        }
      }
      case "dismiss" -> client.dismiss(options.target);
      case "create-session" -> {
        var request = CreateSessionRequest.newBuilder().setSessionId(options.sessionId);
        request.putAllLabels(options.labels);
        options.items.forEach(
            item -> request.addItems(Input.newBuilder().setItemJson(item.toString())));
        line("session_id", client.createSession(request.build()).getId()).print();
      }
      case "sessions" -> {
        var filter = ListSessionsRequest.newBuilder().putAllLabels(options.labels);
        for (var session : client.sessions(filter.setPageSize(options.pageSize).build())) {
          line("session_id", session.getId()).with("labels", session.getLabelsMap()).print();
        }
      }
      case "transcript" -> transcript();
      case "delete-session" -> client.deleteSession(options.sessionId);
      default -> throw new UnsupportedOperationException(action);
    }
  }

  private StartRunRequest request() {
    return ContinuoClient.prompt(options.prompt)
        .setAgent(options.agent)
        .setModel(options.model)
        .setInstructions(options.instructions)
        .setExtraToolsJson(options.extraTools == null ? "" : options.extraTools.toString())
        .setSessionId(options.sessionId)
        .setRequestId(options.requestId)
        .putAllLabels(options.labels)
        .setIfBusy(IfBusy.valueOf("IF_BUSY_" + options.ifBusy.toUpperCase(Locale.ROOT)))
        .setAfterRunId(options.afterRunId)
        .setMaxAttempts(options.maxAttempts)
        .build();
  }

  private void transcript() {
    Transcript transcript = client.transcript(options.sessionId);
    for (Transcript.Entry entry : transcript.entries()) {
      Line line = line("item", parse(entry.item())).with("run_id", entry.runId());
      line.with("after_run_id", entry.afterRunId()).print();
    }
    for (var question : transcript.questions()) {
      var items = question.getItemsList().stream().map(this::parse).toList();
      line("question", question.getRunId()).with("items", items).print();
    }
  }

  private void describeRun() {
    DescribeRunResponse description = client.describe(options.target);
    Run run = description.getRun();
    Timestamp created = run.getCreateTime();
    var kinds =
        description.getTimelineList().stream()
            .map(event -> event.getKind().name().replace("TIMELINE_EVENT_KIND_", ""));
    line("tenant", run.getTenant())
        .run(run)
        .with("created_ms", created.getSeconds() * 1000 + created.getNanos() / 1_000_000)
        .with("input", description.getInputList().stream().map(this::parse).toList())
        .with("settings", parse(description.getSettings()))
        .with("timeline", kinds.toList())
        .print();
  }

  private void usage() {
    var filter = GetUsageRequest.newBuilder().setAgent(options.agent).putAllLabels(options.labels);
    setPeriod(filter::setStartTime, filter::setEndTime);
    GetUsageResponse report = client.usage(filter.addAllGroupBy(options.groupBy).build());
    report.getGroupsList().forEach(group -> printTotals(group.getKeyMap(), group.getTotals()));
    printTotals(Map.of(), report.getTotal());
  }

  private static void printTotals(Map<String, String> key, UsageTotals totals) {
    Line line = line("key", key).with("runs", totals.getRuns());
    line.with("cancelled", totals.getCancelled());
    line.with("output_tokens", totals.getUsage().getOutputTokens()).print();
  }

  private void setPeriod(Consumer<Timestamp> setStart, Consumer<Timestamp> setEnd) {
    if (options.sinceMs != null) {
      setStart.accept(ContinuoClient.timestamp(Instant.ofEpochMilli(options.sinceMs)));
    }
    if (options.untilMs != null) {
      setEnd.accept(ContinuoClient.timestamp(Instant.ofEpochMilli(options.untilMs)));
    }
  }

  private JsonElement parse(Payload payload) {
    return JsonParser.parseString(client.read(payload));
  }

  private void poll() throws Exception {
    Snapshot snapshot = client.poll(options.target);
    show(snapshot);
    while (snapshot.resumeToken().isPresent()) {
      Thread.sleep(snapshot.retryAfter().toMillis());
      snapshot = client.poll(snapshot.resumeToken().get());
      show(snapshot);
    }
  }

  private void stream() {
    try (RunStream updates =
        options.target == null ? client.stream(request()) : client.resume(options.target)) {
      int texts = 0;
      for (RunUpdate update : updates) {
        print(update);
        if (update.text().isEmpty()) {
          continue;
        }
        if (++texts == options.stopAfter) {
          return;
        }
        if (texts == options.interruptAfter) {
          var later = CompletableFuture.delayedExecutor(200, TimeUnit.MILLISECONDS);
          later.execute(Thread.currentThread()::interrupt);
        }
      }
    }
  }

  private static void print(RunUpdate update) {
    Line line = line("sequence", update.message().getSequence());
    line.with("text", update.text()).with("token", update.resumeToken()).print();
  }

  private void loop() throws Exception {
    Snapshot result;
    if (options.streamed) {
      result = streamedLoop();
    } else if (options.target == null) {
      result = client.run(request(), tools());
    } else {
      result = client.await(options.target, tools());
    }
    Usage usage = result.totalUsage();
    var tokens =
        Map.of("input_tokens", usage.getInputTokens(), "output_tokens", usage.getOutputTokens());
    describe(result).with("usage", tokens).print();
  }

  private Snapshot streamedLoop() {
    try (RunStream updates =
        options.target == null
            ? client.stream(request(), tools())
            : client.resume(options.target, tools())) {
      String last = "";
      for (RunUpdate update : updates) {
        print(update);
        last = update.message().getSettled().getId();
      }
      return client.poll(last);
    }
  }

  private Tools tools() {
    Tools.Builder tools = Tools.builder().maxAttempts(options.maxAttempts);
    tools.function(
        "weather",
        "Today's weather",
        """
        {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
        """,
        Place.class,
        place -> {
          line("called", "weather").with("arguments", place).print();
          return "Sunny in " + place.city();
        });
    tools.function(
        "broken",
        "Always fails",
        "{\"type\": \"object\", \"properties\": {}}",
        Object.class,
        arguments -> {
          line("called", "broken").with("arguments", arguments).print();
          throw new IllegalStateException("out of order");
        });
    tools.function(
        "stuck",
        "Takes its time",
        "{\"type\": \"object\", \"properties\": {}}",
        Object.class,
        arguments -> {
          line("called", "stuck").with("arguments", arguments).print();
          if (!options.unstuck) {
            new CountDownLatch(1).await();
          }
          return "Free";
        });
    if (options.ask instanceof JsonArray names) {
      names.forEach(name -> tools.needsApproval(name.getAsString()));
    } else if (options.ask.getAsBoolean()) {
      tools.allNeedApproval();
    }
    if (options.approve != null) {
      tools.approver(
          call -> {
            line("called", "approver").with("arguments", Map.of("name", call.name())).print();
            return options.approve;
          });
    }
    if (options.maxRounds != null) {
      tools.maxRounds(options.maxRounds);
    }
    return tools.build();
  }

  private void show(Snapshot snapshot) throws Exception {
    describe(snapshot).print();
  }

  private Line describe(Snapshot snapshot) throws Exception {
    Line line = line("text", snapshot.text()).with("token", snapshot.resumeToken());
    if (options.readItems) {
      List<Object> items = new ArrayList<>();
      for (Item item : snapshot.output().getItemsList()) {
        byte[] data = client.read(item.getPayload()).getBytes(StandardCharsets.UTF_8);
        String hash = HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(data));
        items.add(Map.of("type", item.getType(), "size", data.length, "sha256", hash));
      }
      line.with("items", items);
    }
    return line.run(snapshot.run());
  }

  private static Duration seconds(double count) {
    return Duration.ofMillis(Math.round(count * 1000));
  }

  private static Line line(String key, Object value) {
    return new Line().with(key, value);
  }

  private static Line error(String kind, Exception error) {
    return line("error", kind).with("message", error.getMessage());
  }

  private static final class Line {
    private final Map<String, Object> fields = new LinkedHashMap<>();

    Line with(String key, Object value) {
      fields.put(key, value instanceof Optional<?> optional ? optional.orElse(null) : value);
      return this;
    }

    Line run(Run run) {
      String state = run.getState().name().replace("RUN_STATE_", "");
      return with("run_id", run.getId()).with("state", state);
    }

    void print() {
      OUT.println(GSON.toJson(fields));
    }
  }
}

package dev.continuo;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.Strictness;
import dev.continuo.v1.StartRunRequest;
import java.time.Duration;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;

/** The functions that {@link ContinuoClient#run(String, Tools)} calls for the model. */
public final class Tools {
  /** Answers one call of a function. */
  @FunctionalInterface
  public interface Handler<A> {
    /**
     * Returns the call's output. The model gets a string as it is, and any other value as JSON. It
     * is also told of an exception, so that it can try again.
     */
    Object call(A arguments) throws Exception;
  }

  /** A {@link Handler} that also learns which call it answers. */
  @FunctionalInterface
  public interface CallHandler<A> {
    /**
     * Returns the call's output. Use {@code callId} as an idempotency key: a crash after this has
     * returned, but before its answer is stored, repeats the call.
     */
    Object call(A arguments, String callId) throws Exception;
  }

  /**
   * A call that waits for consent.
   *
   * @param serverLabel the MCP server that would be called; empty for one of these functions
   * @param name the tool's name
   * @param arguments its arguments, as JSON
   */
  public record Approval(String serverLabel, String name, String arguments) {}

  private static final Gson GSON =
      new GsonBuilder().setStrictness(Strictness.STRICT).disableHtmlEscaping().create();

  final Predicate<Approval> approver;
  final int maxRounds;

  /** Zero leaves it to the request. */
  final int maxAttempts;

  /** Zero leaves it to the request. */
  final Duration timeout;

  private final Set<String> needApproval;
  private final Map<String, CallHandler<String>> handlers;
  private final List<JsonObject> declarations;

  private Tools(Builder builder) {
    approver = builder.approver;
    maxRounds = builder.maxRounds;
    maxAttempts = builder.maxAttempts;
    timeout = builder.timeout;
    needApproval =
        Set.copyOf(builder.allNeedApproval ? builder.handlers.keySet() : builder.needApproval);
    handlers = Map.copyOf(builder.handlers);
    declarations = List.copyOf(builder.declarations.values());
  }

  /** Begins with no functions, and a cap of 10 rounds. */
  public static Builder builder() {
    return new Builder();
  }

  boolean has(String name) {
    return handlers.containsKey(name);
  }

  boolean needsApproval(String name) {
    return needApproval.contains(name);
  }

  /** Calls a function, and returns what the model is told. */
  String call(String name, String arguments, String callId) throws InterruptedException {
    try {
      // Some models send nothing at all to a function without parameters.
      Object result = handlers.get(name).call(arguments.isBlank() ? "{}" : arguments, callId);
      return result instanceof String text ? text : GSON.toJson(result);
    } catch (InterruptedException e) {
      throw e;
    } catch (Exception e) {
      return "Error: " + Objects.toString(e.getMessage(), e.getClass().getSimpleName());
    }
  }

  StartRunRequest declareOn(StartRunRequest request) {
    return request.toBuilder().setExtraToolsJson(declare(request.getExtraToolsJson())).build();
  }

  /** Adds the declarations to a JSON array of tools. */
  String declare(String toolsJson) {
    if (declarations.isEmpty()) {
      return toolsJson;
    }
    JsonElement given = parse(toolsJson.isBlank() ? "[]" : toolsJson, "extra_tools_json");
    if (!(given instanceof JsonArray tools)) {
      throw new IllegalArgumentException("expected a JSON array for extra_tools_json");
    }
    declarations.forEach(tools::add);
    return tools.toString();
  }

  private static JsonObject object(String json, String what) {
    if (parse(json, what) instanceof JsonObject object) {
      return object;
    }
    throw new IllegalArgumentException("expected a JSON object for " + what);
  }

  private static JsonElement parse(String json, String what) {
    try {
      return GSON.fromJson(json, JsonElement.class);
    } catch (JsonParseException e) {
      throw new IllegalArgumentException("cannot parse " + what + ": " + problem(e), e);
    }
  }

  private static <A> A decode(String arguments, Class<A> type) {
    try {
      return GSON.fromJson(arguments, type);
    } catch (RuntimeException e) {
      throw new IllegalArgumentException("invalid arguments: " + problem(e), e);
    }
  }

  /** Gson wraps the cause, such as a record's own check, and adds a line with a link. */
  private static String problem(RuntimeException e) {
    Throwable cause = Objects.requireNonNullElse(e.getCause(), e);
    return String.valueOf(cause.getMessage()).lines().findFirst().orElse("");
  }

  /** Collects the functions and the settings of a tool loop. */
  public static final class Builder {
    private final Map<String, CallHandler<String>> handlers = new LinkedHashMap<>();
    private final Map<String, JsonObject> declarations = new LinkedHashMap<>();
    private final Set<String> needApproval = new HashSet<>();
    private boolean allNeedApproval;
    private Predicate<Approval> approver;
    private int maxAttempts;
    private Duration timeout = Duration.ZERO;
    private int maxRounds = 10;

    private Builder() {}

    /**
     * Declares a function to the model, with the JSON Schema of its {@code parameters}, and answers
     * its calls as {@link #handler} does.
     */
    public <A> Builder function(
        String name, String description, String parameters, Class<A> type, Handler<A> handler) {
      return function(name, description, parameters, type, (value, id) -> handler.call(value));
    }

    /** Declares a function whose handler also gets the call's id. */
    public <A> Builder function(
        String name, String description, String parameters, Class<A> type, CallHandler<A> handler) {
      var declaration = new JsonObject();
      declaration.addProperty("type", "function");
      declaration.addProperty("name", name);
      declaration.addProperty("description", description);
      declaration.add("parameters", object(parameters, "the parameters of " + name));
      declarations.put(name, declaration);
      return handler(name, type, handler);
    }

    /**
     * Answers the calls of a function that the agent or the request's options declare. Gson decodes
     * the arguments as {@code type}, but {@code String.class} gets their JSON as it is.
     */
    public <A> Builder handler(String name, Class<A> type, Handler<A> handler) {
      return handler(name, type, (value, id) -> handler.call(value));
    }

    /** Answers the calls of a function with a handler that also gets the call's id. */
    public <A> Builder handler(String name, Class<A> type, CallHandler<A> handler) {
      handlers.put(
          name,
          (json, id) ->
              handler.call(type == String.class ? type.cast(json) : decode(json, type), id));
      return this;
    }

    /** Asks the approver before each call of the named function. */
    public Builder needsApproval(String name) {
      needApproval.add(name);
      return this;
    }

    /** Asks the approver before each call of any function. */
    public Builder allNeedApproval() {
      allNeedApproval = true;
      return this;
    }

    /**
     * Decides on MCP approval requests and on the functions that need approval, one call at a time.
     * Without this, such a call ends the loop.
     */
    public Builder approver(Predicate<Approval> approver) {
      this.approver = approver;
      return this;
    }

    /** Sets how many times the loop answers the model at most. */
    public Builder maxRounds(int rounds) {
      maxRounds = rounds;
      return this;
    }

    /**
     * Sets how many generations each answer may start, over all its tries. The default is the
     * request's, or one in a loop that carries on from a target.
     */
    public Builder maxAttempts(int attempts) {
      if (attempts < 0) {
        throw new IllegalArgumentException("maxAttempts is negative");
      }
      maxAttempts = attempts;
      return this;
    }

    /**
     * Limits each run that answers the model. The default is the request's timeout, or the server's
     * in a loop that carries on from a target.
     */
    public Builder timeout(Duration timeout) {
      if (timeout.isNegative()) {
        throw new IllegalArgumentException("the timeout is negative");
      }
      this.timeout = timeout;
      return this;
    }

    /** Returns the tools, which any number of loops may share. */
    public Tools build() {
      for (String name : needApproval) {
        // A misspelt name would let the function run without consent.
        if (!handlers.containsKey(name)) {
          throw new IllegalArgumentException("\"" + name + "\" needs approval, but is no function");
        }
      }
      return new Tools(this);
    }
  }
}

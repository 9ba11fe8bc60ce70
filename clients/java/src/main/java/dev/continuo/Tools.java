package dev.continuo;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.Strictness;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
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

  /**
   * A call to an MCP server that waits for consent.
   *
   * @param serverLabel the server that would be called
   * @param name the tool's name
   * @param arguments its arguments, as JSON
   */
  public record Approval(String serverLabel, String name, String arguments) {}

  private static final Gson GSON =
      new GsonBuilder().setStrictness(Strictness.STRICT).disableHtmlEscaping().create();

  final Predicate<Approval> approver;
  final int maxRounds;
  private final Map<String, Handler<String>> handlers;
  private final List<JsonObject> declarations;

  private Tools(Builder builder) {
    approver = builder.approver;
    maxRounds = builder.maxRounds;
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

  /** Calls a function, and returns what the model is told. */
  String call(String name, String arguments) throws InterruptedException {
    try {
      // Some models send nothing at all to a function without parameters.
      Object result = handlers.get(name).call(arguments.isBlank() ? "{}" : arguments);
      return result instanceof String text ? text : GSON.toJson(result);
    } catch (InterruptedException e) {
      throw e;
    } catch (Exception e) {
      return "Error: " + Objects.toString(e.getMessage(), e.getClass().getSimpleName());
    }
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
    private final Map<String, Handler<String>> handlers = new LinkedHashMap<>();
    private final Map<String, JsonObject> declarations = new LinkedHashMap<>();
    private Predicate<Approval> approver;
    private int maxRounds = 10;

    private Builder() {}

    /**
     * Declares a function to the model, with the JSON Schema of its {@code parameters}, and answers
     * its calls as {@link #handler} does.
     */
    public <A> Builder function(
        String name, String description, String parameters, Class<A> type, Handler<A> handler) {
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
      handlers.put(
          name, json -> handler.call(type == String.class ? type.cast(json) : decode(json, type)));
      return this;
    }

    /** Decides on MCP approval requests. Without this, such a request ends the loop. */
    public Builder approver(Predicate<Approval> approver) {
      this.approver = approver;
      return this;
    }

    /** Sets how many times the loop answers the model at most. */
    public Builder maxRounds(int rounds) {
      maxRounds = rounds;
      return this;
    }

    /** Returns the tools, which any number of loops may share. */
    public Tools build() {
      return new Tools(this);
    }
  }
}

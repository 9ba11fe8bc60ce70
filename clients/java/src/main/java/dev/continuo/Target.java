package dev.continuo;

import java.util.function.Consumer;

/** Names a run, by resume token or by id. */
record Target(String text) {
  Target {
    text = text.strip();
  }

  boolean isRunId() {
    return text.startsWith("run_") || text.startsWith("resp_");
  }

  /** Puts the target into the right arm of a request's {@code oneof}. */
  void setOn(Consumer<String> resumeToken, Consumer<String> runId) {
    (isRunId() ? runId : resumeToken).accept(text);
  }
}

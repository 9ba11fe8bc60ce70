package dev.continuo;

import dev.continuo.v1.Item;
import dev.continuo.v1.Output;
import dev.continuo.v1.Run;
import dev.continuo.v1.Usage;
import java.time.Duration;
import java.util.List;
import java.util.Optional;

/**
 * A run and all its output at one moment.
 *
 * @param run the run's state and details
 * @param output what the model has produced so far
 * @param resumeToken names the position just after the output; empty once the run has settled
 * @param retryAfter the pause that the server suggests before the next poll
 */
public record Snapshot(Run run, Output output, Optional<String> resumeToken, Duration retryAfter) {
  /** Returns the answer so far. */
  public String text() {
    return output.getText();
  }

  /** Returns the calls that an INPUT_REQUIRED run waits on. */
  public List<Item> pending() {
    return output.getItemsList().stream()
        .filter(item -> run.getPendingOutputIndexesList().contains(item.getOutputIndex()))
        .toList();
  }

  /** Returns the usage of the run and of all the tool rounds that led to it. */
  public Usage totalUsage() {
    return Runs.totalUsage(run);
  }

  /** Says how the run stands, without its output. */
  @Override
  public String toString() {
    String state = "run " + run.getId() + " is " + run.getState().name().replace("RUN_STATE_", "");
    if (!run.hasFailure()) {
      return state;
    }
    return state + ": " + run.getFailure().getMessage() + " (" + run.getFailure().getReason() + ")";
  }
}

package dev.continuo;

import dev.continuo.v1.Update;
import dev.continuo.v1.Usage;
import java.util.Optional;

/**
 * One step of a run.
 *
 * @param message the update as the contract has it, with its sequence number and its kind
 */
public record RunUpdate(Update message) {
  /** Returns the answer text that the update adds. It is empty on every other kind. */
  public String text() {
    return message.getTextDelta().getText();
  }

  /** Returns {@link Snapshot#totalUsage} if the update holds the settled run, and else zeros. */
  public Usage totalUsage() {
    return Runs.totalUsage(message.getSettled());
  }

  /** Returns the token that resumes just after this update. It is empty on a run's last. */
  public Optional<String> resumeToken() {
    return Optional.of(message.getResumeToken()).filter(token -> !token.isEmpty());
  }
}

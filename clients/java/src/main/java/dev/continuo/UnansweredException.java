package dev.continuo;

/**
 * The tool loop stopped at a run that asks for input. Unless its calls have been closed, another
 * loop or the session's next run can still answer them.
 */
public final class UnansweredException extends ContinuoException {
  private static final long serialVersionUID = 1;

  private final transient Snapshot snapshot;

  UnansweredException(Snapshot snapshot, String why) {
    super("run " + snapshot.run().getId() + " needs input, but " + why, null);
    this.snapshot = snapshot;
  }

  /** Returns the run and its calls. */
  public Snapshot snapshot() {
    return snapshot;
  }
}

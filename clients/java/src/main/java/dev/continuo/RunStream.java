package dev.continuo;

import dev.continuo.v1.Run;
import dev.continuo.v1.Update;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Iterator;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.Queue;

/**
 * A run's updates, each once and in order, whatever happens to the connection.
 *
 * <p>The last update holds the settled run. If the run failed, stopped short or was cancelled, a
 * {@link RunFailedException} follows it. A second loop carries on where the first one left off. One
 * thread at a time may read, and any thread may close.
 *
 * <p>With {@link Tools}, the stream goes on through all the runs of the loop.
 */
public final class RunStream implements Iterable<RunUpdate>, AutoCloseable {
  private final Scope scope;

  /** Null unless the stream has tools. */
  private final ToolLoop loop;

  /** The runs to read after the current one. */
  private final Queue<Target> ahead = new ArrayDeque<>();

  private Follower follower;
  private volatile Optional<String> position;
  private Run settled;

  RunStream(Scope scope, Target after, ToolLoop loop) {
    this.scope = scope;
    this.loop = loop;
    this.follower = new Follower(scope, after);
    this.position = Optional.of(after.text());
  }

  /**
   * Returns what {@link ContinuoClient#resume} needs to yield exactly the updates that this stream
   * has not yet yielded. It is empty after the last one. Between the runs of a tool loop, it names
   * the position before the update that holds the settled run, which has no token.
   */
  public Optional<String> position() {
    return position;
  }

  @Override
  public Iterator<RunUpdate> iterator() {
    return new Iterator<>() {
      @Override
      public boolean hasNext() {
        if (settled != null && goesOn()) {
          advance();
        }
        if (settled != null && Runs.hasFailed(settled)) {
          throw new RunFailedException(snapshot(new Target(settled.getId())));
        }
        return settled == null;
      }

      @Override
      public RunUpdate next() {
        if (!hasNext()) {
          throw new NoSuchElementException("the run has settled");
        }
        return read();
      }
    };
  }

  private RunUpdate read() {
    Update update;
    try {
      update = follower.next();
    } catch (RuntimeException e) {
      follower.close();
      throw e;
    }
    if (update.hasSettled()) {
      settled = update.getSettled();
      follower.close();
    }
    var result = new RunUpdate(update);
    if (settled == null || !goesOn()) {
      position = result.resumeToken();
    }
    return result;
  }

  /** Whether another run may follow the one that has settled. */
  private boolean goesOn() {
    return !ahead.isEmpty() || (loop != null && ToolLoop.goesOn(settled));
  }

  private void advance() {
    if (ahead.isEmpty()) {
      var here = new Target(position.orElseThrow());
      ahead.addAll(loop.advanceThroughTries(snapshot(here), here));
    }
    Target next = ahead.remove();
    follower = new Follower(scope, next);
    position = Optional.of(next.text());
    settled = null;
  }

  /** This stream may have begun in the middle, so only the server has the whole output. */
  private Snapshot snapshot(Target run) {
    return new Runs(scope).poll(run, Duration.ZERO);
  }

  /**
   * Stops reading, but not the run. A thread that waits for an update gets a {@link
   * java.util.concurrent.CancellationException}.
   */
  @Override
  public void close() {
    scope.cancel();
  }
}

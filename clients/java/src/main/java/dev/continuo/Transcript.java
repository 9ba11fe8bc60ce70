package dev.continuo;

import dev.continuo.v1.GetSessionRequest;
import dev.continuo.v1.GetSessionResponse;
import dev.continuo.v1.ItemOrigin;
import dev.continuo.v1.Payload;
import dev.continuo.v1.Question;
import dev.continuo.v1.RunServiceGrpc;
import dev.continuo.v1.Session;
import java.util.ArrayList;
import java.util.List;

/**
 * All that a chat shows of a session.
 *
 * @param session the session's labels and state
 * @param entries its history, oldest first
 * @param questions the input of the live run, and then that of the enqueued ones
 */
public record Transcript(Session session, List<Entry> entries, List<Question> questions) {
  /**
   * An item of the history, and where it came from.
   *
   * @param item the item, for {@link ContinuoClient#read}
   * @param runId the run that added it; empty for an imported one
   * @param afterRunId the {@code after_run_id} that replaces its turn and all that follows it
   */
  public record Entry(Payload item, String runId, String afterRunId) {}

  static Transcript read(Scope scope, String id) {
    var request = GetSessionRequest.newBuilder().setSessionId(id);
    List<Entry> entries = new ArrayList<>();
    GetSessionResponse page;
    do {
      page = new Retry(scope, null).call(RunServiceGrpc.getGetSessionMethod(), request.build());
      for (int i = 0; i < page.getItemsCount(); i++) {
        ItemOrigin origin = page.getOrigins(i);
        entries.add(new Entry(page.getItems(i), origin.getRunId(), origin.getAfterRunId()));
      }
      request.setPageToken(page.getNextPageToken());
    } while (!page.getNextPageToken().isEmpty());
    return new Transcript(page.getSession(), List.copyOf(entries), page.getQuestionsList());
  }
}

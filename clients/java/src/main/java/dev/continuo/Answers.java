package dev.continuo;

import dev.continuo.v1.GetAnswerRequest;
import dev.continuo.v1.GetAnswerResponse;
import dev.continuo.v1.Input;
import dev.continuo.v1.RunServiceGrpc;
import dev.continuo.v1.SaveAnswersRequest;
import java.util.List;

/** The answers that the service holds for a waiting run. */
final class Answers {
  private Answers() {}

  static GetAnswerResponse get(Retry retry, String runId) {
    var request = GetAnswerRequest.newBuilder().setRunId(runId.strip());
    return retry.call(RunServiceGrpc.getGetAnswerMethod(), request.build());
  }

  static void save(Retry retry, String runId, List<Input> answers) {
    var request = SaveAnswersRequest.newBuilder().setRunId(runId.strip()).addAllAnswers(answers);
    retry.call(RunServiceGrpc.getSaveAnswersMethod(), request.build());
  }
}

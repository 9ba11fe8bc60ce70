//! The calls about a run that waits for input.

use super::{Client, Result};
use crate::pb;

impl Client {
    /// Whether an INPUT_REQUIRED run still waits, and which run has answered it.
    pub async fn get_answer(&self, run_id: &str) -> Result<pb::GetAnswerResponse> {
        self.call(|mut stub| async move {
            let run_id = run_id.to_owned();
            stub.get_answer(pb::GetAnswerRequest { run_id }).await
        })
        .await
    }

    /// Stores the answers to some of a waiting run's calls, and starts nothing.
    pub async fn save_answers(&self, run_id: &str, answers: &[pb::Input]) -> Result<()> {
        let saved = self.call(|mut stub| async move {
            let request = pb::SaveAnswersRequest {
                run_id: run_id.to_owned(),
                answers: answers.to_vec(),
            };
            stub.save_answers(request).await
        });
        saved.await.map(drop)
    }

    /// Closes a waiting run's calls as unanswered, and starts nothing.
    pub async fn dismiss(&self, run_id: &str) -> Result<()> {
        let dismissed = self.call(|mut stub| async move {
            let run_id = run_id.to_owned();
            stub.dismiss_calls(pb::DismissCallsRequest { run_id }).await
        });
        dismissed.await.map(drop)
    }
}

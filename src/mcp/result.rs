//! What a server answers to a call, as text for the model.

use rmcp::{
    ServiceError,
    model::{CallToolResponse, CallToolResult},
};

use crate::run::ToolResult;

/// The result of a call that was sent, with at most about `limit` bytes of the server's text.
pub fn of(answer: Result<CallToolResponse, ServiceError>, limit: usize) -> ToolResult {
    match answer {
        Ok(CallToolResponse::Complete(result)) if result.is_error == Some(true) => {
            ToolResult::Error(cut(text_of(&result), limit))
        }
        Ok(CallToolResponse::Complete(result)) => ToolResult::Output(cut(text_of(&result), limit)),
        Ok(CallToolResponse::InputRequired(_)) => {
            ToolResult::Error("the tool asked for more input, which nobody is here to give".into())
        }
        Err(ServiceError::McpError(error)) => ToolResult::Error(cut(error.message.into(), limit)),
        Ok(_) | Err(ServiceError::ResponseDecode { .. } | ServiceError::UnexpectedResponse) => {
            ToolResult::unknown("the tool's answer could not be read")
        }
        Err(ServiceError::ResponseTooLarge { .. }) => {
            ToolResult::unknown("the tool's answer was too large to read")
        }
        Err(_) => ToolResult::unknown("the connection to the tool broke"),
    }
}

fn text_of(result: &CallToolResult) -> String {
    let blocks = result.content.iter().map(|block| {
        let block = serde_json::to_value(block).unwrap_or_default();
        let texts = [&block["text"], &block["resource"]["text"], &block["uri"]];
        match texts.into_iter().find_map(|it| it.as_str()) {
            Some(text) => text.to_owned(),
            None => format!("[{} left out]", block["type"].as_str().unwrap_or("content")),
        }
    });
    match &result.structured_content {
        Some(json) if result.content.is_empty() => json.to_string(),
        _ => Vec::from_iter(blocks).join("\n"),
    }
}

fn cut(mut text: String, limit: usize) -> String {
    let (size, kept) = (text.len(), text.floor_char_boundary(limit));
    if kept < size {
        text.truncate(kept);
        text += &format!("\n[The result is cut here. It had {size} bytes.]");
        text.shrink_to_fit();
    }
    text
}

//! A function call's arguments, as far as they have been streamed.

use crate::responses::{
    event::{ARGUMENTS_DELTA, ARGUMENTS_DONE, ArgumentsStage},
    object::Object,
};

#[derive(Default)]
pub struct StreamedArguments {
    text: String,
    is_done: bool,
}

impl StreamedArguments {
    /// Takes an `event` with more `text`, or with all of it. Returns the events to send in its place.
    pub fn advance<'a>(
        &mut self,
        stage: ArgumentsStage,
        text: &str,
        event: Object<'a>,
    ) -> Vec<Object<'a>> {
        if self.is_done {
            return Vec::new();
        }
        if stage == ArgumentsStage::Delta {
            self.text.push_str(text);
            return Vec::from_iter((!text.is_empty()).then_some(event));
        }
        let rest = text
            .strip_prefix(&self.text)
            .filter(|rest| !rest.is_empty());
        let delta = rest.map(|rest| {
            Object::default()
                .with("type", ARGUMENTS_DELTA)
                .with("delta", rest)
        });
        (self.text, self.is_done) = (String::new(), true);
        let done = event.with("type", ARGUMENTS_DONE).with("arguments", text);
        delta.into_iter().chain([done]).collect()
    }
}

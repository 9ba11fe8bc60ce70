//! What the translations of options and of items share.

use serde_json::value::RawValue;

use crate::{
    responses::for_each_element,
    run::{CallError, CallErrorKind, Failure, Reason},
};

/// Refuses the request over a `field`, of which `more` may say what it is.
pub fn refusal(kind: CallErrorKind, field: &str, more: &str) -> CallError {
    let message = format!("`{field}`{more} cannot be sent to a Chat Completions upstream");
    let failure = Failure {
        upstream_param: field.to_owned(),
        ..Failure::new(Reason::UpstreamRejected, message)
    };
    CallError {
        summary: "the request cannot be translated".to_owned(),
        ..CallError::new(kind, failure)
    }
}

/// The JSON of a list with each element translated, given its position.
pub fn map_list<'a>(
    list: &'a RawValue,
    mut translate: impl FnMut(usize, &'a RawValue) -> Result<String, CallError>,
) -> Result<String, CallError> {
    let (mut json, mut position) = (Ok(String::from("[")), 0);
    for_each_element(list, |element| {
        if let Ok(list) = &mut json {
            match translate(position, element) {
                Ok(element) => list.extend([if position > 0 { "," } else { "" }, &element]),
                Err(error) => json = Err(error),
            }
        }
        position += 1;
    });
    Ok(json? + "]")
}

//! Errors, and the rules that keep secrets out of them.

use std::{fmt::Display, path::Path};

/// A mistake in the configuration, as one line that says where it is and holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(super) fn new(cause: impl Display) -> Self {
        Self(one_line(&cause.to_string()))
    }

    /// `place` is a variable, a flag, or a position in a file.
    pub(super) fn at(place: impl Display, cause: impl Display) -> Self {
        Self::new(format_args!("{place}: {cause}"))
    }
}

pub(crate) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Whether text reads as a name that a person chose, rather than a key pasted in its place.
pub(super) fn is_quotable(text: &str) -> bool {
    let is_word = |word: &str| {
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let all = |class: fn(&u8) -> bool| letters.as_bytes().iter().all(class);
        word.len() <= 16
            && word.len() - letters.len() <= 2
            && (all(u8::is_ascii_lowercase) || all(u8::is_ascii_uppercase))
    };
    (1..=64).contains(&text.len())
        && !text.starts_with("sk-")
        && text.split(['_', '-', '.']).all(is_word)
}

/// A name in backticks after a space, or nothing if it may be a secret.
pub(crate) fn quoted(name: &str) -> String {
    if is_quotable(name) {
        format!(" `{name}`")
    } else {
        String::new()
    }
}

/// Whether a path as the user wrote it is evidently a path.
pub(super) fn is_quotable_path(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.len() <= 5)
        || (path.parent()).is_some_and(|folder| folder.parent().is_some() && folder.is_dir())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_quoted_and_keys_are_not() {
        for name in ["max_concurent", "OPENAI_API_KEY", "team-2", "KEY_V2"] {
            assert!(is_quotable(name), "{name}");
        }
        for key in [
            "sk-proj-abc",
            "0123456789abcdef0123456789abcdef",
            "AKIAIOSFODNN7EXAMPLE",
            "123e4567-e89b-12d3-a456-426614174000",
            "gsk_aBcDeF",
            "bell\u{7}",
        ] {
            assert!(!is_quotable(key), "{key}");
        }
    }
}

//! Making untrusted text safe to show, and laying it out.

use std::fmt::Write;

use crate::pb::RunState;

/// Text that a terminal shows and does not obey. Line breaks and tabs stay.
pub fn harmless(text: &str) -> String {
    // A carriage return could overwrite a line, but is mostly just half of a line break.
    escape(&text.replace('\r', ""), |c| matches!(c, '\n' | '\t'))
}

/// Like [`harmless`], for a value that must stay on its line.
pub fn one_line(text: &str) -> String {
    escape(text, |_| false)
}

/// Escapes control characters as JSON does, so that a line of JSON keeps its meaning.
fn escape(text: &str, keep: fn(char) -> bool) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && !keep(c) {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// The start of a text that may be megabytes long.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(2000) {
        Some((end, _)) => format!("{}... (--json prints the rest)", &text[..end]),
        None => text.to_owned(),
    }
}

/// Quotes a word for a POSIX shell, if it needs that.
pub fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,+".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

pub fn state(state: RunState) -> &'static str {
    match state {
        RunState::Unspecified => "unknown",
        RunState::Queued => "queued",
        RunState::Running => "running",
        RunState::Completed => "completed",
        RunState::InputRequired => "input-required",
        RunState::Incomplete => "incomplete",
        RunState::Failed => "failed",
        RunState::Cancelled => "cancelled",
    }
}

/// Aligns rows under a header. An empty cell shows as `-`.
pub fn table<R: IntoIterator<Item = String>>(
    header: &[impl AsRef<str>],
    rows: impl IntoIterator<Item = R>,
) -> String {
    let cell = |text: String| match text.as_str() {
        "" => "-".to_owned(),
        text => one_line(text),
    };
    let header = Vec::from_iter(header.iter().map(|it| one_line(it.as_ref())));
    let rows = rows
        .into_iter()
        .map(|row| row.into_iter().map(cell).collect());
    let rows = Vec::from_iter([header].into_iter().chain(rows));
    // One long value must not push every row's later cells off the screen.
    let widths = Vec::from_iter((0..rows[0].len()).map(|column| {
        let lengths = rows.iter().map(|row| row[column].chars().count());
        lengths.max().unwrap_or(0).min(48)
    }));

    let mut table = String::new();
    for row in &rows {
        let cells = row.iter().zip(&widths);
        let cells: Vec<_> = cells
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        table.push_str(cells.join("  ").trim_end());
        table.push('\n');
    }
    table
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_control_character_gets_through(text in "[\\x00-\\xff]*") {
            prop_assert!(!one_line(&text).contains(char::is_control));
            prop_assert!(!harmless(&text).replace(['\n', '\t'], "").contains(char::is_control));
        }

        #[test]
        fn json_keeps_its_meaning(text in "[\\x00-\\xff]*") {
            let shown = harmless(&serde_json::to_string(&text).unwrap());
            prop_assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), text);
        }
    }

    #[test]
    fn shell_words_are_quoted_only_when_needed() {
        assert_eq!(shell_word("https://a:1"), "https://a:1");
        assert_eq!(shell_word("it's $HOME"), r"'it'\''s $HOME'");
        assert_eq!(shell_word(""), "''");
    }
}

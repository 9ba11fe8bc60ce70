//! A TOML file whose every value knows its line.
//!
//! serde would be shorter, but its errors quote values, which may be secrets, and it forgets both
//! positions and the order of keys.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
};

use serde_json::Value;
use toml::{Spanned, de::DeTable, de::DeValue};

use super::{
    ConfigError,
    error::{is_quotable, is_quotable_path, quoted},
    limits::parse_limit,
    text,
};

type Result<T, E = ConfigError> = std::result::Result<T, E>;

pub(super) struct Document {
    path: PathBuf,
    text: String,
}

impl Document {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = text::read(path).map_err(|cause| ConfigError::at(path.display(), cause))?;
        let path = path.to_owned();
        Ok(Self { path, text })
    }

    pub(super) fn parse(&self) -> Result<DeValue<'_>> {
        match DeTable::parse(&self.text) {
            Ok(table) => Ok(DeValue::Table(table.into_inner())),
            Err(error) => {
                let offset = error.span().unwrap_or_default().start;
                let line = self.text.lines().nth(self.lines_before(offset));
                let hint = line.and_then(lookalike).unwrap_or_default();
                Err(self.error(offset, format_args!("{}{hint}", error.message())))
            }
        }
    }

    pub(super) fn root<'a>(&'a self, value: &'a DeValue<'a>) -> Node<'a> {
        Node {
            document: self,
            value,
            key_path: String::new(),
            offset: 0,
        }
    }

    fn error(&self, offset: usize, cause: impl Display) -> ConfigError {
        let line = self.lines_before(offset) + 1;
        ConfigError::at(format_args!("{}:{line}", self.path.display()), cause)
    }

    fn lines_before(&self, offset: usize) -> usize {
        let before = self.text.bytes().take(offset);
        before.filter(|&byte| byte == b'\n').count()
    }
}

/// Points out a character that comes with pasted text and makes a broken line look right.
fn lookalike(line: &str) -> Option<&'static str> {
    line.chars().find_map(|c| match c {
        '‘' | '’' | '“' | '”' => Some(" (the line has a curly quote)"),
        c if c.is_whitespace() && !c.is_ascii() => Some(" (the line has a non-ASCII space)"),
        _ => None,
    })
}

/// A value in a [`Document`].
#[derive(Clone)]
pub(super) struct Node<'a> {
    document: &'a Document,
    value: &'a DeValue<'a>,
    key_path: String,
    offset: usize,
}

impl<'a> Node<'a> {
    pub(super) fn error(&self, cause: impl Display) -> ConfigError {
        match self.key_path.as_str() {
            "" => self.document.error(self.offset, cause),
            path => (self.document).error(self.offset, format_args!("{path}: {cause}")),
        }
    }

    fn expected(&self, kind: &str) -> ConfigError {
        let found = self.value.type_str();
        self.error(format_args!("expected {kind}, found {found}"))
    }

    fn child(&self, key: &Spanned<impl AsRef<str>>, value: &'a Spanned<DeValue<'a>>) -> Self {
        let name = Some(key.get_ref().as_ref()).filter(|name| is_quotable(name));
        let dot = if self.key_path.is_empty() { "" } else { "." };
        Self {
            document: self.document,
            value: value.get_ref(),
            key_path: format!("{}{dot}{}", self.key_path, name.unwrap_or("*")),
            offset: key.span().start,
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<Self> {
        let (key, value) = self.value.as_table()?.get_key_value(key)?;
        Some(self.child(key, value))
    }

    /// Reads the value of `key`, if there is one.
    pub(super) fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).as_ref().map(read).transpose()
    }

    /// A table's entries in the order they were written.
    pub(super) fn entries(&self) -> Result<Vec<(&'a str, Self)>> {
        let table = (self.value.as_table()).ok_or_else(|| self.expected("a table"))?;
        let mut entries: Vec<(&str, _)> = (table.iter())
            .map(|(key, value)| (key.get_ref().as_ref(), self.child(key, value)))
            .collect();
        entries.sort_by_key(|(_, node)| node.offset);
        Ok(entries)
    }

    /// Checks that this is a table with no key but the `known` ones.
    pub(super) fn allow_only(&self, known: &[&str]) -> Result<()> {
        let mut entries = self.entries()?.into_iter();
        let Some((key, node)) = entries.find(|(key, _)| !known.contains(key)) else {
            return Ok(());
        };
        let (key, known) = (quoted(key), known.join(", "));
        let at_key = Self {
            offset: node.offset,
            ..self.clone()
        };
        Err(at_key.error(format_args!("unknown key{key}; expected one of {known}")))
    }

    pub(super) fn items(&self) -> Result<Vec<Self>> {
        let items = (self.value.as_array()).ok_or_else(|| self.expected("an array"))?;
        let items = items.iter().map(|item| Self {
            value: item.get_ref(),
            offset: item.span().start,
            ..self.clone()
        });
        Ok(items.collect())
    }

    pub(super) fn as_str(&self) -> Option<&'a str> {
        self.value.as_str()
    }

    pub(super) fn string(&self) -> Result<&'a str> {
        self.as_str().ok_or_else(|| self.expected("a string"))
    }

    /// A string that is not blank, without the white space around it.
    pub(super) fn word(&self) -> Result<String> {
        match self.string()?.trim() {
            "" => Err(self.error("must not be empty")),
            word => Ok(word.to_owned()),
        }
    }

    pub(super) fn parse<T, E: Display>(&self, parse: impl Fn(&str) -> Result<T, E>) -> Result<T> {
        parse(&self.word()?).map_err(|cause| self.error(cause))
    }

    pub(super) fn boolean(&self) -> Result<bool> {
        (self.value.as_bool()).ok_or_else(|| self.expected("true or false"))
    }

    pub(super) fn limit(&self) -> Result<usize> {
        let number = (self.value.as_integer()).ok_or_else(|| self.expected("a whole number"))?;
        parse_limit(number.as_str(), number.radix()).map_err(|cause| self.error(cause))
    }

    /// Opens the file that this string names, relative to the document.
    pub(super) fn file<T>(&self, open: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let written = PathBuf::from(self.word()?);
        let folder = self.document.path.parent().unwrap_or(Path::new(""));
        let path = folder.join(&written);
        open(&path).map_err(|cause| {
            if path.exists() || is_quotable_path(&written) {
                self.error(format_args!("cannot use {}: {cause}", path.display()))
            } else {
                self.error(format_args!("cannot use the file: {cause}"))
            }
        })
    }

    /// The same value as JSON, with keys in the order they were written.
    pub(super) fn to_json(&self) -> Result<String> {
        let number = |number: Option<String>| {
            number.ok_or_else(|| self.error("JSON cannot hold this number"))
        };
        match self.value {
            DeValue::String(text) => Ok(Value::from(&**text).to_string()),
            DeValue::Datetime(time) => Ok(format!("\"{time}\"")),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            DeValue::Integer(integer) => {
                let integer = i128::from_str_radix(integer.as_str(), integer.radix());
                number(integer.ok().map(|integer| integer.to_string()))
            }
            DeValue::Float(float) => {
                let digits = float.as_str().trim_start_matches('+');
                let is_finite = digits.parse().is_ok_and(f64::is_finite);
                number(is_finite.then(|| digits.to_owned()))
            }
            DeValue::Array(_) => {
                let items: Result<Vec<_>> = self.items()?.iter().map(Self::to_json).collect();
                Ok(format!("[{}]", items?.join(",")))
            }
            DeValue::Table(_) => {
                let fields = self.entries()?.into_iter();
                let fields = fields
                    .map(|(key, node)| Ok(format!("{}:{}", Value::from(key), node.to_json()?)));
                let fields: Result<Vec<_>> = fields.collect();
                Ok(format!("{{{}}}", fields?.join(",")))
            }
        }
    }
}

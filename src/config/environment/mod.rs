//! Environment variables.

mod upstream;

use std::{collections::HashMap, fmt::Display, io, path::Path};

pub(super) use self::upstream::{describes_an_upstream, refuse_conduct, upstream};
use super::{ConfigError, error::is_quotable_path, secret::Secret};

/// The variables that are set to something, without the white space around their values.
pub(super) struct Environment(HashMap<String, String>);

impl Environment {
    pub(super) fn of_process() -> Self {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        Self::new(std::env::vars_os().map(|(name, value)| (text(name), text(value))))
    }

    pub(super) fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let variables = variables.into_iter().filter_map(|(mut name, value)| {
            if cfg!(windows) {
                name.make_ascii_uppercase();
            }
            // `KEY=$(cat file)` passes a byte order mark on.
            let value = value.trim_start_matches('\u{feff}').trim();
            (!value.is_empty()).then(|| (name, value.to_owned()))
        });
        Self(variables.collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The first of these variables that is set.
    pub(super) fn text(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.get(name)).map(Into::into)
    }

    /// Parses the first of these variables that is set.
    pub(super) fn parse<T, E: Display>(
        &self,
        names: &[&str],
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ConfigError> {
        let parsed = names.iter().find_map(|name| {
            Some(parse(self.get(name)?).map_err(|cause| ConfigError::at(name, cause)))
        });
        parsed.transpose()
    }

    /// Opens the file that a variable names.
    pub(super) fn file<T>(
        &self,
        name: &str,
        open: impl Fn(&Path) -> io::Result<T>,
    ) -> Result<Option<T>, ConfigError> {
        self.parse(&[name], |path| {
            let shown = Some(path).filter(|path| is_quotable_path(path.as_ref()));
            open(path.as_ref())
                .map_err(|cause| format!("cannot use {}: {cause}", shown.unwrap_or("the file")))
        })
    }

    pub(super) fn has_secret(&self, name: &str) -> bool {
        self.text(&[name, &format!("{name}_FILE")]).is_some()
    }

    /// The secret in the variable `name`, or in the file that `name_FILE` names.
    pub(super) fn secret(&self, name: &str) -> Result<Option<Secret>, ConfigError> {
        let fixed = self.parse(&[name], Secret::fixed)?;
        match (fixed, self.file(&format!("{name}_FILE"), Secret::file)?) {
            (Some(_), Some(_)) => Err(ConfigError::new(format_args!(
                "both {name} and {name}_FILE are set; unset one"
            ))),
            (fixed, file) => Ok(fixed.or(file)),
        }
    }
}

//! Secrets, and following the files they are rotated in.

use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use secrecy::SecretString;

use super::text;

/// How long the content of a file is trusted before its next use reads it again.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// What a secret's text is parsed into.
pub(crate) trait Content: Clone {
    /// The error says what is wrong with the text, and does not quote it.
    fn parse(text: &str) -> Result<Self, &'static str>;

    /// What stands in for `self` while its file is unusable.
    fn fallback(&self) -> Self;
}

/// An upstream's key, or the value of a header.
impl Content for SecretString {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.trim() {
            "" => Err("it is empty"),
            text if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => Ok(text.into()),
            _ => Err("it must be one line of printable ASCII"),
        }
    }

    /// The file is probably being replaced, and a stale key is no worse than none.
    fn fallback(&self) -> Self {
        self.clone()
    }
}

/// A value that is either fixed or follows a file.
#[derive(Clone)]
pub(crate) enum Secret<T = SecretString> {
    Fixed(T),
    File(Arc<Mutex<Followed<T>>>),
}

pub(crate) struct Followed<T> {
    path: PathBuf,
    value: T,
    read_at: Instant,
    failing: bool,
}

impl<T: Content> Secret<T> {
    pub(super) fn fixed(text: &str) -> Result<Self, &'static str> {
        T::parse(text).map(Self::Fixed)
    }

    pub(super) fn file(path: &Path) -> io::Result<Self> {
        let value = read(path)?;
        if !path.is_file() {
            // A pipe gives its content once, and would block a second reader.
            return Ok(Self::Fixed(value));
        }
        Ok(Self::File(Arc::new(Mutex::new(Followed {
            path: path.to_owned(),
            value,
            read_at: Instant::now(),
            failing: false,
        }))))
    }

    /// The current value. At most once a second, this reads a small file.
    pub(crate) fn get(&self) -> T {
        match self {
            Self::Fixed(value) => value.clone(),
            Self::File(file) => {
                let mut file = file.lock();
                if file.read_at.elapsed() >= FRESH_FOR {
                    file.read_again();
                }
                file.value.clone()
            }
        }
    }

    /// Has the effect of a second passing.
    #[cfg(test)]
    pub(super) fn expire(&self) {
        if let Self::File(file) = self {
            file.lock().read_at -= FRESH_FOR;
        }
    }
}

impl<T: Content> Followed<T> {
    fn read_again(&mut self) {
        let outcome = read(&self.path);
        if let (Err(error), false) = (&outcome, self.failing) {
            tracing::warn!(path = ?self.path, %error, "cannot use a secret file");
        }
        self.failing = outcome.is_err();
        self.value = outcome.unwrap_or_else(|_| self.value.fallback());
        self.read_at = Instant::now();
    }
}

fn read<T: Content>(path: &Path) -> io::Result<T> {
    T::parse(&text::read(path)?).map_err(io::Error::other)
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use secrecy::ExposeSecret;

    use super::*;

    fn a_second_later(secret: &Secret) -> String {
        secret.expire();
        secret.get().expose_secret().to_owned()
    }

    #[test]
    fn a_key_follows_its_file_and_outlasts_gaps() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        fs::write(&path, "\u{feff}one\r\n\r\n").unwrap();
        let secret = Secret::file(&path).unwrap();

        fs::write(&path, "").unwrap();
        assert_eq!(a_second_later(&secret), "one");
        fs::remove_file(&path).unwrap();
        assert_eq!(a_second_later(&secret), "one");
        fs::write(&path, "two\n").unwrap();
        assert_eq!(a_second_later(&secret), "two");
    }

    #[cfg(unix)]
    #[test]
    fn a_key_follows_a_kubernetes_volume() {
        use std::os::unix::fs::symlink;

        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        let publish = |version: &str| {
            fs::create_dir(at(version)).unwrap();
            fs::write(at(version).join("key"), version).unwrap();
            symlink(version, at("..next")).unwrap();
            fs::rename(at("..next"), at("..data")).unwrap();
        };
        publish("one");
        symlink("..data/key", at("key")).unwrap();
        let secret = Secret::file(&at("key")).unwrap();

        publish("two");
        assert_eq!(a_second_later(&secret), "two");
    }
}

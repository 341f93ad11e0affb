//! This crate's errors. Each says what went wrong, and the next step.

use std::fmt::Display;
use std::io;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    BadInput,
    Refused,
    Unavailable,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: String,
}

const LOCKED: &str = "the repository is locked by another program";

impl Error {
    fn new(kind: ErrorKind, message: impl Display, hint: impl Display) -> Self {
        Self { kind, message: message.to_string(), hint: hint.to_string() }
    }

    pub(crate) fn bad_input(message: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::BadInput, message, hint)
    }

    pub(crate) fn refused(message: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::Refused, message, hint)
    }

    pub(crate) fn unavailable(message: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, message, hint)
    }

    pub(crate) fn damaged(what: impl Display) -> Self {
        Self::unavailable(
            format!("the repository is damaged: {what}"),
            "run `fossil test-integrity` on it, and restore a backup if that fails",
        )
    }

    /// Finds the cause in what SQLite, Fossil or the system said.
    pub(crate) fn diagnose(said: &str) -> Self {
        let lower = said.to_lowercase();
        let mentions = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
        let said: String = said.split_whitespace().collect::<Vec<_>>().join(" ");
        let said: String = said.chars().filter(|c| !c.is_control()).take(500).collect();
        // The third text appears when two first requests race to store the hub's URL.
        if mentions(&["database is locked", "sqlite_busy", "unique constraint failed: config.name"])
        {
            Self::unavailable(LOCKED, "wait for that program to finish, then try again")
        } else if mentions(&["disk is full", "no space left", "quota exceeded"]) {
            Self::unavailable("the disk is full", "free some disk space, then try again")
        } else if mentions(&["not a database", "not a valid repository", "no such table"]) {
            Self::bad_input(
                format!("not a Fossil repository ({said})"),
                "name a repository file, or make one with `ocx2 init`",
            )
        } else if mentions(&["malformed"]) {
            Self::damaged(said)
        } else if mentions(&["readonly database", "unable to open", "permission denied"]) {
            Self::unavailable(said, "check the owner and mode of the file and of its folder")
        } else {
            Self::unavailable(said, "try again, and run `ocx2 doctor` if it goes on")
        }
    }

    /// Whether the same request may succeed once another writer has finished.
    pub fn is_locked(&self) -> bool {
        self.message.ends_with(LOCKED)
    }

    pub(crate) fn at(self, path: &Path) -> Self {
        Self { message: format!("{}: {}", path.display(), self.message), ..self }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::diagnose(&error.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::diagnose(&error.to_string())
    }
}

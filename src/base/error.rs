//! The one error type. Its kind picks the exit code; its hint is the next step.

use std::fmt::Display;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::sql::{self, DAMAGED};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The work itself failed: a red check, a bad receipt.
    Failed = 1,
    BadInput = 2,
    Refused = 3,
    /// Something is missing or unreachable.
    Unavailable = 4,
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    #[serde(rename = "code")]
    pub kind: Kind,
    pub message: String,
    pub(crate) hint: String,
}

impl Error {
    pub(crate) fn new(kind: Kind, message: impl Display, hint: impl Display) -> Self {
        Self { kind, message: message.to_string(), hint: hint.to_string() }
    }

    pub(crate) fn failed(message: impl Display, hint: impl Display) -> Self {
        Self::new(Kind::Failed, message, hint)
    }

    pub(crate) fn bad_input(message: impl Display, hint: impl Display) -> Self {
        Self::new(Kind::BadInput, message, hint)
    }

    pub(crate) fn refused(message: impl Display, hint: impl Display) -> Self {
        Self::new(Kind::Refused, message, hint)
    }

    pub(crate) fn unavailable(message: impl Display, hint: impl Display) -> Self {
        Self::new(Kind::Unavailable, message, hint)
    }

    /// The cause and the next step as one passage, for a report or a log.
    pub(crate) fn explained(&self) -> String {
        let [message, hint] = [&self.message, &self.hint].map(|it| it.trim_end_matches('.'));
        format!("{message}. Next: {hint}.")
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let hint = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "free some disk space, then try again"
            }
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                "check its owner and mode, then try again"
            }
            io::ErrorKind::FileTooLarge => {
                return Self::refused(error, "make it smaller, or add it to .gitignore");
            }
            io::ErrorKind::NotFound => "check the path, then try again",
            _ => "try again, and run `ocx2 doctor` if it goes on",
        };
        Self::unavailable(error, hint)
    }
}

impl From<nix::Error> for Error {
    fn from(error: nix::Error) -> Self {
        io::Error::from(error).into()
    }
}

/// A reader that has gone away, as `head` or a pager does, is no error. Fossil is such a reader of
/// an extension's answer.
pub(crate) fn unless_gone(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Names the file that an operation failed on.
pub(crate) trait AtPath<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<Error>> AtPath<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error { message: format!("{}: {}", path.as_ref().display(), error.message), ..error }
        })
    }
}

impl From<ocx2_fossil::Error> for Error {
    fn from(error: ocx2_fossil::Error) -> Self {
        let kind = match error.kind {
            ocx2_fossil::ErrorKind::BadInput => Kind::BadInput,
            ocx2_fossil::ErrorKind::Refused => Kind::Refused,
            ocx2_fossil::ErrorKind::Unavailable => Kind::Unavailable,
        };
        Self::new(kind, error.message, error.hint)
    }
}

impl From<ocx2_sandbox::Error> for Error {
    fn from(error: ocx2_sandbox::Error) -> Self {
        Self::unavailable(error.message, error.hint)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let hint = match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DiskFull) => "free some disk space, then try again",
            _ if sql::is_damage(&error) => DAMAGED,
            _ => "try again; the node's `index` folder can always be deleted",
        };
        Self::unavailable(format_args!("the node's index: {error}"), hint)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::bad_input(error, "correct it, then try again")
    }
}

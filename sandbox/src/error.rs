//! The one error: what went wrong, and the next step.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub hint: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into() }
    }
}

pub(crate) const ASK_DOCTOR: &str = "Run `ocx2 doctor` to see what this host lacks.";

/// Names the action that a system call was part of.
pub(crate) trait Attempt<T> {
    fn trying_to(self, action: &str) -> Result<T>;
}

impl<T, E: fmt::Display> Attempt<T> for std::result::Result<T, E> {
    fn trying_to(self, action: &str) -> Result<T> {
        self.map_err(|cause| Error::new(format!("cannot {action}: {cause}"), ASK_DOCTOR))
    }
}

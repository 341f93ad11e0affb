//! Tries each thing that a node depends on, and says how to mend what fails.

mod host;
pub(crate) mod hub;

use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use self::host::{of_host, of_node};
pub(crate) use self::hub::{mend, of_hub};
use crate::base::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Ok,
    /// Work goes on, with less than it could have.
    Warn,
    Fail,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Check {
    /// The same in every release.
    pub code: &'static str,
    /// Which login or runner, for a code that has several.
    pub subject: Option<String>,
    pub status: Status,
    /// False only for `fail`.
    pub ok: bool,
    /// What was seen.
    pub detail: String,
    pub fix: Option<String>,
}

impl Check {
    /// A passed check with its description, or a failed one with its fix.
    pub(crate) fn of(code: &'static str, tried: Result<String>) -> Self {
        let (status, detail, fix) = match tried {
            Ok(detail) => (Status::Ok, detail, None),
            Err(error) => (Status::Fail, error.message, Some(error.hint)),
        };
        Self { code, subject: None, status, ok: status == Status::Ok, detail, fix }
    }

    /// Like `of`, for something that work can go on without.
    fn advice(code: &'static str, tried: Result<String>) -> Self {
        let check = Self::of(code, tried);
        Self { status: if check.ok { Status::Ok } else { Status::Warn }, ok: true, ..check }
    }

    fn about(self, subject: &str) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }
}

fn lacks<T>(what: impl std::fmt::Display, fix: impl std::fmt::Display) -> Result<T> {
    Err(Error::unavailable(what, fix))
}

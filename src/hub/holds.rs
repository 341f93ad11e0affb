//! The holds that are in force, on single records and on the whole hub.

use std::fmt;

use ocx2_protocol::short;
use rusqlite::Params;
use schemars::JsonSchema;
use serde::Serialize;

use super::Hub;
use crate::base::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Hold {
    /// The record that is held, or the ticket that holds the hub.
    pub record: String,
    /// It holds the whole hub.
    pub is_hub: bool,
    /// It stops new turns as well as landings.
    pub stops_turns: bool,
    /// Who put it on.
    pub login: String,
    /// By the hub's clock, in Unix seconds.
    pub since: i64,
    pub reason: String,
}

impl Hold {
    /// The error for whatever this hold keeps from happening.
    pub(crate) fn refusal(&self) -> Error {
        let name = short(&self.record);
        let hint = match self.is_hub {
            true => "`ocx2 resume` lifts that".into(),
            false => format!("`ocx2 resume {name}` lifts that, and `ocx2 close {name}` drops it"),
        };
        Error::refused(self.to_string(), hint)
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let what = match (self.is_hub, self.stops_turns) {
            (true, true) => "the hub's landings and new turns",
            (true, false) => "the hub's landings",
            (false, _) => "this record",
        };
        write!(f, "`{}` holds {what}: {}", self.login, self.reason)
    }
}

impl Hub {
    pub(super) fn holds_where(&self, condition: &str, values: impl Params) -> Result<Vec<Hold>> {
        let columns = "record, is_hub, stops_turns, login, since, reason";
        self.rows(&format!("SELECT {columns} FROM hold WHERE {condition}"), values, |row| {
            let (record, is_hub, stops_turns, login, since, reason) = row.try_into()?;
            Ok(Hold { record, is_hub, stops_turns, login, since, reason })
        })
    }

    pub(crate) fn hold_on_record(&self, record: &str) -> Result<Option<Hold>> {
        Ok(self.holds_where("record = ?1 AND NOT is_hub", [record])?.pop())
    }

    /// The holds on the whole hub, the strictest last. There are several only if two were put on at
    /// the same moment.
    pub(crate) fn holds_on_hub(&self) -> Result<Vec<Hold>> {
        self.holds_where("is_hub ORDER BY stops_turns, since", [])
    }

    /// What keeps a record's work from landing. A person's check-in has no record.
    pub(crate) fn hold_on_landing(&self, record: Option<&str>) -> Result<Option<Hold>> {
        let own = record.map(|record| self.hold_on_record(record)).transpose()?.flatten();
        Ok(own.or(self.holds_on_hub()?.pop()))
    }

    /// The status that a ticket had when work on it was last wanted.
    pub(crate) fn live_status(&self, ticket: &str) -> Result<String> {
        let status = self.value("SELECT live_status FROM record WHERE hash = ?1", [ticket])?;
        Ok(status.unwrap_or_default())
    }
}

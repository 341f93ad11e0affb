//! The names that nearly every tool uses, so that its file imports only what is particular to it.

pub(crate) use ocx2_protocol::short;
pub(crate) use schemars::JsonSchema;
pub(crate) use serde::{Deserialize, Serialize};

pub(crate) use super::call::Call;
pub(crate) use super::row::{Effect, HelpGroup, Need, Spec, Surface, Tool};
pub(crate) use super::views::Nothing;
pub(crate) use crate::base::error::{Error, Kind, Result};
pub(crate) use crate::hub::Hub;

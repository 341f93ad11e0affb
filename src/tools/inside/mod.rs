//! What an agent can do from inside its sandbox, and ocx2's own agent for local models.

mod acp;
mod agent;
pub mod context;
pub mod gateway;
pub mod granted;
pub mod handoff;
pub mod listen;
pub mod memory;
pub mod propose;
pub mod report;
pub mod shell;
pub(crate) mod tree;

use super::common::row::Row;

pub(crate) const ROWS: &[Row] = &[
    Row::of::<propose::Propose>(),
    Row::of::<listen::Listen>(),
    Row::of::<tree::ListFiles>(),
    Row::of::<tree::Grep>(),
    Row::of::<tree::Read>(),
    Row::of::<tree::Edit>(),
    Row::of::<shell::Shell>(),
    Row::of::<handoff::Handoff>(),
    Row::of::<report::SetReport>(),
    Row::of::<granted::Granted>(),
    Row::of::<agent::Agent>(),
    Row::of::<acp::Acp>(),
    Row::of::<context::Context>(),
    Row::of::<memory::Remember>(),
    Row::of::<gateway::Status>(),
    Row::of::<gateway::Search>(),
    Row::of::<gateway::Describe>(),
    Row::of::<gateway::CallTool>(),
    Row::of::<gateway::Fetch>(),
];

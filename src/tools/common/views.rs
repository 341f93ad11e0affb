//! Answers that tools of several groups give.

use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{escape, short};
use schemars::JsonSchema;
use serde::Serialize;

use super::call::Call;
use super::row::{HelpGroup, Row, Surface};
use crate::base::error::{Kind, Result};
use crate::hub::Hub;
use crate::hub::unit_folder::UnitFolder;
use crate::hub::waits::WaitReason;
use crate::session::asked::Asked;
use crate::session::trouble::Trouble;

/// Rows in one answer, unless more are asked for.
pub(crate) const PAGE: u32 = 200;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Nothing {}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct UnitView {
    pub record: String,
    pub login: String,
    /// `working`, `pending`, `idle`, `manual`, `held`, `after`, `paused`, `claimed`, `approval`, `stopped`, `closed`, `terminated` or `refused`.
    pub state: String,
    /// Its session on this node.
    pub pid: Option<i32>,
    /// How its last turn ended.
    pub outcome: Option<Outcome>,
    /// Its newest check-in has landed.
    pub landed: bool,
    pub title: String,
    /// Why it takes no turn just now.
    pub why: Option<String>,
}

impl UnitView {
    pub(crate) fn of(hub: &Hub, unit: &Unit) -> Result<Self> {
        let unit_folder = UnitFolder::of(hub, &unit.record, &unit.login);
        let is_working = unit_folder.is_working();
        let reason = hub.wait_reason(unit)?.filter(|_| !is_working);
        let fault = Trouble::of(hub, &unit.record, &unit.login).read();
        let why = match &reason {
            None if fault.is_some() => fault,
            None if !is_working => hub.why_stranded(unit)?,
            reason => reason.as_ref().map(WaitReason::to_string),
        };
        let landings =
            unit.checkin.as_ref().map(|it| hub.landings_of(&unit.record, it)).transpose()?;
        Ok(Self {
            landed: landings.iter().flatten().any(|it| it.landing.landed.is_some()),
            record: unit.record.clone(),
            login: unit.login.clone(),
            state: reason
                .as_ref()
                .map_or(if is_working { "working" } else { "pending" }, |reason| reason.name())
                .into(),
            pid: unit_folder.session().info().and_then(|info| info.pid),
            outcome: unit.last.as_ref().map(|last| last.outcome),
            title: hub.title(&unit.record)?,
            why,
        })
    }
}

pub(crate) fn show_report(text: &str, report: &Report) -> String {
    format!("{}\n\noutcome: {}", escape::restore(text), report.outcome)
}

pub(crate) fn failure_of(outcome: Outcome) -> Option<Kind> {
    (!outcome.is_good()).then_some(if outcome == Outcome::Refused {
        Kind::Refused
    } else {
        Kind::Failed
    })
}

pub(crate) fn announcement(asked: &Asked) -> String {
    let runner = asked.runner.as_ref().map(|runner| format!(", with the runner `{runner}`"));
    let page = asked.url.as_ref().map(|url| format!("\n{url}"));
    format!(
        "`{}` works on {}{}.{}",
        asked.login,
        short(&asked.record),
        runner.unwrap_or_default(),
        page.unwrap_or_default()
    )
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ToolView {
    pub name: &'static str,
    pub job: HelpGroup,
    pub about: String,
    pub surfaces: &'static [Surface],
}

impl ToolView {
    pub(crate) fn of(row: &Row) -> Self {
        Self {
            name: row.spec.name,
            job: row.spec.group,
            about: row.about(),
            surfaces: row.spec.surfaces,
        }
    }
}

pub(crate) fn tools_on(call: &Call) -> Vec<ToolView> {
    call.table.offered(call.surface).into_iter().map(ToolView::of).collect()
}

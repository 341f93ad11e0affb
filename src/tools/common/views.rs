//! Answers that tools of several groups give.

use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{escape, short};
use schemars::JsonSchema;
use serde::Serialize;

use super::call::Call;
use super::row::{HelpGroup, Row, Spec, Surface};
use crate::base::error::{Kind, Result};
use crate::hub::Hub;
use crate::hub::unit_folder::UnitFolder;
use crate::session::asked::Asked;
use crate::session::trouble::Trouble;

/// Rows in one answer, unless more are asked for.
pub(crate) const PAGE: u32 = 200;

/// The rows in a page. There is at least one, so that `next` always advances.
pub(crate) fn page_size(limit: Option<u32>) -> u32 {
    limit.unwrap_or(PAGE).max(1)
}

/// One page of rows, and the next page's offset. `fetch` is told how many rows to get at most.
pub(crate) fn paged<T>(
    limit: Option<u32>,
    offset: u32,
    fetch: impl FnOnce(u32) -> Result<Vec<T>>,
) -> Result<(Vec<T>, Option<u32>)> {
    let size = page_size(limit);
    let mut rows = fetch(size.saturating_add(1))?;
    let next = (rows.len() > size as usize).then(|| offset.saturating_add(size));
    rows.truncate(size as usize);
    Ok((rows, next))
}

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
        let (state, why) = match reason {
            Some(reason) => (reason.name(), Some(reason.to_string())),
            None if is_working => ("working", fault),
            None if fault.is_some() => ("pending", fault),
            None => ("pending", hub.why_stranded(unit)?),
        };
        let landings =
            unit.checkin.as_ref().map(|it| hub.landings_of(&unit.record, it)).transpose()?;
        Ok(Self {
            landed: landings.iter().flatten().any(|it| it.landing.landed.is_some()),
            record: unit.record.clone(),
            login: unit.login.clone(),
            state: state.into(),
            pid: unit_folder.session().info().and_then(|info| info.pid),
            outcome: unit.last.as_ref().map(|last| last.outcome),
            title: hub.title(&unit.record)?,
            why,
        })
    }
}

pub(crate) fn show_report(text: &str, report: &Report) -> String {
    format!("{}\n\noutcome: {}", escape::as_written(text), report.outcome)
}

pub(crate) fn failure_of(outcome: Outcome) -> Option<Kind> {
    let kind = if outcome == Outcome::Refused { Kind::Refused } else { Kind::Failed };
    (!outcome.is_good()).then_some(kind)
}

pub(crate) fn announcement(asked: &Asked) -> String {
    let runner = asked.runner.as_ref().map(|runner| format!(", with the runner `{runner}`"));
    let page = asked.url.as_ref().map(|url| format!("\n{url}"));
    let (runner, page) = (runner.unwrap_or_default(), page.unwrap_or_default());
    format!("`{}` works on {}{runner}.{page}", asked.login, short(&asked.record))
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
        let Spec { name, group, surfaces, .. } = row.spec;
        Self { name, job: group, about: row.about(), surfaces }
    }
}

pub(crate) fn tools_on(call: &Call) -> Vec<ToolView> {
    call.table.offered(call.surface).into_iter().map(ToolView::of).collect()
}

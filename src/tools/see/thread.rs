//! The tool `thread`, which shows a record's entries.

use ocx2_protocol::escape;

use super::story::with_judgements;
use crate::hub::attachments::TaskFile;
use crate::hub::records::Record;
use crate::tools::common::feed::{self, Said, may_watch};
use crate::tools::common::prelude::*;
use crate::tools::common::views::paged;

const PAGE: u32 = 50;

/// Shows a record's newest entries with their verdicts and CI results, and what its agents are printing now.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Thread {
    /// A hash prefix or a URL.
    pub record: String,
    /// The most entries to show. Default: 50.
    pub limit: Option<u32>,
    /// How many of the newest to skip.
    #[serde(default)]
    pub offset: u32,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Conversation {
    #[serde(flatten)]
    pub record: Record,
    /// Oldest first.
    pub entries: Vec<Said>,
    /// The `offset` of the entries before these, if there are any.
    pub next: Option<u32>,
    /// The turns under way on this node. Null for a caller who may not check in.
    pub live: Option<Vec<Printing>>,
    may_post: bool,
    /// What people have attached, oldest first.
    pub files: Vec<TaskFile>,
    /// The record has a landing that `revert` would take out.
    has_landed: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Printing {
    pub login: String,
    pub output: String,
}

impl Tool for Thread {
    const SPEC: Spec = Spec::new("thread", HelpGroup::See, Need::Read, Effect::Reads)
        .everywhere()
        .words(&["record"])
        .on_first_page();
    type Output = Conversation;

    fn run(self, call: &Call) -> Result<Conversation> {
        let (hub, record) = (call.hub()?, call.record(&self.record)?);
        let newest = |most| hub.newest_entries(&record.hash, true, most, self.offset);
        let (found, next) = paged(self.limit.or(Some(PAGE)), self.offset, newest)?;
        let mut entries = found.iter().rev().map(|it| Said::of(hub, it)).collect::<Result<_>>()?;
        if call.capabilities()?.has('o') {
            let later = self.offset.checked_sub(1);
            let later = later.map(|offset| hub.newest_entries(&record.hash, true, 1, offset));
            let later = later.transpose()?.unwrap_or_default();
            entries = with_judgements(hub, &record.hash, entries, later.first())?;
        }
        let logins = hub.units_on(&record.hash)?.into_iter().map(|unit| unit.login);
        let printing = |login: String| {
            feed::recent(hub, &record.hash, &login).map(|output| Printing { login, output })
        };
        Ok(Conversation {
            entries,
            next,
            live: may_watch(call)?.then(|| logins.filter_map(printing).collect()),
            files: hub.task_files(&record.hash)?,
            has_landed: hub.has_landing_in_force(&record.hash)?,
            // Fossil drops a push from a login that has no password or may not check in.
            may_post: call.capabilities()?.has('i') && call.user()? != "nobody",
            record,
        })
    }

    fn show(it: &Conversation) -> Option<String> {
        let mut text = format!("{} {}\n", short(&it.record.hash), it.record.title);
        for TaskFile { name, sender, counts, .. } in &it.files {
            let unheard = if *counts { "" } else { ", which agents are not given" };
            let name = escape::printable(name).replace('\n', " ");
            text += &format!("Attached by {sender}: {name}{unheard}\n");
        }
        text.extend(it.next.map(|next| format!("There are earlier entries: `--offset {next}`.\n")));
        text.extend(it.entries.iter().map(|said| format!("\n{}\n{}", said.heading(), said.body())));
        let live = it.live.iter().flatten();
        text.extend(live.map(|live| format!("\n{} is working\n{}", live.login, live.output)));
        Some(text)
    }
}

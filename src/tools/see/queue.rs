//! The tool `queue`, which shows what waits and for whom.

use ocx2_protocol::text::clock_time;
use serde_json::{Value, json};

use crate::base::files;
use crate::hub::shown::Part;
use crate::review::overview::Size;
use crate::review::queue::{self, Item};
use crate::terminal::layout;
use crate::tools::common::prelude::*;
use crate::tools::common::views::page_size;

/// Shows what waits, for whom, why and since when. What needs a person comes first.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Queue {
    /// Only what waits on this record.
    pub record: Option<String>,
    /// Only this part of the queue.
    pub part: Option<Part>,
    /// The most to list. Default: 200.
    pub limit: Option<u32>,
    /// How many to skip.
    pub offset: u32,
    /// On the web and over MCP: count the files and lines that each check-in would change.
    sizes: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Waiting {
    pub items: Vec<Item>,
    /// The `offset` of the next page, if there is one.
    pub next: Option<u32>,
}

/// An item as a row of a table at the terminal.
pub(super) fn row(it: &Item) -> Value {
    json!({
        "for": it.waits_for, "since": clock_time(it.since), "record": it.record,
        "title": format!("{:.40}", it.title), "login": it.login,
        "what": it.checkin.as_deref().or(it.proposal.as_deref()).unwrap_or(it.kind),
        "why": it.why,
    })
}

/// A size takes a merge to work out, so it is cached until the branch `into` moves. Check-ins
/// whose hashes begin alike share a file, which bounds the cache.
fn size(call: &Call, checkin: &str, into: &str) -> Result<Size> {
    let hub = call.hub()?;
    let (folder, key) = (hub.folder.join("sizes"), json!([checkin, hub.repo.branch_tip(into)?]));
    let path = folder.join(&checkin[..3]);
    let cached = files::read_cached::<(Value, Size)>(&path);
    if let Some((_, size)) = cached.filter(|(known, _)| *known == key) {
        return Ok(size);
    }
    let stat = call.tool("diff", json!({"checkin": checkin, "stat": true}))?.json;
    let lines = |name: &str| stat[name].as_u64().unwrap_or(0);
    let changed = stat["files"].as_array().map_or(0, Vec::len);
    let size = Size { files: changed, added: lines("added"), removed: lines("removed") };
    let _ = files::make_folder(&folder).and_then(|()| files::write_cached(&path, &(key, &size)));
    Ok(size)
}

impl Tool for Queue {
    const SPEC: Spec = Spec::new("queue", HelpGroup::See, Need::Read, Effect::Reads)
        .everywhere()
        .everyday()
        .words(&["record"])
        .on_first_page();
    type Output = Waiting;

    fn run(self, call: &Call) -> Result<Waiting> {
        let (hub, record) = (call.hub()?, self.record.as_deref());
        let limit = page_size(self.limit);
        let mut page = queue::page(hub, self.part, &call.shown(record)?, limit, self.offset)?;
        if self.sizes && call.surface != Surface::Terminal && call.capabilities()?.has('o') {
            for Item { checkin, review, .. } in &mut page.items {
                if let Some((checkin, review)) = checkin.as_ref().zip(review.as_mut()) {
                    // A check-in that cannot be compared still has its row.
                    review.size = size(call, checkin, &review.into).ok();
                }
            }
        }
        let has_troubles = self.part.is_none_or(|part| part == Part::Troubles);
        let shows_main =
            has_troubles && record.is_none() && self.offset == 0 && call.capabilities()?.has('o');
        let main = if shows_main { queue::main_branch_trouble(hub)? } else { None };
        Ok(Waiting { items: main.into_iter().chain(page.items).collect(), next: page.next })
    }

    fn show(it: &Waiting) -> Option<String> {
        if it.items.is_empty() && it.next.is_none() {
            return Some("Nothing waits.".into());
        }
        let mut text = layout::table(&Vec::from_iter(it.items.iter().map(row)));
        // These lines give what a waiting check-in does that a green check says nothing about.
        for item in &it.items {
            let name = short(item.checkin.as_deref().unwrap_or_default());
            text.extend(item.evidence.iter().map(|sentence| format!("{name}: {sentence}\n")));
            text.extend(item.notices.iter().map(|notice| format!("{name} {notice}.\n")));
        }
        text.extend(it.next.map(|next| format!("There is more: `--offset {next}`.")));
        Some(text)
    }
}

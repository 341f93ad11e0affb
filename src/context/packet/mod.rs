//! The continuity packet: where a record's work stands, within a budget of tokens. It is read from
//! the record alone, never from a workspace, so every surface and every node gives the same one.

mod gather;
pub(crate) mod passport;

use ocx2_protocol::text::quoted;
use ocx2_protocol::{VERSION, escape, short};
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use self::gather::{PastTurn, suggests};
use super::memory::one_line;
use super::tokens::{self, Keep};
use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::records::Record;

pub(crate) const DEFAULT_TOKENS: u32 = 2_000;
const TOKENS: std::ops::RangeInclusive<u32> = 500..=100_000;
/// No token is longer than this, so text past the budget times this length need not be counted.
const BYTES_A_TOKEN: usize = 8;
/// Hashes are cut to this many digits, which every command takes.
const DIGITS: usize = 12;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Item {
    pub text: String,
    /// Who the hub received its artifact from.
    pub from: String,
    /// The start of the hash of the artifact that it came from.
    pub hash: String,
    /// For a suggestion: the entries that show it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
}

impl Item {
    fn new(text: impl Into<String>, from: &str, hash: &str) -> Self {
        Self { text: text.into(), from: from.into(), hash: digits(hash), evidence: Vec::new() }
    }
}

fn digits(hash: &str) -> String {
    hash.get(..DIGITS).unwrap_or(hash).into()
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Withheld {
    pub count: usize,
    pub why: String,
}

/// Each list is newest first, but for `goal`, `next` and `blockers`.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Packet {
    pub v: u32,
    pub record: String,
    /// The unit that it is for, if the record has one.
    pub login: Option<String>,
    pub goal: Vec<Item>,
    /// What was tried and failed.
    pub tried: Vec<Item>,
    /// The last check, and the end of its output.
    pub check: Vec<Item>,
    blockers: Vec<Item>,
    /// Changed files.
    pub files: Vec<Item>,
    pub next: Vec<Item>,
    /// Advice only.
    pub suggestions: Vec<Item>,
    /// The project's accepted facts.
    pub facts: Vec<Item>,
    /// Working and episodic memory.
    pub memory: Vec<Item>,
    /// The newest other entries and events.
    pub recent: Vec<Item>,
    pub withheld: Vec<Withheld>,
}

struct Section {
    heading: &'static str,
    items: fn(&mut Packet) -> &mut Vec<Item>,
    /// The most of the budget that one item takes, in hundredths.
    share: usize,
    keep: Keep,
}

const fn section(
    heading: &'static str,
    share: usize,
    items: fn(&mut Packet) -> &mut Vec<Item>,
) -> Section {
    Section { heading, items, share, keep: Keep::Start }
}

/// The sections, in the order in which they are given room.
const SECTIONS: [Section; 10] = [
    section("Goal", 22, |it| &mut it.goal),
    Section { keep: Keep::End, ..section("Last check", 22, |it| &mut it.check) },
    section("Next step", 10, |it| &mut it.next),
    section("Tried and failed", 7, |it| &mut it.tried),
    section("Open blockers", 6, |it| &mut it.blockers),
    section("Changed files", 7, |it| &mut it.files),
    section("Suggestions (advice only)", 7, |it| &mut it.suggestions),
    section("Project facts", 6, |it| &mut it.facts),
    section("Memory", 6, |it| &mut it.memory),
    section("Recently", 5, |it| &mut it.recent),
];
/// However small its share, an item may take this many tokens.
const LEAST_SHARE: usize = 70;

/// `login` names the unit; by default it is the one that took the last turn.
pub(crate) fn of(hub: &Hub, record: &Record, login: Option<&str>, budget: u32) -> Result<Packet> {
    if !TOKENS.contains(&budget) {
        let range = format!("give {} to {}", TOKENS.start(), TOKENS.end());
        return Err(Error::bad_input(format!("a packet cannot have {budget} tokens"), range));
    }
    let redactor = hub.node.redactor(Vec::new())?;
    let mut whole = gather::whole(hub, record, passport::unit(hub, record, login)?.as_ref())?;
    for section in &SECTIONS {
        for item in (section.items)(&mut whole) {
            item.text = redactor.text(&escape::printable(item.text.trim()));
        }
    }
    Ok(fit(whole, budget as usize))
}

fn cost(value: &impl Serialize) -> usize {
    tokens::count(&serde_json::json!(value).to_string())
}

/// Gives room to every section's first item, then to every second one, and so on. What is counted
/// is the JSON, which is the longer form.
fn fit(mut whole: Packet, budget: usize) -> Packet {
    let over_budget = |count| Withheld { count, why: "over the token budget".into() };
    let (record, login, withheld) =
        (whole.record.clone(), whole.login.clone(), whole.withheld.clone());
    let mut packet = Packet { v: VERSION, record, login, withheld, ..Packet::default() };
    let mut room = budget.saturating_sub(cost(&packet) + cost(&over_budget(usize::from(u16::MAX))));
    let mut lists =
        SECTIONS.each_ref().map(|it| std::mem::take((it.items)(&mut whole)).into_iter());
    let mut left_out = 0;
    while lists.iter().any(|list| list.len() > 0) {
        for (section, list) in SECTIONS.iter().zip(&mut lists) {
            let Some(item) = list.next() else { continue };
            match clipped(item, section, room.min(LEAST_SHARE.max(budget * section.share / 100))) {
                Some(item) => {
                    room = room.saturating_sub(cost(&item) + 1);
                    (section.items)(&mut packet).push(item);
                }
                None => left_out += 1 + list.count(),
            }
        }
    }
    packet.withheld.extend((left_out > 0).then(|| over_budget(left_out)));
    packet
}

fn clipped(item: Item, section: &Section, room: usize) -> Option<Item> {
    let frame = cost(&Item { text: String::new(), ..item.clone() });
    // The end of an output is kept, under the line that says what it is the output of.
    let (head, body) = match (section.keep, item.text.split_once('\n')) {
        (Keep::End, Some((head, body))) => (format!("{head}\n"), body),
        _ => (String::new(), &*item.text),
    };
    let fits = |body: &str| {
        body.len() <= room * BYTES_A_TOKEN && frame + cost(&format!("{head}{body}")) <= room
    };
    let text = format!("{head}{}", tokens::clip(body, section.keep, fits)?);
    Some(Item { text, ..item })
}

impl Packet {
    pub(crate) fn markdown(&self) -> String {
        let unit = self.login.as_ref().map(|login| format!(", for `{login}`")).unwrap_or_default();
        let mut text = format!("# Where {} stands{unit}\n", short(&self.record));
        let mut packet = self.clone();
        for section in &SECTIONS {
            let items = (section.items)(&mut packet);
            if !items.is_empty() {
                text += &format!("\n## {}\n\n", section.heading);
            }
            for Item { text: said, from, hash, evidence } in items {
                let hashes = if evidence.is_empty() { hash.clone() } else { evidence.join(", ") };
                let origin = format!("{}, {hashes}", one_line(from));
                text += &match said.contains('\n') {
                    true => format!("From {origin}:\n{}\n", quoted(said).trim_end()),
                    false => format!("- {said} ({origin})\n"),
                };
            }
        }
        if !self.withheld.is_empty() {
            text += "\n## Withheld\n\n";
        }
        text.extend(self.withheld.iter().map(|it| format!("- {}: {}\n", it.why, it.count)));
        text
    }
}

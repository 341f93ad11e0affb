//! The tool `search`, which searches the hub.

use crate::context::memory::State;
use crate::context::search::{self, Found, Hit, Kind, Query};
use crate::tools::common::arguments::require_words;
use crate::tools::common::prelude::*;
use crate::tools::common::subject::{self, ALL_SURFACES};

const HITS: u32 = 10;
const MOST_HITS: u32 = 100;

/// Searches records, wiki, memory, check-ins and the main branch's files.
#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// Plain words.
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
    /// Only `ticket`, `thread`, `wiki`, `memory`, `checkin`, `file` or `outside`.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub kind: Vec<Kind>,
    /// Default: 10.
    pub limit: Option<u32>,
    /// How many to skip.
    #[serde(default)]
    pub offset: u32,
}

impl Tool for Search {
    const SPEC: Spec = Spec::new("search", HelpGroup::See, Need::Nothing, Effect::Reads)
        .on(ALL_SURFACES)
        .everyday()
        .words(&["text"])
        .slow();
    type Output = Found;

    fn run(self, call: &Call) -> Result<Found> {
        let limit = self.limit.unwrap_or(HITS);
        require_words(&self.text, "query", "give some words to look for")?;
        if !(1..=MOST_HITS).contains(&limit) {
            let hint = format!("give 1 to {MOST_HITS}");
            return Err(Error::bad_input(format!("`limit` is {limit}"), hint));
        }
        call.require("r2jo", "read anything on the hub")?;
        let capabilities = call.capabilities()?;
        let may_read = |kind: &Kind| match kind {
            Kind::Ticket => capabilities.has('r'),
            Kind::Thread => capabilities.has('2'),
            Kind::Wiki => capabilities.has('j'),
            Kind::Checkin | Kind::File => capabilities.has('o'),
            // Each memory is judged by its own record.
            Kind::Memory => true,
            // A service may cost money, so visitors do not get to spend it.
            Kind::Outside => capabilities.has('i'),
        };
        let is_asked = |kind: &Kind| self.kind.is_empty() || self.kind.contains(kind);
        let in_force = || {
            let mut memories = subject::visible(call)?;
            memories.retain(|memory| memory.state == State::Active);
            Ok(memories)
        };
        let query = Query {
            text: &self.text,
            kinds: Kind::ALL.into_iter().filter(may_read).filter(is_asked).collect(),
            limit: limit as usize,
            offset: self.offset as usize,
            login: &call.user()?,
            agent_hears_outsiders: call.turn.map(|turn| turn.sandbox.run.process.outsiders),
            rivals: call.turn.map(|turn| turn.rivals()).unwrap_or_default(),
            memories: &in_force,
        };
        search::find(call.hub()?, &query)
    }

    fn show(found: &Found) -> Option<String> {
        let mut lines: Vec<_> = found.hits.iter().map(shown).collect();
        if lines.is_empty() {
            lines.push("Nothing matches.".into());
        }
        lines.extend(found.next.map(|next| format!("There are more: `--offset {next}`.")));
        lines.extend(found.skipped.iter().map(|it| format!("Skipped {}: {}", it.source, it.why)));
        Some(lines.join("\n"))
    }
}

fn shown(hit: &Hit) -> String {
    let place = match hit.kind {
        Kind::File => format!("{}:{}", hit.place, hit.line.unwrap_or(1)),
        Kind::Wiki => hit.title.clone(),
        Kind::Memory => short(hit.hash.as_deref().unwrap_or_default()).into(),
        Kind::Outside => format!("{} {}", hit.place, hit.title),
        _ => format!("{} {}", short(&hit.place), hit.title),
    };
    let kind = format!("{:?}", hit.kind).to_lowercase();
    let from = hit.from.as_ref().map(|from| format!(" ({from})")).unwrap_or_default();
    format!("{kind} {}{from}\n    {}", place.trim_end(), hit.excerpt).trim_end().into()
}

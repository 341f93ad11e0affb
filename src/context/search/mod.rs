//! One query over records, the wiki, memory, check-in comments and the tree. Each way of searching
//! gives a ranked list, and the lists are fused by reciprocal rank.

mod index;
mod sources;
pub(crate) mod words;

use std::collections::{HashMap, HashSet};

use ocx2_protocol::fold::Rank;
use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::index::discard;
use self::index::{Index, KIND_BITS};
pub(crate) use self::sources::Skipped;
use self::sources::Sources;
use super::heard::is_heard;
use super::memory::{Memory, one_line};
use crate::base::error::Result;
use crate::base::sql;
use crate::hub::Hub;
use crate::hub::rivals::Rivals;

/// Reciprocal rank fusion's usual constant.
const RANK_OFFSET: f64 = 60.0;
/// Age costs a hit at most this share of its score, which is about six positions in the list.
const AGE_WEIGHT: f64 = 0.1;
/// Passages taken from each list for each hit wanted, since policy and grouping drop some.
const CANDIDATES_A_HIT: usize = 10;
const EXCERPT_BYTES: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Ticket,
    Thread,
    Wiki,
    Memory,
    Checkin,
    File,
    Outside,
}

impl Kind {
    pub(crate) const ALL: [Self; 7] = [
        Self::Ticket,
        Self::Thread,
        Self::Wiki,
        Self::Memory,
        Self::Checkin,
        Self::File,
        Self::Outside,
    ];

    fn of_row(id: i64) -> Self {
        Self::ALL[(id & ((1 << KIND_BITS) - 1)) as usize % Self::ALL.len()]
    }

    /// How much of its freshness a hit of this age has left. Entries go stale soonest, and the tree
    /// and the memory in force never do.
    fn freshness(self, age_seconds: i64) -> f64 {
        let half_life_days = match self {
            Self::Ticket | Self::Thread => 90.0,
            Self::Checkin => 180.0,
            Self::Wiki => 720.0,
            Self::Memory | Self::File | Self::Outside => return 1.0,
        };
        let half_lives = (age_seconds.max(0) / 86_400) as f64 / half_life_days;
        1.0 - AGE_WEIGHT * (1.0 - 0.5_f64.powf(half_lives))
    }
}

pub(crate) struct Query<'a> {
    pub text: &'a str,
    /// The kinds that were asked for and that the caller may read.
    pub kinds: Vec<Kind>,
    pub limit: usize,
    pub login: &'a str,
    /// For an agent in a sandbox: its run's `process.outsiders`.
    pub agent_hears_outsiders: Option<bool>,
    pub rivals: Rivals<'a>,
    /// The memory that the caller may see. It is read only if a memory matches.
    pub memories: &'a dyn Fn() -> Result<Vec<Memory>>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Hit {
    pub kind: Kind,
    /// A record's hash, a page's name, a check-in's hash, a path or a URL.
    pub place: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub title: String,
    pub excerpt: String,
    /// The artifact that matched.
    pub hash: Option<String>,
    /// Who the hub received it from, or the outside service's name.
    pub from: Option<String>,
    pub score: f64,
}

#[derive(Serialize, JsonSchema)]
pub struct Found {
    pub hits: Vec<Hit>,
    /// Optional sources that gave less than their all, and why.
    pub skipped: Vec<Skipped>,
}

pub(crate) fn find(hub: &Hub, query: &Query) -> Result<Found> {
    let sources = Sources::of(hub);
    let mut skipped = sources.broken.clone();
    let mut attempt = || own_hits(hub, &Index::open(hub)?, &sources, query, &mut skipped);
    // Damage can show at any page, so whatever fails is tried once more on a new index.
    let mut hits = attempt().or_else(|error| {
        tracing::info!("making the search index again: {}", error.message);
        discard(hub)?;
        attempt()
    })?;
    if query.kinds.contains(&Kind::Outside) {
        hits.extend(sources.outside_hits(hub, query, &mut skipped));
    }
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits.truncate(query.limit);
    Ok(Found { hits, skipped })
}

fn reciprocal(place: usize) -> f64 {
    1.0 / (RANK_OFFSET + place as f64 + 1.0)
}

/// A condition on a row's number: that it is of one of these kinds.
fn of_kinds(column: &str, kinds: &[Kind]) -> String {
    let mask: u32 = kinds.iter().map(|kind| 1 << *kind as u32).sum();
    format!("({mask} >> ({column} & {})) & 1", (1 << KIND_BITS) - 1)
}

fn own_hits(
    hub: &Hub,
    index: &Index,
    sources: &Sources,
    query: &Query,
    skipped: &mut Vec<Skipped>,
) -> Result<Vec<Hit>> {
    let (terms, depth) = (words::terms(query.text), query.limit * CANDIDATES_A_HIT);
    if terms.is_empty() {
        return Ok(Vec::new());
    }
    let ranked = format!(
        "SELECT rowid FROM words WHERE words MATCH ?1 AND {}
         ORDER BY bm25(words, 3.0, 1.0), rowid DESC LIMIT ?2",
        of_kinds("rowid", &query.kinds)
    );
    let matching = |joint| {
        index.rows(&ranked, params![words::expression(&terms, joint), depth as i64], |row| {
            row.get(0)
        })
    };
    let nearest = sources.nearest(hub, index, query, depth, skipped)?;
    let _reading = (sql::reading(&index.0)?, hub.reading()?);
    let mut lists: Vec<Vec<i64>> = vec![matching("AND")?];
    lists.extend(nearest);
    let mut picked = pick(hub, index, query, &lists)?;
    // Ranking every passage that has any one word costs far more, so it is done only if too few
    // have all the words.
    if terms.len() > 1 && (picked.len() < query.limit || lists[0].len() < query.limit) {
        lists.push(matching("OR")?);
        picked = pick(hub, index, query, &lists)?;
    }
    picked.into_iter().map(|(id, hit)| described(hub, index, query, id, hit, &terms)).collect()
}

/// Fuses the lists, and keeps the best passage of each record, page or file that the caller may
/// see.
fn pick(hub: &Hub, index: &Index, query: &Query, lists: &[Vec<i64>]) -> Result<Vec<(i64, Hit)>> {
    let mut scores = HashMap::<i64, f64>::new();
    for (place, id) in lists.iter().flat_map(|list| list.iter().enumerate()) {
        *scores.entry(*id).or_default() += reciprocal(place);
    }
    let mut unread: Vec<_> = scores.into_iter().collect();
    unread.sort_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
    let (mut read, mut memories) = (Vec::<(i64, Hit)>::new(), None);
    let (mut picked, mut places) = (Vec::new(), HashSet::new());
    while picked.len() < query.limit {
        // Age only lowers a score, so a passage is read only once it might be the next best.
        while let Some((id, score)) =
            unread.pop_if(|(_, score)| read.last().is_none_or(|best| best.1.score <= *score))
        {
            read.extend(candidate(hub, index, id, score)?.map(|hit| (id, hit)));
            read.sort_by(|a, b| a.1.score.total_cmp(&b.1.score).then(a.0.cmp(&b.0)));
        }
        let Some((id, hit)) = read.pop() else { break };
        let is_picked = if hit.kind == Kind::Memory {
            if memories.is_none() {
                memories = Some((query.memories)()?);
            }
            memories.iter().flatten().any(|it| Some(&it.id) == hit.hash.as_ref())
        } else {
            is_heeded(hub, query, &hit)? && places.insert((hit.kind, hit.place.clone()))
        };
        picked.extend(is_picked.then_some((id, hit)));
    }
    Ok(picked)
}

/// A hit without its text, with its age counted in.
fn candidate(hub: &Hub, index: &Index, id: i64, score: f64) -> Result<Option<Hit>> {
    let about = "SELECT hash, place, line, sender, received FROM passage WHERE id = ?1";
    let mut found = index.rows(about, [id], |row| {
        let (hash, place, line, from, received): (_, _, _, _, i64) = row.try_into()?;
        let (kind, (title, excerpt)) = (Kind::of_row(id), Default::default());
        let score = score * kind.freshness(hub.now() - received);
        Ok(Hit { kind, place, line, title, excerpt, hash, from, score })
    })?;
    Ok(found.pop())
}

/// Whether the caller may find this hit. An agent finds only what could also reach its prompt.
fn is_heeded(hub: &Hub, query: &Query, hit: &Hit) -> Result<bool> {
    let (Some(outsiders), Some(sender)) = (query.agent_hears_outsiders, &hit.from) else {
        return Ok(true);
    };
    if let Some(entry) = &hub.find_entry(hit.hash.as_deref())? {
        return Ok(is_heard(hub, entry, outsiders)? && !query.rivals.show_in(hub, entry)?);
    }
    if hit.kind == Kind::Checkin && query.rivals.made(hub, &hit.place)? {
        return Ok(false);
    }
    if outsiders || hit.kind == Kind::Checkin {
        return Ok(true);
    }
    let arrival = hit.hash.as_ref().map(|hash| hub.arrival(hash)).transpose()?.flatten();
    let ranks = hub.ranks()?;
    Ok(arrival.is_some_and(|arrival| ranks.of(sender, &arrival) >= Rank::Developer))
}

fn described(
    hub: &Hub,
    index: &Index,
    query: &Query,
    id: i64,
    mut hit: Hit,
    terms: &[String],
) -> Result<Hit> {
    let texts =
        index.rows("SELECT c0, c1 FROM words_content WHERE id = ?1", [id], |row| row.try_into())?;
    let (title, body): (String, String) = texts.into_iter().next().unwrap_or_default();
    let (lines_before, excerpt) = words::excerpt(&body, terms, EXCERPT_BYTES);
    hit.line = hit.line.map(|first| first + lines_before as u32);
    hit.excerpt = one_line(excerpt);
    hit.title = one_line(&match hit.kind {
        Kind::Ticket | Kind::Thread => {
            // An outsider's title reaches an agent only once a launch has accepted it.
            match query.agent_hears_outsiders == Some(false) && hub.is_unaccepted(&hit.place)? {
                true => String::new(),
                false => hub.find_record(&hit.place)?.map_or(title, |it| it.title),
            }
        }
        _ => title,
    });
    Ok(hit)
}

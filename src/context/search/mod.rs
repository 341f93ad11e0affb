//! One query over records, the wiki, memory, check-in comments and the tree. Each way of searching
//! gives a ranked list, and the lists are fused by reciprocal rank.

mod index;
mod sources;
pub(crate) mod words;

use std::collections::{BTreeMap, HashMap, HashSet};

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
use crate::base::error::{Error, Result};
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
    pub offset: usize,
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

impl Hit {
    /// What a search lists only once: a record, a page, a file, a memory, or one service's result.
    fn subject(&self) -> (Kind, String, Option<String>) {
        let part = match self.kind {
            Kind::Memory => self.hash.clone(),
            Kind::Outside => self.from.clone(),
            _ => None,
        };
        (self.kind, self.place.clone(), part)
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Found {
    pub hits: Vec<Hit>,
    /// The `offset` of the next page, if there is one.
    pub next: Option<usize>,
    /// Optional sources that failed or answered only in part, and why.
    pub skipped: Vec<Skipped>,
}

/// A hit with its passage's row, if it is the hub's own. Such a hit gets its text only if it is shown.
type Ranked = (Option<i64>, Hit);

pub(crate) fn find(hub: &Hub, query: &Query) -> Result<Found> {
    let (sources, mut skipped_services) = (Sources::of(hub), Vec::new());
    let outside = sources.outside_hits(hub, query, &mut skipped_services);
    let attempt = || {
        let (index, terms) = (Index::open(hub)?, words::terms(query.text));
        let mut skipped = sources.broken.clone();
        let nearest = match terms.is_empty() {
            true => Vec::new(),
            false => sources.nearest(hub, &index, query, &mut skipped)?,
        };
        skipped.extend(skipped_services.iter().cloned());
        let _reading = (sql::reading(&index.0)?, hub.reading()?);
        let search = Search { hub, index: &index, query, terms, nearest };
        let (ranked, end) = (search.ranked(&outside)?, query.offset + query.limit);
        let next = (ranked.len() > end).then_some(end);
        let page = ranked.into_iter().take(end).skip(query.offset);
        let hits = page.map(|hit| search.described(hit)).collect::<Result<_>>()?;
        Ok(Found { hits, next, skipped })
    };
    // Damage can show at any page, so whatever fails is tried once more on a new index.
    attempt().or_else(|error: Error| {
        tracing::info!("making the search index again: {}", error.message);
        discard(hub)?;
        attempt()
    })
}

fn reciprocal(place: usize) -> f64 {
    1.0 / (RANK_OFFSET + place as f64 + 1.0)
}

/// A condition on a row's number: that it is of one of these kinds.
fn of_kinds(column: &str, kinds: &[Kind]) -> String {
    let mask: u32 = kinds.iter().map(|kind| 1 << *kind as u32).sum();
    format!("({mask} >> ({column} & {})) & 1", (1 << KIND_BITS) - 1)
}

struct Search<'a> {
    hub: &'a Hub,
    index: &'a Index,
    query: &'a Query<'a>,
    terms: Vec<String>,
    /// The passages that are near the query in meaning, the nearest first.
    nearest: Vec<i64>,
}

impl Search<'_> {
    /// The hits up to one past the wanted page. A deeper search may rank the same hits differently.
    /// So each round searches twice as deep and appends only what is new, and no page repeats a hit
    /// or skips one.
    fn ranked(&self, outside: &[Hit]) -> Result<Vec<Ranked>> {
        let Query { limit, offset, .. } = *self.query;
        let (mut ranked, mut wanted) = (Vec::<Ranked>::new(), limit + 1);
        loop {
            let mut round = self.own_hits(wanted)?;
            round.extend(outside.iter().map(|hit| (None, hit.clone())));
            round.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
            round.truncate(wanted);
            let is_last = round.len() < wanted;
            let known: HashSet<_> = ranked.iter().map(|(_, hit)| hit.subject()).collect();
            ranked.extend(round.into_iter().filter(|(_, hit)| !known.contains(&hit.subject())));
            if is_last || ranked.len() > offset + limit {
                return Ok(ranked);
            }
            wanted *= 2;
        }
    }

    fn own_hits(&self, wanted: usize) -> Result<Vec<Ranked>> {
        if self.terms.is_empty() {
            return Ok(Vec::new());
        }
        let depth = wanted * CANDIDATES_A_HIT;
        let best = format!(
            "SELECT rowid FROM words WHERE words MATCH ?1 AND {}
             ORDER BY bm25(words, 3.0, 1.0), rowid DESC LIMIT ?2",
            of_kinds("rowid", &self.query.kinds)
        );
        let matching = |joint| {
            let words = words::expression(&self.terms, joint);
            self.index.rows(&best, params![words, depth as i64], |row| row.get(0))
        };
        let mut lists = vec![matching("AND")?, self.nearest.iter().copied().take(depth).collect()];
        let picked = self.pick(&lists, wanted)?;
        // Ranking every passage that has any one word costs far more, so it is done only if too few
        // have all the words.
        if self.terms.len() == 1 || picked.len().min(lists[0].len()) == wanted {
            return Ok(picked);
        }
        lists.push(matching("OR")?);
        self.pick(&lists, wanted)
    }

    /// Fuses the lists, and keeps the best passage of each record, page or file that the caller may
    /// see.
    fn pick(&self, lists: &[Vec<i64>], wanted: usize) -> Result<Vec<Ranked>> {
        let mut scores = HashMap::<i64, f64>::new();
        for (place, id) in lists.iter().flat_map(|list| list.iter().enumerate()) {
            *scores.entry(*id).or_default() += reciprocal(place);
        }
        let mut unread: Vec<_> = scores.into_iter().collect();
        unread.sort_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
        // The key is a score and a row. Positive numbers are in the order of their bits.
        let mut read = BTreeMap::<(u64, i64), Hit>::new();
        let (mut picked, mut subjects, mut memories) = (Vec::new(), HashSet::new(), None);
        while picked.len() < wanted {
            // Age only lowers a score, so a passage is read only once it might be the next best.
            while let Some((id, score)) =
                unread.pop_if(|it| read.values().next_back().is_none_or(|best| best.score <= it.1))
            {
                read.extend(self.candidate(id, score)?.map(|hit| ((hit.score.to_bits(), id), hit)));
            }
            let Some(((_, id), hit)) = read.pop_last() else { break };
            let is_visible = if hit.kind == Kind::Memory {
                if memories.is_none() {
                    memories = Some((self.query.memories)()?);
                }
                memories.iter().flatten().any(|it| Some(&it.id) == hit.hash.as_ref())
            } else {
                self.is_heeded(&hit)?
            };
            if is_visible && subjects.insert(hit.subject()) {
                picked.push((Some(id), hit));
            }
        }
        Ok(picked)
    }

    /// A hit without its text, with its age counted in.
    fn candidate(&self, id: i64, score: f64) -> Result<Option<Hit>> {
        let about = "SELECT hash, place, line, sender, received FROM passage WHERE id = ?1";
        let mut found = self.index.rows(about, [id], |row| {
            let (hash, place, line, from, received): (_, _, _, _, i64) = row.try_into()?;
            let (kind, (title, excerpt)) = (Kind::of_row(id), Default::default());
            let score = score * kind.freshness(self.hub.now() - received);
            Ok(Hit { kind, place, line, title, excerpt, hash, from, score })
        })?;
        Ok(found.pop())
    }

    /// Whether the caller may find this hit. An agent finds only what could also reach its prompt.
    fn is_heeded(&self, hit: &Hit) -> Result<bool> {
        let Self { hub, query, .. } = *self;
        let (Some(outsiders), Some(sender)) = (query.agent_hears_outsiders, &hit.from) else {
            return Ok(true);
        };
        if let Some(entry) = &hub.find_entry(hit.hash.as_deref())? {
            return Ok(is_heard(hub, entry, outsiders)? && !query.rivals.show_in(hub, entry)?);
        }
        if hit.kind == Kind::Checkin {
            return Ok(!query.rivals.made(hub, &hit.place)?);
        }
        if outsiders {
            return Ok(true);
        }
        let arrival = hit.hash.as_ref().map(|hash| hub.arrival(hash)).transpose()?.flatten();
        let ranks = hub.ranks()?;
        Ok(arrival.is_some_and(|arrival| ranks.of(sender, &arrival) >= Rank::Developer))
    }

    fn described(&self, (row, mut hit): Ranked) -> Result<Hit> {
        let Some(id) = row else { return Ok(hit) };
        let texts = "SELECT c0, c1 FROM words_content WHERE id = ?1";
        let texts = self.index.rows(texts, [id], |row| row.try_into())?.pop();
        let (title, body): (String, String) = texts.unwrap_or_default();
        let (lines_before, excerpt) = words::excerpt(&body, &self.terms, EXCERPT_BYTES);
        hit.line = hit.line.map(|first| first + lines_before as u32);
        hit.excerpt = one_line(excerpt);
        let is_guarded = self.query.agent_hears_outsiders == Some(false);
        hit.title = one_line(&match hit.kind {
            Kind::Wiki | Kind::Memory | Kind::Checkin | Kind::File => title,
            // An outsider's title reaches an agent only once a launch has accepted it.
            _ if is_guarded && self.hub.is_unaccepted(&hit.place)? => String::new(),
            _ => self.hub.find_record(&hit.place)?.map_or(title, |it| it.title),
        });
        Ok(hit)
    }
}

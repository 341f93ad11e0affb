//! Turns a list of cards into an artifact.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::cards::{self, Card};
use super::{
    Artifact, Attachment, Checkin, Control, File, ForumPost, Mode, Tag, TagKind, TechNote,
    TicketChange, WikiPage,
};
use crate::encoding::unescape;
use crate::hashes::is_hash;

pub(super) fn artifact(bytes: &[u8]) -> Option<Artifact> {
    let cards = Cards(cards::split(bytes)?);
    let repeated = |pair: &[Card]| pair[0].letter == pair[1].letter;
    if cards.0.windows(2).any(|pair| repeated(pair) && !b"FJQT".contains(&pair[0].letter)) {
        return None;
    }
    let date = timestamp(cards.first(b'D')?)?;
    let user = cards.text(b'U').filter(|user| !user.is_empty());
    let user = user.unwrap_or_else(|| "anonymous".into());
    let mimetype = cards.text(b'N');
    let parents = cards.first(b'P').unwrap_or_default().split_terminator(' ');
    let parents: Vec<String> = parents.map(hash).collect::<Option<_>>()?;
    let parent = parents.first().cloned();
    let text = cards.first(b'W').map(str::to_owned);

    Some(if cards.fit("DJKU", "JKU") {
        let ticket = hash(cards.first(b'K')?).filter(|ticket| ticket.len() == 40)?;
        let fields = cards.all(b'J').map(|field| field.split_once(' ').unwrap_or((field, "")));
        let fields = fields.map(|(name, value)| (name.to_owned(), unescape(value))).collect();
        Artifact::Ticket(TicketChange { ticket, date, user, fields })
    } else if cards.fit("DTU", "TU") {
        Artifact::Control(Control { date, user, tags: cards.tags()? })
    } else if cards.fit("CDLNPUW", "LUW") {
        let name = cards.text(b'L')?;
        Artifact::Wiki(WikiPage { name, date, user, parent, mimetype, text: text? })
    } else if cards.fit("DGHINPUW", "UW") {
        let (root, title, reply_to) = (cards.hash(b'G')?, cards.text(b'H'), cards.hash(b'I')?);
        let (edit_of, text) = (parent, text?);
        Artifact::Forum(ForumPost { date, user, root, title, reply_to, edit_of, mimetype, text })
    } else if cards.fit("CDENPTUW", "EW") {
        let (at, id) = cards.first(b'E')?.split_once(' ')?;
        let (at, id, comment) = (timestamp(at)?, hash(id)?, cards.text(b'C').unwrap_or_default());
        Artifact::TechNote(TechNote { id, comment, at, date, user, mimetype, text: text? })
    } else if cards.fit("ACDNU", "A") {
        let mut words = cards.first(b'A')?.split(' ');
        let (name, target) = (unescape(words.next()?), unescape(words.next()?));
        let (file, comment) = (optional_hash(words.next())?, cards.text(b'C'));
        Artifact::Attachment(Attachment { name, target, file, comment, date, user })
    } else if cards.fit("BCDFNPQRTU", "") {
        let comment = cards.text(b'C').unwrap_or_default();
        let (tags, baseline) = (cards.tags()?, cards.hash(b'B')?);
        let checkin =
            Checkin { comment, date, user, parents, tags, baseline, ..Checkin::default() };
        Artifact::Checkin(with_files(checkin, &cards)?)
    } else {
        return None;
    })
}

fn with_files(mut checkin: Checkin, cards: &Cards) -> Option<Checkin> {
    let mut files = Vec::new();
    for card in cards.all(b'F') {
        let mut words = card.split(' ');
        let name = path(words.next()?)?;
        let hash = match words.next() {
            None if checkin.baseline.is_some() => String::new(),
            word => hash(word?)?,
        };
        let mode = match words.next() {
            Some(letters) if letters.contains('x') => Mode::Executable,
            Some(letters) if letters.contains('l') => Mode::Link,
            _ => Mode::Plain,
        };
        if let Some(old) = words.next() {
            checkin.renames.insert(name.clone(), path(old)?);
        }
        files.push((name, File { hash, mode }));
    }
    let in_order = files.is_sorted_by(|a, b| a.0 < b.0);
    in_order.then(|| Checkin { files: BTreeMap::from_iter(files), ..checkin })
}

struct Cards<'a>(Vec<Card<'a>>);

impl Cards<'_> {
    fn fit(&self, allowed: &str, required: &str) -> bool {
        self.0.iter().all(|card| allowed.as_bytes().contains(&card.letter))
            && required.bytes().all(|letter| self.first(letter).is_some())
    }

    fn all(&self, letter: u8) -> impl Iterator<Item = &str> {
        let from = self.0.partition_point(|card| card.letter < letter);
        self.0[from..].iter().take_while(move |card| card.letter == letter).map(|card| &*card.rest)
    }

    fn first(&self, letter: u8) -> Option<&str> {
        self.all(letter).next()
    }

    fn text(&self, letter: u8) -> Option<String> {
        self.first(letter).map(unescape)
    }

    fn hash(&self, letter: u8) -> Option<Option<String>> {
        optional_hash(self.first(letter))
    }

    fn tags(&self) -> Option<Vec<Tag>> {
        self.all(b'T').map(tag).collect()
    }
}

fn tag(card: &str) -> Option<Tag> {
    let mut words = card.split(' ');
    let signed = unescape(words.next()?);
    let kinds = [TagKind::Add, TagKind::Cancel, TagKind::Propagate];
    let kind = kinds.into_iter().find(|kind| signed.starts_with(kind.sign()))?;
    let target = optional_hash(Some(words.next()?).filter(|&target| target != "*"))?;
    Some(Tag { kind, name: signed[1..].to_owned(), target, value: words.next().map(unescape) })
}

/// Accepts a path only if it cannot lead out of a tree.
fn path(word: &str) -> Option<String> {
    Some(unescape(word)).filter(|path| !path.split('/').any(|part| matches!(part, "" | "." | "..")))
}

fn hash(word: &str) -> Option<String> {
    Some(word.to_ascii_lowercase()).filter(|word| is_hash(word))
}

/// Reads a hash that may be left out. The outer `None` means that the word is there but is not a
/// hash.
fn optional_hash(word: Option<&str>) -> Option<Option<String>> {
    word.map_or(Some(None), |word| hash(word).map(Some))
}

fn timestamp(word: &str) -> Option<Timestamp> {
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(word.parse().ok()?).ok();
    word.parse().ok().or_else(in_utc)
}

//! The text of git's commits and tags.

use std::sync::LazyLock;

use jiff::Timestamp;
use ocx2_fossil::Checkin;
use ocx2_protocol::text::summary;
use regex_lite::Regex;

use super::objects::{Kind, Store};
use crate::base::error::Result;

/// The trailer by which `fossil git export` also names a commit's check-in.
pub(super) const ORIGIN_TRAILER: &str = "FossilOrigin-Name";

/// What a forge or `import` acts on in a commit's message. Each pattern has two groups, and a space
/// between those leaves plain text.
static ORDERS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    let issue = r"(#|\bgh-|/issues/|/pull/)(\d)";
    let mention = r"(\B@)(\w)";
    let no_checks = r"(\[)((?:skip|no)[ _-]\w+]|\w+[ _-]skip])";
    let trailer = r"(fossilorigin-name|ocx2-record|-by)(:)";
    [issue, mention, no_checks, trailer]
        .map(|pattern| Regex::new(&format!("(?i){pattern}")).expect("the pattern is valid"))
});

/// Words for a commit's message, where "Fixes #12" would close an issue on the forge.
pub(crate) fn inert(text: &str) -> String {
    ORDERS.iter().fold(text.into(), |text, order| order.replace_all(&text, "$1 $2").into_owned())
}

/// A record's title as the subject of a commit or a pull request. An agent, or a stranger on the
/// forge, may have written it.
pub(crate) fn subject(title: &str) -> String {
    inert(&summary(title))
}

#[derive(Default)]
pub(crate) struct Commit {
    pub tree: String,
    pub parents: Vec<String>,
    /// `Name <address>`.
    pub author: String,
    pub committed: Timestamp,
    pub message: String,
}

/// The values of one header of a commit or a tag.
pub(super) fn headers<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = text.split('\n').take_while(|line| !line.is_empty());
    lines.filter_map(move |line| line.strip_prefix(name)?.strip_prefix(' '))
}

impl Commit {
    pub(crate) fn read(store: &mut Store, id: &str) -> Result<Self> {
        Ok(Self::parse(&store.read(Kind::Commit, id)?))
    }

    pub(crate) fn parse(bytes: &[u8]) -> Self {
        // Text that is not UTF-8 is nearly always Latin-1. The exact bytes are kept elsewhere.
        let latin = |_| bytes.iter().copied().map(char::from).collect();
        let text: String = str::from_utf8(bytes).map_or_else(latin, String::from);
        let text = text.replace('\0', "");
        let first = |name| headers(&text, name).next().unwrap_or_default();
        let seconds = first("committer")
            .rsplit('>')
            .next()
            .and_then(|rest| rest.split_whitespace().next()?.parse::<u32>().ok());
        Self {
            tree: first("tree").into(),
            parents: headers(&text, "parent").map(String::from).collect(),
            author: first("author").split_inclusive('>').next().unwrap_or_default().trim().into(),
            committed: Timestamp::from_second(seconds.unwrap_or(0).into()).unwrap_or_default(),
            message: text.split_once("\n\n").unwrap_or_default().1.trim().into(),
        }
    }

    /// The commit for a check-in that did not come from git. It depends on the check-in's own
    /// bytes alone, so every copy of the hub gives the same hash: never change what it writes.
    pub(crate) fn of(hash: &str, checkin: &Checkin, tree: String, parents: Vec<String>) -> Self {
        let entities = [("&lt;", "<"), ("&#91;", "[")];
        let comment = checkin.comment.replace("\r\n", "\n");
        let comment = entities.iter().fold(comment, |text, (from, to)| text.replace(from, to));
        let (subject, body) = comment.trim().split_once('\n').unwrap_or((comment.trim(), ""));
        let trailer = format!("{ORIGIN_TRAILER}: {hash}");
        let parts = [subject.trim(), body.trim(), &trailer];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        let author = identity(&checkin.user);
        Self { tree, parents, author, committed: checkin.date, message: parts.join("\n\n") }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let Self { tree, parents, author, committed, message } = self;
        let parents: String = parents.iter().map(|id| format!("parent {id}\n")).collect();
        let stamp = format!("{author} {} +0000", committed.as_second().max(0));
        format!("tree {tree}\n{parents}author {stamp}\ncommitter {stamp}\n\n{message}\n").into()
    }
}

/// A Fossil user as git names people. A login has no address that could not later change.
pub(super) fn identity(user: &str) -> String {
    let plain = |text: &str| text.replace(|it: char| it.is_control() || "<>".contains(it), "");
    let (name, address) = match user.split_once('<') {
        Some((name, address)) => (plain(name), plain(address)),
        None if user.contains('@') => (plain(user), plain(user)),
        None => (plain(user), format!("{}@fossil.invalid", plain(user).replace(' ', "."))),
    };
    let name = Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or("anonymous");
    format!("{name} <{}>", address.trim())
}

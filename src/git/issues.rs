//! The output of `gh issue list --json` as tickets.
//!
//! Anyone may have written an issue, and it is posted under the importer's login. So its text is
//! escaped, and each entry ends in a message of ours: none is ever an order, or starts a turn.

use std::collections::BTreeMap;

use ocx2_protocol::fold::Rank;
use ocx2_protocol::upstream::IssueMark as Mark;
use ocx2_protocol::{escape, message};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::hub::Hub;
use crate::hub::push::Push;

const FIELDS: &str = "number,title,body,state,url,author,labels,comments";
const TEXT_CHARACTERS: usize = 100_000;
/// The tracker's client gives this many comments of an issue, and by default `LISTED` issues.
const LISTED_COMMENTS: usize = 100;
const LISTED: usize = 30;
const PUSH_ENTRIES: usize = 500;
/// The words that trackers have for an issue that needs work, and for one that does not.
const OPEN: &str = "open, opened, reopened, new, active, todo, in progress, on hold";
const CLOSED: &str =
    "closed, resolved, done, fixed, completed, merged, wontfix, invalid, duplicate";

#[derive(Deserialize)]
struct Issue {
    number: Option<u64>,
    title: String,
    body: Option<String>,
    state: Option<String>,
    url: Option<String>,
    author: Option<Named>,
    labels: Option<Vec<Named>>,
    comments: Option<Vec<Comment>>,
}

#[derive(Deserialize)]
struct Comment {
    id: Option<String>,
    body: Option<String>,
    author: Option<Named>,
}

#[derive(Deserialize)]
struct Named {
    login: Option<String>,
    name: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Tickets {
    /// The tickets that were made.
    pub created: Vec<String>,
    /// Those that gained a comment, or whose issue had changed.
    pub updated: Vec<String>,
    pub unchanged: usize,
    /// Signs that the list was cut short before it came here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What stands for a title or a text in an entry's mark.
pub(crate) fn digest(text: &str) -> String {
    ocx2_fossil::hash(text.trim().replace("\r\n", "\n").as_bytes())[..16].into()
}

/// What someone wrote on a forge, as Markdown that is safe to post, with at most `most` characters.
pub(crate) fn quoted(text: &str, most: usize) -> String {
    let text = text.replace("\r\n", "\n");
    let (kept, cut) = match text.char_indices().nth(most) {
        Some((end, _)) => (&text[..end], "\n\n(cut short)"),
        None => (&*text, ""),
    };
    escape::markdown(&format!("{kept}{cut}"))
}

impl Named {
    fn shown(&self) -> String {
        escape::code(self.login.as_ref().or(self.name.as_ref()).map_or("unknown", |it| it))
    }
}

impl Issue {
    fn number(&self) -> Option<u64> {
        self.number.or_else(|| self.url.as_ref()?.rsplit('/').next()?.parse().ok())
    }

    /// Whether the issue is closed, or `None` if it has no state. A state that could mean either is
    /// an error.
    fn is_closed(&self) -> Result<Option<bool>> {
        let state = self.state.as_deref().unwrap_or_default().trim();
        let word = state.to_lowercase().replace(['_', '-'], " ");
        let is_among = |words: &str| words.split(", ").any(|it| it == word);
        if is_among(OPEN) || is_among(CLOSED) || state.is_empty() {
            return Ok((!state.is_empty()).then(|| is_among(CLOSED)));
        }
        let (number, state) = (self.number().unwrap_or_default(), escape::printable(state));
        let message = format!("issue {number} has the unknown state `{state}`");
        Err(Error::bad_input(message, "change that state to `open` or `closed`"))
    }

    /// Its URL without the number.
    fn tracker(&self) -> Option<String> {
        Some(self.url.as_ref()?.rsplit_once('/')?.0.to_lowercase())
    }

    /// Whether `marks` tell only of other URLs than its own.
    fn is_elsewhere(&self, marks: &[Mark]) -> bool {
        let known = Vec::from_iter(marks.iter().filter_map(|mark| mark.url.as_ref()));
        let is_other = |url: &String| known.iter().all(|it| !it.eq_ignore_ascii_case(url));
        !known.is_empty() && self.url.as_ref().is_some_and(is_other)
    }

    /// Whether `marks` tell of one of its comments, or of its title and description.
    fn resembles(&self, marks: &[Mark]) -> bool {
        let (title, body) = (Some(digest(&self.title)), self.body.as_deref().map(digest));
        let mut ids = self.comments.iter().flatten().filter(|it| it.id.is_some());
        ids.any(|comment| marks.iter().any(|mark| mark.comment == comment.id))
            || (marks.iter().any(|mark| mark.title == title)
                && (body.is_none() || marks.iter().any(|mark| mark.body == body)))
    }

    /// Its ticket, named by its number; by its URL if another tracker's issue has that number.
    fn ticket(&self, hub: &Hub, number: u64, renamed: &[String]) -> Result<(String, Vec<Mark>)> {
        let (ticket, marks) = ticket_named(hub, &number.to_string())?;
        let Some(url) = self.url.as_ref().filter(|_| self.is_elsewhere(&marks)) else {
            return Ok((ticket, marks));
        };
        let own = ticket_named(hub, url)?;
        let has_moved = own.1.is_empty() && self.tracker().is_some_and(|it| renamed.contains(&it));
        Ok(if has_moved { (ticket, marks) } else { own })
    }

    /// Adds what `marks`, the latest first, do not yet tell of. Changes made on the hub stay.
    fn write(&self, hub: &Hub, push: &mut Push, ticket: &str, marks: &[Mark]) -> Result<()> {
        let number = self.number().unwrap_or_default();
        let plain = Mark { number, url: self.url.clone(), ..Mark::default() };
        let last =
            |field: fn(&Mark) -> &Option<String>| marks.iter().find_map(|it| field(it).clone());
        // The title is in every prompt, and whoever opened the issue can change it at any time.
        let has_agent = !hub.units_on(ticket)?.is_empty();
        let title = Some(digest(&self.title)).filter(|_| !has_agent);
        let closed = self.is_closed()?.or(marks.is_empty().then_some(false));
        let changes = Mark {
            title: if_new(title, last(|it| &it.title)),
            body: if_new(self.body.as_deref().map(digest), last(|it| &it.body)),
            closed: if_new(closed, marks.iter().find_map(|it| it.closed)),
            ..plain.clone()
        };
        let title = escape::printable(&self.title).replace('\n', " ");
        let mut fields = Vec::new();
        fields.extend(marks.is_empty().then_some(("type", "Feature_Request")));
        fields.extend(changes.title.as_ref().map(|_| ("title", title.trim())));
        fields.extend(changes.closed.map(|it| ("status", if it { "Closed" } else { "Open" })));
        if !fields.is_empty() || changes.body.is_some() || self.is_elsewhere(marks) {
            let body = self.body.as_deref().filter(|_| changes.body.is_some()).unwrap_or_default();
            let text = format!(
                "{}\n\n{}",
                self.heading(number, marks.is_empty()),
                quoted(body, TEXT_CHARACTERS)
            );
            push.change_ticket(ticket, &fields, &message::entry(text.trim_end(), &changes))?;
        }
        for comment in self.comments.iter().flatten() {
            let body = comment.body.as_deref().unwrap_or_default();
            let id = Some(comment.id.clone().unwrap_or_else(|| digest(body)));
            if marks.iter().all(|mark| mark.comment != id) {
                let author = comment.author.as_ref().map_or("Someone".into(), Named::shown);
                let text =
                    format!("{author} wrote on the issue:\n\n{}", quoted(body, TEXT_CHARACTERS));
                let text = message::entry(&text, &Mark { comment: id, ..plain.clone() });
                push.change_ticket(ticket, &[], &text)?;
            }
        }
        Ok(())
    }

    fn heading(&self, number: u64, is_new: bool) -> String {
        if !is_new {
            return format!("Issue {number} has changed.");
        }
        let author = self.author.iter().map(|it| format!(" by {}", it.shown()));
        let url = self.url.iter().map(|url| format!(", at {}", escape::code(url)));
        let labels = self.labels.iter().flatten().map(|it| format!(", labelled {}", it.shown()));
        format!("Issue {number}{}.", author.chain(url).chain(labels).collect::<String>())
    }
}

fn if_new<T: PartialEq>(now: Option<T>, before: Option<T>) -> Option<T> {
    if now == before { None } else { now }
}

fn ticket_named(hub: &Hub, name: &str) -> Result<(String, Vec<Mark>)> {
    let project = hub.repo.project_code()?;
    let ticket = ocx2_fossil::hash(format!("{project} issue {name}").as_bytes())[..40].to_owned();
    let marks = hub.messages(&ticket, "issue", Rank::Retired)?;
    Ok((ticket, marks))
}

/// The trackers that the hub knows under another name: of their issues whose numbers are taken,
/// at least half resemble the ticket of that number.
fn renamed(hub: &Hub, issues: &[(u64, &Issue)]) -> Result<Vec<String>> {
    let mut votes: BTreeMap<String, i64> = BTreeMap::new();
    for (number, issue) in issues {
        let marks = ticket_named(hub, &number.to_string())?.1;
        if let Some(tracker) = issue.tracker().filter(|_| issue.is_elsewhere(&marks)) {
            *votes.entry(tracker).or_default() += if issue.resembles(&marks) { 1 } else { -1 };
        }
    }
    Ok(votes.into_iter().filter(|it| it.1 >= 0).map(|it| it.0).collect())
}

/// Warnings that the list may be cut short. The client stops at its limits without saying so, so a
/// list of just such a length is suspect.
fn signs_of_a_cut(issues: &[(u64, &Issue)]) -> Vec<String> {
    let cure = "`ocx2 import --issues FORGE:HOST/OWNER/NAME` reads every page.";
    let is_full = |issue: &Issue| issue.comments.iter().flatten().count() == LISTED_COMMENTS;
    let full = issues.iter().filter(|it| is_full(it.1));
    let mut signs: Vec<_> = full
        .map(|it| format!("Issue {} has exactly {LISTED_COMMENTS} comments, so later ones may be missing. {cure}", it.0))
        .collect();
    let count = issues.len();
    if count == LISTED || (count > 0 && count.is_multiple_of(50)) {
        signs.push(format!(
            "The list has exactly {count} issues, so `--limit` may have cut it short. {cure}"
        ));
    }
    signs
}

/// An issue's number, and the ticket that it has or would get.
pub(crate) fn ticket_of(hub: &Hub, issue: &serde_json::Value) -> Result<(u64, String)> {
    let issue: Issue = files::parse_json(&issue.to_string())?;
    let number = issue.number().unwrap_or_default();
    Ok((number, issue.ticket(hub, number, &renamed(hub, &[(number, &issue)])?)?.0))
}

pub(crate) fn import(hub: &Hub, user: &str, text: &str) -> Result<Tickets> {
    let mistake = |why: String| {
        let hint = format!("give the output of `gh issue list --json {FIELDS}`");
        Error::bad_input(format!("this is not a list of issues: {why}"), hint)
    };
    let issues: Vec<Issue> = files::parse_json(text).map_err(|error| mistake(error.message))?;
    let mut numbered = Vec::new();
    for (place, issue) in issues.iter().enumerate() {
        let number = issue.number().ok_or_else(|| mistake(format!("[{place}] has no `number`")))?;
        issue.is_closed()?;
        numbered.push((number, issue));
    }
    numbered.sort_by_key(|(number, issue)| (*number, &issue.url));
    numbered.dedup_by_key(|(number, issue)| (*number, &issue.url));

    let _one_import = files::lock(&hub.folder.join("issues.lock"))?;
    hub.refresh()?;
    let (mut tickets, mut push, mut last) = (Tickets::default(), Push::from(user), None);
    tickets.warnings = signs_of_a_cut(&numbered);
    let renamed = renamed(hub, &numbered)?;
    for (number, issue) in numbered {
        // Two trackers' issues of one number are told apart by what the hub has of the first.
        if last.replace(number) == Some(number) || push.artifacts().len() >= PUSH_ENTRIES {
            hub.send(&std::mem::replace(&mut push, Push::from(user)))?;
        }
        let ((ticket, marks), before) =
            (issue.ticket(hub, number, &renamed)?, push.artifacts().len());
        hub.follow_fields(&mut push, &ticket)?;
        issue.write(hub, &mut push, &ticket, &marks)?;
        if marks.is_empty() {
            tickets.created.push(ticket);
        } else if push.artifacts().len() > before {
            tickets.updated.push(ticket);
        } else {
            tickets.unchanged += 1;
        }
    }
    if !push.artifacts().is_empty() {
        hub.send(&push)?;
    }
    Ok(tickets)
}

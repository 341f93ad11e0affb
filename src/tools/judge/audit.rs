//! The tool `audit`, which gives a verdict on a check-in.

use ocx2_fossil::{Tag, TagKind};
use ocx2_protocol::signal::{Landing, Signal};
use ocx2_protocol::text::summary;
use ocx2_protocol::{COMMENT_CHARACTERS, VERDICT_TAG, escape};
use serde_json::json;

use crate::change::comments::{Comment, Note};
use crate::hub::push::Push;
use crate::review::candidate::Candidate;
use crate::review::lander::start_lander;
use crate::session::asked;
use crate::tools::common::arguments::{POST_THE_REST, checked_note};
use crate::tools::common::names;
use crate::tools::common::prelude::*;

/// Gives your verdict on one check-in. A `fail` starts its agent's next turn, with your note.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Audit {
    /// A hash prefix, a branch for its tip, or a record for its newest check-in.
    pub checkin: String,
    /// `pass` or `fail`, or `withdraw` to take your pass back.
    pub verdict: String,
    /// Your reasons. A `fail` needs them.
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub note: String,
    /// `PATH:LINE: TEXT` or `PATH:FIRST-LAST: TEXT`. The agent gets each with those lines.
    #[serde(default)]
    pub comment: Vec<String>,
    /// After a `pass`, put it in line to land.
    #[serde(default)]
    pub land: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Audited {
    pub checkin: String,
    pub verdict: String,
    pub note: String,
    /// Who gave it.
    pub login: String,
    /// The artifact that holds it.
    pub tag: String,
    /// The record that the check-in answers.
    pub record: Option<String>,
    /// The comments on lines, each with its code.
    pub comments: Vec<Comment>,
    /// A sentence that says so, if the check-in has landed or been replaced.
    pub notice: Option<String>,
    /// What came of `land`.
    pub landing: Option<String>,
    /// For a `fail` on what has landed: the words that say so, and how to take it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landed: Option<String>,
}

impl Audit {
    fn passed(&self) -> Result<bool> {
        let bad = |message: String, hint: &str| Err(Error::bad_input(message, hint));
        checked_note(&self.note)?;
        if self.comment.concat().chars().count() > COMMENT_CHARACTERS {
            let message = format!("the comments are longer than {COMMENT_CHARACTERS} characters");
            return bad(message, POST_THE_REST);
        }
        match &*self.verdict.trim().to_lowercase() {
            "pass" => Ok(true),
            "fail" if self.land => bad("a `fail` lands nothing".into(), "leave `--land` out"),
            "fail" if self.note.trim().is_empty() && self.comment.concat().trim().is_empty() => {
                bad("a `fail` needs a note".into(), "say what must change")
            }
            "fail" => Ok(false),
            other => bad(format!("`{other}` is not a verdict"), "give `pass` or `fail`"),
        }
    }

    /// The note with the comments at its end, as the tag holds it, and taken apart.
    fn whole_note(&self, hub: &Hub, checkin: &str) -> Result<(String, Note)> {
        let comments = escape::printable(self.comment.join("\n").trim());
        let comments = hub.node.redactor(Vec::new())?.text(&comments);
        let read = Note::read(hub, checkin, &comments)?;
        let hint = "write `PATH:LINE: TEXT`, with a path and a line that `ocx2 diff CHECKIN` shows";
        if read.comments.is_empty() && !comments.is_empty() {
            let (first, name) = (summary(&comments), short(checkin));
            return Err(Error::bad_input(format!("`{first}` names no line of {name}"), hint));
        }
        // What was removed from a file's end stands one past its last line.
        for Comment { path, first, length, .. } in &read.comments {
            if let Some(length) = length.filter(|length| *first > length + 1) {
                let message = format!("`{path}` has no line {first}: its last is {length}");
                return Err(Error::bad_input(message, hint));
            }
        }
        let whole = format!("{}\n\n{comments}", checked_note(&self.note)?).trim().to_owned();
        Note::read(hub, checkin, &whole).map(|read| (whole, read))
    }
}

/// What a verdict's giver should know if the check-in is no longer the one that waits.
fn notice_of(hub: &Hub, checkin: &str) -> Result<Option<String>> {
    let (candidate, name) = (Candidate::new(hub, checkin.into(), None)?, short(checkin));
    let into = &candidate.into;
    let is_on_target = hub.repo.branch_of(checkin)?.as_ref() == Some(into);
    if is_on_target || hub.repo.leads_on_to(checkin, into)? {
        return Ok(Some(format!(
            "{name} has already landed in `{into}`. This is kept, and changes nothing there."
        )));
    }
    let Some(later) = candidate.later(hub)? else { return Ok(None) };
    let later = short(&later);
    Ok(Some(format!(
        "{name} has been replaced by {later}, which needs its own verdict. This one is kept."
    )))
}

/// Cancels the caller's tag, as `fossil tag cancel` does.
fn withdraw(hub: &Hub, login: String, checkin: String) -> Result<Audited> {
    let tags = hub.result_tags(&checkin)?;
    if !tags.iter().any(|it| it.is_verdict() && it.passed && it.sender == login) {
        let message = format!("`{login}` has no pass on {}", short(&checkin));
        return Err(Error::bad_input(message, "to lift a `fail`, give a `pass`"));
    }
    let (mut push, target) = (Push::from(&login), Some(checkin.clone()));
    let tags = vec![Tag { kind: TagKind::Cancel, name: VERDICT_TAG.into(), target, value: None }];
    let tag = push.tags(tags)?;
    hub.send(&push)?;
    let (record, notice) = (hub.maker(&checkin)?.map(|it| it.0), notice_of(hub, &checkin)?);
    let (verdict, (note, comments, landing, landed)) = ("withdraw".into(), Default::default());
    Ok(Audited { checkin, verdict, note, login, tag, record, comments, notice, landing, landed })
}

/// Says how to revert a check-in. `None` unless it has landed and is still in its branch.
fn offer_to_revert(hub: &Hub, record: &str, checkin: &str) -> Result<Option<String>> {
    let is_about = |it: &Landing| it.checkin == checkin || it.landed.as_deref() == Some(checkin);
    let mut landings = hub.landings_on(record)?.into_iter();
    let last = landings.rfind(|it| it.landed.is_some() && is_about(it));
    Ok(last.filter(|it| it.reverts.is_none()).map(|_| {
        format!(
            "It has already landed, and a verdict does not take it out. `ocx2 revert {} NOTE` does.",
            short(checkin)
        )
    }))
}

impl Tool for Audit {
    const SPEC: Spec = Spec::new("audit", HelpGroup::Judge, Need::CheckIn, Effect::Writes)
        .everywhere()
        .everyday()
        .words(&["checkin", "verdict", "note"])
        .on_first_page();
    type Output = Audited;

    fn run(self, call: &Call) -> Result<Audited> {
        let (hub, login) = (call.hub()?, call.user()?);
        if self.verdict.trim().eq_ignore_ascii_case("withdraw") {
            return withdraw(hub, login, names::checkin(call, &self.checkin)?);
        }
        let (passed, checkin) = (self.passed()?, names::checkin(call, &self.checkin)?);
        if hub.is_author(&login, &checkin)? {
            return Err(Error::refused(
                format!("`{login}` is the author of {}, and may not judge it", short(&checkin)),
                "ask another login that may check in",
            ));
        }
        let verdict = if passed { "pass" } else { "fail" };
        let ((note, read), notice) = (self.whole_note(hub, &checkin)?, notice_of(hub, &checkin)?);
        let mut push = Push::from(&login);
        let value = format!("{verdict}: {note}");
        let tag = hub.signed_tag(&mut push, &checkin, VERDICT_TAG, value.trim_end())?;
        let record = hub.maker(&checkin)?.map(|(record, _)| hub.record(&record)).transpose()?;
        let landed = match record.as_ref().filter(|_| !passed) {
            Some(record) => offer_to_revert(hub, &record.hash, &checkin)?,
            None => None,
        };
        let notice = landed.clone().or(notice);
        if let Some(record) = &record {
            let text = format!(
                "Verdict on {}: {verdict}.{}\n\n{}",
                escape::link(&checkin),
                notice.as_ref().map(|it| format!(" {it}")).unwrap_or_default(),
                escape::markdown(&read.with_code())
            );
            let said = Signal::Verdict { checkin: checkin.clone(), passed, tag: tag.clone() };
            hub.signed_entry(&mut push, record, text.trim_end(), &said)?;
        }
        hub.send(&push)?;
        if !hub.result_tags(&checkin)?.iter().any(|result| result.hash == tag) {
            let why = hub.discounted(&checkin)?.join("; ");
            let message = format!("the hub has the verdict, but does not count it: {why}");
            return Err(Error::refused(message, "check this host's clock and your login"));
        }
        let record = record.map(|record| record.hash);
        asked::nudge(hub, record.as_deref().unwrap_or_default())?;
        let mut landing = None;
        if self.land && notice.is_none() {
            let answer = call.tool("land", json!({"checkin": checkin, "background": true}));
            let held_up = |error: Error| Error {
                message: format!("your pass is given, but it cannot land yet: {}", error.message),
                ..error
            };
            landing = answer.map_err(held_up)?.text;
        }
        start_lander(hub)?;
        let (verdict, comments) = (verdict.into(), read.comments);
        Ok(Audited {
            checkin,
            verdict,
            note,
            login,
            tag,
            record,
            comments,
            notice,
            landing,
            landed,
        })
    }

    fn show(it: &Audited) -> Option<String> {
        let said = format!("`{}` on {}, by `{}`.", it.verdict, short(&it.checkin), it.login);
        let comments = Note { text: String::new(), comments: it.comments.clone() }.with_code();
        let parts = [said, it.notice.clone().or(it.landing.clone()).unwrap_or_default(), comments];
        Some(Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join("\n"))
    }
}

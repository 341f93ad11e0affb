use ocx2_protocol::signal::{Landing, Signal};
use ocx2_protocol::{NOTE_CHARACTERS, VERDICT_TAG, escape, short};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::review::lander::start_lander;
use crate::session::asked;
use crate::tools::common::call::Call;
use crate::tools::common::names;
use crate::tools::common::row::{Effect, HelpGroup, Need, Spec, Tool};

/// Gives your verdict on one check-in. A `fail` starts its agent's next turn, with your note.
#[derive(Deserialize, JsonSchema)]
pub struct Audit {
    /// A hash prefix, a branch for its tip, or a record for its newest check-in.
    pub checkin: String,
    /// `pass` or `fail`.
    pub verdict: String,
    /// Your reasons. A `fail` needs them.
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub note: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Audited {
    pub checkin: String,
    pub verdict: String,
    pub note: String,
    /// Who gave it.
    pub login: String,
    /// The artifact that holds it.
    pub tag: String,
    /// The record that the check-in answers.
    pub record: Option<String>,
    /// For a `fail` on what has landed: the words that say so, and how to take it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landed: Option<String>,
}

impl Audit {
    fn passed(&self) -> Result<bool> {
        let bad = |message: String, hint: &str| Err(Error::bad_input(message, hint));
        match &*self.verdict.trim().to_lowercase() {
            _ if self.note.chars().count() > NOTE_CHARACTERS => bad(
                format!("the note is longer than {NOTE_CHARACTERS} characters"),
                "put the rest on the record with `ocx2 post RECORD TEXT`",
            ),
            "pass" => Ok(true),
            "fail" if self.note.trim().is_empty() => {
                bad("a `fail` needs a note".into(), "say what must change")
            }
            "fail" => Ok(false),
            other => bad(format!("`{other}` is no verdict"), "give `pass` or `fail`"),
        }
    }
}

/// `None` unless the check-in has landed and is still in its branch.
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
        let (hub, login, passed) = (call.hub()?, call.user()?, self.passed()?);
        let checkin = names::checkin(call, &self.checkin)?;
        if hub.is_author(&login, &checkin)? {
            return Err(Error::refused(
                format!("`{login}` is the author of {}, and may not judge it", short(&checkin)),
                "ask another login that may check in",
            ));
        }
        let (verdict, note) =
            (if passed { "pass" } else { "fail" }, escape::printable(self.note.trim()));
        let mut push = Push::from(&login);
        let tag = hub.signed_tag(
            &mut push,
            &checkin,
            VERDICT_TAG,
            format!("{verdict}: {note}").trim_end(),
        )?;
        let record = hub.maker(&checkin)?.map(|(record, _)| hub.record(&record)).transpose()?;
        let landed = match record.as_ref().filter(|_| !passed) {
            Some(record) => offer_to_revert(hub, &record.hash, &checkin)?,
            None => None,
        };
        if let Some(record) = &record {
            let text = format!(
                "Verdict on [{0}]({0}): {verdict}.{2}\n\n{1}",
                short(&checkin),
                escape::markdown(&note),
                landed.as_ref().map(|it| format!(" {it}")).unwrap_or_default()
            );
            let said = Signal::Verdict { checkin: checkin.clone(), passed, tag: tag.clone() };
            hub.signed_entry(&mut push, record, text.trim_end(), &said)?;
        }
        hub.send(&push)?;
        if !hub.marks(&checkin)?.iter().any(|mark| mark.hash == tag) {
            let why = hub.discounted(&checkin)?.join("; ");
            let message = format!("the hub has the verdict, but does not count it: {why}");
            return Err(Error::refused(message, "check this host's clock and your login"));
        }
        let record = record.map(|record| record.hash);
        asked::nudge(hub, record.as_deref().unwrap_or_default())?;
        start_lander(hub)?;
        Ok(Audited { checkin, verdict: verdict.into(), note, login, tag, record, landed })
    }

    fn show(it: &Audited) -> Option<String> {
        let landed = it.landed.as_ref().map(|it| format!("\n{it}")).unwrap_or_default();
        Some(format!("`{}` on {}, by `{}`.{landed}", it.verdict, short(&it.checkin), it.login))
    }
}

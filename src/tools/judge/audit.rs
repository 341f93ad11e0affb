use ocx2_protocol::signal::Signal;
use ocx2_protocol::{NOTE_CHARACTERS, VERDICT_TAG, escape, short};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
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
        if let Some(record) = &record {
            let text = format!(
                "Verdict on [{0}]({0}): {verdict}.\n\n{1}",
                short(&checkin),
                escape::markdown(&note)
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
        Ok(Audited { checkin, verdict: verdict.into(), note, login, tag, record })
    }

    fn show(it: &Audited) -> Option<String> {
        Some(format!("`{}` on {}, by `{}`.", it.verdict, short(&it.checkin), it.login))
    }
}

//! The tool `event`, which notes something that happened in an editor, a shell or a script.

use ocx2_protocol::memory::Event;
use ocx2_protocol::{VERSION, escape, validate};

use crate::base::files;
use crate::context::{events, packet};
use crate::tools::common::arguments::require_words;
use crate::tools::common::prelude::*;
use crate::tools::common::subject::{self, ALL_SURFACES};

const WINDOW_SECONDS: u32 = 300;
const COOLDOWN_SECONDS: u32 = 3_600;
/// The most bytes of an event's text. Of a longer one the end is kept, since that is where a
/// failing command says why.
const TEXT_BYTES: usize = 4_000;

/// Notes a failure, a blocker or a next step on a record, for `context` to show. It starts no turn.
///
/// `failure` stands until `passed`, and `blocker` until an `unblocked` that begins its text.
/// `dismiss` silences the suggestion whose name is the text.
#[derive(Deserialize, JsonSchema)]
pub struct SendEvent {
    /// `focus`, `failure`, `passed`, `blocker`, `unblocked`, `next`, `dismiss`, or your own word.
    pub kind: String,
    /// A path, a test's output, a sentence. The last 4,000 bytes are kept.
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
    /// A hash prefix or a URL. Default, in a sandbox: your own.
    pub record: Option<String>,
    /// Ignore a repeat within this time (default: 300). For `dismiss`: how long it lasts (3600).
    pub seconds: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Sent {
    pub record: String,
    pub entry: String,
    /// It repeats `entry`, so nothing was written.
    coalesced: bool,
}

impl Tool for SendEvent {
    const SPEC: Spec = Spec::new("event", HelpGroup::Ask, Need::Nothing, Effect::Writes)
        .on(ALL_SURFACES)
        .words(&["kind", "text"]);
    type Output = Sent;

    fn run(self, call: &Call) -> Result<Sent> {
        let (hub, user) = (call.hub()?, call.user()?);
        let record = subject::writable_record(call, self.record.as_deref())?;
        let kind = self.kind.trim().to_lowercase();
        if !validate::is_name(&kind) {
            let message = format!("`{kind}` is not a kind of event");
            return Err(Error::bad_input(message, "give one word, such as `focus` or `failure`"));
        }
        let text = subject::cleaned(call, &self.text)?;
        let text =
            text[text.ceil_char_boundary(text.len().saturating_sub(TEXT_BYTES))..].to_owned();
        if ![events::PASSED, events::UNBLOCKED].contains(&&*kind) {
            require_words(&text, "text", "give some, or `-` to read standard input")?;
        }
        let cooldown = (kind == events::DISMISS).then(|| self.seconds.unwrap_or(COOLDOWN_SECONDS));
        let window = if cooldown.is_some() { 0 } else { self.seconds.unwrap_or(WINDOW_SECONDS) };

        // An editor sends its repeats in bursts, from several processes.
        let _one_at_a_time = files::lock(&hub.folder.join("events.lock"))?;
        hub.refresh()?;
        if kind == events::DISMISS && !packet::suggests(hub, &record, &text)? {
            let hint = "`ocx2 context RECORD` shows each after its name";
            return Err(Error::bad_input(
                format!("this record has no suggestion `{text:.80}`"),
                hint,
            ));
        }
        let (recent, since) =
            (events::recent(hub, &record.hash, true)?, hub.now() - i64::from(window));
        let earlier = events::standing(&recent, &kind).into_iter().find(|it| {
            window > 0 && it.received > since && it.sender == user && it.event.text == text
        });
        if let Some(earlier) = earlier {
            return Ok(Sent { record: record.hash, entry: earlier.hash.clone(), coalesced: true });
        }
        let shown = match text.contains('\n') {
            true => format!("\n\n{}", escape::block(&text)),
            false => escape::code(&text),
        };
        let shown = format!("Event, {}: {shown}", escape::literal(&kind));
        let event = Event { v: VERSION, kind, text, seconds: cooldown };
        let entry = hub.say(&user, &record, &shown, &event)?;
        Ok(Sent { record: record.hash, entry, coalesced: false })
    }

    fn show(sent: &Sent) -> Option<String> {
        let done = if sent.coalesced { "Already noted" } else { "Noted" };
        Some(format!("{done} as {}.", short(&sent.entry)))
    }
}

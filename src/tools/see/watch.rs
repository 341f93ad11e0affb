//! The tool `watch`, which prints new entries and agents' output as they come.

use std::io::Write;

use ocx2_protocol::escape::printable;
use serde_json::json;

use crate::hub::link::Role;
use crate::terminal::style;
use crate::tools::common::feed::{Event, Feed, may_watch};
use crate::tools::common::prelude::*;

/// Follows a record or the whole hub: each new entry, and agents' output as it is printed.
///
/// It goes on until it is interrupted. With `--json` it prints one object a line.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Watch {
    /// A hash prefix or a URL. Default: every record.
    pub record: Option<String>,
}

/// Events as lines, each of which says whose it is.
#[derive(Default)]
struct Lines {
    /// The unit whose line has not ended yet.
    open: Option<String>,
}

impl Lines {
    fn heading(&mut self, text: &str) -> String {
        let line_end = self.open.take().map_or("", |_| "\n");
        format!("{line_end}{}\n", style::bold(&printable(text)))
    }

    fn of(&mut self, event: &Event) -> String {
        match event {
            Event::Begin { record, login } => {
                self.heading(&format!("{} {login} is working", short(record)))
            }
            Event::Entry { record, said } => {
                self.heading(&format!("{} {}", short(record), said.heading()))
                    + &printable(&said.body())
            }
            Event::Output { record, login, text } => {
                let (unit, mut out) = (format!("{} {login} |", short(record)), String::new());
                for part in text.split_inclusive('\n') {
                    if self.open.as_ref() != Some(&unit) {
                        out += self.open.as_ref().map_or("", |_| "\n");
                        out += &format!("{} ", style::faint(&unit));
                    }
                    out += part;
                    self.open = Some(unit.clone()).filter(|_| !part.ends_with('\n'));
                }
                out
            }
            Event::End { .. } => String::new(),
        }
    }
}

impl Tool for Watch {
    const SPEC: Spec = Spec::new("watch", HelpGroup::See, Need::Read, Effect::Reads)
        .words(&["record"])
        .on_first_page();
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        let (hub, shown) = (call.hub()?, call.shown(self.record.as_deref())?);
        let (mut feed, mut lines) = (Feed::new(hub, shown, may_watch(call)?)?, Lines::default());
        call.progress(match hub.link.role() {
            Role::Clone => "Watching this clone, which changes when it is pulled. Ctrl-C ends it.",
            _ => "Watching. Ctrl-C ends it.",
        });
        loop {
            for event in feed.wait()? {
                let text =
                    if call.is_json { format!("{}\n", json!(event)) } else { lines.of(&event) };
                let mut out = std::io::stdout();
                // A reader that has gone away, as `head` does, is no error.
                if out.write_all(text.as_bytes()).and_then(|()| out.flush()).is_err() {
                    return Ok(Nothing {});
                }
            }
        }
    }
}

//! A command that fails says what it had written by then, so that nobody repeats it blindly.

use ocx2_fossil::Artifact;
use ocx2_protocol::short;

use super::call::Call;
use super::row::{HelpGroup, Spec};
use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::writes::{self, Write};

/// How many writes an error names.
const NAMED: usize = 5;

/// Runs a tool. If it fails, its error also says what reached the hub.
pub(super) fn telling<T>(call: &Call, spec: &Spec, tool: impl FnOnce() -> Result<T>) -> Result<T> {
    let (result, writes) = writes::during(tool);
    // A long-lived process's writes have no bearing on its last error.
    if writes.is_empty() || spec.group == HelpGroup::Plumbing || spec.name == "serve" {
        return result;
    }
    result.map_err(|error| match call.hub() {
        // An `init` that fails takes its new repository away again.
        Ok(hub) if spec.name != "init" || hub.repo.path().exists() => {
            with_writes(error, hub, spec, &writes)
        }
        _ => error,
    })
}

fn with_writes(mut error: Error, hub: &Hub, spec: &Spec, writes: &[Write]) -> Error {
    let done: Vec<_> = writes.iter().filter_map(|write| describe(hub, write)).collect();
    if done.is_empty() {
        return error;
    }
    let named: Vec<_> = done.iter().take(NAMED).map(|(words, _)| &**words).collect();
    let more = if done.len() > NAMED { ", and more" } else { "" };
    let cause = error.message.trim_end_matches('.');
    error.message = format!("{cause}. By then it had {}{more}", named.join(", "));
    // Other tools finish their work when they are run again. The tools that ask for work would ask
    // for it twice.
    if let Some(record) =
        done.iter().find_map(|it| it.1.as_ref()).filter(|_| spec.group == HelpGroup::Ask)
    {
        let mend = error.hint.replace(", then try again", "").replace("try again, and ", "");
        error.hint = format!(
            "do not repeat the command, since `ocx2 standing {}` shows what it wrote; {}",
            short(record),
            mend.trim_start_matches("try again; ")
        );
    }
    error
}

/// What a write did and on which record, or `None` if it never reached the hub.
fn describe(hub: &Hub, write: &Write) -> Option<(String, Option<String>)> {
    let hash = match write {
        Write::Change(words) => return Some((words.clone(), None)),
        Write::Artifact(hash) => hash,
    };
    let (name, artifact) = (short(hash), hub.repo.artifact(hash).ok()??);
    let on =
        |words: &str, record: &str| (format!("{words} {}", short(record)), Some(record.into()));
    Some(match artifact {
        Artifact::Ticket(it) if it.fields.contains_key("title") => on("opened ticket", &it.ticket),
        Artifact::Ticket(it) => on(&format!("posted {name} on ticket"), &it.ticket),
        Artifact::Forum(post) => match &post.root {
            Some(root) => on(&format!("posted {name} in thread"), root),
            None => on("opened thread", hash),
        },
        Artifact::Attachment(it) => on("attached a file to", &it.target),
        Artifact::Checkin(_) => (format!("checked in {name}"), None),
        Artifact::Control(_) => (format!("set tags in {name}"), None),
        Artifact::Wiki(page) => (format!("saved the wiki page `{}`", page.name), None),
        Artifact::TechNote(_) => (format!("saved the tech note {name}"), None),
    })
}

//! The prompt: `docs/prompt.md`, the project's own instructions, the thread, and the inputs.

use std::convert::Infallible;

use super::inputs;
use crate::error::Result;
use crate::files;
use crate::hub::Hub;
use crate::hub::records::Entry;
use crate::protocol::fold::Rank;
use crate::protocol::short;
use crate::protocol::unit::InputKind;
use crate::protocol::values::fill_text;
use crate::turn::{Turn, locked};

const OPENING: &str = include_str!("../../docs/prompt.md");
const INSTRUCTIONS: &str = "AGENTS.md";
const THREAD_BYTES: usize = 8 << 20;

/// Text in a fence that nothing in it can close, so no entry can pose as another or as a heading.
pub fn quoted(text: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    if text.trim().is_empty() {
        String::new()
    } else {
        format!("{fence}\n{}\n{fence}\n\n", text.trim_end_matches('\n'))
    }
}

pub fn write(hub: &Hub, turn: &Turn, told: Option<&str>) -> Result<String> {
    let told = hub.value::<i64>("SELECT seq FROM entry WHERE hash = ?1", [told])?;
    let mut prompt = String::new();
    if told.is_none() {
        prompt += opening(turn).trim_end();
        prompt += "\n\n";
        // From the check-in, since the tree's copy is the agent's to rewrite.
        if let Some(file) = hub.repo.files(&turn.base())?.get(INSTRUCTIONS) {
            prompt += &format!(
                "# Project instructions\n\n{}",
                quoted(&files::decode(&hub.repo.content(&file.hash)?))
            );
        }
    }
    let thread = thread(hub, turn, told)?;
    if !thread.is_empty() {
        prompt += &format!("# Thread\n\n{thread}");
    }
    prompt += "# Answer these\n\n";
    let run = &turn.site.run;
    for input in
        turn.inputs.iter().filter(|input| input.kind != InputKind::Run || !run.process.waits)
    {
        let text = inputs::text(hub, input)?;
        let heading = match input.kind {
            InputKind::Retry => "Your last turn failed its check; put that right".into(),
            _ if text.trim().is_empty() && turn.inputs.len() > 1 => continue,
            InputKind::Run if text.trim().is_empty() => {
                format!("Do what this record asks: {}", turn.record.title)
            }
            _ => format!("From {} ({})", input.sender, short(&input.hash)),
        };
        prompt += &format!("## {heading}\n\n{}", quoted(&text));
    }
    if run.closing.verdict {
        prompt += &inputs::review_text(hub, &turn.base())?;
    }
    let conflicts = locked(&turn.checkout).conflicts.join("\n");
    if !conflicts.is_empty() {
        prompt +=
            &format!("## Resolve the merge conflicts in these files\n\n{}", quoted(&conflicts));
    }
    Ok(prompt)
}

fn opening(turn: &Turn) -> String {
    let run = &turn.site.run;
    let closing = match (&run.closing.check, turn.branch()) {
        (Some(check), Some(branch)) if run.closing.commit => {
            format!(
                "When you exit, your changes are committed to the branch `{branch}`, but only if `{check}` passes in a fresh sandbox."
            )
        }
        (_, Some(_)) => "Your changes stay in it, uncommitted.".into(),
        _ => "No change to it is kept.".into(),
    };
    let Ok(opening) = fill_text::<Infallible>(OPENING, &mut |name| {
        Ok(Some(match name {
            "login" => run.login.as_str().into(),
            "record" => short(&turn.record.hash).into(),
            "title" => turn.record.title.replace(['\r', '\n'], " ").into(),
            "closing" => closing.as_str().into(),
            "instructions" => run.process.instructions.clone().into(),
            _ => return Ok(None),
        }))
    });
    opening
}

/// Whether an entry is something said, by someone whose words may reach this run's agent.
pub fn is_heard(entry: &Entry, outsiders: bool) -> bool {
    let is_said = entry.kind.as_deref().is_none_or(|kind| {
        ["run", "report", "note", "request", "landing", "proposal", "decision"].contains(&kind)
    });
    is_said && entry.rank >= if outsiders { Rank::Outsider } else { Rank::Retired }
}

fn thread(hub: &Hub, turn: &Turn, told: Option<i64>) -> Result<String> {
    let (mut shown, mut bytes) = (Vec::new(), 0);
    for entry in hub.entries(&turn.record.hash, told.unwrap_or(0))?.iter().rev() {
        // Inputs beyond this turn's share wait for their own turn.
        let is_input = turn.unit.pending.iter().any(|input| input.hash == entry.hash);
        let is_remembered = told.is_some() && entry.sender == turn.unit.login;
        if is_input || is_remembered || !is_heard(entry, turn.site.run.process.outsiders) {
            continue;
        }
        let text = quoted(&inputs::entry_text(hub, &entry.hash)?);
        bytes += text.len();
        if bytes > THREAD_BYTES {
            shown.push("(Earlier entries are left out.)\n\n".into());
            break;
        }
        if !text.is_empty() {
            shown.push(format!("## From {} ({})\n\n{text}", entry.sender, short(&entry.hash)));
        }
    }
    shown.reverse();
    Ok(shown.concat())
}

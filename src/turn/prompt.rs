//! The prompt: `docs/prompt.md`, the project's own instructions, memory, the thread, and the inputs.

use std::collections::HashSet;
use std::convert::Infallible;

use ocx2_fossil::Mode;
use ocx2_protocol::memory::Scope;
use ocx2_protocol::short;
use ocx2_protocol::text::quoted;
use ocx2_protocol::unit::InputKind;
use ocx2_protocol::values::fill_text;

use super::Turn;
use crate::base::error::{AtPath, Result};
use crate::base::files;
use crate::base::threads::locked;
use crate::change::instructions;
use crate::context::heard::{is_heard, is_said};
use crate::context::memory::{self, State};
use crate::context::{inputs, packet};
use crate::hub::Hub;
use crate::hub::records::Entry;
use crate::hub::rivals::Rivals;

const OPENING: &str = include_str!("../../docs/prompt.md");
const INSTRUCTIONS: &str = "AGENTS.md";

const DEPENDENCIES: &str = " To add a dependency, edit the project's manifest and run `ocx2 check`: \
    it fetches the package into your tree, and updates the lock file.";

const MEMORY_BYTES: usize = 16 << 10;
const THREAD_BYTES: usize = 8 << 20;

impl Turn {
    pub(crate) fn rivals(&self) -> Rivals<'_> {
        Rivals::of(&self.record.hash, &self.sandbox.run)
    }
}

pub(crate) fn write(hub: &Hub, turn: &Turn, told: Option<&str>) -> Result<String> {
    let last_told = hub.find_entry(told)?;
    let told = last_told.as_ref().map(|it| it.seq);
    let mut prompt = String::new();
    if told.is_none() {
        prompt += opening(turn).trim_end();
        prompt += "\n\n";
        // The instructions come from the check-in, since the agent can rewrite the tree's copy. A
        // reviewer's come from the main branch, since its check-in is the author's.
        let source = match turn.sandbox.run.closing.verdict {
            true => hub.repo.main_tip()?,
            false => turn.base(),
        };
        let tree = hub.repo.files(&source)?;
        let mut file = tree.get(INSTRUCTIONS);
        if let Some(link) = file.filter(|it| it.mode == Mode::Link) {
            let target = instructions::target(INSTRUCTIONS, &hub.repo.content(&link.hash)?);
            file = target.and_then(|path| tree.get(&path));
        }
        if let Some(file) = file {
            let text = files::text(&hub.repo.content(&file.hash)?).at(INSTRUCTIONS)?;
            prompt += &format!("# Project instructions\n\n{}", quoted(&text));
        }
    }
    let run = &turn.sandbox.run;
    prompt += &match run.process.context_tokens.filter(|_| told.is_none()) {
        Some(budget) => packet::of(hub, &turn.record, Some(&run.login), budget)?.markdown() + "\n",
        None => remembered(hub, turn, last_told.as_ref())? + &thread(hub, turn, told)?,
    };
    let files = super::projected::task_paths(hub, turn)?;
    if !files.is_empty() {
        prompt += "# Attached files\n\nRead those that you need, and look at the images.\n\n";
        prompt.extend(files.iter().map(|path| format!("- {path}\n")));
        prompt += "\n";
    }
    prompt += "# Answer these\n\n";
    for input in
        turn.inputs.iter().filter(|input| input.kind != InputKind::Run || !run.process.waits)
    {
        let text = inputs::text(hub, input)?;
        let heading = match input.kind {
            InputKind::Retry if turn.unit.escalated => {
                let title = turn.record.title.replace(['\r', '\n'], " ");
                format!("Finish what this record asks: {title}. This is how the last try ended")
            }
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
    prompt.extend(locked(&turn.equipment).failure.clone());
    let conflicts = locked(&turn.checkout).told_conflicts().join("\n");
    if !conflicts.is_empty() {
        prompt += &format!(
            "## Resolve the merge conflicts in these files\n\n\
            \"Ours\" is your work, and \"theirs\" is what others have committed since. \
            Nothing is committed until each conflict is settled.\n\n{}",
            quoted(&conflicts)
        );
    }
    Ok(prompt)
}

fn opening(turn: &Turn) -> String {
    let run = &turn.sandbox.run;
    let closing = match (&run.closing.check, turn.branch()) {
        (Some(check), Some(branch)) if run.closing.commit => {
            format!(
                "When you exit, your changes are committed to the branch `{branch}`, but only if `{check}` passes in a fresh sandbox."
            )
        }
        (_, Some(_)) => "Your changes stay in it, uncommitted.".into(),
        _ => "No change to it is kept.".into(),
    };
    let can_add_packages = run.closing.commit && !run.workspace.steps.is_empty();
    let Ok(opening) = fill_text::<Infallible>(OPENING, &mut |name| {
        Ok(Some(match name {
            "login" => run.login.as_str().into(),
            "record" => short(&turn.record.hash).into(),
            "title" => turn.record.title.replace(['\r', '\n'], " ").into(),
            "dependencies" => Some(DEPENDENCIES).filter(|_| can_add_packages).into(),
            "closing" => closing.as_str().into(),
            "instructions" => run.process.instructions.clone().into(),
            _ => return Ok(None),
        }))
    });
    opening
}

/// The memory in force for the unit; for a resumed conversation, only what has changed since.
fn remembered(hub: &Hub, turn: &Turn, told: Option<&Entry>) -> Result<String> {
    // An expiry is not an entry, so it counts as new if it came after the last entry that the agent
    // was told.
    let (since, told_at) = told.map_or((0, 0), |it| (it.seq, it.received));
    let record = &turn.record.hash;
    if !hub.has_new_memory(since, told_at)? {
        return Ok(String::new());
    }
    let mut memories = memory::all(hub, Some(record))?;
    memories.retain(|it| !turn.rivals().has(&it.author));
    memories.retain(|it| {
        let has_just_expired = it.state == State::Expired && it.until > Some(told_at);
        (it.changed > since || has_just_expired) && it.concerns(record, Some(&turn.unit.login))
    });
    let (mut facts, mut notes, mut withdrawn) = (Vec::new(), Vec::new(), Vec::new());
    let (mut bytes, mut left_out) = (0, 0);
    for memory in memories.iter().rev() {
        let (list, line) = match (memory.state, memory.scope) {
            (State::Active, Scope::Semantic) => (&mut facts, memory.line()),
            (State::Active, _) => (&mut notes, memory.line()),
            (State::Corrected | State::Forgotten | State::Expired, _) if told.is_some() => {
                (&mut withdrawn, short(&memory.id).into())
            }
            _ => continue,
        };
        bytes += line.len();
        if bytes > MEMORY_BYTES {
            left_out += 1;
        } else {
            list.insert(0, format!("- {line}\n"));
        }
    }
    let mut text = String::new();
    for (heading, lines) in [
        ("Project facts", facts),
        ("Notes on this record", notes),
        ("Facts and notes that no longer hold", withdrawn),
    ] {
        if !lines.is_empty() {
            text += &format!("# {heading}\n\n{}\n", lines.concat());
        }
    }
    if left_out > 0 {
        text +=
            &format!("({left_out} older ones are left out; `ocx2 search WORDS` finds them.)\n\n");
    }
    Ok(text)
}

fn thread(hub: &Hub, turn: &Turn, told: Option<i64>) -> Result<String> {
    // Inputs beyond this turn's share wait for their own turn.
    let inputs: HashSet<_> = turn.unit.pending.iter().map(|input| &input.hash).collect();
    let (mut shown, mut bytes) = (Vec::new(), 0);
    for entry in hub.entries(&turn.record.hash, told.unwrap_or(0))?.iter().rev() {
        // A reviewer's earlier verdicts are on other check-ins, and would only grow its prompt.
        let is_remembered =
            (told.is_some() || turn.sandbox.run.closing.verdict) && entry.sender == turn.unit.login;
        if inputs.contains(&entry.hash)
            || is_remembered
            || turn.rivals().show_in(hub, entry)?
            || !is_said(entry.kind.as_deref())
            || !is_heard(hub, entry, turn.sandbox.run.process.outsiders)?
        {
            continue;
        }
        let text = quoted(&inputs::entry_text(hub, &entry.hash)?);
        bytes += text.len();
        if bytes > THREAD_BYTES {
            shown.push("(Earlier entries are left out; `ocx2 context` has the goal.)\n\n".into());
            break;
        }
        if !text.is_empty() {
            shown.push(format!("## From {} ({})\n\n{text}", entry.sender, short(&entry.hash)));
        }
    }
    shown.extend((!shown.is_empty()).then(|| "# Thread\n\n".into()));
    shown.reverse();
    Ok(shown.concat())
}

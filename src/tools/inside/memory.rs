//! The tool `memory`, which keeps and reads agents' notes.

use ocx2_protocol::escape;
use ocx2_protocol::memory::{Note, Scope};

use crate::context::memory::{Memory, State, one_line};
use crate::context::shun;
use crate::hub::push::Push;
use crate::hub::records::Record;
use crate::tools::common::prelude::*;
use crate::tools::common::subject::{self, ALL_SURFACES, is_agent, visible};

const WORKING_SECONDS: u32 = 86_400;
const CHARACTERS: usize = 2_000;

const FORGOTTEN: &str = "No agent is told it again. Its text stays on the record and in every \
    clone, since Fossil keeps history; an admin's `memory forget --shun` erases it from the hub.";

const SHUNNED: &str = "It is erased from the hub, which will not take it again. Clones, backups \
    and agents' saved conversations keep what they already have.";

/// Keeps notes: working (this unit, expiring), episodic (this record), semantic (project facts).
///
/// An agent's fact reaches others once a person accepts it. To forget hides a note from agents;
/// Fossil keeps its text unless it is shunned.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Remember {
    /// `list`, `add`, `correct`, `forget` or `accept`.
    pub action: Action,
    /// The note; for `forget` and `accept`, its id.
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
    /// Default: working; with no record, semantic.
    pub scope: Option<Scope>,
    /// The note to correct.
    pub id: Option<String>,
    /// Where the fact comes from.
    pub source: Option<String>,
    /// Default, in a sandbox: your own.
    pub record: Option<String>,
    /// How long it lasts.
    pub seconds: Option<u32>,
    /// With `list`: also what was corrected, forgotten or has expired.
    pub all: bool,
    /// With `forget`: erase it and its other versions from the hub, by shunning and a rebuild.
    pub shun: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    #[default]
    List,
    Add,
    Correct,
    Forget,
    Accept,
}

#[derive(Serialize, JsonSchema)]
pub struct Remembered {
    /// Those listed, or the one acted on.
    pub memories: Vec<Memory>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Tool for Remember {
    const SPEC: Spec = Spec::new("memory", HelpGroup::Inside, Need::Nothing, Effect::Writes)
        .on(ALL_SURFACES)
        .everyday()
        .words(&["action", "text"])
        .terminal_only(&["all", "shun"]);
    type Output = Remembered;

    fn run(self, call: &Call) -> Result<Remembered> {
        self.check_options()?;
        let named = || find(call, self.id.as_deref().unwrap_or(&self.text));
        let (id, note) = match self.action {
            Action::List => return Ok(Remembered { memories: self.list(call)?, note: None }),
            Action::Add => (self.add(call)?, None),
            Action::Correct => (self.correct(call)?, None),
            Action::Accept => (accept(call, named()?)?, None),
            Action::Forget if self.shun => {
                call.require_need(Need::Admin)?;
                let memories = shun::memory(call.hub()?, &named()?)?;
                return Ok(Remembered { memories, note: Some(SHUNNED.into()) });
            }
            Action::Forget => (forget(call, named()?)?, Some(FORGOTTEN.into())),
        };
        let memory = find(call, &id)?;
        let waits =
            format!("Others are told it once a person runs `ocx2 memory accept {}`.", short(&id));
        let note = note.or((memory.state == State::Proposed).then_some(waits));
        Ok(Remembered { memories: vec![memory], note })
    }

    fn show(it: &Remembered) -> Option<String> {
        let line = |it: &Memory| {
            let labels =
                serde_json::json!([it.scope, it.state]).to_string().replace(['"', '[', ']'], "");
            let source = if it.source == it.record { short(&it.source) } else { &it.source };
            let (id, text) = (short(&it.id), one_line(&it.text));
            format!("- {id} {labels}: {text} (by {}, from {})", it.author, one_line(source))
        };
        let lines: Vec<_> = it.memories.iter().map(line).chain(it.note.clone()).collect();
        Some(if lines.is_empty() { "Nothing is remembered.".into() } else { lines.join("\n") })
    }
}

fn find(call: &Call, id: &str) -> Result<Memory> {
    let id = id.trim().to_lowercase();
    let mut found = visible(call)?;
    found.retain(|memory| id.len() >= 4 && memory.id.starts_with(&id));
    match found.len() {
        1 => Ok(found.remove(0)),
        0 => Err(Error::bad_input(
            format!("no memory matches `{id:.80}`"),
            "give four or more digits of its id; `ocx2 memory` lists them",
        )),
        _ => Err(Error::bad_input(format!("`{id}` is ambiguous"), "give more digits")),
    }
}

/// The closed ticket that holds the facts that belong to no record. Every node names the same one.
fn facts_ticket(call: &Call) -> Result<Record> {
    let hub = call.hub()?;
    let name = format!("ocx2 memory {}", hub.repo.project_code()?);
    let hash = &ocx2_fossil::hash(name.as_bytes())[..40];
    if hub.find_record(hash)?.is_none() {
        let mut push = Push::from(&call.user()?);
        let fields = [("title", "Project memory"), ("status", "Closed"), ("type", "Documentation")];
        push.change_ticket(hash, &fields, "")?;
        hub.send(&push)?;
    }
    hub.record(hash)
}

/// Posts a note beside the memory that it is about. The gate writes only on its own record.
fn post_about(call: &Call, memory: &Memory, shown: &str, note: &Note) -> Result<String> {
    call.require("i", "check in, which changing memory needs")?;
    let record = match call.turn {
        Some(turn) => turn.record.clone(),
        None => call.writable_record(&memory.record)?,
    };
    call.hub()?.say(&call.user()?, &record, shown, note)
}

fn require_own(call: &Call, memory: &Memory, to_do: &str) -> Result<()> {
    let is_accepted_fact = memory.scope == Scope::Semantic && memory.state == State::Active;
    if is_agent(call) && (memory.author != call.user()? || is_accepted_fact) {
        let message =
            format!("an agent may {to_do} only its own notes, and never an accepted fact");
        return Err(Error::refused(message, "say in your answer what is wrong with it"));
    }
    Ok(())
}

fn accept(call: &Call, memory: Memory) -> Result<String> {
    if is_agent(call) {
        let hint = "a person runs `ocx2 memory accept ID`, or uses the web page";
        return Err(Error::refused("an agent may not accept a fact", hint));
    }
    match memory.state {
        State::Proposed => {
            let note = Note { accepts: Some(memory.id.clone()), ..Note::new(memory.scope) };
            post_about(call, &memory, &format!("Accepted the fact {}.", short(&memory.id)), &note)?;
        }
        State::Active => {}
        _ => return Err(Error::bad_input("that memory is no longer in force", "add it again")),
    }
    Ok(memory.id)
}

fn forget(call: &Call, memory: Memory) -> Result<String> {
    require_own(call, &memory, "forget")?;
    if memory.state != State::Forgotten {
        let note = Note { forgets: Some(memory.id.clone()), ..Note::new(memory.scope) };
        post_about(call, &memory, &format!("Forgot {}.", short(&memory.id)), &note)?;
    }
    Ok(memory.id)
}

impl Remember {
    fn check_options(&self) -> Result<()> {
        let is_note = matches!(self.action, Action::Add | Action::Correct);
        let fault = match self.action {
            action if self.shun && action != Action::Forget => "only `forget` takes `--shun`",
            action if self.all && action != Action::List => "only `list` takes `--all`",
            Action::List | Action::Add if self.id.is_some() => "`list` and `add` take no `--id`",
            _ if !is_note && (self.seconds.is_some() || self.source.is_some()) => {
                "only `add` and `correct` take `--seconds` and `--source`"
            }
            _ => return Ok(()),
        };
        Err(Error::bad_input(fault, "leave it out"))
    }

    fn list(&self, call: &Call) -> Result<Vec<Memory>> {
        if call.turn.is_none() {
            call.require_need(Need::Read)?;
        }
        let record = self.record.as_deref().map(|name| call.record(name)).transpose()?;
        let mut memories = visible(call)?;
        memories.retain(|it| {
            (self.all || matches!(it.state, State::Active | State::Proposed))
                && self.scope.is_none_or(|scope| it.scope == scope)
                && record
                    .as_ref()
                    .is_none_or(|on| it.scope == Scope::Semantic || it.record == on.hash)
        });
        Ok(memories)
    }

    /// The note that the arguments make, and its text for people.
    fn note(&self, call: &Call, scope: Scope) -> Result<(String, Note)> {
        let text = subject::cleaned(call, &self.text)?;
        let source = self.source.as_ref().map(|it| subject::cleaned(call, it)).transpose()?;
        if text.is_empty()
            || [&text].into_iter().chain(&source).any(|it| it.chars().count() > CHARACTERS)
        {
            let message =
                format!("a memory has 1 to {CHARACTERS} characters, and so has its source");
            return Err(Error::bad_input(message, "keep one fact in each"));
        }
        let (is_working, proposed) =
            (scope == Scope::Working, scope == Scope::Semantic && is_agent(call));
        let label = match scope {
            Scope::Working => "Working note",
            Scope::Episodic => "What happened",
            Scope::Semantic if proposed => "Proposed fact",
            Scope::Semantic => "Project fact",
        };
        let shown = format!("{label}: {}", escape::literal(&one_line(&text)));
        let note = Note {
            text: Some(text),
            source,
            login: call.turn.filter(|_| is_working).map(|turn| turn.unit.login.clone()),
            seconds: self.seconds.or(is_working.then_some(WORKING_SECONDS)),
            proposed,
            ..Note::new(scope)
        };
        Ok((shown, note))
    }

    fn add(&self, call: &Call) -> Result<String> {
        call.require("i", "check in, which adding to memory needs")?;
        let has_record = self.record.is_some() || call.turn.is_some();
        let scope = self.scope.unwrap_or(if has_record { Scope::Working } else { Scope::Semantic });
        let (shown, note) = self.note(call, scope)?;
        let record = match scope {
            Scope::Semantic if !has_record => facts_ticket(call)?,
            _ => subject::writable_record(call, self.record.as_deref())?,
        };
        call.hub()?.say(&call.user()?, &record, &shown, &note)
    }

    fn correct(&self, call: &Call) -> Result<String> {
        let no_id =
            || Error::bad_input("no memory is named", "write `memory correct TEXT --id ID`");
        let old = find(call, self.id.as_deref().ok_or_else(no_id)?)?;
        if !matches!(old.state, State::Active | State::Proposed) {
            return Err(Error::bad_input(
                "that memory is no longer in force",
                "`ocx2 memory` lists the memories that are in force",
            ));
        }
        if self.scope.is_some_and(|scope| scope != old.scope) {
            let hint = "leave out `--scope`, or forget it and add another";
            return Err(Error::bad_input("a corrected memory keeps its scope", hint));
        }
        if old.scope != Scope::Semantic {
            require_own(call, &old, "correct")?;
        }
        let (shown, note) = self.note(call, old.scope)?;
        // Correcting what would have expired must not make it last for ever.
        let now = call.hub()?.now();
        let left = old.until.map(|until| u32::try_from(until - now).unwrap_or(0));
        let (corrects, seconds) = (Some(old.id.clone()), note.seconds.or(left));
        let note = Note { corrects, seconds, login: old.login.clone(), ..note };
        post_about(call, &old, &format!("{shown} (corrects {})", short(&old.id)), &note)
    }
}

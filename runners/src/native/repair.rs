//! For a model that takes no tools: it rewrites one suspect line at a time, held to the shape of
//! the code by a grammar, and the first rewrite that turns the check green is kept.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::client::Client;
use super::conversation::{Conversation, said};
use super::suspects::{self, Suspect, depth};
use super::{Failure, Tools, red_check};
use crate::{clip, tail};

const SAMPLES: usize = 60;
const TASK_BYTES: usize = 4000;
const SUSPECTS: usize = 20;
/// How many replies in a row may hold no line of code, before the server is taken to answer
/// nonsense.
const USELESS: usize = 6;
/// How many lines before the suspect the model is made to write out again.
const RUN_UP: usize = 8;
/// How a comment after code begins, and what stands before it.
const COMMENTS: [(&str, &str); 3] = [(" ", "# "), ("; ", "//"), ("{ ", "//")];
const KEYWORDS: [&str; 6] = ["return ", "if ", "elif ", "while ", "for ", "yield "];

pub fn run(
    root: &Path,
    conversation: &mut Conversation,
    tools: &mut dyn Tools,
    client: &mut Client,
) -> Result<String, Failure> {
    let granted = |name: &str| tools.list().iter().any(|tool| tool.name == name);
    let can_edit = granted("edit");
    let failure = match can_edit && granted("check") {
        true => red_check(tools).ok().flatten(),
        false => None,
    };
    let answer = match failure {
        Some(failure) => search(root, conversation, &failure, tools, client)?,
        None => {
            let reply = conversation.ask("Answer in a few words.", &[], client)?;
            if reply.text.trim().is_empty() {
                return Err("the model's reply was empty".to_owned().into());
            }
            let why = "\n\nNo file was changed: this model can edit only against a failing check.";
            format!("{}{}", reply.text.trim(), if can_edit { why } else { "" })
        }
    };
    conversation.add(said("assistant", &answer), client);
    Ok(answer)
}

fn search(
    root: &Path,
    conversation: &Conversation,
    failure: &str,
    tools: &mut dyn Tools,
    client: &mut Client,
) -> Result<String, Failure> {
    let task = &bare(&conversation.task);
    let mut suspects = suspects::rank(root, task, failure)?;
    suspects.truncate(SUSPECTS);
    let mut tries = vec![0; suspects.len()];
    let (mut checked, mut useless) = (BTreeSet::new(), 0);
    for sample in 0..SAMPLES {
        // Each line gets a share of the samples that follows its score.
        let due = |n: usize| suspects[n].score / (tries[n] + 1) as f64;
        let Some(n) = (0..suspects.len()).min_by(|&a, &b| due(b).total_cmp(&due(a))) else { break };
        let gap = Gap::new(&suspects[n], tries[n]);
        let seed = conversation.turns_before() * SAMPLES + sample;
        let request = gap.request(task, failure, seed);
        tries[n] += 1;
        let reply = client.ask(request.clone(), gap.forced().len() / 2 + 100)?;
        client.print(json!({"type": "sample", "request": request, "reply": reply.text}));
        let Some(line) = gap.line_in(&reply.text).filter(|_| !reply.too_long) else {
            useless += 1;
            if useless == USELESS {
                return Err(format!("{USELESS} replies in a row held no line of code").into());
            }
            continue;
        };
        useless = 0;
        if line.split_whitespace().eq(gap.wrong().split_whitespace()) {
            continue;
        }
        let (path, number) = (&suspects[n].source.path, suspects[n].line + 1);
        if checked.insert((n, line.clone())) {
            client.note(&format!("Trying {path}:{number}: {}", line.trim()));
            if gap.passes_with(&line, tools)? {
                let change = format!("    -{}\n    +{line}", gap.wrong());
                return Ok(format!(
                    "Changed line {number} of {path}, and the check passes.\n\n{change}"
                ));
            }
        }
    }
    let hint = "the tree is as it was; try a model that takes tools";
    Err(format!("none of the model's {} one-line edits passed the check; {hint}", checked.len())
        .into())
}

/// The task without its fences and senders, which a small model would imitate.
fn bare(task: &str) -> String {
    let is_frame = |line: &&str| line.starts_with("```") || line.starts_with("## From ");
    let lines = task.lines().filter(|line| !is_frame(line) && !line.trim().is_empty());
    clip(&lines.collect::<Vec<_>>().join("\n"), TASK_BYTES)
}

/// One way to ask for one line.
struct Gap<'a> {
    suspect: &'a Suspect,
    lines: Vec<&'a str>,
    /// How often the line has been asked for before.
    tries: usize,
}

impl<'a> Gap<'a> {
    fn new(suspect: &'a Suspect, tries: usize) -> Self {
        Self { suspect, lines: suspect.source.text.lines().collect(), tries }
    }

    fn wrong(&self) -> &str {
        self.lines[self.suspect.line]
    }

    /// The start of the line that stays: its indentation, and mostly its keyword or target too.
    fn lead(&self) -> &str {
        let (line, indent) = (self.wrong(), depth(self.wrong()));
        let keyword = KEYWORDS.iter().find(|keyword| line[indent..].starts_with(**keyword));
        let end =
            keyword.map(|keyword| indent + keyword.len()).or(line.find(" = ").map(|at| at + 3));
        &line[..end.filter(|_| self.tries % 4 != 3).unwrap_or(indent)]
    }

    fn run_up(&self) -> &[&str] {
        let Suspect { line, block, .. } = *self.suspect;
        &self.lines[block.max(line.saturating_sub(RUN_UP))..line]
    }

    /// What the reply must begin with. It does not end in a space, since a space belongs to the
    /// token after it.
    fn forced(&self) -> String {
        let run_up: String = self.run_up().iter().map(|line| format!("{line}\n")).collect();
        format!("```\n{run_up}{}", self.lead().strip_suffix(' ').unwrap_or(self.lead()))
    }

    fn request(&self, task: &str, failure: &str, seed: usize) -> Value {
        // A small model copies a wrong line that it can see, so most tries hide it.
        let hidden = self.tries % 3 != 2;
        let indent = &self.wrong()[..depth(self.wrong())];
        let after = self.lines[self.suspect.line + 1..].iter().take(RUN_UP);
        let after = after.take_while(|line| depth(line) > 0);
        let middle = if hidden { format!("{indent}???") } else { self.wrong().to_owned() };
        let code = self.run_up().iter().copied().chain([&*middle]).chain(after.copied());
        let code = clip(&code.collect::<Vec<_>>().join("\n"), 2000);
        let failure =
            failure.lines().filter(|line| !(hidden && line.contains(self.wrong().trim())));
        let failure = failure.collect::<Vec<_>>().join("\n");
        let ask = if hidden { "with the missing line ??? filled in" } else { "with its bug fixed" };
        let prompt = format!(
            "{task}\n\nThe check says:\n{}\n\nWrite this code from {} {ask}:\n```\n{code}\n```",
            tail(failure.trim(), 500),
            self.suspect.source.path,
        );
        let space = if self.lead().ends_with(' ') { " " } else { "" };
        let (forced, space) = (literal(&self.forced()), literal(space));
        let grammar = format!(r#"root ::= {forced} {space} [^ \n`] [^\n]{{0,160}} "\n""#);
        json!({
            "messages": [said("user", &prompt)],
            "temperature": if self.tries == 0 { 0.0 } else { 0.8 },
            "seed": seed,
            // llama.cpp reads the first field, and vLLM reads the second.
            "grammar": grammar,
            "structured_outputs": {"grammar": grammar},
        })
    }

    /// The new line. A server that ignores grammars may send it alone or among its neighbours.
    fn line_in(&self, reply: &str) -> Option<String> {
        let fenced = reply.split("```").nth(1).and_then(|block| Some(block.split_once('\n')?.1));
        let code: Vec<_> = fenced.unwrap_or(reply).lines().collect();
        let line = match code[..] {
            [only] if fenced.is_some() || only.trim().starts_with(self.lead().trim()) => only,
            _ => *code.get(self.run_up().len()).filter(|_| fenced.is_some())?,
        };
        // No check can vouch for a comment, so one that the model adds is dropped.
        let added = COMMENTS.iter().filter(|(_, sign)| !self.wrong().contains(sign));
        let comment = added.filter_map(|(before, sign)| {
            Some(line.find(&format!("{before}{sign}"))? + before.len())
        });
        let line = &line[..comment.min().unwrap_or(line.len())];
        let indent = &self.wrong()[..depth(self.wrong())];
        (!line.trim().is_empty()).then(|| format!("{indent}{}", line.trim()))
    }

    /// Has the check try the line in its own copy, and puts it in the tree only if that passes.
    fn passes_with(&self, line: &str, tools: &mut dyn Tools) -> Result<bool, String> {
        let path = &self.suspect.source.path;
        let mut lines = self.lines.clone();
        lines[self.suspect.line] = line;
        let (before, after) = (self.lines.join("\n"), lines.join("\n"));
        let edit = json!({"path": path, "old": before, "new": after});
        let checked = tools.call("check", edit.clone());
        Ok(checked.is_ok_and(|it| it["passed"] == true) && tools.call("edit", edit).is_ok())
    }
}

fn literal(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        c if c.is_ascii_control() => format!("\\x{:02X}", c as u32),
        c => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

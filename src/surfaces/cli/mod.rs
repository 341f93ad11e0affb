//! The command line: it calls one tool, and prints the answer or the error.

pub mod parser;

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use ocx2_protocol::escape::printable;
use serde_json::json;

use crate::base::error::{Error, Result};
use crate::base::random::random_hex;
use crate::terminal::{layout, progress};
use crate::tools::common::call::Call;
use crate::tools::common::row::Surface;
use crate::tools::common::table::Table;
use crate::turn::gate_socket;

pub(crate) fn main(table: &'static Table) -> ExitCode {
    ocx2_sandbox::enter_if_helper();
    let level = std::env::var("OCX2_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        // Errors of the logger are ignored. Otherwise a log line that a full disk refuses would end
        // the process with a panic.
        .log_internal_errors(false)
        .with_max_level(level.unwrap_or(tracing::Level::WARN))
        .init();
    let words: Vec<OsString> = std::env::args_os().collect();
    let is_json = words.iter().take_while(|word| *word != "--").any(|word| word == "--json");
    ExitCode::from(run(table, &words, is_json).unwrap_or_else(|error| {
        if is_json {
            let mut said = json!(error);
            said["request"] = random_hex(8).into();
            print(&json!({"error": said}).to_string());
        } else {
            let (message, hint) = (printable(&error.message), printable(&error.hint));
            let _ = writeln!(std::io::stderr(), "ocx2: {message}\nNext: {hint}");
        }
        error.kind as u8
    }))
}

fn run(table: &'static Table, words: &[OsString], is_json: bool) -> Result<u8, Error> {
    let surface = if gate_socket::is_inside() { Surface::Inside } else { Surface::Terminal };
    let asked = parser::parse(table, words, surface)?;
    let mut call = Call::new(table, surface, asked.repository, asked.user);
    call.is_json = is_json;
    let work = || call.tool(asked.tool, asked.arguments);
    let is_long = table.find(asked.tool)?.spec.is_slow && call.is_watched();
    let answer = if is_long { progress::during(asked.tool, work) } else { work() }?;
    if is_json {
        print(&answer.json.to_string());
    } else {
        print(&printable(&answer.text.unwrap_or_else(|| layout::of(&answer.json))));
    }
    let is_ready_to_try = asked.tool == "init" && answer.json["check"].is_string();
    if is_ready_to_try && !is_json && call.is_watched() && std::io::stdin().is_terminal() {
        try_the_check(&Call::new(table, surface, call.repository.clone(), call.user.clone()));
    }
    Ok(answer.failure.map_or(0, |kind| kind as u8))
}

/// Shows a person whether the check passes, before any turn is paid for. It follows `init`'s own
/// answer, so that ending it loses nothing, and it does not change the exit code.
fn try_the_check(call: &Call) {
    print("\nTrying the check in the sandbox, as `ocx2 check` does. Ctrl-C skips this.");
    let answer = call.tool("check", json!({}));
    let said = answer.map_or_else(|error| error.explained(), |it| it.text.unwrap_or_default());
    print(&printable(&said));
}

/// Prints to standard output. A reader that has gone away, as `head` does, is no error.
fn print(text: &str) {
    if !text.is_empty() {
        let _ = writeln!(std::io::stdout(), "{}", text.strip_suffix('\n').unwrap_or(text));
    }
}

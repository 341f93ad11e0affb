//! Reads a command line by its tool's schema.

use std::ffi::OsString;
use std::io::Read;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Value, json};

use crate::base::error::{AtPath, Error, Result};
use crate::base::files;
use crate::tools::common::arguments::{self, PROSE_MARK, Shape, shape};
use crate::tools::common::row::{Row, Surface};
use crate::tools::common::table::Table;

/// The most that `-` reads from standard input.
const TEXT_BYTES: u64 = 16 << 20;

pub struct Asked {
    pub tool: &'static str,
    pub arguments: Value,
    pub repository: Option<String>,
    pub user: Option<String>,
}

pub(crate) fn common() -> [Arg; 3] {
    let repository = Arg::new("-R").short('R').long("repository").value_name("FILE|URL");
    [
        repository.help("The hub. Default: the open checkout's, or the one in this folder"),
        Arg::new("-U")
            .short('U')
            .long("user")
            .value_name("LOGIN")
            .help("The Fossil login to act as. Default: the one that Fossil would use"),
        Arg::new("-J").long("json").action(ArgAction::SetTrue).help("Print one JSON object"),
    ]
}

/// One tool's command line, with its help.
pub(crate) fn command(row: &Row) -> Command {
    own_command(row).args(common())
}

/// The same, without the options that every tool takes.
pub(crate) fn own_command(row: &Row) -> Command {
    let schema = (row.input)();
    let required = |name: &str| {
        schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)))
    };
    let help = schema["description"].as_str().unwrap_or_default().to_owned();
    let command = Command::new(row.spec.name).bin_name(format!("ocx2 {}", row.spec.name));
    let mut command = command.about(row.about()).long_about(help).args_override_self(true);
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let help = field["description"].as_str().unwrap_or_default().replace('\n', " ");
        let action = match shape(field) {
            Shape::Flag => ArgAction::SetTrue,
            Shape::List => ArgAction::Append,
            Shape::Number | Shape::Text => ArgAction::Set,
        };
        let arg = Arg::new(name).help(help).required(required(name)).action(action);
        let arg =
            if shape(field) == Shape::Flag { arg } else { arg.value_name(name.to_uppercase()) };
        command = command.arg(match row.spec.words.iter().position(|word| word == name) {
            Some(place) => arg.index(place + 1).allow_hyphen_values(field[PROSE_MARK] == "lines"),
            None if name == "command" && shape(field) == Shape::List => {
                arg.index(row.spec.words.len() + 1).last(true)
            }
            None => {
                arg.long(name.replace('_', "-")).allow_hyphen_values(shape(field) != Shape::Flag)
            }
        });
    }
    command
}

/// Where the tool's name stands. The options that every tool takes may come before it.
fn place_of_tool(words: &[OsString]) -> Option<usize> {
    let mut place = 1;
    loop {
        place += match &*words.get(place)?.to_string_lossy() {
            "-R" | "--repository" | "-U" | "--user" => 2,
            word if word.starts_with('-') => 1,
            _ => return Some(place),
        };
    }
}

pub fn parse(table: &Table, words: &[OsString], surface: Surface) -> Result<Asked> {
    let hubless = |tool, arguments| Ok(Asked { tool, arguments, repository: None, user: None });
    let Some(place) = place_of_tool(words) else {
        if words.iter().any(|word| word == "--version" || word == "-V") {
            return hubless("echo", json!({"text": concat!("ocx2 ", env!("CARGO_PKG_VERSION"))}));
        }
        return hubless("help", json!({}));
    };
    let row = table.find(&words[place].to_string_lossy())?;
    row.spec.require_on(surface)?;
    let rest = words[..place].iter().chain(&words[place + 1..]);
    let matches = match command(row).try_get_matches_from(rest) {
        Ok(matches) => matches,
        Err(error) if error.kind() == ErrorKind::DisplayHelp => {
            return hubless("help", json!({"tool": row.spec.name}));
        }
        Err(error) => {
            let said = error.render().to_string();
            let is_cause =
                |part: &&str| !part.starts_with("Usage:") && !part.starts_with("For more");
            let parts = said.trim_start_matches("error: ").split("\n\n").take_while(is_cause);
            let cause = Vec::from_iter(parts.flat_map(str::split_whitespace)).join(" ");
            return Err(row.spec.misused(cause));
        }
    };
    let one = |id| matches.get_one::<String>(id).cloned();
    let arguments = arguments::from_text(row, given(row, &matches)?)?;
    Ok(Asked { tool: row.spec.name, arguments, repository: one("-R"), user: one("-U") })
}

fn given(row: &Row, matches: &ArgMatches) -> Result<Vec<(String, String)>> {
    let mut given = Vec::new();
    for (name, field) in (row.input)()["properties"].as_object().into_iter().flatten() {
        if shape(field) == Shape::Flag {
            given.extend(matches.get_flag(name).then(|| (name.clone(), "true".into())));
            continue;
        }
        for text in matches.get_many::<String>(name).into_iter().flatten() {
            let is_prose = field[PROSE_MARK] == "lines";
            // Text may begin with a dash, but a mistyped option must not be posted for ever.
            if is_prose && is_like_an_option(text) && !std::env::args_os().any(|it| it == "--") {
                let tool = row.spec.name;
                let hint =
                    format!("see `ocx2 help {tool}`, or put `--` before text that looks like one");
                return Err(Error::bad_input(format!("there is no option `{text}`"), hint));
            }
            let is_piped = is_prose && text == "-";
            given.push((name.clone(), if is_piped { standard_input()? } else { text.clone() }));
        }
    }
    Ok(given)
}

fn is_like_an_option(text: &str) -> bool {
    let name = text.split_once('=').filter(|_| !text.contains(' ')).map_or(text, |it| it.0);
    let name = name.strip_prefix("--").unwrap_or_default();
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
}

fn standard_input() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().take(TEXT_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > TEXT_BYTES {
        return Err(Error::bad_input(
            format!("the text is longer than {} MiB", TEXT_BYTES >> 20),
            "send less",
        ));
    }
    files::text(&bytes).at("standard input")
}

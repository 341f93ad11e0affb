//! The table of tools, written out for shells and for `man`.

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cli::parser;
use crate::base::error::{Error, Result};
use crate::tools::common::call::Call;
use crate::tools::common::row::{Effect, HelpGroup, Need, Spec, Surface, Tool};

const EXIT_STATUS: &str = "0: done. 1: the work itself failed. 2: bad input. 3: refused. 4: something is missing or unreachable.";

fn program(call: &Call) -> Command {
    let tools = call.table.offered(Surface::Terminal).into_iter().map(parser::command);
    Command::new("ocx2")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .disable_help_subcommand(true)
        .subcommand_value_name("TOOL")
        .args(parser::common())
        .subcommands(tools)
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Printed {
    pub text: String,
}

/// Prints the script that makes a shell complete ocx2's tools and options.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Completions {
    /// `bash`, `zsh`, `fish`, `elvish` or `powershell`.
    pub shell: String,
}

impl Tool for Completions {
    const SPEC: Spec =
        Spec::new("completions", HelpGroup::SetUp, Need::Nothing, Effect::Reads).words(&["shell"]);
    type Output = Printed;

    fn run(self, call: &Call) -> Result<Printed> {
        let shell: Shell = self.shell.to_lowercase().parse().map_err(|_| {
            let message = format!("there are no completions for `{}`", self.shell);
            Error::bad_input(message, "name `bash`, `zsh`, `fish`, `elvish` or `powershell`")
        })?;
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut program(call), "ocx2", &mut script);
        Ok(Printed { text: String::from_utf8_lossy(&script).into() })
    }

    fn show(printed: &Printed) -> Option<String> {
        Some(printed.text.clone())
    }
}

/// Prints the man page: `ocx2 man | man -l -`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ManPage {}

impl Tool for ManPage {
    const SPEC: Spec = Spec::new("man", HelpGroup::SetUp, Need::Nothing, Effect::Reads);
    type Output = Printed;

    fn run(self, call: &Call) -> Result<Printed> {
        let (man, mut page) = (Man::new(program(call)), Vec::new());
        man.render_title(&mut page)?;
        man.render_name_section(&mut page)?;
        man.render_synopsis_section(&mut page)?;
        man.render_options_section(&mut page)?;
        let mut rest = Roff::new();
        rest.control("SH", ["TOOLS"]);
        for row in call.table.offered(Surface::Terminal) {
            let mut command = parser::own_command(row);
            let usage = command.render_usage().to_string();
            rest.control("SS", [usage.trim_start_matches("Usage: ")]);
            let help = command.get_long_about().map(ToString::to_string).unwrap_or_default();
            rest.text([roman(help.replace('\n', " "))]);
            for argument in command.get_arguments().filter(|it| it.get_id() != "help") {
                let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
                rest.control("TP", []).text([clap_mangen::roff::bold(argument.to_string())]);
                rest.text([roman(help)]);
            }
        }
        rest.control("SH", ["EXIT STATUS"]).text([roman(EXIT_STATUS)]);
        Ok(Printed { text: String::from_utf8_lossy(&page).into_owned() + &rest.render() })
    }

    fn show(printed: &Printed) -> Option<String> {
        Some(printed.text.clone())
    }
}

use std::io::{self, Write};

use ocx2_sandbox::{Ending, Io};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::cli::terminal;
use crate::error::{Error, Result};
use crate::node::admit::admit;
use crate::node::place::Place;
use crate::protocol::fragment::merge;
use crate::template::{self, Options, Template, Wish, runner};
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};
use crate::turn::homes::Loan;
use crate::turn::site::{self, Site};

/// Runs a vendor's own sign-in for an agent's login, once, so that a subscription works.
///
/// It runs in a sandbox with that login's own home. Your own agent folder is never read.
#[derive(Deserialize, JsonSchema)]
pub struct Signin {
    /// The agent's login; it is made if need be.
    pub login: String,
    /// The agent program.
    pub runner: String,
    /// Other arguments for the program, in place of its usual sign-in.
    #[serde(default)]
    pub command: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct SignedIn {
    pub login: String,
    pub runner: String,
}

impl Tool for Signin {
    const SPEC: Spec =
        Spec::new("signin", Job::SetUp, Need::Trusted, Effect::Writes).words(&["login", "runner"]);
    type Output = SignedIn;

    fn run(self, call: &Call) -> Result<SignedIn> {
        let hub = call.hub()?;
        let runner = runner::find(hub, &self.runner)?;
        let none = || {
            Error::bad_input(
                format!("the runner `{}` has no sign-in", runner.name),
                "use it as it is",
            )
        };
        let mut signin = runner.signin.clone().ok_or_else(none)?;
        runner::require_installed(&runner)?;
        if !self.command.is_empty() {
            signin.command.splice(1.., self.command);
        }
        let fragment =
            json!({"process": {"command": signin.command}, "sandbox": {"network": signin.network}});
        let mut base = Template::named(hub, "base")?;
        merge(&mut base.fragment, &runner::with_program(&runner, fragment, None));
        let wish = Wish {
            template: &base,
            record: "",
            login: Some(&self.login),
            runner: None,
            options: &Options::default(),
        };
        let run = template::expand(hub, &wish)?.run;
        admit(hub, "", &run)?;
        hub.care_for(&self.login)?;
        let place = Place(hub.login_folder(&self.login));
        let _no_turn_has_it = Loan::wait(place.0.clone(), || true)?;
        let ending = converse(&Site::new(hub, place, "", run)?)?;
        if ending != Ending::Exited(0) {
            return Err(Error::failed(
                format!("the sign-in {}", site::describe(&ending)),
                "try again",
            ));
        }
        Ok(SignedIn { login: self.login, runner: runner.name })
    }
}

/// Runs the site's process on the person's own terminal.
fn converse(site: &Site) -> Result<Ending> {
    let (tree, home, raw) = (site.place.tree(), site.place.home(), terminal::Raw::enter());
    let mut job =
        site::Job::new(&site.run.process.command, &tree, &home, &site.run.sandbox.network);
    if raw.is_some() {
        let (rows, columns) = terminal::size();
        job.io = Io::Terminal { rows, columns };
    }
    let mut started = site.start(job)?;
    if let Some(mut input) = started.process.input.take() {
        std::thread::spawn(move || io::copy(&mut io::stdin(), &mut input));
    }
    Ok(started.wait(|_, bytes| drop(io::stderr().write_all(bytes)))?.0)
}

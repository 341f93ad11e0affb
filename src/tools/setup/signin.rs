//! The tool `signin`, which runs an agent program's own sign-in.

use std::io::{self, Write};

use ocx2_protocol::fragment::merge;
use ocx2_sandbox::{Ending, Io};
use serde_json::json;
use zeroize::Zeroizing;

use crate::base::threads::locked;
use crate::confine::admit::admit;
use crate::confine::homes::{self, LentSignIn};
use crate::confine::sandbox::{self, RunSandbox};
use crate::hub::unit_folder::UnitFolder;
use crate::secrets::redact::Redactor;
use crate::template::{self, Options, RunRequest, Template, runner};
use crate::terminal::raw;
use crate::tools::common::prelude::*;

/// The fewest characters that follow a token's prefix. A shorter run is only an example in the
/// program's own text.
const SHORTEST_TOKEN_END: usize = 12;

/// Runs a vendor's own sign-in for an agent's login, once, so that a subscription works.
///
/// It runs in a sandbox with that login's own home. Your own agent folder is never read. A
/// long-lived token goes into the vault, and no agent sees it. A program that must refresh its own
/// sign-in is lent the file in each turn, and `signin` says so.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Signin {
    /// The agent's login; it is made if need be.
    pub login: String,
    /// The agent program.
    pub runner: String,
    /// Other arguments for the program, in place of its usual sign-in.
    #[serde(default)]
    pub command: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct SignedIn {
    pub login: String,
    pub runner: String,
    /// The secret in the vault that now holds the login's token.
    pub secret: Option<String>,
    /// The sign-in file that each turn is lent instead, and that its agent can therefore read.
    pub lent: Option<String>,
}

impl Tool for Signin {
    const SPEC: Spec = Spec::new("signin", HelpGroup::SetUp, Need::Trusted, Effect::Writes)
        .words(&["login", "runner"]);
    type Output = SignedIn;

    fn run(self, call: &Call) -> Result<SignedIn> {
        let hub = call.hub()?;
        let runner = runner::find(hub, &self.runner)?;
        let Some(mut signin) = runner.signin.clone() else {
            let message = format!("the runner `{}` has no sign-in", runner.name);
            return Err(Error::bad_input(message, "use it as it is"));
        };
        runner::require_installed(&runner)?;
        let is_usual = self.command.is_empty();
        if !is_usual {
            signin.command.splice(1.., self.command);
        }
        let fragment =
            json!({"process": {"command": signin.command}, "sandbox": {"network": signin.network}});
        let mut base = Template::named(hub, "base")?;
        merge(&mut base.fragment, &runner::with_program(&runner, fragment, None));
        let (login, options) = (Some(&*self.login), &Options::default());
        let request = RunRequest { template: &base, record: "", login, runner: None, options };
        let run = template::expand(hub, &request)?.run;
        admit(hub, "", &run)?;
        hub.care_for(&self.login)?;
        let unit_folder = UnitFolder(hub.login_folder(&self.login));
        let no_turn_has_it = LentSignIn::wait(unit_folder.0.clone(), || true)?;
        let by_token = runner.access.iter().find(|way| way.token.is_some());
        let mut catcher = by_token.and_then(|way| way.token.as_deref()).map(Catcher::new);
        // The vault is checked first, so that the person does not sign in only to find that it does
        // not open.
        hub.node.vault().check()?;
        let sandbox = RunSandbox::new(hub, unit_folder, "", run)?;
        let ending = converse(&sandbox, catcher.as_mut())?;
        if ending != Ending::Exited(0) {
            let message = format!("the sign-in {}", sandbox::describe(&ending));
            return Err(Error::failed(message, "try again"));
        }
        no_turn_has_it.forget_replaced()?;
        let mut signed =
            SignedIn { login: self.login, runner: runner.name, secret: None, lent: None };
        if let Some((way, token)) = by_token.zip(catcher.and_then(|catcher| catcher.token)) {
            let name = way.secrets(&signed.login).swap_remove(0);
            hub.node.vault().set(&name, &token)?;
            signed.secret = Some(name);
        } else if let Some(shared) =
            by_token.and_then(|way| way.secret.as_ref()).filter(|_| is_usual)
        {
            return Err(Error::failed(
                "the sign-in printed no token, so nothing was saved",
                format!("try again, or save a token with `ocx2 secret set {shared}`"),
            ));
        } else {
            let mut files = runner.access.iter().flat_map(|way| &way.home);
            signed.lent =
                files.find(|file| homes::read(&sandbox.unit_folder.0, file).is_some()).cloned();
        }
        if let Some(file) = &signed.lent {
            eprintln!(
                "`{}` must hold and refresh this sign-in itself. So {file} is lent to one turn at a \
                 time, and the agent can read it. An API key saved with `ocx2 secret set NAME` stays \
                 outside the sandbox.",
                signed.runner
            );
        }
        Ok(signed)
    }

    fn show(SignedIn { login, runner, secret, lent }: &SignedIn) -> Option<String> {
        Some(match (secret, lent) {
            (Some(secret), _) => format!(
                "`{login}` is signed in to `{runner}`. Its token is the secret {secret}, which stays outside the sandbox."
            ),
            (_, Some(file)) => {
                format!("`{login}` is signed in to `{runner}`, by the lent file {file}.")
            }
            _ => format!("`{runner}` has finished, and left no sign-in file for `{login}`."),
        })
    }
}

/// Takes a token out of a program's output, so that it stays out of the terminal's history too.
struct Catcher<'a> {
    beginning: &'a [u8],
    /// Output that is, or may become, a token.
    held: Zeroizing<Vec<u8>>,
    token: Option<Zeroizing<String>>,
}

impl<'a> Catcher<'a> {
    fn new(beginning: &'a str) -> Self {
        Self { beginning: beginning.as_bytes(), held: Zeroizing::default(), token: None }
    }

    /// Returns what may be shown.
    fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut shown = Vec::new();
        for &byte in bytes {
            let goes_on = match self.beginning.get(self.held.len()) {
                Some(&next) => byte == next,
                None => byte.is_ascii_alphanumeric() || b"-_".contains(&byte),
            };
            if !goes_on {
                shown.extend(self.finish());
            }
            match goes_on || self.beginning.first() == Some(&byte) {
                true => self.held.push(byte),
                false => shown.push(byte),
            }
        }
        shown
    }

    fn finish(&mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        if held.len() < self.beginning.len() + SHORTEST_TOKEN_END {
            return held.to_vec();
        }
        self.token = Some(String::from_utf8_lossy(&held).into_owned().into());
        b"[ocx2 takes this token for its vault]".to_vec()
    }
}

/// Runs the sandbox's process on the person's own terminal.
fn converse(sandbox: &RunSandbox, mut catcher: Option<&mut Catcher>) -> Result<Ending> {
    // This sandbox is given no secret, and a token that is already in the vault must still be seen.
    *locked(&sandbox.redactor) = Redactor::default();
    let (tree, home) = (sandbox.unit_folder.tree(), sandbox.unit_folder.home());
    let (run, raw) = (&sandbox.run, raw::Raw::enter());
    let mut sandboxed =
        sandbox::SandboxCommand::new(&run.process.command, &tree, &home, &run.sandbox.network);
    // A program that prints a token does so only on a terminal.
    if raw.is_some() || catcher.is_some() {
        let (rows, columns) = raw::size();
        sandboxed.io = Io::Terminal { rows, columns };
    }
    let mut started = sandbox.start(sandboxed)?;
    if let Some(mut input) = started.process.input.take() {
        std::thread::spawn(move || io::copy(&mut io::stdin(), &mut input));
    }
    let show = |bytes: &[u8]| drop(io::stderr().write_all(bytes));
    let (ending, _) = started.wait(|_, bytes| match &mut catcher {
        Some(catcher) => show(&catcher.feed(bytes)),
        None => show(bytes),
    })?;
    show(&catcher.map(Catcher::finish).unwrap_or_default());
    Ok(ending)
}

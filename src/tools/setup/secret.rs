//! The tool `secret`, which manages the node's vault.

use std::io::Read;

use zeroize::Zeroizing;

use crate::base::files;
use crate::node::Node;
use crate::node::trial::Trial;
use crate::secrets::redact::MIN_SECRET_BYTES;
use crate::secrets::vault::{self, Listed, MAX_VALUE_BYTES, Use};
use crate::terminal::unseen;
use crate::tools::common::prelude::*;

/// Keeps this node's API keys and passwords, encrypted.
///
/// `set NAME` reads the value from standard input, or asks for it. `list` shows names, not values.
/// `remove NAME` forgets one. `rotate` seals them all under a new master key. `check` sees that they
/// all decrypt, and `check NAME` also tries that one against its service.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Secret {
    /// `set`, `list`, `remove`, `rotate` or `check`.
    pub action: Option<Action>,
    /// The secret's name.
    pub name: Option<String>,
    /// Refused: the value is read from standard input, as other users can see a command line.
    pub value: Option<String>,
    /// With `set`: try the key against its service first, and save it only if that accepts it.
    #[serde(default)]
    pub check: bool,
    /// Try the key with a GET of this URL. Default: the known service of that name.
    pub url: Option<String>,
    /// The header that carries the key to `--url`. Default: `Authorization: Bearer KEY`.
    pub header: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Set,
    List,
    Remove,
    Rotate,
    Check,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Secrets {
    /// What was done. `list` leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub done: Option<String>,
    pub secrets: Vec<Listed>,
}

impl Tool for Secret {
    const SPEC: Spec = Spec::new("secret", HelpGroup::SetUp, Need::Nothing, Effect::Destroys)
        .words(&["action", "name", "value"]);
    type Output = Secrets;

    fn run(self, _: &Call) -> Result<Secrets> {
        if self.value.is_some() {
            let message = "a value on the command line can be seen by others";
            let hint = "give the name alone, and the value on standard input or at the prompt";
            return Err(Error::bad_input(message, hint));
        }
        let action = self.action.unwrap_or(Action::List);
        self.check_options(action)?;
        let node = Node::open()?;
        let vault = node.vault();
        let done = match (action, self.name.as_deref()) {
            (Action::List, None) => return Ok(Secrets { done: None, secrets: vault.list()? }),
            (Action::Set, Some(name)) => self.set(&node, name)?,
            (Action::Remove, Some(name)) => {
                vault.remove(name).map(|()| format!("Removed {name}."))?
            }
            (Action::Rotate, None) => {
                vault.rotate()?;
                "Every secret is sealed under a new master key.".into()
            }
            (Action::Check, None) => vault.check().map(|()| "Every secret decrypts.".into())?,
            (Action::Check, Some(name)) => {
                let value = vault.get(name, &Use { purpose: "check", ..Use::default() })?;
                match self.trial(name)? {
                    Some(trial) => trial.run(&node.policy, name, &value)?,
                    None => format!("{name} decrypts. `--url` tries it against a service."),
                }
            }
            (Action::Set | Action::Remove, None) => {
                return Err(Error::bad_input("the secret's name is missing", "give it next"));
            }
            (Action::List | Action::Rotate, Some(_)) => {
                let hint = "to change one secret's value, run `ocx2 secret set NAME` again";
                return Err(Error::bad_input("`list` and `rotate` take no name", hint));
            }
        };
        // Removing one damaged value works while another is still damaged.
        Ok(Secrets { done: Some(done), secrets: vault.list().unwrap_or_default() })
    }

    fn show(output: &Secrets) -> Option<String> {
        let none = || "This node has no secrets. Save one with `ocx2 secret set NAME`.".into();
        output.done.clone().or_else(|| output.secrets.is_empty().then(none))
    }
}

impl Secret {
    /// Refuses an option that the action does not use. Ignoring it would leave someone thinking
    /// that a key had been tried.
    fn check_options(&self, action: Action) -> Result<()> {
        let can_try = action == Action::Set || (action == Action::Check && self.name.is_some());
        let fault = match (&self.url, &self.header) {
            (None, Some(_)) => "`--header` goes with `--url`",
            (Some(_), _) if !can_try => "`--url` goes with `set NAME` or `check NAME`",
            _ if self.check && !can_try => "`--check` goes with `set NAME`",
            _ => return Ok(()),
        };
        Err(Self::SPEC.misused(fault))
    }

    fn trial(&self, name: &str) -> Result<Option<Trial>> {
        let given = self.url.as_ref().map(|url| Trial::at(url, self.header.as_deref()));
        Ok(given.transpose()?.or_else(|| Trial::known(name)))
    }

    fn set(&self, node: &Node, name: &str) -> Result<String> {
        vault::check_name(name)?;
        node.vault().check()?;
        let message = format!("ocx2 knows no service that {name} is the key of");
        let unknown = || Error::bad_input(message, "add `--url`");
        let is_tried = self.check || self.url.is_some();
        let trial = is_tried.then(|| self.trial(name)?.ok_or_else(unknown)).transpose()?;
        let value = read_value(name)?;
        vault::check_value(name, &value)?;
        let mut said =
            Vec::from_iter(trial.map(|it| it.run(&node.policy, name, &value)).transpose()?);
        node.vault().set(name, &value)?;
        said.push(format!("Saved {name}."));
        if value.len() < MIN_SECRET_BYTES {
            said.push(format!("It is under {MIN_SECRET_BYTES} bytes, so it will not be redacted."));
        }
        Ok(said.join(" "))
    }
}

/// Reads a secret's value, without the byte order mark and the blank space that editors and `echo`
/// put around it.
fn read_value(name: &str) -> Result<Zeroizing<String>> {
    let (prompt, most) = (format!("The value of {name} (not shown)"), 4 * MAX_VALUE_BYTES as u64);
    let bytes = unseen::read(&prompt, |input, bytes| input.take(most).read_to_end(bytes))?;
    let text = Zeroizing::new(files::decode(&bytes));
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Error::bad_input(
            format!("the value of {name} is not text"),
            "save it in base64",
        ));
    }
    Ok(text.trim().replace("\r\n", "\n").into())
}

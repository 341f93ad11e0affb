//! Fossil's after-receive hook, for a hub that is served by something other than `up`.

use std::path::PathBuf;

use ocx2_fossil::program;
use ocx2_protocol::NODE_LOGIN;

use crate::node::process_folder::ProcessFolder;
use crate::node::{Node, spawn};
use crate::setup::install::{HOOK_SCRIPT, hook_line, is_hooked};
use crate::tools::common::prelude::*;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Hooked {
    /// Whether the hook is now installed.
    pub hook: bool,
}

/// Has Fossil wake this node after each sync, also when `up` is not running.
///
/// Fossil runs its hooks at most once a minute; `up` wakes agents at once.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Hook {}

impl Tool for Hook {
    const SPEC: Spec = Spec::new("hook", HelpGroup::SetUp, Need::Admin, Effect::Writes);
    type Output = Hooked;

    fn run(self, call: &Call) -> Result<Hooked> {
        let hub = call.hub()?;
        hub.require_own_file()?;
        hub.require_node_login()?;
        hub.care_for(NODE_LOGIN)?;
        let (repository, dispatcher) = (hub.repo.path().to_string_lossy(), hub.dispatcher().0);
        hub.write_script(
            HOOK_SCRIPT,
            &["hand-on", "-R", &repository, "--dispatcher", &dispatcher.to_string_lossy()],
        )?;
        program::install_hook(hub.repo.path(), &hook_line(hub))?;
        Ok(Hooked { hook: is_hooked(hub)? })
    }
}

/// Removes ocx2's hook from the hub. Other hooks stay.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Unhook {}

impl Tool for Unhook {
    const SPEC: Spec = Spec::new("unhook", HelpGroup::SetUp, Need::Admin, Effect::Writes);
    type Output = Hooked;

    fn run(self, call: &Call) -> Result<Hooked> {
        let hub = call.hub()?;
        program::remove_hook(hub.repo.path(), &format!("/{HOOK_SCRIPT}'"))?;
        Ok(Hooked { hook: is_hooked(hub)? })
    }
}

/// Wakes the dispatcher, or starts it. Fossil's hook runs this.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct HandOn {
    pub dispatcher: PathBuf,
}

impl Tool for HandOn {
    const SPEC: Spec = Spec::new("hand-on", HelpGroup::Plumbing, Need::Nothing, Effect::Writes);
    type Output = Nothing;

    fn run(self, call: &Call) -> Result<Nothing> {
        let dispatcher = ProcessFolder(self.dispatcher);
        ocx2_hook::hand_on(&dispatcher.wake_pipe(), || {
            dispatcher.end_if_deaf();
            let command = Node::open().and_then(|node| {
                node.command(&["dispatch", "-R", call.repository.as_deref().unwrap_or_default()])
            });
            let _ = command.and_then(|command| spawn::detached(command, &dispatcher.log()));
        });
        Ok(Nothing {})
    }
}

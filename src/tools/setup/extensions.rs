//! The tools that show and change what a hub adds to its runs.

use std::io::Read;
use std::path::Path;

use ocx2_protocol::MESSAGE_BYTES;

use crate::base::error::AtPath;
use crate::base::files;
use crate::context::memory::one_line;
use crate::template::extensions::pages::{self, Page, Paged};
use crate::template::extensions::records::{Component, Plugin};
use crate::template::extensions::skills::Skill;
use crate::template::extensions::{self, Broken, Extensions};
use crate::tools::common::prelude::*;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Change {
    /// `list`, `add` or `remove`.
    pub action: Action,
    /// For `add`, a JSON file, whose name without its ending becomes the name. For `remove`, the name.
    pub name: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Action {
    #[default]
    List,
    Add,
    Remove,
}

impl Change {
    /// `objection` may say why a record that is sound by itself cannot be added.
    fn apply<T: Paged>(
        &self,
        call: &Call,
        objection: impl Fn(&str, &T) -> Result<Option<String>>,
    ) -> Result<()> {
        let hub = call.hub()?;
        let (name, value) = match self.action {
            Action::List => return call.require("j", "read the wiki"),
            _ if self.name.is_empty() => {
                return Err(Error::bad_input(
                    format!("no {} is named", T::WORD),
                    "write `add FILE` or `remove NAME`",
                ));
            }
            Action::Remove if matches!(pages::read::<T>(hub, &self.name), Ok(None)) => {
                let message = format!("there is no {} `{}`", T::WORD, self.name);
                return Err(Error::bad_input(message, format!("`ocx2 {}` lists them", T::WORD)));
            }
            Action::Remove => (self.name.clone(), None),
            Action::Add => {
                let name = Path::new(&self.name).file_stem().unwrap_or_default().to_string_lossy();
                (name.to_string(), Some(pages::parse::<T>(&name, &self.file()?).at(&self.name)?))
            }
        };
        call.require_need(Need::Trusted)?;
        hub.require_senders()?;
        if let Some(value) = &value
            && let Some(why) = objection(&name, value)?
        {
            return Err(Error::bad_input(why, "give it another name"));
        }
        pages::write(hub, &call.user()?, &name, value.as_ref())
    }

    fn file(&self) -> Result<String> {
        let mut bytes = Vec::new();
        let most = 2 * MESSAGE_BYTES as u64 + 4;
        let read =
            std::fs::File::open(&self.name).and_then(|it| it.take(most).read_to_end(&mut bytes));
        read.map_err(|why| Error::bad_input(format!("{}: {why}", self.name), "name a JSON file"))?;
        files::text(&bytes).at(&self.name)
    }
}

fn listing<'a>(
    usable: impl Iterator<Item = (&'a String, &'a String)>,
    broken: &[Broken],
) -> Option<String> {
    let usable = usable.map(|(name, about)| format!("{name}  {}", one_line(about)));
    let broken = broken.iter().map(|it| format!("Left out: the {}: {}", it.name, it.why));
    let lines: Vec<_> = usable.chain(broken).collect();
    Some(if lines.is_empty() { "There are none.".into() } else { lines.join("\n") })
}

/// Lists, adds or removes plugins: records that add skills, MCP servers and set-up to every run.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Plugins {
    #[serde(flatten)]
    change: Change,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct PluginList {
    /// In the order that they are applied.
    pub plugins: Vec<Page<Plugin>>,
    pub broken: Vec<Broken>,
}

impl Tool for Plugins {
    const SPEC: Spec = Spec::new("plugin", HelpGroup::SetUp, Need::Source, Effect::Writes)
        .words(&["action", "name"]);
    type Output = PluginList;

    fn run(self, call: &Call) -> Result<PluginList> {
        let all = |is_here| Extensions::read(call.hub()?, is_here, |_| true);
        self.change.apply(call, |name, plugin: &Plugin| {
            let mut names = plugin.inner_names().map(String::as_str).chain([name]);
            if let Some(taken) = names.find(|it| call.table.find(&it.to_lowercase()).is_ok()) {
                return Ok(Some(format!("`{taken}` clashes with a core name")));
            }
            Ok(extensions::clash(&all(false)?.plugins, name, plugin))
        })?;
        let Extensions { plugins, broken, .. } = all(true)?;
        Ok(PluginList { plugins, broken })
    }

    fn show(list: &PluginList) -> Option<String> {
        listing(list.plugins.iter().map(|it| (&it.name, &it.value.about)), &list.broken)
    }
}

/// Lists, adds or removes components: parts of the project with their own paths and check.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Components {
    #[serde(flatten)]
    change: Change,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ComponentList {
    pub components: Vec<Page<Component>>,
    pub broken: Vec<Broken>,
}

impl Tool for Components {
    const SPEC: Spec = Spec::new("component", HelpGroup::SetUp, Need::Source, Effect::Writes)
        .words(&["action", "name"]);
    type Output = ComponentList;

    fn run(self, call: &Call) -> Result<ComponentList> {
        self.change.apply::<Component>(call, |_, _| Ok(None))?;
        let mut broken = Vec::new();
        let components = pages::all(call.hub()?, &mut broken)?;
        Ok(ComponentList { components, broken })
    }

    fn show(list: &ComponentList) -> Option<String> {
        listing(list.components.iter().map(|it| (&it.name, &it.value.about)), &list.broken)
    }
}

/// Lists the skills that agents get, and says why any is left out.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Skills {}

#[derive(Serialize, JsonSchema)]
pub(crate) struct SkillList {
    pub skills: Vec<Skill>,
    pub broken: Vec<Broken>,
}

impl Tool for Skills {
    const SPEC: Spec = Spec::new("skills", HelpGroup::See, Need::Source, Effect::Reads);
    type Output = SkillList;

    fn run(self, call: &Call) -> Result<SkillList> {
        let Extensions { skills, broken, .. } = Extensions::read(call.hub()?, true, |_| true)?;
        Ok(SkillList { skills, broken })
    }

    fn show(list: &SkillList) -> Option<String> {
        listing(list.skills.iter().map(|it| (&it.name, &it.description)), &list.broken)
    }
}

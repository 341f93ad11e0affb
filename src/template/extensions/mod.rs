//! What a hub adds to every run as it is written: its skills, its plugins in order of name, and
//! the component that was named. A broken one is named and left out; the rest work.

pub(crate) mod pages;
pub(crate) mod records;
pub(crate) mod skills;

use ocx2_protocol::escape;
use ocx2_protocol::fragment::merge;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use self::pages::Page;
use self::records::{Component, Plugin};
use self::skills::Skill;
use super::runner;
use crate::base::error::{AtPath, Error, Result};
use crate::hub::Hub;

/// Where a run pins the page of each plugin that has servers.
pub(crate) const PLUGINS: &str = "~/.ocx2/plugins/";
/// The folder of skills for a runner that names none of its own.
const USUAL_SKILLS: &str = "~/.agents/skills";
/// The most files of skills. Each is a mount in every turn's sandbox.
const MOST_SKILL_FILES: usize = 300;
const GATEWAY: &str = "Plugins offer more tools. Find one with `ocx2 gateway-search WORDS`, read \
    its arguments with `ocx2 gateway-describe TOOL`, and use it with `ocx2 gateway-call TOOL JSON`.";

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Broken {
    pub name: String,
    pub why: String,
}

impl Broken {
    fn new(word: &str, name: &str, why: String) -> Self {
        Self { name: format!("{word} {name}"), why }
    }
}

#[derive(Default)]
pub(crate) struct Extensions {
    pub plugins: Vec<Page<Plugin>>,
    pub skills: Vec<Skill>,
    pub broken: Vec<Broken>,
}

impl Extensions {
    /// The plugins that `applies` picks, and the skills of the project and of those plugins. This
    /// node's policy counts only if the run `is_here`.
    pub(crate) fn read(
        hub: &Hub,
        is_here: bool,
        applies: impl Fn(&Plugin) -> bool,
    ) -> Result<Self> {
        let mut all = Self::default();
        for plugin in pages::all::<Plugin>(hub, &mut all.broken)? {
            match clash(&all.plugins, &plugin.name, &plugin.value) {
                Some(why) => all.broken.push(Broken::new("plugin", &plugin.name, why)),
                None => all.plugins.push(plugin),
            }
        }
        all.plugins.retain(|plugin| applies(&plugin.value));
        all.plugins.retain(|Page { name, value, .. }| {
            let Some(why) = is_here.then(|| value.refusal(hub)).flatten() else { return true };
            all.broken.push(Broken::new("plugin", name, why));
            false
        });
        let tree = hub.repo.main_files()?;
        let added = all.plugins.iter().flat_map(|plugin| plugin.value.skills.clone());
        for folder in skills::folders(&tree).into_iter().chain(added.collect::<Vec<_>>()) {
            if let Err(why) = skills::read(hub, &tree, &folder).and_then(|it| all.add_skill(it)) {
                all.broken.push(Broken::new("skill", &folder, why));
            }
        }
        Ok(all)
    }

    fn add_skill(&mut self, skill: Skill) -> Result<(), String> {
        let files: usize = self.skills.iter().chain([&skill]).map(|it| it.files.len()).sum();
        match self.skills.iter().find(|it| it.name == skill.name) {
            Some(same) if same.folder == skill.folder => {}
            Some(other) => return Err(format!("{} is also named `{}`", other.folder, skill.name)),
            None if files > MOST_SKILL_FILES => {
                return Err(format!("all skills together may have {MOST_SKILL_FILES} files"));
            }
            None => self.skills.push(skill),
        }
        Ok(())
    }

    /// Adds skills and servers to an agent's run, and gives the words that introduce them.
    fn equip(&self, hub: &Hub, runner: &str, run: &mut Value) -> Vec<String> {
        let granted = run["process"]["tools"].as_array();
        let may_call = granted.is_none_or(|tools| tools.contains(&json!("gateway-call")));
        let mut show =
            |path: String, hash: &str| merge(run, &json!({"workspace": {"files": {path: hash}}}));
        let own_folder = runner::find(hub, runner).ok().and_then(|runner| runner.skills);
        let folder = own_folder.as_deref().unwrap_or(USUAL_SKILLS);
        let mut words: Vec<_> = self.plugins.iter().map(|it| it.value.briefing.clone()).collect();
        for Skill { name, description, files, .. } in &self.skills {
            files.iter().for_each(|(path, hash)| show(format!("{folder}/{name}/{path}"), hash));
            if own_folder.is_none() {
                words.push(format!(
                    "The skill in `{folder}/{name}/{}`: {description}",
                    skills::CARD
                ));
            }
        }
        let serving = || self.plugins.iter().filter(|it| may_call && !it.value.servers.is_empty());
        serving().for_each(|plugin| show(format!("{PLUGINS}{}", plugin.name), &plugin.hash));
        words.extend(serving().next().map(|_| GATEWAY.into()));
        words
    }
}

/// Why a plugin cannot stand beside the others, if it cannot.
pub(crate) fn clash(others: &[Page<Plugin>], name: &str, plugin: &Plugin) -> Option<String> {
    others.iter().filter(|other| other.name != name).find_map(|other| {
        let server = plugin.servers.keys().find(|it| other.value.servers.contains_key(*it))?;
        Some(format!("the server `{server}` clashes with that of the plugin `{}`", other.name))
    })
}

fn component(hub: &Hub, name: &str) -> Result<Component> {
    let unknown = || {
        Error::bad_input(format!("there is no component `{name}`"), "`ocx2 component` lists them")
    };
    Ok(pages::read::<Component>(hub, name)
        .at(format!("the component `{name}`"))?
        .ok_or_else(unknown)?
        .value)
}

pub(crate) fn extend(hub: &Hub, run: &mut Value, builds: bool, part: Option<&str>) -> Result<()> {
    let mut words = Vec::new();
    if let Some(name) = part {
        let Component { paths, check, instructions, .. } = component(hub, name)?;
        words.push(format!(
            "Work on the component `{name}`, and change only: {}.",
            paths.join(", ")
        ));
        words.push(instructions);
        // Only a run that takes the hub's check takes the component's.
        if let Some((own, check)) = run.pointer_mut("/closing/check").zip(check) {
            *own = check.into();
        }
        merge(run, &json!({"x-component": name, "closing": {"only": paths}}));
    }
    let runner = run["process"]["runner"].as_str().map(String::from);
    if runner.is_none() && !builds {
        return Ok(());
    }
    let applies = |plugin: &Plugin| {
        plugin.components.is_empty() || plugin.components.iter().any(|it| Some(&**it) == part)
    };
    let is_here = [json!(hub.node.name()), json!([hub.node.name()])].contains(&run["node"]);
    let extensions = Extensions::read(hub, is_here, applies)?;
    extensions.plugins.iter().for_each(|plugin| merge(run, &plugin.value.fragment()));
    if let Some(runner) = runner {
        words.extend(extensions.equip(hub, &runner, run));
        words.splice(..0, run["process"]["instructions"].as_str().map(String::from));
        words.retain(|words| !words.trim().is_empty());
        if !words.is_empty() {
            run["process"]["instructions"] = words.join("\n\n").into();
        }
    }
    for Broken { name, why } in &extensions.broken {
        tracing::warn!("{}", escape::printable(&format!("left out the {name}: {why}")));
        merge(run, &json!({"x-left-out": [format!("{name}: {why}")]}));
    }
    Ok(())
}

//! The tool `settings`, which shows and changes the hub's settings.

use ocx2_protocol::fragment;

use super::renew::Advice;
use crate::base::files;
use crate::change::rules::Rules;
use crate::confine::node_files;
use crate::git::following;
use crate::hub::settings::Settings;
use crate::tools::common::prelude::*;

/// Shows the hub's settings, or changes them.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Configure {
    /// `FIELD=JSON`, as in `auto_land=true`; `null` restores the default.
    #[serde(default)]
    pub set: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Configured {
    #[serde(flatten)]
    pub settings: Settings,
    #[serde(flatten)]
    pub advice: Option<Advice>,
}

impl Tool for Configure {
    const SPEC: Spec =
        Spec::new("settings", HelpGroup::SetUp, Need::Admin, Effect::Writes).words(&["set"]);
    type Output = Configured;

    fn run(self, call: &Call) -> Result<Configured> {
        let hub = call.hub()?;
        let mut settings = hub.settings()?;
        let earlier_check = settings.check.clone();
        if !self.set.is_empty() {
            hub.require_own_file()?;
            settings = hub.change_settings(|before| self.applied_to(hub, before))?;
            hub.dispatcher().poke();
            hub.upstream_follower().poke();
        }
        // The settings are saved by now, so a failure to list the units must not look like their loss.
        let advice = Advice::of(hub, earlier_check.as_deref()).unwrap_or_else(|error| {
            let next = format!("The open units could not be compared: {}", error.explained());
            Some(Advice { next, outdated: Vec::new() })
        });
        Ok(Configured { settings, advice })
    }
}

impl Configure {
    fn applied_to(&self, hub: &Hub, before: &Settings) -> Result<Settings> {
        let hint = "`ocx2 settings` shows the fields";
        let mut json = serde_json::to_value(before)?;
        for assignment in &self.set {
            fragment::set(&mut json, assignment).map_err(|why| Error::bad_input(why, hint))?;
        }
        // `true` and `false` are shell lines too.
        if let Some(line) = json["check"].as_bool() {
            json["check"] = line.to_string().into();
        }
        if let Some(listed) = json.pointer_mut("/run/workspace/node_files") {
            node_files::write_out(hub, listed)?;
        }
        let mut settings: Settings = files::parse_json(&json.to_string())?;
        following::check(&mut settings, before)?;
        if let Some(name) = settings.other.keys().find(|name| !before.other.contains_key(*name)) {
            return Err(Error::bad_input(format!("there is no setting `{name}`"), hint));
        }
        let is_blank = settings.check.as_ref().is_some_and(|check| check.trim().is_empty());
        if is_blank && settings.check != before.check {
            let hint = "name your test command, or remove it with `check=null`";
            return Err(Error::bad_input("`check` is empty, so it cannot fail", hint));
        }
        Rules::new(&settings, Vec::new())?;
        Ok(settings)
    }
}

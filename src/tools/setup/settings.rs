use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::files;
use crate::hub::settings::Settings;
use crate::protocol::fragment;
use crate::review::change::rules::Rules;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

/// Shows the hub's settings, or changes them.
#[derive(Deserialize, JsonSchema)]
pub struct Configure {
    /// `FIELD=JSON`, as in `auto_land=true`; `null` restores the default.
    #[serde(default)]
    pub set: Vec<String>,
}

impl Tool for Configure {
    const SPEC: Spec =
        Spec::new("settings", Job::SetUp, Need::Admin, Effect::Writes).words(&["set"]);
    type Output = Settings;

    fn run(self, call: &Call) -> Result<Settings> {
        let hub = call.hub()?;
        if self.set.is_empty() {
            return hub.settings();
        }
        hub.require_own_file()?;
        let settings = hub.change_settings(|before| self.applied_to(before))?;
        hub.dispatcher().poke();
        Ok(settings)
    }
}

impl Configure {
    fn applied_to(&self, before: &Settings) -> Result<Settings> {
        let hint = "`ocx2 settings` shows the fields";
        let mut json = serde_json::to_value(before)?;
        self.set
            .iter()
            .try_for_each(|it| fragment::set(&mut json, it))
            .map_err(|why| Error::bad_input(why, hint))?;
        // `true` and `false` are shell lines too.
        if let Some(line) = json["check"].as_bool() {
            json["check"] = line.to_string().into();
        }
        let settings: Settings = files::parse_json(&json.to_string())?;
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

//! How a run was made. The run keeps this, so that it can be made again from corrected settings
//! with the same template and the same choices.

use ocx2_protocol::MESSAGE_BYTES;
use ocx2_protocol::run::Run;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Expanded, Options, RunRequest, Template, expand, finish};
use crate::base::error::Result;
use crate::hub::Hub;

/// The field of a run that holds its `Made`.
pub(super) const FIELD: &str = "x-made";
/// These settings are read each time that they are needed, so no run holds a copy of them.
const NOT_IN_RUNS: [&str; 8] = [
    "auto_land",
    "passes",
    "needs_ci",
    "test_files",
    "check_files",
    "guarded_files",
    "auto_accept",
    "search",
];

#[derive(Serialize, Deserialize)]
pub(crate) struct Made {
    /// A digest of the hub's settings at the time.
    settings: String,
    /// The whole template, if its name would not find it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    template: Option<Template>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    runner: Option<String>,
    /// The options that were given.
    options: Value,
}

pub(crate) fn settings_digest(hub: &Hub) -> Result<String> {
    let mut settings = serde_json::to_value(hub.settings()?)?;
    if let Some(fields) = settings.as_object_mut() {
        fields.retain(|name, value| !value.is_null() && !NOT_IN_RUNS.contains(&name.as_str()));
    }
    Ok(ocx2_fossil::hash(settings.to_string().as_bytes())[..16].into())
}

impl Made {
    pub(crate) fn of(hub: &Hub, request: &RunRequest) -> Result<Self> {
        let (mut options, unset) = (json!(request.options), json!(Options::default()));
        if let Some(fields) = options.as_object_mut() {
            fields.retain(|name, value| *value != unset[name]);
        }
        let template = Some(request.template).filter(|it| !it.is_found_by_name).cloned();
        let runner = request.runner.map(String::from);
        Ok(Self { settings: settings_digest(hub)?, template, runner, options })
    }

    /// `None` for a run that was written by hand, or by a release that did not keep this.
    pub(crate) fn read(run: &Value) -> Option<Self> {
        Self::deserialize(&run[FIELD]).ok()
    }

    /// Adds itself to a run, unless that would bring the run near the limit of a message.
    pub(crate) fn write(&self, run: &mut Value) {
        let own = json!(self);
        if run.to_string().len() + own.to_string().len() < MESSAGE_BYTES / 2 {
            run[FIELD] = own;
        }
    }

    pub(crate) fn has_settings(&self, digest: &str) -> bool {
        self.settings == digest
    }

    /// Makes the run `old`, which was posted as `posted`, again from today's settings.
    pub(crate) fn again(
        self,
        hub: &Hub,
        record: &str,
        old: &Run,
        posted: &Value,
    ) -> Result<Expanded> {
        let template = match &self.template {
            Some(template) => template.clone(),
            None => Template::named(hub, old.template.as_deref().unwrap_or_default())?,
        };
        let given: Options = serde_json::from_value(self.options.clone())?;
        let options = Options { node: old.node.0.clone(), ..given };
        let settings = hub.settings()?;
        let default = template.runner().or(settings.runner.as_deref());
        // A runner that was picked for the unit stays, and so does one that a model was named for.
        let keeps_runner = options.program.is_none()
            && options.endpoint.is_none()
            && (options.model.is_some() || default.is_none_or(|name| name == "auto"));
        let named = self.runner.as_deref();
        let kept = old.process.runner.as_deref().filter(|_| keeps_runner || named == Some("auto"));
        let runner = named.filter(|name| *name != "auto").or(kept);
        let login = Some(&*old.login);
        let request = RunRequest { template: &template, record, login, runner, options: &options };
        let mut json = expand(hub, &request)?.json;
        json["node"] = posted["node"].clone();
        if let Some(about) = posted.get("x-about") {
            json["x-about"] = about.clone();
        }
        if let Some(why) = old.process.chosen.as_ref().filter(|_| kept.is_some()) {
            json["process"]["chosen"] = why.as_str().into();
        }
        let made = Some(Self { settings: settings_digest(hub)?, ..self });
        Ok(Expanded { made, ..finish(json)? })
    }
}

//! The models that a node serves itself.

use std::path::Path;

use ocx2_runners::models::{self, Fetched};

use crate::base::files;
use crate::node::Node;
use crate::tools::common::prelude::*;

/// Fetches a model for the runner `local`.
///
/// The download is verified by its SHA-256, and resumes where it stopped. `HF_ENDPOINT` names
/// another model hub.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct FetchModel {
    /// A name from `list runners`, OWNER/REPOSITORY/FILE.gguf on the model hub, a GGUF file or a
    /// safetensors folder. Default: the best one that can be had.
    pub model: Option<String>,
}

impl Tool for FetchModel {
    const SPEC: Spec =
        Spec::new("model", HelpGroup::SetUp, Need::Nothing, Effect::Writes).words(&["model"]);
    type Output = Fetched;

    fn run(self, call: &Call) -> Result<Fetched> {
        let (folder, what) = (Node::open()?.models(), self.model.as_deref());
        let what = what.unwrap_or(models::DEFAULT);
        models::recognise(what).map_err(|why| Self::SPEC.misused(why))?;
        files::make_folder(&folder)?;
        let choice = models::choose(what, room(&folder));
        choice.needs.iter().for_each(|needs| call.progress(needs));
        let agent = ocx2_fossil::http_agent();
        let mut fetched =
            models::fetch(&folder, &choice.what, &agent, call.is_watched()).map_err(|why| {
                if Path::new(what).exists() {
                    return Self::SPEC.misused(why);
                }
                Error::unavailable(why, "try again, or name a GGUF file that you have")
            })?;
        fetched.passed_over = [choice.passed_over, fetched.passed_over].concat();
        Ok(fetched)
    }

    fn show(fetched: &Fetched) -> Option<String> {
        let passed_over: String =
            fetched.passed_over.iter().map(|why| format!("{why}\n")).collect();
        let instead = if passed_over.is_empty() { "" } else { " instead" };
        Some(format!("{passed_over}The model `{}` is ready{instead}.", fetched.name))
    }
}

/// A model's server gets as much memory as one sandbox may take.
fn room(folder: &Path) -> u64 {
    ocx2_sandbox::Limits::share_of_host(folder).memory_bytes.unwrap_or(u64::MAX)
}

/// Runs a model's server until no turn has needed it for five minutes.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct KeepModel {
    pub model: String,
}

impl Tool for KeepModel {
    const SPEC: Spec = Spec::new("keep-model", HelpGroup::Plumbing, Need::Nothing, Effect::Writes)
        .words(&["model"]);
    type Output = Nothing;

    fn run(self, _: &Call) -> Result<Nothing> {
        let folder = Node::open()?.models();
        let kept = models::keep(&folder, &self.model, room(&folder));
        kept.map(|()| Nothing {}).map_err(|why| Error::unavailable(why, "see `ocx2 list runners`"))
    }
}

//! What `init` tells a person about the project: its recipes, a check, and how to add steps.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::survey::{Project, Survey};
use super::{has_steps, kinds};
use crate::base::error::Result;
use crate::hub::Hub;
use crate::node::spawn::shell_word;

const OWN_STEPS: &str = r#"run.workspace.steps=[{"command": "COMMAND", "network": ["$$registries$$"], "files": ["MANIFEST"]}]"#;

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Advice {
    /// Each recipe that applies, such as `uv` or `npm in web`. None does beside steps of your own.
    pub recipes: Vec<String>,
    /// For a hub without a check: a shell line that is likely to run the project's tests.
    suggested_check: Option<String>,
    /// Neither a recipe nor a step of your own fetches the project's dependencies.
    lacks_steps: bool,
}

impl Advice {
    pub(crate) fn of(hub: &Hub) -> Result<Self> {
        let (kinds, tracked, settings) = (kinds::all()?, hub.repo.main_files()?, hub.settings()?);
        let survey = Survey { repo: &hub.repo, tracked: &tracked };
        let projects = survey.projects(&kinds, settings.check.as_deref().unwrap_or_default())?;
        let is_guessing = !has_steps(&settings.run.into());
        Ok(Self {
            recipes: projects.iter().filter(|_| is_guessing).map(Project::title).collect(),
            suggested_check: check(&survey, &projects)?.filter(|_| settings.check.is_none()),
            lacks_steps: is_guessing
                && !tracked.is_empty()
                && projects.iter().all(|it| it.kind.is_general),
        })
    }

    pub(crate) fn describe(&self, repository: &Path) -> String {
        let setting = |it: &str| {
            format!("  ocx2 settings -R {} {}\n", shell_word(repository), shell_word(it))
        };
        let mut text = String::new();
        if !self.recipes.is_empty() {
            text += &format!("The project is set up with {}.\n", self.recipes.join(", "));
        }
        if self.lacks_steps {
            text += "If the project has dependencies to fetch, put your command and its manifest into this line:\n";
            text += &setting(OWN_STEPS);
        }
        if let Some(check) = &self.suggested_check {
            text += "The hub has no check yet, so agents' work would be committed untested. This sets a likely one:\n";
            text += &setting(&format!("check={check}"));
        }
        text
    }
}

fn check(survey: &Survey, projects: &[Project]) -> Result<Option<String>> {
    let mut checks = Vec::new();
    for project in projects {
        for check in &project.recipe.checks {
            if check.when.is_empty() || survey.shows(project.prefix, &check.when)? {
                checks.push((project, &check.line));
                break;
            }
        }
    }
    // The top's own tools come first, then a general one at the top, and then the subfolders.
    let rank = |it: &Project| (!it.prefix.is_empty(), it.kind.is_general);
    let best = checks.iter().map(|(project, _)| rank(project)).min();
    checks.retain(|(project, _)| Some(rank(project)) == best);
    checks.dedup_by(|next, first| next.0.kind.is_general && next.0.prefix == first.0.prefix);
    let lines = checks.iter().map(|(project, line)| match project.prefix {
        "" => (*line).clone(),
        _ => format!("(cd {} && {line})", shell_word(project.folder())),
    });
    Ok(lines.reduce(|all, line| format!("{all} && {line}")))
}

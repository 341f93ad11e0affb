//! Finds the projects in the main branch's tree, and the recipe for each.

use std::collections::BTreeSet;

use globset::{GlobBuilder, GlobMatcher};
use ocx2_fossil::{Files, Repository};
use regex_lite::Regex;

use super::kinds::{Kind, Recipe, Signs};
use crate::base::error::{Error, Result};
use crate::base::files;

/// Folders whose manifests are not the project's own, or set up something that no test needs.
const PASSED_OVER: &str = "(?i)(^|/)([._][^/]*|([^/]*[-_])?(fixtures?|examples?|samples?|demos?)\
    |templates?|test[-_]?data|vendor|vendored|third[-_]?party|3rdparty|extern|external|deps\
    |node_modules|site-packages|docs?|website|bench|benches|benchmarks?|fuzz|playground\
    |(tests?|specs?)/[^/]+)(/|$)";
/// Each project adds its steps to every run, and a run's size is limited.
const MOST_PROJECTS: usize = 40;

pub(crate) struct Project<'a> {
    pub kind: &'a Kind,
    pub recipe: &'a Recipe,
    /// The folder's path with a slash at its end, or nothing for the top.
    pub prefix: &'a str,
    /// It lies beside the main project, and the check does not name its folder.
    pub is_optional: bool,
}

pub(crate) struct Survey<'a> {
    pub repo: &'a Repository,
    pub tracked: &'a Files,
}

pub(crate) fn expression(text: &str) -> Result<Regex> {
    Regex::new(text).map_err(|error| broken(text, &error))
}

fn glob(text: &str) -> Result<GlobMatcher> {
    let built = GlobBuilder::new(text).literal_separator(true).build();
    Ok(built.map_err(|error| broken(text, &error))?.compile_matcher())
}

fn broken(pattern: &str, error: &dyn std::fmt::Display) -> Error {
    Error::failed(
        format!("a built-in recipe has the bad pattern `{pattern}`: {error}"),
        "report it",
    )
}

/// Whether a shell line has a folder, or a path under it, among its words.
fn names(check: &str, prefix: &str) -> bool {
    let words = check.split(|it: char| it.is_whitespace() || "=;&|()'\"".contains(it));
    words.map(|word| word.trim_start_matches("./")).any(|word| {
        let inside = word.strip_prefix(prefix).filter(|rest| !rest.contains('/'));
        word == prefix.trim_end_matches('/') || inside.is_some()
    })
}

impl<'a> Survey<'a> {
    pub(crate) fn shows(&self, prefix: &str, signs: &Signs) -> Result<bool> {
        for (pattern, holds) in signs {
            let named = glob(pattern)?;
            let inside = self.tracked.range(prefix.to_owned()..);
            let inside = inside.map_while(|(path, file)| Some((path.strip_prefix(prefix)?, file)));
            for (_, file) in inside.filter(|(path, _)| named.is_match(path)) {
                if holds.is_empty()
                    || expression(holds)?.is_match(&files::decode(&self.repo.content(&file.hash)?))
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Each folder with a file that is named like one of this kind's manifests.
    pub(crate) fn folders(&self, kind: &Kind) -> Result<BTreeSet<&'a str>> {
        let mut found = BTreeSet::new();
        for pattern in kind.manifests.keys() {
            let named = glob(&format!("**/{pattern}"))?;
            let whole = glob(pattern)?;
            for path in self.tracked.keys().filter(|path| named.is_match(path)) {
                let mut starts = [0].into_iter().chain(path.match_indices('/').map(|it| it.0 + 1));
                found.extend(starts.find(|at| whole.is_match(&path[*at..])).map(|at| &path[..at]));
            }
        }
        Ok(found)
    }

    fn recipe(&self, kind: &'a Kind, prefix: &str) -> Result<Option<&'a Recipe>> {
        let chosen = kind.recipes.iter().map(|it| (it, &it.chosen_by));
        for (recipe, signs) in chosen.chain(kind.recipes.iter().map(|it| (it, &it.hinted_by))) {
            if self.shows(prefix, signs)? {
                return Ok(Some(recipe));
            }
        }
        Ok(kind.recipes.last())
    }

    /// Whether one of the projects above a folder sets it up too.
    fn is_member(&self, kind: &Kind, prefix: &str, found: &[Project]) -> Result<bool> {
        let above = found.iter().filter(|it| it.kind.name == kind.name);
        for project in above.filter(|it| prefix.starts_with(it.prefix)) {
            if ["test/", "tests/"].contains(&&prefix[project.prefix.len()..])
                && kind.side_manifests.is_empty()
                || self.shows(project.prefix, &kind.workspace)?
            {
                return Ok(!self.shows(prefix, &kind.apart)?);
            }
        }
        Ok(false)
    }

    /// The projects, from the top down. A folder that the check names is never passed over.
    pub(super) fn projects(&self, kinds: &'a [Kind], check: &str) -> Result<Vec<Project<'a>>> {
        let (passed_over, mut found) = (expression(PASSED_OVER)?, Vec::new());
        for kind in kinds {
            for prefix in self.folders(kind)? {
                let is_wanted = prefix.is_empty() || names(check, prefix);
                let is_plain = !prefix.contains("$$")
                    && !prefix.contains(|it: char| it == ':' || it.is_control());
                if !is_plain
                    || !is_wanted && passed_over.is_match(prefix)
                    || !self.shows(prefix, &kind.manifests)?
                    || !is_wanted
                        && !kind.side_manifests.is_empty()
                        && !self.shows(prefix, &kind.side_manifests)?
                    || self.is_member(kind, prefix, &found)?
                {
                    continue;
                }
                let project = |recipe| Project { kind, recipe, prefix, is_optional: !is_wanted };
                found.extend(self.recipe(kind, prefix)?.map(project));
            }
        }
        found.sort_by_key(|it| (it.is_optional, it.prefix.matches('/').count()));
        if found.iter().all(|it| it.is_optional || it.kind.is_general) {
            found.iter_mut().for_each(|it| it.is_optional = false);
        }
        if found.len() > MOST_PROJECTS {
            tracing::warn!(
                "only {MOST_PROJECTS} of the {} projects in this tree are set up: name the folders \
                 that matter in the check, or give steps of your own",
                found.len()
            );
            found.truncate(MOST_PROJECTS);
        }
        Ok(found)
    }
}

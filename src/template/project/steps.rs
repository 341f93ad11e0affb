//! Writes a recipe's steps out in full, from the scripts in `data/steps`.

use ocx2_protocol::REGISTRIES;
use serde_json::{Value, json};

use super::survey::{Project, expression};
use crate::base::error::{Error, Result};
use crate::node::spawn::shell_word;

const SCRIPTS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/steps.rs"));

/// A script without its comments and blank lines, since every run holds a copy.
fn script(name: &str) -> Result<String> {
    let missing =
        || Error::failed(format!("a built-in recipe lacks its script `{name}`"), "report it");
    let (_, text) = SCRIPTS.iter().find(|it| it.0 == name).ok_or_else(missing)?;
    let lines = text.lines().filter(|line| !line.is_empty() && !line.trim_start().starts_with('#'));
    Ok(lines.map(|line| format!("{line}\n")).collect())
}

impl Project<'_> {
    pub(crate) fn folder(&self) -> &str {
        self.prefix.strip_suffix('/').unwrap_or(".")
    }

    /// Such as `uv`, or `npm in web`.
    pub(crate) fn title(&self) -> String {
        match self.prefix {
            "" => self.recipe.name.clone(),
            _ => format!("{} in {}", self.recipe.name, self.folder()),
        }
    }

    /// The folder, under HOME, where this project's steps keep their tools and notes.
    pub(super) fn own_folder(&self) -> String {
        format!(".cache/recipes/{}/{}_", self.kind.name, self.prefix)
    }

    /// The start of a script: a title, by which messages name the step, and the way to its folder.
    fn opening(&self, work: &str) -> String {
        let (own, folder) =
            (shell_word(self.own_folder()), shell_word(format!("./{}", self.prefix)));
        format!("# {work} with {}\ntop=$PWD own=$HOME/{own}\ncd {folder} || exit\n", self.title())
    }

    fn globs<'a>(&self, globs: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        globs.into_iter().map(|glob| globset::escape(self.prefix) + glob).collect()
    }

    /// The step that fetches, and the one that builds without the network.
    pub(crate) fn steps(&self, check: &str) -> Result<(Option<Value>, Option<Value>)> {
        let Some(fetch) = &self.recipe.fetch else { return Ok((None, None)) };
        let from_check = self.recipe.from_check.as_deref().map(expression).transpose()?;
        let named: Vec<_> =
            from_check.iter().flat_map(|it| it.find_iter(check)).map(|it| it.as_str()).collect();
        if self.recipe.only_from_check && named.is_empty() {
            return Ok((None, None));
        }
        let mut command = self.opening("Fetch the dependencies");
        command += &format!(
            "set -e\nfolder={} optional={} named={}\n",
            shell_word(self.folder()),
            if self.is_optional { "yes" } else { "" },
            shell_word(named.join("\n"))
        );
        for (variable, name) in &fetch.texts {
            command += &format!("{variable}={}\n", shell_word(script(name)?));
        }
        for name in ["shared"].into_iter().chain(fetch.scripts.iter().map(String::as_str)) {
            command += &script(name)?;
        }
        let files = || fetch.data.iter().chain(&fetch.code);
        let mut fetching = json!({
            "command": command,
            "network": [REGISTRIES],
            "files": self.globs(files()),
            "data": self.globs(&fetch.data),
        });
        if let Some(hosts) = &fetch.hosts {
            fetching["hosts"] = (self.opening("Name the registries") + &script(hosts)?).into();
        }
        let building = self.recipe.build.as_ref().map(|build| {
            // On the main branch, the step that fetches has built the project too.
            let only_if = r#"[ -n "$OCX2_EDITED" ] && [ ! -e "$own/passed-over" ] || exit 0"#;
            json!({
                "command": format!("{}{only_if}\n{}\n", self.opening("Build the edited project"), build.line),
                "files": self.globs(files().chain(&build.files)),
            })
        });
        Ok((Some(fetching), building))
    }
}

//! What the hub remembers of the git repository that it came from.

use ocx2_fossil::{Repository, program};
use serde::{Deserialize, Serialize};

use super::settings::parse_row;
use crate::base::error::Result;

pub(super) const ROW: &str = "ocx2-git";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    v: u32,
    /// The path or URL that `import` reads when none is named.
    pub from: Option<String>,
    /// Git's name for the hub's main branch.
    pub branch: String,
    /// The patterns of the user's own ignore lists, as `init` or `import` last read them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excludes: Vec<String>,
    #[serde(skip)]
    pub trunk: String,
}

impl Origin {
    pub(crate) fn of(repo: &Repository) -> Result<Self> {
        let saved: Self = match repo.setting(ROW)? {
            Some(text) => parse_row(ROW, &text, |it: &Self| it.v)?,
            None => Self { v: 1, branch: "main".into(), ..Self::default() },
        };
        Ok(Self { trunk: repo.main_branch()?, ..saved })
    }

    pub(crate) fn save(&self, repo: &Repository) -> Result<()> {
        if *self == Self::of(repo)? {
            return Ok(());
        }
        Ok(program::set_setting(repo.path(), ROW, Some(&serde_json::to_string(self)?))?)
    }

    /// The setting as a joined node gets it, without `from`, which may be a path that only this
    /// host has.
    pub(super) fn shared(self) -> Result<String> {
        Ok(serde_json::to_string(&Self { from: None, ..self })?)
    }

    /// A branch's name on the other side. The two main names trade places, so none can collide.
    pub(crate) fn across<'a>(&'a self, name: &'a str) -> &'a str {
        match name {
            _ if name == self.trunk => &self.branch,
            _ if name == self.branch => &self.trunk,
            _ => name,
        }
    }
}

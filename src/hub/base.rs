//! The branch that a unit's work is reviewed against and lands in: the one that it started from.

use ocx2_protocol::unit::Unit;

use super::Hub;
use crate::base::error::{Error, Result};

impl Hub {
    pub(crate) fn base_branch(&self, unit: Option<&Unit>) -> Result<String> {
        let main = self.repo.main_branch()?;
        let workspace = unit.and_then(Unit::run).map(|run| &run.workspace);
        let workspace = workspace.filter(|it| it.from != it.branch);
        let Some(from) = workspace.and_then(|it| it.from.as_ref()) else { return Ok(main) };
        if self.repo.branch_tip(from)?.is_some() {
            return Ok(from.clone());
        }
        // `from` is a tag, a check-in or a closed branch. If the main branch lacks it, landing
        // there would bring it along, so its own branch is the base.
        let Ok(start) = self.repo.resolve_checkin(from) else { return Ok(from.clone()) };
        Ok(match self.repo.leads_on_to(&start, &main)? {
            true => main,
            false => self.repo.branch_of(&start)?.unwrap_or(main),
        })
    }

    /// The base branch of the unit that made a check-in. A person's has the main branch.
    pub(crate) fn base_branch_of(&self, checkin: &str) -> Result<String> {
        let (record, login) = self.maker(checkin)?.unwrap_or_default();
        self.base_branch(self.unit(&record, &login)?.as_ref())
    }

    /// A branch's open leaves. Fails if there is none, since no work could land in it.
    pub(crate) fn open_leaves(&self, branch: &str) -> Result<Vec<String>> {
        match self.repo.leaves(branch)? {
            leaves if !leaves.is_empty() => Ok(leaves),
            _ if self.repo.branch_exists(branch)? => Err(Error::refused(
                format!("the branch `{branch}` is closed"),
                format!("name another, or reopen it with `fossil branch reopen {branch}`"),
            )),
            _ => Err(Error::bad_input(
                format!("there is no branch `{branch}`"),
                "`fossil branch list` shows them",
            )),
        }
    }
}

//! How a person is named in a commit that ocx2 writes for them.

use std::path::Path;

use super::commit::identity;
use super::program;
use super::remote::Remote;
use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::origin::Origin;

/// `Name <address>`: the login's contact in Fossil if that holds an address, or else what this
/// account's git would write in the project.
pub(crate) fn identity_of(hub: &Hub, login: &str) -> Result<String> {
    let query = "SELECT coalesce(CAST(info AS TEXT), '') FROM user WHERE login = ?";
    let contact = hub.repo.value::<String>(query, [login])?.unwrap_or_default();
    let is_address = |word: &&str| word.contains('@');
    let mut words = contact.split(|it: char| it.is_whitespace() || "<>,".contains(it));
    if let Some(address) = words.find(is_address) {
        let name = contact.split_once('<').map(|it| it.0.trim()).filter(|it| !it.is_empty());
        return Ok(identity(&format!("{} <{address}>", name.unwrap_or(login))));
    }
    let question = ["-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"];
    let clone = Origin::of(&hub.repo)?.from.map(|from| Remote::named(&from)).transpose()?;
    let said = match clone.filter(|it| it.path().is_some_and(Path::is_dir)) {
        Some(clone) => clone.ask(&question),
        None => program::answer(&mut program::as_user(question)),
    };
    Ok(identity(said.unwrap_or_default().rsplit_once('>').map_or(login, |it| it.0)))
}

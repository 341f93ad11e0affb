//! How a person is named in a commit that ocx2 writes for them.

use super::commit::identity;
use super::outward::refs::rows;
use super::program;
use super::remote::Remote;
use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::origin::Origin;

/// `Name <address>`: the login's contact in Fossil if that holds an address, or else what this
/// account's git would write in the project.
pub(crate) fn identity_of(hub: &Hub, login: &str) -> Result<String> {
    let query = "SELECT coalesce(CAST(info AS TEXT), '') FROM user WHERE login = ?";
    let contact = rows(&hub.repo, query, [login], |row| row.get::<_, String>(0))?.concat();
    let is_address = |word: &&str| word.contains('@');
    let mut words = contact.split(|it: char| it.is_whitespace() || "<>,".contains(it));
    if let Some(address) = words.find(is_address) {
        let name = contact.split_once('<').map(|it| it.0.trim()).filter(|it| !it.is_empty());
        return Ok(identity(&format!("{} <{address}>", name.unwrap_or(login))));
    }
    let question = ["-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"];
    let clone = Origin::of(&hub.repo)?.from.map(|from| Remote::named(&from)).transpose()?;
    let git = clone.and_then(|clone| clone.inside(&question));
    let said = program::succeed(&mut git.unwrap_or_else(|| program::as_user(question)), b"");
    let said = program::text(&said.unwrap_or_default());
    Ok(identity(said.rsplit_once('>').map_or(login, |it| it.0)))
}

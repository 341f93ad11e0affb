//! What the settings for following an upstream must hold.

use super::forge::Forge;
use super::remote::Remote;
use crate::base::error::{Error, Result};
use crate::hub::settings::Settings;

/// Fails on settings that could not work, and makes a path in `follow` absolute.
pub(crate) fn check(settings: &mut Settings, before: &Settings) -> Result<()> {
    if let Some(named) = settings.follow.as_mut().filter(|it| Some(&**it) != before.follow.as_ref())
    {
        let remote = Remote::named(named.trim())?;
        if remote.path().is_none() && remote.shown() != named.trim() {
            let hint = "leave them out, save `NAME:TOKEN` with `ocx2 secret set`, and name that in `follow_secret`";
            return Err(Error::bad_input("the URL in `follow` holds credentials", hint));
        }
        if remote.path().is_some_and(|path| !path.exists()) {
            let message = format!("`{named}` is neither a folder nor a URL");
            return Err(Error::bad_input(message, "give what `git remote get-url origin` prints"));
        }
        *named = remote.shown();
    }
    if settings.follow_seconds == 0 {
        return Err(Error::bad_input(
            "`follow_seconds` is 0",
            "give 1 or more, or stop with `follow=null`",
        ));
    }
    let Some(forge) = settings.forge.as_ref().filter(|it| Some(*it) != before.forge.as_ref())
    else {
        return Ok(());
    };
    if let Some(name) = forge.other.keys().next() {
        let message = format!("there is no setting `forge.{name}`");
        return Err(Error::bad_input(message, "`ocx2 settings` shows the fields"));
    }
    if forge.label.is_some() && forge.people.is_empty() {
        let hint = r#"list who may give it, as in `forge.people='["NAME"]'`"#;
        return Err(Error::bad_input(
            "`forge.label` is set, but `forge.people` lists nobody who may give it",
            hint,
        ));
    }
    Forge::in_settings(settings)?.map(drop).ok_or_else(|| {
        Error::bad_input("a forge needs a repository to follow", "name it with `follow=URL`")
    })
}

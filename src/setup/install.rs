//! What ocx2 installs in a hub: the extensions' scripts, the menu item and the hook.

use std::path::PathBuf;

use ocx2_cgi::PAGES;
use ocx2_fossil::program::{self, set_setting};

use crate::base::error::Result;
use crate::hub::Hub;
use crate::node::spawn;

const MENU: &str = "mainmenu";
const ITEM: &str = "Agents    /ext/ocx2/   {@r 2}         {}\n";

/// Fossil's default menu. Fossil keeps no row for it, and a row replaces the whole menu.
const STOCK_MENU: &str = "\
Home      /home        *              {}
Timeline  /timeline    {o r j}        {}
Files     /dir?ci=tip  oh             desktoponly
Branches  /brlist      o              wideonly
Tags      /taglist     o              wideonly
Forum     /forum       {@2 3 4 5 6}   wideonly
Chat      /chat        C              wideonly
Tickets   /ticket      r              wideonly
Wiki      /wiki        j              wideonly
Admin     /setup       {a s}          desktoponly
Logout    /logout      L              wideonly
Login     /login       !L             wideonly
";

pub(crate) const HOOK_SCRIPT: &str = "ocx2-hook";

/// Makes each of these tools, named `ext-NAME`, answer at `/ext/NAME`, and gives their folder.
pub(crate) fn write_extensions(hub: &Hub, tools: &[&str]) -> Result<PathBuf> {
    for tool in tools {
        hub.write_script(&tool.replacen("ext-", "ext/", 1), &[tool])?;
    }
    Ok(hub.extension_folder())
}

/// Puts the pages second in the hub's menu, and says whether that changed anything.
pub(crate) fn add_menu_item(hub: &Hub) -> Result<bool> {
    let menu = hub.repo.setting(MENU)?.unwrap_or(STOCK_MENU.into());
    if menu.contains(PAGES) {
        return Ok(false);
    }
    let menu = match menu.split_once('\n') {
        Some((first, rest)) => format!("{first}\n{ITEM}{rest}"),
        None => format!("{ITEM}{menu}"),
    };
    set_setting(hub.repo.path(), MENU, Some(&menu))?;
    Ok(true)
}

/// Undoes `add_menu_item`, and says whether that changed anything.
pub(crate) fn remove_menu_item(hub: &Hub) -> Result<bool> {
    let Some(menu) = hub.repo.setting(MENU)? else { return Ok(false) };
    let rest: String = menu.split_inclusive('\n').filter(|it| !it.contains(PAGES)).collect();
    set_setting(hub.repo.path(), MENU, Some(&*rest).filter(|rest| *rest != STOCK_MENU))?;
    Ok(rest != menu)
}

/// The hook's shell line, in which Fossil gives `%` a meaning.
pub(crate) fn hook_line(hub: &Hub) -> String {
    spawn::shell_word(hub.folder.join(HOOK_SCRIPT)).replace('%', "%%")
}

pub(crate) fn is_hooked(hub: &Hub) -> Result<bool> {
    Ok(program::hooks(hub.repo.path())?.contains(&hook_line(hub)))
}

//! What a hub needs for its pages: the extensions' scripts and the menu item.

use std::path::PathBuf;

use ocx2_cgi::PAGES;
use ocx2_fossil::program::set_setting;

use crate::error::Result;
use crate::hub::Hub;
use crate::tools;

const MENU: &str = "mainmenu";
const ITEM: &str = "Agents    /ext/ocx2/   {@r 2}         {}\n";
/// Fossil keeps no row for its own menu, and a row replaces all of it.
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

impl Hub {
    /// What a Fossil server takes as its `--extroot`.
    pub fn extension_folder(&self) -> PathBuf {
        self.folder.join("ext")
    }

    /// Makes each tool named `ext-NAME` answer at `/ext/NAME`, and gives their folder.
    pub fn write_extensions(&self) -> Result<PathBuf> {
        for tool in tools::table().map(|row| row.spec.name) {
            if let Some(name) = tool.strip_prefix("ext-") {
                self.write_script(&format!("ext/{name}"), &[tool])?;
            }
        }
        Ok(self.extension_folder())
    }

    pub fn has_menu_item(&self) -> Result<bool> {
        Ok(self.repo.setting(MENU)?.is_some_and(|menu| menu.contains(PAGES)))
    }

    /// Puts the pages second in the hub's menu, and says whether that changed anything.
    pub fn add_menu_item(&self) -> Result<bool> {
        if self.has_menu_item()? {
            return Ok(false);
        }
        let menu = self.repo.setting(MENU)?.unwrap_or(STOCK_MENU.into());
        let menu = match menu.split_once('\n') {
            Some((first, rest)) => format!("{first}\n{ITEM}{rest}"),
            None => format!("{ITEM}{menu}"),
        };
        set_setting(self.repo.path(), MENU, Some(&menu))?;
        Ok(true)
    }

    /// Undoes `add_menu_item`, and says whether that changed anything.
    pub fn remove_menu_item(&self) -> Result<bool> {
        let Some(menu) = self.repo.setting(MENU)? else { return Ok(false) };
        let rest: String = menu.split_inclusive('\n').filter(|it| !it.contains(PAGES)).collect();
        set_setting(self.repo.path(), MENU, Some(&*rest).filter(|rest| *rest != STOCK_MENU))?;
        Ok(rest != menu)
    }
}

//! Logins and what they may do.

use serde::{Deserialize, Serialize};

use super::{Repository, checkout};
use crate::{Capabilities, Error, Result};

/// Rows of the user table that others inherit from.
pub(crate) const CATEGORIES: [&str; 4] = ["nobody", "anonymous", "reader", "developer"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Login {
    pub name: String,
    /// Its own capabilities and those that it inherits.
    pub capabilities: Capabilities,
    /// It has no password and no letters of its own, and is kept only for its history.
    pub retired: bool,
}

impl Repository {
    /// Every login by name, Fossil's four categories among them.
    pub fn logins(&self) -> Result<Vec<Login>> {
        self.snapshot(|| {
            let query = "SELECT login FROM user WHERE login NOT NULL ORDER BY login";
            let names: Vec<String> = self.column(query, [])?;
            names.iter().filter_map(|name| self.login(name).transpose()).collect()
        })
    }

    pub fn login(&self, name: &str) -> Result<Option<Login>> {
        self.snapshot(|| {
            let Some(own) = self.letters(name)? else { return Ok(None) };
            let retired =
                own.is_empty() && !CATEGORIES.contains(&name) && self.password(name)?.is_none();
            let of = |category| self.letters(category).map(Option::unwrap_or_default);
            let mut letters = own + &of("nobody")?;
            if name != "nobody" {
                letters += &of("anonymous")?;
            }
            // `reader` comes twice, because each of the two categories may include the other.
            for (letter, category) in [('u', "reader"), ('v', "developer"), ('u', "reader")] {
                if letters.contains(letter) {
                    letters += &of(category)?;
                }
            }
            let capabilities = Capabilities::parse(&letters);
            Ok(Some(Login { name: name.to_owned(), capabilities, retired }))
        })
    }

    /// A login's row in the `user` table.
    pub fn login_id(&self, name: &str) -> Result<Option<i64>> {
        self.value("SELECT uid FROM user WHERE login = ?", [name])
    }

    /// When Fossil last edited a login or a category that it may inherit from, in Unix seconds.
    pub fn login_edited(&self, name: &str) -> Result<Option<i64>> {
        let query = "SELECT max(CAST(mtime AS INTEGER)) FROM user
            WHERE login IN (?1, ?2, ?3, ?4, ?5) AND EXISTS (SELECT 1 FROM user WHERE login = ?1)";
        let names = rusqlite::params_from_iter([name].into_iter().chain(CATEGORIES));
        Ok(self.value(query, names)?.flatten())
    }

    /// The secret that signs this login's sync requests. `None` if it cannot sync.
    pub fn sync_secret(&self, login: &str) -> Result<Option<String>> {
        let stored = self.password(login)?.filter(|_| !CATEGORIES.contains(&login));
        // Fossil keeps a new repository's first password in the clear.
        Ok(stored.map(|stored| match stored.len() {
            40 => stored,
            _ => crate::sync_secret(&self.project_code, login, &stored),
        }))
    }

    /// The first that is a login here of: the checkout's default user, the repository's, the
    /// names in the environment, and the user in the sync URL.
    pub fn default_user(&self) -> Result<String> {
        let mut names = vec![checkout::default_user(&self.path), self.setting("default-user")?];
        let variables = ["FOSSIL_USER", "USER", "LOGNAME", "USERNAME"];
        names.extend(variables.map(|variable| std::env::var(variable).ok()));
        names.push(self.setting("last-sync-url")?.and_then(|url| crate::sync::user_in(&url)));
        for name in names.into_iter().flatten() {
            if self.letters(&name)?.is_some() {
                return Ok(name);
            }
        }
        Err(Error::bad_input(
            format!("cannot tell which login of {} is yours", self.path.display()),
            "pass --user LOGIN, or set one with `fossil user default LOGIN`",
        ))
    }

    fn letters(&self, login: &str) -> Result<Option<String>> {
        self.value("SELECT coalesce(cap, '') FROM user WHERE login = ?", [login])
    }

    fn password(&self, login: &str) -> Result<Option<String>> {
        self.value("SELECT CAST(pw AS TEXT) FROM user WHERE login = ? AND length(pw) > 0", [login])
    }
}

//! Whether a caller has signed in, judged from the same rows that Fossil reads.

use super::{CATEGORIES, Repository};
use crate::hashes::{is_same_secret, sha1};
use crate::{Result, hash, sync_secret};

impl Repository {
    /// Whether Fossil's login page would accept this login with its password. The four categories,
    /// `anonymous` among them, are not logins of anyone's own.
    pub fn may_sign_in(&self, login: &str) -> Result<bool> {
        let query = "SELECT 1 FROM user WHERE login = ? AND length(cap) > 0 AND length(pw) > 0
            AND (coalesce(info, '') NOT LIKE '%expires 20%'
                OR substr(info, instr(lower(info), 'expires') + 8, 10) > datetime('now'))";
        Ok(!CATEGORIES.contains(&login) && self.value::<i64>(query, [login])?.is_some())
    }

    /// Whether this is the value of a login cookie, `HASH/CODE/LOGIN`, that is still good.
    pub fn accepts_cookie(&self, cookie: &str) -> Result<bool> {
        let [given, _, login] = cookie.splitn(3, '/').collect::<Vec<_>>()[..] else {
            return Ok(false);
        };
        let is_current = self.cookie(login)?.is_some_and(|stored| is_same_secret(&stored, given));
        Ok(is_current && self.may_sign_in(login)?)
    }

    pub fn accepts_password(&self, login: &str, password: &str) -> Result<bool> {
        let given = sync_secret(&self.project_code, login, password);
        let is_right = self.sync_secret(login)?.is_some_and(|it| is_same_secret(&it, &given));
        Ok(is_right && self.may_sign_in(login)?)
    }

    /// Whether this login signed the nonce of a sync request.
    pub(crate) fn accepts_signature(&self, login: &str, nonce: &str, given: &str) -> Result<bool> {
        let expected = self.sync_secret(login)?.map(|it| sha1(format!("{nonce}{it}").as_bytes()));
        Ok(expected.is_some_and(|it| is_same_secret(&it, given)) && self.may_sign_in(login)?)
    }

    /// A digest that changes when the login signs out, is disabled or gets another password.
    pub fn sign_in_digest(&self, login: &str) -> Result<String> {
        let state = (self.cookie(login)?, self.sync_secret(login)?, self.may_sign_in(login)?);
        Ok(hash(serde_json::json!(state).to_string().as_bytes()))
    }

    fn cookie(&self, login: &str) -> Result<Option<String>> {
        let query = "SELECT CAST(cookie AS TEXT) FROM user
            WHERE login = ? AND length(cookie) > 0 AND cexpire > julianday('now')";
        self.value(query, [login])
    }
}

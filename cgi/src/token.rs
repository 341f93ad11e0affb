//! Tokens that only this node can make: `EXPIRY.MAC`, good for one purpose.

use ocx2_fossil::is_same_secret;

/// How long a page may lie open before its forms are refused.
pub const FORM_SECONDS: i64 = 24 * 3600;
/// How long a page has to open its live feed.
pub const LIVE_SECONDS: i64 = 60;

pub struct TokenSigner {
    pub secret: String,
    /// The time now, in Unix seconds.
    pub now: i64,
}

impl TokenSigner {
    /// SHA3 needs no HMAC: a secret prefix is enough.
    fn mac(&self, purpose: &[&str], expiry: i64) -> String {
        ocx2_fossil::hash(serde_json::json!([self.secret, purpose, expiry]).to_string().as_bytes())
    }

    pub fn make(&self, purpose: &[&str], seconds: i64) -> String {
        let expiry = self.now + seconds;
        format!("{expiry}.{}", self.mac(purpose, expiry))
    }

    /// A token that holds for as long as the secret does.
    pub fn lasting(&self, purpose: &[&str]) -> String {
        self.mac(purpose, 0)
    }

    pub fn accepts(&self, purpose: &[&str], token: &str) -> bool {
        let Some((expiry, mac)) = token.split_once('.') else { return false };
        expiry.parse().is_ok_and(|it| self.now <= it && is_same_secret(mac, &self.mac(purpose, it)))
    }
}

#[cfg(test)]
mod tests {
    use super::TokenSigner;

    #[test]
    fn a_token_holds_for_its_purpose_secret_and_time_alone() {
        let signer = |secret: &str, now| TokenSigner { secret: secret.into(), now };
        let token = signer("s", 100).make(&["live", "ann"], 60);
        assert!(signer("s", 160).accepts(&["live", "ann"], &token));
        assert!(!signer("s", 161).accepts(&["live", "ann"], &token));
        assert!(!signer("s", 161).accepts(&["live", "ann"], &token.replacen("160", "999", 1)));
        assert!(!signer("s", 100).accepts(&["live", "bob"], &token));
        assert!(!signer("s", 100).accepts(&["livea", "nn"], &token));
        assert!(!signer("t", 100).accepts(&["live", "ann"], &token));
        assert!(!signer("s", 100).accepts(&["live", "ann"], ""));
    }
}

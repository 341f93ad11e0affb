//! Recognises files that look like secrets, by the names and contents in `data/secret-files.json`.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex_lite::Regex;
use serde::Deserialize;

use super::patterns::Patterns;

/// How much of the text after one of the `starts` is looked at.
const WINDOW_BYTES: usize = 200;

#[derive(Deserialize)]
struct Kind {
    /// What such a file is, in words that follow "it looks like".
    what: String,
    #[serde(default)]
    paths: Patterns,
    #[serde(default)]
    contents: Vec<Content>,
}

/// A text that begins with one of `starts`, and goes on as the regular expression `then` says.
#[derive(Deserialize)]
struct Content {
    starts: Vec<String>,
    then: String,
}

struct Rules {
    kinds: Vec<Kind>,
    /// Finds every start in one quick pass, so that the expressions run on little text.
    starts: AhoCorasick,
    /// For each start: what must follow it, and the index of its kind.
    sequels: Vec<(Regex, usize)>,
}

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let valid = "data/secret-files.json is valid";
    let kinds: Vec<Kind> =
        serde_json::from_str(include_str!("../../data/secret-files.json")).expect(valid);
    let (mut starts, mut sequels) = (Vec::new(), Vec::new());
    for (place, kind) in kinds.iter().enumerate() {
        for content in &kind.contents {
            let then = Regex::new(&format!("^(?:{})", content.then)).expect(valid);
            starts.extend(content.starts.iter().cloned());
            sequels.resize(starts.len(), (then, place));
        }
    }
    Rules { starts: AhoCorasick::new(starts).expect(valid), kinds, sequels }
});

/// The kind of secret that a file looks like, if any.
pub(crate) fn resembles(path: &str, bytes: &[u8]) -> Option<&'static str> {
    let Rules { kinds, starts, sequels } = &*RULES;
    let by_content = || {
        starts.find_overlapping_iter(bytes).find_map(|start| {
            let (then, kind) = &sequels[start.pattern().as_usize()];
            let is_inside_a_word =
                bytes[..start.start()].last().is_some_and(u8::is_ascii_alphanumeric);
            let window = &bytes[start.end()..bytes.len().min(start.end() + WINDOW_BYTES)];
            let window = String::from_utf8_lossy(window);
            let sequel = then.find(&window).filter(|_| !is_inside_a_word)?;
            // Manuals put `EXAMPLE` in their sample keys.
            (!sequel.as_str().contains("EXAMPLE")).then(|| &kinds[*kind])
        })
    };
    let by_name = kinds.iter().find(|kind| !bytes.is_empty() && kind.paths.matches(path));
    by_name.or_else(by_content).map(|kind| &*kind.what)
}

#[cfg(test)]
mod tests {
    use super::resembles;

    #[test]
    fn secrets_are_told_from_files_that_only_speak_of_them() {
        let header = format!("-----{} RSA PRIVATE KEY-----", "BEGIN");
        for (path, text, is_secret) in [
            ("api/.env.production", "A=1".into(), true),
            (".env.example", "A=".into(), false),
            (".ssh/id_rsa.pub", "ssh-rsa AAAA".into(), false),
            ("tls/server.pem", format!("{header}\r\nMIIEow\r\n"), true),
            ("account.json", format!("{{\"key\": \"{header}\\nMIIEow\"}}"), true),
            ("parser.py", format!("HEADER = '{header}'\n"), false),
            ("tls/ca.pem", "-----BEGIN CERTIFICATE-----\nMIIEow\n".into(), false),
            (".npmrc", "//host/:_authToken=0123456789abcdef".into(), true),
            (".npmrc", "//host/:_authToken=${TOKEN}".into(), false),
            ("deploy.sh", format!("KEY=AKIA{}\n", "Q7".repeat(8)), true),
            ("README", format!("KEY=AKIA{}EXAMPLE\n", "Q".repeat(9)), false),
        ] {
            let text: String = text;
            assert_eq!(resembles(path, text.as_bytes()).is_some(), is_secret, "{path}: {text}");
        }
    }
}

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rand::prelude::*;
use serde_json::json;

use super::*;

const SECRET: &str = "decoy/9f?>~ \"é\"&0123456789+abcdefXYZ";

fn knowing(values: &[&str]) -> Redactor {
    Redactor::new(values.iter().enumerate().map(|(n, value)| (format!("K{n}"), value.to_string())))
}

fn wrap(text: &str, width: usize, end: &str) -> String {
    text.as_bytes().chunks(width).map(|line| String::from_utf8_lossy(line) + end).collect()
}

#[test]
fn each_common_encoding_is_replaced() {
    let redactor = knowing(&[SECRET]);
    for form in [
        SECRET.into(),
        hex::encode(SECRET),
        hex::encode_upper(SECRET),
        BASE64_STANDARD.encode(SECRET),
        form_urlencoded::byte_serialize(SECRET.as_bytes()).collect(),
        "decoy/9f%3F%3E~%20%22%C3%A9%22%260123456789%2BabcdefXYZ".into(),
        r#"decoy/9f?>~ \"\u00e9\"&0123456789+abcdefXYZ"#.into(),
        r#"decoy/9f?\u003e~ \"é\"\u00260123456789+abcdefXYZ"#.into(),
        r#"decoy/9f?>~ \\\"é\\\"&0123456789+abcdefXYZ"#.into(),
    ] {
        assert_eq!(redactor.text(&format!("<{form}>")), "<[secret K0]>", "{form}");
    }
}

#[test]
fn a_secret_is_found_at_every_alignment_and_wrap() {
    let redactor = knowing(&[SECRET]);
    for shift in 0..60 {
        let text = format!("{}{SECRET} and more", "x".repeat(shift));
        let forms = [
            BASE64_STANDARD.encode(&text),
            BASE64_URL_SAFE_NO_PAD.encode(&text),
            hex::encode(text),
        ];
        for form in forms {
            for (width, end) in [(999, ""), (76, "\n"), (64, "\r\n"), (60, "\\n")] {
                let wrapped = wrap(&form, width, end);
                assert_eq!(redactor.find(wrapped.as_bytes()), Some("K0"), "{wrapped}");
                assert!(redactor.text(&wrapped).contains("[secret K0]"));
            }
        }
    }
}

#[test]
fn a_secret_of_many_lines_is_found_on_a_terminal_and_in_json() {
    let secret = format!("head\n{}tail", wrap(&"Ab3".repeat(60), 64, "\n"));
    let redactor = knowing(&[&secret]);
    let before = "A".repeat(70);
    for form in [secret.clone(), secret.replace('\n', "\r\n"), secret.replace('\n', "\\n")] {
        assert_eq!(redactor.text(&form), "[secret K0]");
        assert_eq!(redactor.text(&format!("{before}{form}")), format!("{before}[secret K0]"));
    }
}

#[test]
fn output_does_not_depend_on_chunking() {
    let redactor = knowing(&["abababab", "ababababcd", "cdcdabab", SECRET]);
    let long = "Q".repeat(57);
    let wrapped = wrap(&BASE64_STANDARD.encode(SECRET.repeat(3)), 64, "\r\n");
    let parts = ["ab", "abab", "cd", "\n", "\r", "\\", "n", "r", " ", &long, SECRET, &wrapped];
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..300 {
        let text: String = (0..30).map(|_| *parts.choose(&mut random).unwrap()).collect();
        let (mut stream, mut output) = (redactor.stream(), Vec::new());
        for chunk in text.as_bytes().chunks(*[1, 2, 7, 61, 200].choose(&mut random).unwrap()) {
            output.extend(stream.feed(chunk));
        }
        output.extend(stream.finish());
        let mut whole = redactor.stream();
        assert_eq!(output, [whole.feed(text.as_bytes()), whole.finish()].concat(), "{text:?}");
        assert!(!redactor.text(&text).contains(SECRET));
    }
}

#[test]
fn only_what_may_begin_a_secret_is_held_back() {
    let mut stream = knowing(&["decoy-value"]).stream();
    assert_eq!(stream.feed(b"added\n$ "), b"added\n$ ");
    assert_eq!(stream.feed(b"a deco"), b"a ");
    assert_eq!(stream.feed(b"y-value"), b"[secret K0]");
    assert_eq!(stream.feed(b" dec"), b" ");
    assert_eq!(stream.finish(), b"dec");
    assert_eq!(knowing(&["short", ""]).text("short"), "short");
}

#[test]
fn a_sign_in_file_gives_its_tokens_and_nothing_else() {
    let file = json!({
        "tokens": {"access_token": "decoy-0000000000000000", "token_type": "Bearer",
            "account_id": "0b9e7a52-1111-4222-8333-444455556666"},
        "other": ["Decoy0Decoy1Decoy2Decoy3Decoy4Decoy5"],
        "last_refresh": "2026-01-02T03:04:05.678901Z",
        "folder": "/home/Someone/Projects/2026/a-long-folder-name",
    });
    let found = secrets_in_json(file.to_string().as_bytes());
    assert_eq!(found, ["decoy-0000000000000000", "Decoy0Decoy1Decoy2Decoy3Decoy4Decoy5"]);
    assert!(secrets_in_json(b"not JSON").is_empty());
}

use serde_json::{Value, json};

use super::*;

const MAIL: &str = "first.last+tag@example.org";

fn stand_ins() -> StandIns {
    StandIns::salted(&["Test Person".into(), "Max".into(), "Zoë".into(), String::new()], "salt")
}

fn restore(stand_ins: &StandIns, text: &str, chunk: usize) -> String {
    let mut restorer = stand_ins.restorer();
    let mut output: Vec<u8> =
        text.as_bytes().chunks(chunk).flat_map(|c| restorer.feed(c)).collect();
    output.extend(restorer.finish());
    String::from_utf8(output).unwrap()
}

#[test]
fn each_kind_of_detail_is_hidden_whole_and_restored() {
    let stand_ins = stand_ins();
    for (kind, detail) in [
        ("EMAIL", MAIL),
        ("EMAIL", "max@mail.example.co.uk"),
        ("PHONE", "+1 (202) 555-0142"),
        ("PHONE", "+44 20 7946 0958"),
        ("PHONE", "+12025550142"),
        ("PHONE", "(202) 555-0142"),
        ("PHONE", "202-555-0142"),
        ("PHONE", "020 7946 0958"),
        ("ADDRESS", "12 N. Example Ave, Apt 4, Some Town, IL 62704"),
        ("ADDRESS", "9B Example Street, London NW1 6XE"),
        ("ADDRESS", "Beispielstraße 12, 10115 Berlin"),
        ("ADDRESS", "3 rue de la Démo, 75002 Paris"),
        ("NAME", "TEST person"),
        ("NAME", "Zoë"),
    ] {
        let text = format!("Try\\n{detail}.");
        let hidden = stand_ins.hide(&text);
        assert!(hidden.starts_with(&format!("Try\\nPII_{kind}_")), "{detail}: {hidden}");
        assert_eq!(hidden.len(), "Try\\nPII__.".len() + kind.len() + 10, "{hidden}");
        assert_eq!(hidden, stand_ins.hide(&text));
        assert_eq!(restore(&stand_ins, &hidden, 1), text);
    }
}

#[test]
fn a_detail_that_a_url_encodes_is_hidden_and_comes_back_encoded() {
    let stand_ins = stand_ins();
    for (kind, before, detail, after) in [
        ("EMAIL", "/?to=", "first%2Btag%40example.org", "&a=%ff"),
        ("EMAIL", "/?to=", MAIL, ""),
        ("PHONE", "/call/", "%2B12025550142", "/%"),
        ("NAME", "/é%20", "Zo%C3%AB", "%c3é"),
        ("NAME", "/?q=ask+", "Test+Person", "+now"),
    ] {
        let text = format!("See https://example.org{before}{detail}{after} now");
        let hidden = stand_ins.hide(&text);
        let (start, end) = hidden.split_once(&format!("PII_{kind}_")).expect(detail);
        assert_eq!(format!("{start}{detail}{}", &end[10..]), text);
        assert_eq!(restore(&stand_ins, &hidden, 1), text);
    }
}

#[test]
fn code_versions_hashes_and_times_are_left_alone() {
    let text = "max(a, Maximum) Max_len x@self.weight icon@2x.png git@example.org:a/b.git
        pkg@1.2.3 pkg@1.0.0-beta.rc @scope/pkg@latest actions/checkout@v4 1.2.3+20260102030405
        2026-01-02T03:04:05+01:00 2026-01-02 03:04:05 +0000 1767323045 1767323045123
        550e8400-e29b-41d4-a716-446655440000 192.168.100.200 10.0.19041.1234 +3.14159265358
        @@ -120,7 +120,8 @@ 404 Not Found 2147483647 978-300-555-0142-7 0644 1000 1000
+192.168.100.200
+10000000000
+2026-01-02 10:00
+@app.io https://user:word@example.org/ ssh://user@example.org";
    assert_eq!(stand_ins().hide(text), text);
}

#[test]
fn json_stays_json_and_keeps_its_other_bytes() {
    let stand_ins = stand_ins();
    let image = "AAAA/Max+".repeat(30);
    let body =
        format!(r#"{{"n": 1.50, "a": "Zo\u00eb\n{MAIL}", "b": "\ud83d Max", "c": "{image}"}}"#);
    let hidden = stand_ins.hide(&body);
    assert_eq!(hidden.matches(MARK).count(), 3);
    assert_eq!(restore(&stand_ins, &hidden, 7), body.replace("\\u00eb", "ë"));
    let form = stand_ins.hide_in_form("a=%7e&flag&to=Test+Person");
    assert_eq!(form, format!("a=%7e&flag&to={}", stand_ins.hide("Test Person")));
}

#[test]
fn only_a_shared_salt_gives_the_same_stand_in() {
    assert_eq!(StandIns::salted(&[], "s").hide(MAIL), StandIns::salted(&[], "s").hide(MAIL));
    assert_ne!(StandIns::salted(&[], "s").hide(MAIL), stand_ins().hide(MAIL));
}

#[test]
fn a_stand_in_split_over_events_is_restored() {
    let stand_ins = stand_ins();
    let text = format!("PHP, {MAIL} and Max, in PHP");
    let hidden = stand_ins.hide(&text);
    let shapes = [
        (json!({"index": 0, "delta": {"type": "text_delta", "text": ""}}), "/delta/text"),
        (json!({"output_index": 1, "delta": ""}), "/delta"),
        (json!({"choices": [{"index": 0, "delta": {"content": ""}}]}), "/choices/0/delta/content"),
    ];
    for (shape, pointer) in shapes {
        for size in 1..12 {
            let event = |piece: &[u8]| {
                let mut data = shape.clone();
                *data.pointer_mut(pointer).unwrap() = str::from_utf8(piece).unwrap().into();
                format!("event: e\r\ndata: {data}\r\n\r\ndata: {{\"type\":\"ping\"}}\n\n")
            };
            let stream: String = hidden.as_bytes().chunks(size).map(event).collect();
            let restored = restore(&stand_ins, &stream, size * 5);
            let data = restored.lines().filter_map(|line| line.strip_prefix("data: "));
            let events = data.map(|data| serde_json::from_str::<Value>(data).unwrap());
            let joined: String =
                events.filter_map(|e| Some(e.pointer(pointer)?.as_str()?.to_owned())).collect();
            assert_eq!(joined, text);
            assert_eq!(restored.lines().count(), stream.lines().count());
        }
    }
}

#[test]
fn an_event_with_no_open_stand_in_is_not_delayed() {
    let stand_ins = stand_ins();
    stand_ins.hide(MAIL);
    let event = b"data: {\"delta\":  \"hello\"}\n\n";
    assert_eq!(stand_ins.restorer().feed(event), event);
}

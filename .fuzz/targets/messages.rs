//! Any entry is read without a panic, and no answer can unseat the report after it.

#![no_main]

use ocx2_protocol::message;
use ocx2_protocol::message::Parts;
use ocx2_protocol::{escape as inert, fragment, schedule, values};

libfuzzer_sys::fuzz_target!(|text: &str| {
    Parts::of(text).message();
    schedule::next(text, 0);
    values::names(text).count();
    let _ = fragment::set(&mut serde_json::json!({"a": [1]}), text);

    let report = serde_json::json!({"ocx": "report", "v": 1, "summary": text});
    let entry = message::entry(&format!("a{}", inert::markdown(text)), &report);
    assert_eq!(Parts::of(&entry).value(), Some(&report));
    assert!(!entry.contains("![") && !entry.contains("<script") && !entry.contains("<img"));
});

//! Any request's head is routed without a panic, and Fossil gets it with at most one word added.

#![no_main]

use ocx2::surfaces::front::{Route, route};

libfuzzer_sys::fuzz_target!(|head: &[u8]| {
    let Route::Fossil(sent) = route(head) else { return };
    let before = head.iter().zip(&sent).take_while(|(one, other)| one == other).count();
    let added = sent[before..].strip_suffix(&head[before..]).unwrap();
    assert!(matches!(added, b"" | b"?json" | b"&json" | b"?version=2" | b"&version=2"));
});

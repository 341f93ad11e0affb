//! Any reply to a push is read without a panic.

#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for kind in ["application/x-fossil", "application/x-fossil-debug", "text/html"] {
        let _ = ocx2_fossil::read_sync_reply(200, kind, body, "bot");
    }
});

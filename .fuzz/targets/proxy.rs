//! Any request or reply through the proxy is read without a panic.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    ocx2::trust::proxy::read_untrusted(bytes);
});

//! Any request or reply through the proxy is read without a panic.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    ocx2::proxy::read_untrusted(bytes);
});

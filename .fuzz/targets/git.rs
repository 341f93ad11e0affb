//! Any git request is read without a panic.

#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let (method, path) = ("POST".into(), "hub.git/git-upload-pack".into());
    let request = ocx2_cgi::Request { method, path, ..Default::default() };
    let _ = ocx2::git::outward::http::parse("hub", &request, Some(body.into()));
});

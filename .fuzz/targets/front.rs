//! Any request's head is read without a panic, and Fossil gets its target with at most one word added.

#![no_main]

use ocx2::surfaces::front::head::Head;
use ocx2::surfaces::front::{files, guard, target_for_fossil};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // These two crates are what hyper reads a head with.
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut parsed = httparse::Request::new(&mut headers);
    let Ok(httparse::Status::Complete(_)) = parsed.parse(bytes) else { return };
    let start = http::Request::builder().uri(parsed.path.unwrap());
    let start = parsed.headers.iter().fold(start, |start, it| start.header(it.name, it.value));
    let Ok(request) = start.body(()) else { return };
    let head = Head(request.into_parts().0);
    let _ = (head.query(), head.cookies().count());
    let _ = (files::is_page_in_disguise(&head), guard::is_direct(&head, 8080));
    let sent = target_for_fossil(&head);
    let added = sent.strip_prefix(head.target()).unwrap();
    assert!(matches!(added, "" | "?json" | "&json" | "?version=2" | "&version=2"));
});

//! Any edit is made or refused without a panic. The input is file, old and new, parted by NUL.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut parts = text.splitn(3, '\0');
    if let (Some(file), Some(new)) = (parts.next(), parts.next_back()) {
        let _ = ocx2_runners::edit::splice(file, parts.next(), new);
    }
});

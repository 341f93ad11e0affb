//! Any edit is made or refused without a panic. The input is file, new and old, parted by NUL.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut parts = text.splitn(3, '\0');
    if let (Some(file), Some(new)) = (parts.next(), parts.next()) {
        let _ = ocx2_runners::edit::splice(file, parts.next(), new);
    }
});

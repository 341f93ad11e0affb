//! Any artifact or delta is read without a panic, and what is written reads back alike.

#![no_main]

use ocx2_fossil::{Artifact, Glob, apply_delta, looks_like_artifact};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = apply_delta(b"the source of a delta, long enough to copy from", bytes);
    Glob::parse(bytes).matches("a/b.c");
    // With its checksum put right, so that the cards are reached.
    let summed = [bytes, format!("Z {:x}\n", md5::compute(bytes)).as_bytes()].concat();
    if let Some(artifact) = Artifact::parse(&summed) {
        assert!(looks_like_artifact(&summed));
        if let Ok(written) = artifact.to_bytes() {
            assert_eq!(
                Artifact::parse(&written).map(|again| again.to_bytes().ok()),
                Some(Some(written))
            );
        }
    }
});

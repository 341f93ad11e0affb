//! Fault points: named moments at which a test may interfere. Only test builds have them.

/// Notes that this moment came, in `$OCX2_HOME/faults/seen`. If that folder holds a file of the
/// point's name, takes it away and runs its shell line, in which `$PPID` is this process.
/// A file named `NAME@3` waits for the third time that the point comes.
#[cfg(feature = "faults")]
pub(crate) fn point(step: &str, subject: impl AsRef<std::path::Path>) {
    use std::io::{Seek, Write};

    stall_by_chance(step);
    let Some(node) = std::env::var_os("OCX2_HOME") else { return };
    let folder = std::path::Path::new(&node).join("faults");
    let Ok(mut seen) = std::fs::File::options().append(true).open(folder.join("seen")) else {
        return;
    };
    let name = format!("{step}-{}", subject.as_ref().file_name().unwrap_or_default().display());
    let _ = seen.write_all(format!("{name}\n").as_bytes());
    // The file is read only up to this process's own line, since other processes append too.
    let mut so_far = std::fs::read_to_string(folder.join("seen")).unwrap_or_default();
    so_far.truncate(so_far.floor_char_boundary(seen.stream_position().unwrap_or(0) as usize));
    let nth = format!("{name}@{}", so_far.lines().filter(|line| *line == name).count());
    let taken = folder.join("taken");
    if [name, nth].iter().any(|armed| std::fs::rename(folder.join(armed), &taken).is_ok()) {
        let _ = std::process::Command::new("sh").arg(taken).status();
    }
}

/// A build made with `OCX2_TEST_STALL=sent,started` waits at half of the points of those steps, as
/// a busy machine may. That shows which tests look at a result before it is complete.
#[cfg(feature = "faults")]
fn stall_by_chance(step: &str) {
    let mut steps = option_env!("OCX2_TEST_STALL").unwrap_or_default().split(',');
    if steps.any(|it| it == step) && super::random::random::<1>()[0] < 128 {
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
}

#[cfg(not(feature = "faults"))]
#[inline]
pub(crate) fn point(_step: &str, _subject: impl AsRef<std::path::Path>) {}

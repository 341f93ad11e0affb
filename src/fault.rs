//! Fault points: named moments at which a test may interfere. Only test builds have them.

/// Notes that this moment came, in `$OCX2_HOME/faults/seen`. If that folder holds a file of the
/// point's name, takes it away and runs its shell line, in which `$PPID` is this process.
#[cfg(feature = "faults")]
pub fn point(step: &str, subject: impl AsRef<std::path::Path>) {
    use std::io::Write;

    let Some(node) = std::env::var_os("OCX2_HOME") else { return };
    let folder = std::path::Path::new(&node).join("faults");
    let Ok(mut seen) = std::fs::File::options().append(true).open(folder.join("seen")) else {
        return;
    };
    let name = format!("{step}-{}", subject.as_ref().file_name().unwrap_or_default().display());
    let _ = seen.write_all(format!("{name}\n").as_bytes());
    let taken = folder.join("taken");
    if std::fs::rename(folder.join(name), &taken).is_ok() {
        let _ = std::process::Command::new("sh").arg(taken).status();
    }
}

#[cfg(not(feature = "faults"))]
#[inline]
pub fn point(_step: &str, _subject: impl AsRef<std::path::Path>) {}

//! Shows a person at a terminal that long work is going on.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::style;

/// Work that ends sooner shows nothing.
const QUIET: Duration = Duration::from_millis(700);
const FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

static IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// The text that erases the spinner from its line, or nothing if there is no spinner.
fn erasure() -> &'static str {
    if IS_SHOWN.swap(false, Ordering::SeqCst) { "\r                                \r" } else { "" }
}

/// Prints a line of its own on standard error.
pub(crate) fn say(line: &str) {
    let _one_writer = std::io::stderr().lock();
    eprintln!("{}{line}", erasure());
}

/// Counts the seconds on standard error while `work` runs.
pub(crate) fn during<T>(tool: &str, work: impl FnOnce() -> T) -> T {
    let (done, is_done) = mpsc::channel::<()>();
    let start = Instant::now();
    let frames: &[char] =
        if style::is_styled(&std::io::stderr()) { &FRAMES } else { &['-', '\\', '|', '/'] };
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut pause = QUIET;
            for frame in frames.iter().cycle() {
                if is_done.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                let _one_writer = std::io::stderr().lock();
                IS_SHOWN.store(true, Ordering::SeqCst);
                eprint!("\r{frame} {tool}: {} s\r", start.elapsed().as_secs());
                pause = Duration::from_millis(100);
            }
            eprint!("{}", erasure());
        });
        let _done = done;
        work()
    })
}

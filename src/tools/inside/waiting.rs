//! Long calls from a sandbox, which must not make its turn look idle.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const HEARTBEAT: Duration = Duration::from_millis(250);

/// Does `work` while another thread calls `beat` every so often.
pub fn meanwhile<T>(beat: impl Fn() + Send, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_until_dropped, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            while done.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                beat();
            }
        });
        work()
    })
}

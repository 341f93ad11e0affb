//! Waiting for other threads and processes, and locking what they share.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const HEARTBEAT: Duration = Duration::from_millis(250);

/// Does `work` while another thread calls `beat` every so often.
pub(crate) fn meanwhile<T>(beat: impl Fn() + Send, work: impl FnOnce() -> T) -> T {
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

/// Locks a mutex even if it is poisoned. A panic in one thread must not keep the others from
/// closing the turn.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `holds`, ever less often, until it is true or the time is up. Returns its last answer.
pub fn wait_until(most: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
    while !holds() {
        if start.elapsed() > most {
            return false;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
    true
}

//! The growing delay between tries of something that keeps failing.

use std::time::{Duration, Instant};

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(60);

/// Counts failures in a row. Each one doubles the wait before the next try, up to a minute.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Backoff {
    pub failures: u32,
    next_try: Option<Instant>,
}

impl Backoff {
    /// Counts a failure and returns true, unless the last one's delay is still running. A try that
    /// some outside event brought forward must not make a short fault look like a long one.
    pub(crate) fn fail(&mut self) -> bool {
        if !self.is_due() {
            return false;
        }
        let delay = FIRST_DELAY.saturating_mul(2u32.saturating_pow(self.failures));
        self.next_try = Some(Instant::now() + delay.min(LONGEST_DELAY));
        self.failures = self.failures.saturating_add(1);
        true
    }

    /// The time until the next try, or `None` if nothing has failed.
    pub(crate) fn left(&self) -> Option<Duration> {
        self.next_try.map(|at| at.saturating_duration_since(Instant::now()))
    }

    pub(crate) fn is_due(&self) -> bool {
        self.left().is_none_or(|left| left.is_zero())
    }

    /// Forgets failures that lie well in the past. Seeing a process alive is not enough for that,
    /// since one that dies soon after each start is also alive now and then.
    pub(crate) fn forget_if_calm(&mut self) {
        if self.next_try.is_some_and(|at| at.elapsed() > LONGEST_DELAY) {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_a_minute_and_early_tries_do_not_count() {
        let mut backoff = Backoff::default();
        for seconds in [1, 2, 4, 8, 16, 32].into_iter().chain([60; 40]) {
            let before = Instant::now();
            assert!(backoff.fail());
            let (next_try, delay) = (backoff.next_try.unwrap(), Duration::from_secs(seconds));
            assert!((before + delay..=Instant::now() + delay).contains(&next_try));
            assert!(seconds < 60 || !backoff.fail());
            backoff.next_try = Some(before);
        }
        assert_eq!(backoff.failures, 46);
    }
}

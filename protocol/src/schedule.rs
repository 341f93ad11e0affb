//! Schedules: a period such as `15m`, or five cron fields in UTC. Times are Unix seconds.

use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, Unit};

/// The seconds by which a joined node's estimate of the hub's clock may be off.
const CLOCK_NOISE: i64 = 5;

fn period(schedule: &str) -> Option<i64> {
    let span: Span = schedule.trim().parse().ok()?;
    let seconds = span.total((Unit::Second, SpanRelativeTo::days_are_24_hours())).ok()?;
    (seconds >= 1.0).then_some(seconds as i64)
}

/// The first time after `last`; `None` if the text is no schedule or never fires.
pub fn next(schedule: &str, last: i64) -> Option<i64> {
    if let Some(period) = period(schedule) {
        return last.checked_add(period);
    }
    let last = Timestamp::from_second(last).ok()?.to_zoned_datetime(TimeZone::UTC);
    let next = schedule.parse::<Cron>().ok()?.find_next_occurrence(&last, false).ok()?;
    Some(next.timestamp().as_second())
}

/// The one time that stands for every firing since `last`, if any is due.
pub fn due(schedule: &str, last: i64, now: i64) -> Option<i64> {
    let first = next(schedule, last)?;
    // A clock that was set back by more than one interval would silence the schedule until it had
    // caught up. Firing now makes the schedule count from the present again.
    if last > now {
        let interval = next(schedule, first)? - first;
        return (last - now > interval.max(CLOCK_NOISE)).then_some(now);
    }
    if first > now {
        return None;
    }
    Some(period(schedule).map_or(now, |period| now - (now - last) % period))
}

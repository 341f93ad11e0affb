//! Schedules: a period such as `15m`, or five cron fields in UTC. Times are Unix seconds.

use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, Unit};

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
    next(schedule, last).filter(|next| *next <= now)?;
    Some(period(schedule).map_or(now, |period| now - (now - last) % period))
}

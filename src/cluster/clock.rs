//! The API server's time. A laptop's clock may be far from it, and objects' ages are measured by it.

use std::sync::atomic::{AtomicI64, Ordering};

use http::{HeaderMap, header};
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};

/// A smaller difference may only be the header's rounding, or the reply's time under way.
const LEAST_SKEW: i64 = 3;

static SECONDS_AHEAD: AtomicI64 = AtomicI64::new(0);

/// The time now by the API server's clock. Before its first reply, it is our own.
pub fn server_time() -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(SECONDS_AHEAD.load(Ordering::Relaxed))
}

/// Notes, for the whole process, how far a reply's `Date` header is from our clock.
pub(super) fn set_by(reply: &HeaderMap) {
    if let Some(date) = reply.get(header::DATE)
        && let Ok(time) = DateTimeParser::new().parse_timestamp(date.as_bytes())
    {
        let ahead = time.duration_since(Timestamp::now()).as_secs();
        let skew = if ahead.abs() < LEAST_SKEW { 0 } else { ahead };
        SECONDS_AHEAD.store(skew, Ordering::Relaxed);
    }
}

//! One bound on the time and memory of any template or expression.
//!
//! Fuel counts instructions, but a single one can compare or join values that are vast, and cannot be
//! stopped. So a thread looks on, and ends the process with a message that names the culprit.

use std::{
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};

const MOST_TIME: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 256 << 20;
const TICK: Duration = Duration::from_millis(20);

static WORK: Mutex<Vec<Work>> = Mutex::new(Vec::new());
static IS_ALONE: AtomicBool = AtomicBool::new(true);

thread_local! {
    /// Where the kernel keeps this thread's counts.
    static THREAD_STAT: Arc<Path> = {
        let thread = std::fs::read_link("/proc/thread-self").unwrap_or_default();
        Path::new("/proc").join(thread).join("stat").into()
    };
}

/// The work is watched until this is dropped.
#[must_use]
pub struct Watched {
    _name: Arc<str>,
}

struct Work {
    name: Weak<str>,
    thread_stat: Arc<Path>,
    /// What the process had used when the watchdog first saw the work.
    usage: Option<Usage>,
}

#[derive(Clone, Copy)]
struct Usage {
    processor_time: Duration,
    bytes: usize,
    /// The memory that the work's own thread has ever taken.
    own_bytes: usize,
}

/// Starts the watchdog. `give_up` gets the message, and has to end the process.
pub fn start(give_up: impl Fn(&str) + Send + 'static) {
    thread::spawn(move || {
        loop {
            thread::sleep(TICK);
            if let Some(message) = find_excess() {
                give_up(&message);
            }
        }
    });
}

/// From now on, much work runs side by side. So only memory is bounded, and none is blamed for another's.
pub fn expect_company() {
    IS_ALONE.store(false, Ordering::Relaxed);
}

/// Bounds the work until the result is dropped. `name` is what the message blames.
pub(super) fn watch(name: impl Into<Arc<str>>) -> Watched {
    let name = name.into();
    let mut all = ongoing();
    all.push(Work {
        name: Arc::downgrade(&name),
        thread_stat: THREAD_STAT.with(Arc::clone),
        usage: None,
    });
    Watched { _name: name }
}

fn ongoing() -> MutexGuard<'static, Vec<Work>> {
    let mut all = WORK.lock().unwrap_or_else(PoisonError::into_inner);
    all.retain(|work| work.name.strong_count() > 0);
    all
}

fn find_excess() -> Option<String> {
    for work in ongoing().iter_mut() {
        let now = Usage::now(&work.thread_stat)?;
        let start = *work.usage.get_or_insert(now);
        let time = now.processor_time.saturating_sub(start.processor_time);
        let is_alone = IS_ALONE.load(Ordering::Relaxed);
        let is_its_own = is_alone || now.own_bytes.saturating_sub(start.own_bytes) > MOST_BYTES;
        let limit = if time > MOST_TIME && is_alone {
            "10 s of work"
        } else if now.bytes.saturating_sub(start.bytes) > MOST_BYTES && is_its_own {
            "256 MiB of memory"
        } else {
            continue;
        };
        return Some(format!(
            "{}: rendering passes the limit of {limit}",
            work.name.upgrade()?
        ));
    }
    None
}

impl Usage {
    fn now(thread_stat: &Path) -> Option<Self> {
        let stat = std::fs::read_to_string(thread_stat).unwrap_or_default();
        // The count of minor page faults is the eighth field after the thread's name.
        let faults = stat.rsplit(')').next()?.split_whitespace().nth(7);
        let touched_pages: usize = faults
            .and_then(|count| count.parse().ok())
            .unwrap_or_default();
        let sizes = std::fs::read_to_string("/proc/self/statm").ok()?;
        let resident_pages: usize = sizes.split(' ').nth(1)?.parse().ok()?;
        Some(Self {
            processor_time: clock_gettime(ClockId::ProcessCPUTime).try_into().ok()?,
            bytes: resident_pages * rustix::param::page_size(),
            own_bytes: touched_pages * rustix::param::page_size(),
        })
    }
}

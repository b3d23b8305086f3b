//! What Juju has answered in earlier hooks, as far as it cannot have changed without a hook that says so.
//!
//! A hook tool costs a process and often a round trip to the controller, which is nearly all of a hook's time.
//! The answers are taken from their file when a hook starts, and put back only when it ends well. So a hook
//! that is killed or fails leaves none. Neither leadership, the config nor `goal-state` is ever kept.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::context::News;
use crate::state_file::StateFile;

const NAME: &str = "answers";

/// How topics start. The rest of a topic says which relation, or whose bag.
pub const SECRETS: &str = "secrets ";
const RELATION_IDS: &str = "relation-ids ";
pub const PORTS: &str = "ports ";
pub const STATE: &str = "state ";
/// What only a new pod or a refresh changes.
pub const POD: &str = "pod ";

static ANSWERS: Mutex<Answers> = Mutex::new(Answers {
    known: BTreeMap::new(),
    unsettled: Vec::new(),
});

struct Answers {
    /// By topic and question.
    known: BTreeMap<String, String>,
    /// The topics that this hook changes. Juju may yet refuse that, so no answer on them is kept.
    unsettled: Vec<String>,
}

/// The topic of an endpoint's relations.
pub fn relation_ids(endpoint: &str) -> String {
    format!("{RELATION_IDS}{endpoint} ")
}

/// The topic of all that concerns a relation.
pub fn relation(id: &str) -> String {
    format!("relation {id} ")
}

/// The topic of a relation's units.
pub fn members(id: &str) -> String {
    format!("{}members ", relation(id))
}

/// The topic of the bag of a unit or an application. An application's covers those of its units.
pub fn bag(id: &str, owner: &str) -> String {
    format!("{}bag {} ", relation(id), owner.replace('/', " "))
}

/// Takes over the earlier hooks' answers, but for those that the `news` outdates.
pub fn begin(charm_dir: &Path, news: &News) {
    let (mut file, known) = StateFile::open(charm_dir, NAME);
    if file.save(&BTreeMap::<String, String>::new()).is_err() {
        // The file could outlast what it says.
        unsettle("");
        return;
    }
    answers().known = known;
    match news {
        News::None => {}
        News::Anything => forget(""),
        News::Unsettled => unsettle(""),
        News::Secrets => forget(SECRETS),
        News::RemoteSide { id, app } => {
            // A provider may change a secret together with its bag, and `secret-changed` comes only later.
            if has_named_a_secret(&bag(id, app)) {
                forget(SECRETS);
            }
            forget(&members(id));
            forget(&bag(id, app));
        }
        News::NewRelation { endpoint, id } => {
            forget(&relation_ids(endpoint));
            forget(&relation(id));
        }
        // During these hooks, Juju may still list what is going.
        News::Membership { id } => [RELATION_IDS, SECRETS, &relation(id)]
            .into_iter()
            .for_each(unsettle),
    }
}

fn has_named_a_secret(topic: &str) -> bool {
    let answers = answers();
    let mut known = answers.known.iter();
    known.any(|(key, answer)| key.starts_with(topic) && answer.contains("secret:"))
}

/// Leaves the answers to the next hook.
pub fn end(charm_dir: &Path) {
    let (mut file, _) = StateFile::open::<BTreeMap<String, String>>(charm_dir, NAME);
    if let Err(error) = file.save(&answers().known) {
        tracing::warn!("{error:#}");
    }
}

pub fn recall(topic: &str, question: &str) -> Option<String> {
    answers()
        .known
        .get(&format!("{topic}? {question}"))
        .cloned()
}

pub fn note(topic: &str, question: &str, answer: &str) {
    let mut answers = answers();
    if !answers
        .unsettled
        .iter()
        .any(|unsettled| topic.starts_with(unsettled))
    {
        answers
            .known
            .insert(format!("{topic}? {question}"), answer.to_owned());
    }
}

/// Forgets the answers on a topic, and keeps no more of them in this hook.
pub fn unsettle(topic: &str) {
    answers().unsettled.push(topic.to_owned());
    forget(topic);
}

/// Forgets the answers on a topic.
pub fn forget(topic: &str) {
    answers().known.retain(|key, _| !key.starts_with(topic));
}

fn answers() -> MutexGuard<'static, Answers> {
    ANSWERS.lock().unwrap_or_else(PoisonError::into_inner)
}

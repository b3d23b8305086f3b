//! What a fault does to a request.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "Value")]
pub enum Effect {
    /// Answers with this code, without asking the server.
    Status(u16),
    Reset,
    /// Never answers.
    Hang,
    /// Lets a write take effect, then resets the connection.
    LoseReply,
    /// Ends a watch with 410 Gone.
    ExpireWatch,
    /// Drops every connection and refuses new ones.
    Refuse,
    /// Sends SIGKILL to the hook instead of forwarding its write.
    KillBefore,
    /// Sends SIGKILL to the hook once its write has taken effect.
    KillAfter,
}

impl TryFrom<Value> for Effect {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if let Some(code @ 400..600) = value.as_u64() {
            return Ok(Self::Status(code as u16));
        }
        let named = NAMED_EFFECTS.iter().find(|(name, _)| value == *name);
        named.map(|(_, effect)| *effect).ok_or_else(|| {
            let names = NAMED_EFFECTS.map(|(name, _)| name).join(", ");
            format!("{value} is neither a status from 400 to 599 nor one of {names}")
        })
    }
}

pub(super) const NAMED_EFFECTS: [(&str, Effect); 7] = [
    ("reset", Effect::Reset),
    ("hang", Effect::Hang),
    ("lose-reply", Effect::LoseReply),
    ("expire-watch", Effect::ExpireWatch),
    ("refuse", Effect::Refuse),
    ("kill-before", Effect::KillBefore),
    ("kill-after", Effect::KillAfter),
];

//! What went wrong with a request. Status codes mislead, so the server's words decide.

use std::{fmt::Display, time::Duration};

use kube::core::{Status, response::StatusCause};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kinds of failure that call for different reactions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// The object does not exist.
    NotFound,
    /// The kind or version is not served, which says nothing about the object.
    NotServed,
    /// The object's namespace does not exist.
    NoNamespace,
    /// The pod's service account does not exist, as for a moment in a new namespace.
    NoAccount,
    /// The object's namespace or definition is being deleted.
    Terminating,
    /// Another field manager holds a field.
    FieldConflict,
    /// The object changed, or appeared, since we read it.
    Stale,
    /// A watch or a page began too long ago.
    Expired,
    Unauthenticated,
    /// RBAC does not allow the request.
    Forbidden,
    /// The server is down, busy or out of reach.
    Unavailable,
    /// An admission or conversion webhook cannot be reached.
    WebhookDown,
    /// A webhook, policy or quota refused the object.
    Denied,
    Immutable,
    Invalid,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub class: Class,
    pub message: String,
    /// The fields at fault, if the server named any.
    pub causes: Vec<StatusCause>,
    pub(super) retry_after: Option<Duration>,
}

/// The manager that one cause of a field conflict names.
pub fn manager_named_by(cause: &StatusCause) -> &str {
    cause.message.split('"').nth(1).unwrap_or_default()
}

impl Error {
    /// Whether one kind cannot be listed although the server works: it is forbidden, gone or cannot be converted.
    pub fn is_about_its_kind(&self) -> bool {
        matches!(
            self.class,
            Class::Forbidden | Class::NotServed | Class::WebhookDown
        )
    }

    pub(super) fn new(class: Class, message: impl Display) -> Self {
        Self {
            class,
            message: message.to_string(),
            causes: Vec::new(),
            retry_after: None,
        }
    }

    /// An error of the class [`Class::Unavailable`], for which a request is retried.
    pub(super) fn unavailable(why: impl Display) -> Self {
        Self::new(
            Class::Unavailable,
            format!("the Kubernetes API is unavailable: {why}"),
        )
    }

    /// Classifies a failed reply. `code` counts only if the body is no Status, as from a load balancer.
    pub(super) fn from_reply(code: u16, body: &[u8]) -> Self {
        match serde_json::from_slice::<Status>(body) {
            Ok(status) if status.code != 0 => Self::from_status(status),
            _ => Self::from_status(Status::failure(&format!("HTTP {code}"), "").with_code(code)),
        }
    }

    fn from_status(status: Status) -> Self {
        match classify(&status) {
            Class::Unavailable => Self::unavailable(status.message),
            class => Self {
                causes: status
                    .details
                    .map(|details| details.causes)
                    .unwrap_or_default(),
                ..Self::new(class, status.message)
            },
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        let chain = anyhow::Error::new(error);
        let cause = chain.root_cause().to_string();
        // Waiting cures neither side's dislike of the other's certificate.
        let is_refused = cause.starts_with("received fatal alert")
            && (cause.contains("Certificate") || cause.contains("UnknownCA"));
        if is_refused || cause.starts_with("invalid peer certificate") {
            return Self::new(
                Class::Denied,
                format!("TLS with the Kubernetes API failed: {cause}"),
            );
        }
        Self::unavailable(cause)
    }
}

impl From<kube::runtime::watcher::Error> for Error {
    fn from(error: kube::runtime::watcher::Error) -> Self {
        use kube::runtime::watcher::Error::{InitialListFailed, WatchStartFailed};
        match error {
            InitialListFailed(kube::Error::Api(status))
            | WatchStartFailed(kube::Error::Api(status)) => Self::from_status(*status),
            other => Self::unavailable(anyhow::Error::new(other).root_cause()),
        }
    }
}

fn classify(status: &Status) -> Class {
    let Status { code, message, .. } = status;
    let (name, kind, causes) = match &status.details {
        Some(details) => (&*details.name, &*details.kind, &*details.causes),
        None => Default::default(),
    };
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    match code {
        // A webhook or a policy chooses its own code and words.
        _ if message.starts_with("admission webhook \"") => Class::Denied,
        400..500 if says(&["AdmissionPolicy '"]) => Class::Denied,
        401 => Class::Unauthenticated,
        403 | 405 if says(&["being terminated", "definition is terminating"]) => Class::Terminating,
        403 if says(&["\" cannot ", "attempting to grant RBAC permissions"]) => Class::Forbidden,
        403 if says(&[
            "not yet ready to handle request",
            "status unknown for quota",
        ]) =>
        {
            Class::Unavailable
        }
        403 if says(&["error looking up service account"]) => Class::NoAccount,
        403 if says(&[" is forbidden: "]) => Class::Denied,
        403 => Class::Forbidden,
        404 if name.is_empty() || says(&["could not find the requested resource"]) => {
            Class::NotServed
        }
        404 if kind == "namespaces" => Class::NoNamespace,
        404 => Class::NotFound,
        409 if message.starts_with("Apply failed with") => Class::FieldConflict,
        409 => Class::Stale,
        410 => Class::Expired,
        422 if !causes.is_empty() && causes.iter().all(is_about_immutability) => Class::Immutable,
        500.. if says(&["failed calling webhook", "conversion webhook for"]) => Class::WebhookDown,
        500 if says(&PERMANENT_500S) => Class::Invalid,
        408 | 429 | 500.. => Class::Unavailable,
        _ => Class::Invalid,
    }
}

const PERMANENT_500S: [&str; 13] = [
    "failed to prune fields",
    "failed to merge config",
    "failed to compare objects",
    "failed to update object",
    "invalid group/version",
    "field not declared in schema",
    "failed to create typed",
    "failed to convert",
    "unable to convert",
    "cannot unmarshal",
    "request is too large",
    "larger than max",
    "illegal base64",
];

/// Only the server's own closing words count: the value that it quotes first could hold any of them.
fn is_about_immutability(cause: &StatusCause) -> bool {
    const ENDINGS: [&str; 5] = [
        "is immutable",
        "cannot change roleRef",
        "may not change once set",
        "are forbidden",
        "are forbidden.",
    ];
    const FORBIDDEN: [&str; 4] = [
        "immutable",
        "updates may not change",
        "may not be changed in an update",
        "may not change",
    ];
    let message = &cause.message;
    ENDINGS.iter().any(|ending| message.ends_with(ending))
        || (message.starts_with("Forbidden: ")
            && FORBIDDEN.iter().any(|phrase| message.contains(phrase)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Class::*, *};

    #[test]
    fn replies_are_classified_by_their_words() {
        let cases = [
            (
                500,
                "failed to create typed patch object (a/b; /v1, Kind=Pod): .x: field not declared",
                Invalid,
            ),
            (
                500,
                "Internal error occurred: failed calling webhook \"w\": no endpoints available",
                WebhookDown,
            ),
            (
                500,
                "conversion webhook for a/v1, Kind=B failed: connection refused",
                WebhookDown,
            ),
            (500, "etcdserver: leader changed", Unavailable),
            (500, "etcdserver: request is too large", Invalid),
            (429, "storage is (re)initializing", Unavailable),
            (
                400,
                "admission webhook \"w\" denied the request: no",
                Denied,
            ),
            (
                500,
                "admission webhook \"w\" denied the request: no",
                Denied,
            ),
            (
                422,
                "pods \"p\" is forbidden: ValidatingAdmissionPolicy 'x' with binding 'y' denied request",
                Denied,
            ),
            (403, "pods \"p\" is forbidden: exceeded quota: q", Denied),
            (
                403,
                "pods \"p\" is forbidden: unable to create new content in namespace n because it is being terminated",
                Terminating,
            ),
            (
                403,
                "pods \"p\" is forbidden: User \"u\" cannot get resource \"pods\"",
                Forbidden,
            ),
            (
                404,
                "the server could not find the requested resource",
                NotServed,
            ),
            (
                409,
                "Apply failed with 1 conflict: conflict with \"kubectl\": .spec.replicas",
                FieldConflict,
            ),
            (
                409,
                "Operation cannot be fulfilled on secrets \"s\": the object has been modified",
                Stale,
            ),
        ];
        for (code, message, class) in cases {
            let body = json!({"code": code, "message": message}).to_string();
            assert_eq!(
                Error::from_reply(code, body.as_bytes()).class,
                class,
                "{message}"
            );
        }
        assert_eq!(
            Error::from_reply(404, b"404 page not found").class,
            NotServed
        );
        assert_eq!(Error::from_reply(502, b"<html>").class, Unavailable);
    }

    #[test]
    fn a_422_means_immutable_only_if_every_cause_does() {
        let cases: [(&[&str], _); 7] = [
            (&["Invalid value: {}: field is immutable"], Immutable),
            (&["Invalid value: {}: cannot change roleRef"], Immutable),
            (
                &[
                    "Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden",
                ],
                Immutable,
            ),
            (
                &["Forbidden: field is immutable when `immutable` is set"],
                Immutable,
            ),
            (
                &["Invalid value: \"is immutable\": must be a DNS label"],
                Invalid,
            ),
            (
                &["Invalid value: {}: field is immutable", "Required value"],
                Invalid,
            ),
            (&[], Invalid),
        ];
        for (messages, class) in cases {
            let causes: Vec<_> = messages
                .iter()
                .map(|message| json!({"message": message}))
                .collect();
            let body = json!({"code": 422, "details": {"causes": causes}}).to_string();
            assert_eq!(
                Error::from_reply(422, body.as_bytes()).class,
                class,
                "{messages:?}"
            );
        }
    }
}

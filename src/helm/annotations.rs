//! What Helm's annotations say of an object.

use serde_json::Value;

pub const HOOK: &str = "helm.sh/hook";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// Helm puts these on the live objects of a release.
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// The events on which Helm would create the object, such as `pre-install`. An ordinary object has none.
pub fn hook_events(object: &Value) -> Vec<String> {
    let events = object["metadata"]["annotations"][HOOK].as_str();
    let events = events.unwrap_or_default().split(',').map(str::trim);
    let events = events.filter(|event| !event.is_empty());
    events.map(str::to_lowercase).collect()
}

/// Whether it is a hook that no install or upgrade runs, such as a test or an uninstaller.
pub fn is_for_another_time(object: &Value) -> bool {
    let events = hook_events(object);
    let installs = |event: &String| event.ends_with("-install") || event.ends_with("-upgrade");
    !events.is_empty() && !events.iter().any(installs)
}

/// Whether this value of [`RESOURCE_POLICY`] forbids deleting the object.
pub fn keeps(policy: Option<&str>) -> bool {
    policy.is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

/// Hooks run from the lowest weight up.
pub fn hook_weight(hook: &Value) -> i64 {
    let weight = hook["metadata"]["annotations"]["helm.sh/hook-weight"].as_str();
    weight.and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Whether the hook asks to be deleted on this occasion, such as `hook-succeeded`.
pub fn is_deleted_when(hook: &Value, occasion: &str) -> bool {
    let policies = hook["metadata"]["annotations"]["helm.sh/hook-delete-policy"].as_str();
    let mut policies = policies.unwrap_or_default().split(',');
    policies.any(|policy| policy.trim().eq_ignore_ascii_case(occasion))
}

//! Container image references.

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;

/// The parts of `registry:5000/team/app:1.2@sha256:…`.
#[derive(Debug, PartialEq, Serialize)]
pub struct ImageRef<'a> {
    pub registry: Option<&'a str>,
    pub repository: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> ImageRef<'a> {
    /// Splits a reference by the grammar that container runtimes use.
    pub fn parse(reference: &'a str) -> Result<Self> {
        ensure!(
            !reference.contains(char::is_whitespace),
            "it holds a space or a line break"
        );
        let (rest, digest) = split_off(reference, '@');
        let (registry, rest) = match rest.split_once('/') {
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => {
                (Some(host), path)
            }
            _ => (None, rest),
        };
        let (repository, tag) = split_off(rest, ':');
        ensure!(
            registry.is_none_or(is_registry),
            "the registry must be a host with an optional port"
        );
        ensure!(
            repository.len() <= 255 && repository.split('/').all(is_path_component),
            "the repository must be lower-case letters and digits, joined by `/`, `.`, `_` or `-`"
        );
        ensure!(
            tag.is_none_or(is_tag),
            "the tag must be 1 to 128 letters, digits, `_`, `.` or `-`"
        );
        ensure!(
            digest.is_none_or(is_digest),
            "the digest must be `sha256:` and 64 hexadecimal digits"
        );
        Ok(Self {
            registry,
            repository,
            tag,
            digest,
        })
    }
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator)
        .map_or((text, None), |(head, tail)| (head, Some(tail)))
}

fn is_registry(text: &str) -> bool {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, Some(port)),
        _ => (text, None),
    };
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let ipv6 = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'));
    port.is_none_or(|port| port.parse::<u16>().is_ok())
        && ipv6.map_or_else(
            || host.split('.').all(is_label),
            |host| host.parse::<std::net::Ipv6Addr>().is_ok(),
        )
}

fn is_path_component(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_word)
        && text.ends_with(is_word)
        && text
            .split(is_word)
            .all(|joint| matches!(joint, "." | "_" | "__") || joint.chars().all(|c| c == '-'))
}

fn is_tag(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        matches!(
            (algorithm, hex.len()),
            ("sha256", 64) | ("sha384", 96) | ("sha512", 128)
        ) && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
    })
}

/// The same image in `registry`, which is a host with an optional port and path. Empty means unchanged.
pub fn rehome(image: &str, registry: &str) -> Result<String> {
    let registry = registry.trim().trim_end_matches('/');
    let parts =
        ImageRef::parse(image).map_err(|error| anyhow!("not an image reference: {error}"))?;
    if registry.is_empty() {
        return Ok(image.to_owned());
    }
    let path = parts
        .registry
        .map_or(image, |host| &image[host.len() + 1..]);
    let is_official =
        matches!(parts.registry, None | Some("docker.io")) && !parts.repository.contains('/');
    let moved = match image.strip_prefix(registry) {
        Some(rest) if rest.starts_with('/') => image.to_owned(),
        _ => format!(
            "{registry}/{}{path}",
            if is_official { "library/" } else { "" }
        ),
    };
    let is_valid = ImageRef::parse(&moved).is_ok_and(|parts| parts.registry.is_some());
    ensure!(
        is_valid,
        "a registry is a host such as mirror.example:5000, with an optional path and no scheme"
    );
    Ok(moved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_split_into_their_parts() {
        let digest = format!("sha256:{}", "ab".repeat(32));
        let cases = [
            ("nginx", None, "nginx", None, None),
            ("team/app:1.2", None, "team/app", Some("1.2"), None),
            (
                "registry.example:5000/x",
                Some("registry.example:5000"),
                "x",
                None,
                None,
            ),
            (
                "[::1]:5000/a/b__c:V_1",
                Some("[::1]:5000"),
                "a/b__c",
                Some("V_1"),
                None,
            ),
            (
                &format!("localhost/x:1@{digest}"),
                Some("localhost"),
                "x",
                Some("1"),
                Some(digest.as_str()),
            ),
        ];
        for (text, registry, repository, tag, digest) in cases {
            assert_eq!(
                ImageRef::parse(text).unwrap(),
                ImageRef {
                    registry,
                    repository,
                    tag,
                    digest
                }
            );
        }
    }

    #[test]
    fn malformed_references_are_refused() {
        for text in [
            "",
            "a b",
            "a\nb",
            "App",
            "a:",
            "a:b:c",
            "a//b",
            "a..b",
            "https://x.io/a",
            "a@sha256:12",
            "x.io/",
        ] {
            assert!(ImageRef::parse(text).is_err(), "{text}");
        }
    }
}

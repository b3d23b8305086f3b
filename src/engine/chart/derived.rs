//! Random words that are only right together with others: a hash with its password, and a certificate with its
//! key and its authority.

use jiff::Timestamp;

use crate::x509;

/// That of Helm's `bcrypt` and `htpasswd`.
const COST: u32 = 10;

/// A word of the new render, and the one that an earlier release had in its stead.
pub type Pair<'a> = (&'a [u8], &'a [u8]);

/// Whether the word is a hash of bcrypt, which is random by its salt.
pub fn is_hash(word: &[u8]) -> bool {
    word.starts_with(b"$2") && word.len() == 60
}

/// For each hash among the `words` that is not to stay as rendered, the one that takes its place. It is of one of
/// the `passwords`, or of a random word that gives way.
pub fn hashes<'a>(
    words: &[&'a [u8]],
    pairs: &[Pair],
    passwords: &[Vec<u8>],
) -> Vec<(&'a [u8], Vec<u8>)> {
    let mut hashes = Vec::new();
    for new in words.iter().filter(|word| is_hash(word)) {
        let old = pairs
            .iter()
            .find(|(word, _)| word == new)
            .map(|(_, old)| *old);
        let given = passwords
            .iter()
            .filter(|password| !words.contains(&&password[..]));
        let mut candidates = given
            .map(|password| (&password[..], &password[..]))
            .chain(pairs.iter().copied());
        let Some((hashed, in_use)) = candidates.find(|(password, _)| is_hash_of(new, password))
        else {
            // Nothing else has its password, so it may as well be of the new one.
            continue;
        };
        if let Some(old) = old.filter(|old| is_hash_of(old, in_use)) {
            hashes.push((*new, old.to_vec()));
        } else if hashed != in_use
            && let Ok(parts) = bcrypt::hash_with_result(in_use, COST)
        {
            hashes.push((*new, parts.format_for_version(bcrypt::Version::TwoA).into()));
        }
    }
    hashes
}

fn is_hash_of(hash: &[u8], password: &[u8]) -> bool {
    let hash = String::from_utf8_lossy(hash);
    password.len() <= 72
        && !is_hash(password)
        && bcrypt::verify(password, &hash).unwrap_or_default()
}

/// Takes out of `pairs` the certificates and keys of each authority that has an outdated certificate, or a new
/// one. The old authority's key is gone, so it can sign no more.
pub fn renew_certificates(words: &[&[u8]], pairs: &mut Vec<Pair>) {
    let certificates: Vec<_> = words
        .iter()
        .filter_map(|word| certificate_in(word))
        .collect();
    let mut authorities = Vec::new();
    for new in &certificates {
        let pair = pairs
            .iter()
            .find(|(word, _)| certificate_in(word) == Some(new));
        if pair
            .and_then(|(_, old)| certificate_in(old))
            .is_none_or(|old| is_outdated(old, new))
        {
            authorities.push(x509::issuer_of(new));
        }
    }
    for renewed in certificates
        .iter()
        .filter(|each| authorities.contains(&x509::issuer_of(each)))
    {
        pairs.retain(|(word, _)| {
            certificate_in(word) != Some(renewed)
                && !x509::certifies(renewed, &String::from_utf8_lossy(word))
        });
    }
}

fn certificate_in(text: &[u8]) -> Option<&str> {
    let text = str::from_utf8(text).ok()?;
    Some(&text[text.find("-----BEGIN CERTIFICATE-----")?..])
}

/// Whether the `old` certificate lacks a name of the `new` one, or is past two thirds of its life.
fn is_outdated(old: &str, new: &str) -> bool {
    let [had, needs] = [old, new].map(|pem| x509::names_in(pem).unwrap_or_default());
    let is_old =
        |(from, until): (i64, i64)| Timestamp::now().as_second() > until - (until - from) / 3;
    !needs.iter().all(|name| had.contains(name)) || x509::validity(old).is_some_and(is_old)
}

//! What a unit last gave each container, so that it can give that again when nothing newer can be had.
//!
//! It is kept on the pod's disk, and for the next pod in the unit's state. Juju keeps that state in the clear,
//! so if the unit has any confidential value it goes there sealed, under a key that lies in a secret of the unit's.
//!
//! The state `kubecharm-last-CONTAINER` is a random word, `plain` or `sealed`, and gzipped JSON in base64. A sealed
//! one is a nonce and ChaCha20-Poly1305, under the `key` of the secret `kubecharm-APP-N-CONTAINER`.

use std::{
    io::{Read, Write},
    path::PathBuf,
};

use anyhow::{Context as _, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::tools::{self, SecretOwner};
use crate::{
    engine::digest,
    interfaces::Bag,
    pebble::digest_of_content,
    redact::{self, traces},
    render::{Container, Image},
    state_file::StateFile,
    yaml,
};

/// A hook fails if all of its unit's state passes 2 MB.
const MOST_BYTES: usize = 200_000;
const SEALED: &str = "sealed";
const PLAIN: &str = "plain";

/// The place of one container's record.
pub struct LastHad {
    pub charm_dir: PathBuf,
    pub unit: String,
    pub container: String,
    /// The name of the container's image among the charm's resources.
    pub resource: Option<String>,
}

/// This is a stored form, so the fields keep their names.
#[derive(Default, Deserialize, Serialize)]
struct Record {
    container: Container,
    /// Where it holds confidential values, which a later hook may not know as such.
    traces: Vec<String>,
    /// A digest of the image that its commands were meant for. Empty if it has none.
    image: String,
}

/// What an idle hook has to read.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Progress {
    content: String,
    /// A random word with which the unit's state starts, until it is seen to. Juju stores it only if the hook ends well.
    unconfirmed: Option<String>,
}

impl LastHad {
    /// Records what the container now has. A failure is only logged, as the container runs all the same.
    pub fn save(&self, container: &Container) {
        if let Err(error) = self.try_to_save(container) {
            tracing::warn!(
                "Container/{}: cannot record what it has: {error:#}",
                self.container
            );
        }
    }

    /// What the container last had, in this pod or an earlier one. Its confidential values are hidden from now on.
    pub fn load(&self) -> Option<Container> {
        let (_, local): (_, Option<Record>) = self.file("last");
        let record = match local.map_or_else(|| self.fetch(), |record| Ok(Some(record))) {
            Ok(record) => record?,
            Err(error) => {
                tracing::warn!(
                    "Container/{}: cannot tell what it last had: {error:#}",
                    self.container
                );
                return None;
            }
        };
        traces::follow(&record.traces, &record.container.to_json());
        Some(record.container)
    }

    fn try_to_save(&self, container: &Container) -> Result<()> {
        let (mut state_file, mut progress): (_, Progress) = self.file("progress");
        let content = digest_of_content(container);
        if progress.content == content {
            let Some(word) = progress.unconfirmed.take() else {
                return Ok(());
            };
            if tools::state_get(&self.state_key())?.starts_with(&word) {
                return state_file.save(&progress);
            }
        }
        let image = if container.commands.is_empty() {
            String::new()
        } else {
            self.image()?
        };
        let record = Record {
            container: container.clone(),
            traces: traces::of(&container.to_json()),
            image,
        };
        self.file::<Option<Record>>("last").0.save(&record)?;
        let word = format!("{:016x}", fastrand::u64(..));
        tools::state_set(
            &self.state_key(),
            &format!("{word} {}", self.encode(&record)?),
        )?;
        state_file.save(&Progress {
            content,
            unconfirmed: Some(word),
        })
    }

    /// The record that an earlier pod left. A new image must not start on data that it has yet to migrate.
    fn fetch(&self) -> Result<Option<Record>> {
        let state = tools::state_get(&self.state_key())?;
        let Some(record) = decode(&state, || self.key())? else {
            return Ok(None);
        };
        let fits = record.image.is_empty() || record.image == self.image()?;
        Ok(fits.then_some(record))
    }

    /// The record as the unit's state has it. One that is too large is left out.
    fn encode(&self, record: &Record) -> Result<String> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&serde_json::to_vec(record)?)?;
        let bytes = encoder.finish()?;
        if bytes.len() > MOST_BYTES {
            return Ok("too-large".into());
        }
        if redact::knows_nothing() {
            return Ok(format!("{PLAIN} {}", BASE64_STANDARD.encode(bytes)));
        }
        let key = match self.key()? {
            Some(key) => key,
            None => self.new_key()?,
        };
        Ok(format!(
            "{SEALED} {}",
            BASE64_STANDARD.encode(seal(&key, bytes)?)
        ))
    }

    fn key(&self) -> Result<Option<Vec<u8>>> {
        let secret = tools::secret_labelled(&self.label())?;
        let key = secret.as_ref().and_then(|content| content.get("key"));
        Ok(key.map(hex::decode).transpose()?)
    }

    fn new_key(&self) -> Result<Vec<u8>> {
        let key = random::<32>()?;
        let content = Bag::from([("key".into(), hex::encode(key))]);
        tools::secret_add(SecretOwner::Unit, &self.label(), &content)?;
        Ok(key.into())
    }

    fn image(&self) -> Result<String> {
        let Some(resource) = &self.resource else {
            return Ok(String::new());
        };
        let image: Image = yaml::read(&tools::resource_get(resource)?)
            .map_err(|_| anyhow!("Juju's record of its image cannot be read"))?;
        Ok(digest([image.registrypath.as_bytes()]))
    }

    fn file<T: Default + Serialize + DeserializeOwned>(&self, purpose: &str) -> (StateFile, T) {
        StateFile::open(&self.charm_dir, &format!("{purpose}-{}", self.container))
    }

    fn state_key(&self) -> String {
        format!("kubecharm-last-{}", self.container)
    }

    fn label(&self) -> String {
        format!(
            "kubecharm-{}-{}",
            self.unit.replace('/', "-"),
            self.container
        )
    }
}

/// The record in a value of the unit's state, if it has one. `key` is asked only for a sealed one.
fn decode(state: &str, key: impl Fn() -> Result<Option<Vec<u8>>>) -> Result<Option<Record>> {
    let [_, form, encoded] = state.split(' ').collect::<Vec<_>>()[..] else {
        return Ok(None);
    };
    let mut bytes = BASE64_STANDARD.decode(encoded)?;
    if form == SEALED {
        bytes = open(&key()?.context("its key is lost")?, bytes)?;
    }
    let mut json = Vec::new();
    GzDecoder::new(&bytes[..]).read_to_end(&mut json)?;
    // Not the parser's message, which could quote a password.
    serde_json::from_slice(&json).map_err(|_| anyhow!("its record is damaged"))
}

fn random<const BYTES: usize>() -> Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("there is no randomness: {error}"))?;
    Ok(bytes)
}

fn cipher(key: &[u8]) -> Result<LessSafeKey> {
    let key =
        UnboundKey::new(&CHACHA20_POLY1305, key).map_err(|_| anyhow!("its key is damaged"))?;
    Ok(LessSafeKey::new(key))
}

/// A random nonce, and then the encrypted bytes.
fn seal(key: &[u8], mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    let nonce = random::<NONCE_LEN>()?;
    let sealed = cipher(key)?.seal_in_place_append_tag(
        Nonce::assume_unique_for_key(nonce),
        Aad::empty(),
        &mut bytes,
    );
    sealed.map_err(|_| anyhow!("it cannot be sealed"))?;
    Ok([&nonce[..], &bytes].concat())
}

fn open(key: &[u8], mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    let (nonce, sealed) = bytes
        .split_first_chunk_mut()
        .context("its record is damaged")?;
    let opened =
        cipher(key)?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed);
    Ok(opened
        .map_err(|_| anyhow!("its record is damaged"))?
        .to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::Effect;

    #[test]
    fn format_1_opens_whole_and_only_with_its_key() {
        let state = include_str!("../../tests/fixtures/last-had-v1.txt").trim();
        assert!(decode(state, || Ok(Some(vec![8; 32]))).is_err());
        let Record {
            container,
            traces,
            image,
        } = decode(state, || Ok(Some(vec![7; 32]))).unwrap().unwrap();
        assert_eq!(container.layer.services["web"]["command"], "serve");
        let file = &container.files["/etc/pw"];
        assert!(file.content == b"hunter2" && file.effect == Effect::Signal("HUP".into()));
        assert_eq!(container.commands[0].words().unwrap(), ["ctl", "migrate"]);
        assert_eq!((traces.len(), &*image), (1, "0123456789abcdef"));
    }
}

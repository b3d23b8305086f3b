//! The form in which files go to Pebble and come back.

use std::convert::Infallible;

use bytes::Bytes;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The content type and the body that write one file.
pub fn upload(request: &Value, path: &str, content: &[u8]) -> (String, Vec<u8>) {
    // Pebble wants 32 characters or more, and no file holds its own digest.
    let boundary = hex::encode(Sha256::digest(content));
    let filename = path.replace('\\', "\\\\").replace('"', "\\\"");
    let head = format!(
        "--{boundary}\r\nContent-Disposition: form-data; name=\"request\"\r\n\
         Content-Type: application/json\r\n\r\n{request}\r\n\
         --{boundary}\r\nContent-Disposition: form-data; name=\"files\"; filename=\"{filename}\"\r\n\
         Content-Type: application/octet-stream\r\n\r\n"
    );
    let tail = format!("\r\n--{boundary}--\r\n");
    (
        format!("multipart/form-data; boundary={boundary}"),
        [head.as_bytes(), content, tail.as_bytes()].concat(),
    )
}

/// The content of the first part called `name` in a multipart body, or `None` if there is none.
pub async fn part_named(
    name: &str,
    content_type: &str,
    body: Bytes,
) -> multer::Result<Option<Bytes>> {
    let stream = futures::stream::iter([Ok::<_, Infallible>(body)]);
    let mut parts = multer::Multipart::new(stream, multer::parse_boundary(content_type)?);
    while let Some(part) = parts.next_field().await? {
        if part.name() == Some(name) {
            return part.bytes().await.map(Some);
        }
    }
    Ok(None)
}

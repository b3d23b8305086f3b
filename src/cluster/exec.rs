//! Running a command in a container.

use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{Class, Cluster, Error, Result};

/// How much of each stream is kept. The rest is read and dropped.
const MOST_BYTES: u64 = 1 << 20;

pub struct Ended {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Cluster {
    /// Runs `command` in a container to its end. It is never sent twice, and has no deadline.
    pub async fn exec(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        command: &[String],
    ) -> Result<Ended> {
        let pods = kube::Api::<Pod>::namespaced(self.connection.client.clone(), namespace);
        let options = AttachParams::default().container(container).stderr(true);
        let mut process = pods.exec(pod, command, &options).await?;
        let status = process.take_status();
        let (stdout, stderr) = tokio::join!(drain(process.stdout()), drain(process.stderr()));
        let status = match status {
            Some(status) => status.await,
            None => None,
        };
        let status = status
            .ok_or_else(|| Error::unavailable("the connection broke before the command ended"))?;
        let mut code = 0;
        if status.status.as_deref() != Some("Success") {
            let causes = status.details.and_then(|details| details.causes);
            let exit = causes
                .into_iter()
                .flatten()
                .find(|cause| cause.reason.as_deref() == Some("ExitCode"));
            let exit = exit.and_then(|cause| cause.message?.parse().ok());
            code =
                exit.ok_or_else(|| Error::new(Class::Invalid, status.message.unwrap_or_default()))?;
        }
        Ok(Ended {
            code,
            stdout,
            stderr,
        })
    }
}

/// A stream that breaks off shows as a missing status.
async fn drain(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        let _ = (&mut stream).take(MOST_BYTES).read_to_end(&mut bytes).await;
        if let Ok(1..) = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await {
            bytes.extend(b"\n[the output passes 1 MiB, so this is only its start]\n");
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

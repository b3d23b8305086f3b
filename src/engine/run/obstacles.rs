//! Objects that await pruning, and that can make an apply fail. Such a one would otherwise stay for ever.

use crate::{
    cluster::{
        Live, View,
        kinds::{ADMISSION, SERVICE},
    },
    engine::{
        model::{Application, ObjectId, Outcome, Result, body::items},
        observe::reads::{self, Freshness, Read},
        report::ObjectReport,
    },
};

pub struct Obstacle {
    pub id: ObjectId,
    /// What a refusal says if this object is its cause.
    signs: Vec<String>,
}

impl Obstacle {
    /// Reads the `retired` objects of kinds that can make an apply fail, and returns those that exist.
    pub async fn among(app: &Application, retired: &[ObjectId]) -> Result<Vec<Self>> {
        let mut wanted = Vec::new();
        for id in retired.iter().filter(|id| can_refuse(id)) {
            wanted.push(Read {
                id,
                version: "",
                view: View::Whole,
            });
        }
        let found = reads::read_all(app, &wanted, Freshness::Consistent).await?;
        let mut obstacles = Vec::new();
        for (read, found) in wanted.iter().zip(found) {
            if let Ok(Some(live)) = found {
                let signs = signs_of(read.id, &live);
                obstacles.push(Self {
                    id: read.id.clone(),
                    signs,
                });
            }
        }
        Ok(obstacles)
    }

    /// Whether `object` failed with a refusal that points to this obstacle.
    pub fn has_stopped(&self, object: &ObjectReport) -> bool {
        let failure = object
            .problem
            .as_ref()
            .filter(|_| object.outcome == Outcome::Failed);
        failure.is_some_and(|problem| self.signs.iter().any(|sign| says(&problem.message, sign)))
    }
}

/// Whether `message` holds `sign`, and not as the start of a longer name.
fn says(message: &str, sign: &str) -> bool {
    let goes_on = |rest: &str| {
        rest.starts_with(|next: char| next.is_ascii_alphanumeric() || "-.".contains(next))
    };
    message.split(sign).skip(1).any(|rest| !goes_on(rest))
}

fn can_refuse(id: &ObjectId) -> bool {
    matches!(
        id.group_kind(),
        (ADMISSION, _) | SERVICE | ("", "ResourceQuota") | ("networking.k8s.io", "Ingress")
    )
}

fn signs_of(id: &ObjectId, live: &Live) -> Vec<String> {
    let name = &id.name;
    let mut signs = Vec::new();
    match id.kind.as_str() {
        "ValidatingAdmissionPolicy" => signs.push(format!("AdmissionPolicy '{name}'")),
        "ValidatingAdmissionPolicyBinding" => signs.push(format!("binding '{name}'")),
        "ResourceQuota" => signs.push(format!("quota: {name}")),
        // An ingress controller's webhook refuses a second Ingress for one host and path.
        "Ingress" => signs.push(format!(
            "ingress {}/{name}",
            id.namespace.as_deref().unwrap_or_default()
        )),
        "Service" => {
            let spec = &live["spec"];
            let ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]);
            for port in ports
                .chain([&spec["healthCheckNodePort"]])
                .filter(|port| port.is_number())
            {
                signs.push(format!(" {port}: provided port is already allocated"));
            }
            for address in items(&spec["clusterIPs"])
                .iter()
                .filter_map(|address| address.as_str())
            {
                signs.push(format!("failed to allocate IP {address}"));
            }
        }
        _ => {
            for webhook in items(&live["webhooks"]) {
                signs.push(format!("webhook {}", webhook["name"]));
            }
        }
    }
    signs
}

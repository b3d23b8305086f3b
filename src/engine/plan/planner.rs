//! What should exist: the rendered objects, each with its identity and the digest of its body.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::sources::{Source, Sources};
use crate::{
    cluster::{
        Discovery, GroupKind,
        kinds::{CRD, JOB, SECRET},
    },
    engine::{
        inventory::Inventory,
        model::{
            Application, Declared, Host, JujuRelease, ObjectId, Owner, Parent, Past, RemovalPolicy,
            Target, body, digest, marks,
        },
    },
    render::{self, MAX_OBJECTS, Manifest, Renderer, is_of_the_chart, path_of, too_many_objects},
};

/// Turns a charm's rendered text into targets.
pub struct Planner<'a> {
    pub owner: &'a Owner,
    pub host: &'a Host,
    pub policy: RemovalPolicy,
    pub renderer: &'a Renderer<'a>,
    pub files: &'a [Source<'a>],
    /// Whether the files are those of every step.
    pub is_complete: bool,
    /// The annotation for the pods of each workload that a rotation has rolled.
    pub rotated: HashMap<ObjectId, String>,
}

/// Where the objects of a kind live.
#[derive(Clone)]
struct Home {
    /// Empty if the kind is unknown.
    plural: String,
    namespaced: bool,
}

/// The targets that the inventory vouches for, by the digest of their file.
type Vouched<'i> = HashMap<&'i str, Vec<Target>>;

impl<'a> Planner<'a> {
    /// A planner for the files that `sources` has rendered so far.
    pub fn new(
        app: &'a Application,
        sources: &'a Sources<'a>,
        policy: RemovalPolicy,
        inventory: &Inventory,
    ) -> Self {
        let entries = inventory.objects.iter();
        let rotated = entries.filter_map(|(id, entry)| Some((id.clone(), entry.rotated.clone()?)));
        Self {
            owner: &app.owner,
            host: &app.host,
            policy,
            renderer: sources.renderer,
            files: &sources.files,
            is_complete: sources.is_complete(),
            rotated: rotated.collect(),
        }
    }

    /// The targets of every step, in the order of steps and tiers.
    pub fn targets(&self, inventory: &Inventory, discovery: &Discovery) -> Result<Vec<Target>> {
        let mut targets = self.collect(vouched_for(inventory), discovery)?;
        // The missing kind's CRD may be in a file that was not parsed.
        if targets.iter().any(Target::is_unresolved)
            && targets.iter().any(|target| target.body.is_none())
        {
            targets = self.collect(Vouched::new(), discovery)?;
        }
        self.check(&targets)?;
        shield_definitions_of_kept_objects(&mut targets);
        targets.sort_by(Target::order);
        Ok(targets)
    }

    /// Parses the files of the due targets that have no body yet.
    pub fn load_bodies(&self, targets: &mut [Target]) -> Result<()> {
        for source in self.files {
            let digest = self.digest_of(source);
            let mut wanted = HashMap::new();
            for target in targets.iter_mut() {
                if target.due && target.body.is_none() && target.source == digest {
                    wanted.insert(target.id.clone(), target);
                }
            }
            if wanted.is_empty() {
                continue;
            }
            for manifest in self.renderer.parse(&source.file)? {
                let candidates =
                    [true, false].map(|namespaced| self.identify(&manifest, namespaced));
                let Some(target) = candidates.iter().find_map(|id| wanted.remove(id)) else {
                    continue;
                };
                let home = Home {
                    plural: target.declared.plural.clone(),
                    namespaced: target.id.namespace.is_some(),
                };
                let parsed = self.target(source, manifest, home);
                target.body = parsed.body;
                target.digest = parsed.digest;
            }
        }
        Ok(())
    }

    fn collect(&self, mut vouched: Vouched, discovery: &Discovery) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        let mut parsed = Vec::new();
        for source in self.files {
            if let Some(known) = vouched.remove(self.digest_of(source).as_str()) {
                for mut target in known {
                    target.file.clone_from(&source.file.name);
                    targets.push(target);
                }
            } else {
                for manifest in self.renderer.parse(&source.file)? {
                    parsed.push((source, manifest));
                }
            }
            if targets.len() + parsed.len() > MAX_OBJECTS {
                return Err(too_many_objects());
            }
        }
        let own_kinds: HashMap<_, _> = parsed
            .iter()
            .filter_map(|(_, manifest)| kind_defined_by(manifest))
            .collect();
        let homes: Vec<_> = parsed
            .iter()
            .map(|(_, manifest)| home_of(manifest, discovery, &own_kinds))
            .collect();
        for ((source, manifest), home) in parsed.into_iter().zip(homes) {
            targets.push(self.target(source, manifest, home));
        }
        Ok(targets)
    }

    fn check(&self, targets: &[Target]) -> Result<()> {
        let mut files = HashMap::new();
        for target in targets {
            let Target { id, file, .. } = target;
            if target.body.is_some()
                && let Some(expression) = &target.declared.ready_when
            {
                render::holds(expression, &Value::Null)
                    .with_context(|| format!("{}: {} of {id}", path_of(file), marks::READY_WHEN))?;
            }
            if let Host::Parent(parent) = self.host {
                check_child(parent, target)?;
            }
            if matches!(self.host, Host::Juju(JujuRelease::Three)) {
                ensure!(
                    !self.owner.is_fatal_under_juju_3(id),
                    "templates/{file}: Juju 3 would take {id} for an old charm's, and destroy the unit \
                     when its controller restarts; rename the object, or the application"
                );
            }
            if let Some(first) = files.insert(id, file) {
                bail!("{id} is in both {} and {}", path_of(first), path_of(file));
            }
        }
        if self.is_complete {
            let names = targets.iter().map(|Target { id, .. }| {
                (id.kind.as_str(), id.name.as_str(), id.namespace.as_deref())
            });
            let names: Vec<_> = names.collect();
            let files: Vec<_> = self.files.iter().map(|source| &*source.file).collect();
            let overrides = &self.renderer.overrides;
            overrides.check_matched(&names, &files, &self.owner.namespace)?;
        }
        Ok(())
    }

    fn digest_of(&self, source: &Source) -> String {
        digest([source.digest.as_bytes(), self.policy.to_string().as_bytes()])
    }

    fn identify(&self, manifest: &Manifest, namespaced: bool) -> ObjectId {
        let namespace = manifest.namespace().unwrap_or(&self.owner.namespace);
        ObjectId::new(
            (manifest.group(), manifest.kind()),
            namespaced.then_some(namespace),
            manifest.name(),
        )
    }

    fn target(&self, source: &Source, manifest: Manifest, home: Home) -> Target {
        let id = self.identify(&manifest, home.namespaced);
        let mut declared = declared_by(source, &id, &manifest, home.plural);
        let mut body = manifest.object;
        if declared.expires && !self.host.has_stored_inventory() {
            // The Job itself is the only record that it has run.
            body::remove(&mut body["spec"], "ttlSecondsAfterFinished");
            declared.expires = false;
        }
        body::normalize(&id, &mut body);
        if is_of_the_chart(&source.file.name) {
            self.adapt_charts(&id, &mut body);
        }
        self.add_marks(&id, &declared, &mut body);
        let digest = digest([serde_json::to_vec(&body).unwrap_or_default().as_slice()]);
        if !self.host.has_stored_inventory() {
            body::mark(&mut body, "annotations", marks::DIGEST, &digest);
        } else {
            self.owner.add_proof(&id, &digest, &mut body);
        }
        Target {
            id,
            declared,
            digest,
            source: self.digest_of(source),
            file: source.file.name.clone(),
            body: Some(body),
            live: None,
            past: Past::default(),
            due: true,
            healthy_at: None,
        }
    }

    /// Makes up for the ways in which a chart counts on Helm.
    fn adapt_charts(&self, id: &ObjectId, body: &mut Value) {
        // Its pods are often labelled with the chart's version, which cannot be changed in a Job.
        if id.is(JOB) && body["metadata"]["annotations"][marks::RECREATE].is_null() {
            body::mark(body, "annotations", marks::RECREATE, "true");
        }
        // Juju sets this label itself, and its clean-up goes by it.
        if self.host.is_juju() && body["metadata"]["labels"][marks::MANAGED_BY] == "Helm" {
            body::remove(&mut body["metadata"]["labels"], marks::MANAGED_BY);
        }
    }

    fn add_marks(&self, id: &ObjectId, declared: &Declared, body: &mut Value) {
        body::mark(body, "labels", &self.owner.label, &self.owner.mark);
        if declared.keep {
            // On the object as well as in the inventory, which could be lost.
            body::mark(body, "annotations", marks::KEEP, "true");
        }
        if let Some(stamp) = self.rotated.get(id)
            && let Some(pods) = body
                .pointer_mut("/spec/template")
                .filter(|pods| pods["metadata"].is_object())
            && (pods["metadata"]["annotations"].is_null()
                || pods["metadata"]["annotations"].is_object())
        {
            body::mark(pods, "annotations", marks::ROTATED, stamp);
        }
        match self.host {
            Host::Juju(_) => {
                // Juju's own objects need its labels, whatever we would like.
                if declared.may_be_kept(self.policy)
                    && !declared.unswept
                    && !self.owner.is_jujus(id)
                {
                    body::mark(body, "labels", marks::JUJU_OPT_OUT, "true");
                }
            }
            Host::Parent(parent) => {
                body::remove(&mut body["metadata"], "ownerReferences");
                // Garbage collection asks no guard, so what must not go unchecked gets no reference.
                if !(declared.keep || id.is_of_data_kind() || body::deletes_its_claims(body)) {
                    body["metadata"]["ownerReferences"] = json!([reference_to(parent)]);
                }
            }
            Host::Standalone | Host::Component(_) => {}
        }
    }
}

fn declared_by(source: &Source, id: &ObjectId, manifest: &Manifest, plural: String) -> Declared {
    let body = &manifest.object;
    let step = source.step;
    let create_only = step.create_only || body::declares_flag(body, marks::CREATE_ONLY);
    Declared {
        version: manifest.version().to_owned(),
        plural,
        step: step.name.clone(),
        position: source.position,
        create_only,
        ready_when: body["metadata"]["annotations"][marks::READY_WHEN]
            .as_str()
            .map(str::to_owned),
        keep: step.keep || create_only || body::declares_keep(body),
        holds_data: body::holds_data(id, body),
        unswept: body["metadata"]["labels"][marks::JUJU_OPT_OUT].is_string(),
        expires: id.is(JOB) && body["spec"]["ttlSecondsAfterFinished"].is_number(),
    }
}

fn reference_to(parent: &Parent) -> Value {
    json!({
        "apiVersion": parent.resource.api_version(),
        "kind": parent.resource.kind,
        "name": parent.metadata.name,
        "uid": parent.metadata.uid,
        "controller": true,
    })
}

/// Fails for an object that the parent may not have.
fn check_child(parent: &Parent, target: &Target) -> Result<()> {
    let Target { id, file, .. } = target;
    let is_declared = parent
        .child_kinds
        .iter()
        .any(|kind| id.is(kind.group_kind()));
    ensure!(
        is_declared || target.is_unresolved(),
        "templates/{file}: {} is not among the controller's `children`",
        id.kind
    );
    if let Some(namespace) = &parent.metadata.namespace {
        ensure!(
            id.namespace.as_ref() == Some(namespace),
            "{id:#} is outside the namespace {namespace} of its parent"
        );
    }
    Ok(())
}

/// Opts out the CRDs of kept objects: under any policy, Juju's clean-up would take those with their CRD.
fn shield_definitions_of_kept_objects(targets: &mut [Target]) {
    let mut needed = HashSet::new();
    for Target { id, declared, .. } in targets.iter() {
        if declared.keep && id.is_custom() {
            needed.insert(declared.definition_name(id));
        }
    }
    for target in targets {
        if target.id.is(CRD) && needed.contains(&target.id.name) {
            target.declared.unswept = true;
        }
    }
}

/// The targets of each rendered file whose objects were all applied. A file with a Secret is always
/// parsed, as that is how we learn what any message must hide.
fn vouched_for(inventory: &Inventory) -> Vouched<'_> {
    let mut vouched = Vouched::new();
    for (id, entry) in &inventory.objects {
        if let Some(applied) = &entry.applied
            && let Some(source) = &applied.source
        {
            vouched
                .entry(source)
                .or_default()
                .push(Target::recorded(id, entry));
        }
    }
    vouched.retain(|source, targets| {
        let is_whole = inventory.sources.get(*source) == Some(&targets.len());
        is_whole && !targets.iter().any(|target| target.id.is(SECRET))
    });
    vouched
}

/// The plural and scope of a manifest's kind, by discovery or else by the charm's own CRDs.
fn home_of(
    manifest: &Manifest,
    discovery: &Discovery,
    own_kinds: &HashMap<GroupKind, Home>,
) -> Home {
    if let Some(resource) = discovery.preferred(manifest.group(), manifest.kind()) {
        return Home {
            plural: resource.plural.clone(),
            namespaced: resource.namespaced,
        };
    }
    match own_kinds.get(&(manifest.group(), manifest.kind())) {
        Some(home) => home.clone(),
        None => Home {
            plural: String::new(),
            namespaced: true,
        },
    }
}

fn kind_defined_by(manifest: &Manifest) -> Option<(GroupKind<'_>, Home)> {
    if (manifest.group(), manifest.kind()) != CRD {
        return None;
    }
    let spec = &manifest.object["spec"];
    let home = Home {
        plural: spec["names"]["plural"].as_str()?.to_owned(),
        namespaced: spec["scope"] == "Namespaced",
    };
    Some((
        (spec["group"].as_str()?, spec["names"]["kind"].as_str()?),
        home,
    ))
}

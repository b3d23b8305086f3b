//! What should exist: the rendered objects, each with its identity and the digest of its body.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::engine::{
    Engine, ObjectId, Parent, RemovalPolicy, body,
    digest::digest,
    health,
    id::{CRD, SECRET},
    inventory::{Entry, Inventory, Traits},
    sources::{Source, Sources},
    sweep,
};
use crate::{
    cluster::{Discovery, Live, View},
    render::{self, MAX_OBJECTS, Manifest, too_many_objects},
};

/// An object that should exist.
pub struct Target {
    pub id: ObjectId,
    pub traits: Traits,
    /// The digest of `body`.
    pub digest: String,
    /// The digest of the rendered file that gave it, and that file's name.
    pub source: String,
    pub file: String,
    /// What to send. It is absent while the inventory vouches for the file, which saves parsing it.
    pub body: Option<Value>,
    /// The object as last read or written.
    pub live: Option<Live>,
    /// Whether it has to be applied.
    pub due: bool,
    /// When it turned healthy, if it was waited for.
    pub healthy_at: Option<tokio::time::Instant>,
}

impl Target {
    /// The object as the inventory has it.
    pub fn recorded(id: &ObjectId, entry: &Entry) -> Self {
        let applied = entry.applied.clone().unwrap_or_default();
        let (digest, source) = (applied.digest, applied.source.unwrap_or_default());
        Self {
            id: id.clone(),
            traits: entry.traits.clone(),
            digest,
            source,
            file: String::new(),
            body: None,
            live: None,
            due: true,
            healthy_at: None,
        }
    }

    /// How much of the object its health depends on.
    pub fn view(&self) -> View {
        if self.traits.ready_when.is_some() {
            View::Whole
        } else {
            self.id.view()
        }
    }

    /// Whether it exists and may not be updated.
    pub fn is_settled(&self) -> bool {
        self.traits.create_only && self.live.is_some()
    }

    /// Whether it is a Job that has finished, and so may now be given the TTL of its template.
    pub fn lacks_its_ttl(&self) -> bool {
        let is_overdue = |job: &Live| {
            health::has_finished(job) && job["spec"]["ttlSecondsAfterFinished"].is_null()
        };
        self.traits.expires
            && !self.traits.create_only
            && self.live.as_ref().is_some_and(is_overdue)
    }

    /// By step, then by tier.
    pub fn order(a: &Self, b: &Self) -> std::cmp::Ordering {
        (a.traits.position, a.id.tier(), &a.id).cmp(&(b.traits.position, b.id.tier(), &b.id))
    }

    /// Whether neither the cluster nor the charm defines its kind, so that its identity is a guess.
    pub fn is_unresolved(&self) -> bool {
        self.traits.plural.is_empty()
    }
}

/// Turns a charm's rendered text into targets.
pub struct Planner<'a> {
    pub engine: &'a Engine,
    pub policy: RemovalPolicy,
    pub sources: &'a Sources<'a>,
}

/// The plural of each kind that the charm's own CRDs define, and whether it has a namespace.
type OwnKinds = HashMap<(String, String), (String, bool)>;

impl Planner<'_> {
    fn digest_of(&self, source: &Source) -> String {
        digest([source.digest.as_bytes(), self.policy.to_string().as_bytes()])
    }

    /// The targets of every step, in the order of steps and tiers.
    pub fn targets(&self, inventory: &Inventory, discovery: &Discovery) -> Result<Vec<Target>> {
        let mut targets = self.collect(vouched_for(inventory), discovery)?;
        // The missing kind's CRD may be in a file that was not parsed.
        if targets.iter().any(Target::is_unresolved)
            && targets.iter().any(|target| target.body.is_none())
        {
            targets = self.collect(HashMap::new(), discovery)?;
        }
        let mut seen = HashMap::new();
        for target in &targets {
            if let Some(condition) = target
                .traits
                .ready_when
                .as_ref()
                .filter(|_| target.body.is_some())
            {
                let place = || {
                    format!(
                        "templates/{}: {} of {}",
                        target.file,
                        body::READY_WHEN,
                        target.id
                    )
                };
                render::holds(condition, &Value::Null).with_context(place)?;
            }
            self.engine
                .parent
                .as_ref()
                .map_or(Ok(()), |parent| parent.admit(target))?;
            if let Some(first) = seen.insert(&target.id, &target.file) {
                bail!(
                    "{} is in both templates/{first} and templates/{}",
                    target.id,
                    target.file
                );
            }
        }
        if self.sources.gap.is_none() {
            self.sources
                .renderer
                .overrides
                .check_matched(targets.iter().map(|Target { id, .. }| {
                    (id.kind.as_str(), id.name.as_str(), id.namespace.as_deref())
                }))?;
        }
        // Under any policy, Juju's clean-up would take a kept object with its CRD.
        let kept = targets
            .iter()
            .filter(|target| target.traits.keep && target.id.is_custom());
        let needed: HashSet<_> = kept
            .map(|Target { id, traits, .. }| format!("{}.{}", traits.plural, id.group))
            .collect();
        for crd in targets
            .iter_mut()
            .filter(|target| target.id.is(CRD) && needed.contains(&target.id.name))
        {
            crd.traits.unswept = true;
        }
        targets.sort_by(Target::order);
        Ok(targets)
    }

    fn collect(
        &self,
        mut vouched: HashMap<&str, Vec<Target>>,
        discovery: &Discovery,
    ) -> Result<Vec<Target>> {
        let (mut targets, mut parsed) = (Vec::new(), Vec::new());
        for source in &self.sources.files {
            match vouched.remove(self.digest_of(source).as_str()) {
                Some(known) => {
                    targets.extend(known.into_iter().map(|target| Target {
                        file: source.file.name.clone(),
                        ..target
                    }));
                }
                None => parsed.extend(
                    self.sources
                        .renderer
                        .parse(&source.file)?
                        .into_iter()
                        .map(|found| (source, found)),
                ),
            }
            if targets.len() + parsed.len() > MAX_OBJECTS {
                return Err(too_many_objects());
            }
        }
        let own_kinds: OwnKinds = parsed
            .iter()
            .filter_map(|(_, manifest)| defined_kind(manifest))
            .collect();
        for (source, manifest) in parsed {
            let (group, kind) = (manifest.group(), manifest.kind());
            let served = discovery
                .preferred(group, kind)
                .map(|resource| (resource.plural.clone(), resource.namespaced));
            let known =
                served.or_else(|| own_kinds.get(&(group.to_owned(), kind.to_owned())).cloned());
            let (plural, namespaced) = known.unwrap_or((String::new(), true));
            targets.push(self.target(source, manifest, plural, namespaced));
        }
        Ok(targets)
    }

    /// Parses the files of the due targets that have no body yet.
    pub fn load_bodies(&self, targets: &mut [Target]) -> Result<()> {
        for source in &self.sources.files {
            let digest = self.digest_of(source);
            let is_wanted = |target: &&mut Target| {
                target.due && target.body.is_none() && target.source == digest
            };
            let mut wanted: HashMap<_, _> = targets
                .iter_mut()
                .filter(is_wanted)
                .map(|target| (target.id.clone(), target))
                .collect();
            if wanted.is_empty() {
                continue;
            }
            for manifest in self.sources.renderer.parse(&source.file)? {
                let candidates =
                    [true, false].map(|namespaced| self.identify(&manifest, namespaced));
                if let Some(target) = candidates.iter().find_map(|id| wanted.remove(id)) {
                    let parsed = self.target(
                        source,
                        manifest,
                        target.traits.plural.clone(),
                        target.id.namespace.is_some(),
                    );
                    (target.body, target.digest) = (parsed.body, parsed.digest);
                }
            }
        }
        Ok(())
    }

    /// For each file's digest, how many objects it gave.
    pub fn source_counts(targets: &[Target]) -> BTreeMap<String, usize> {
        targets.iter().fold(BTreeMap::new(), |mut counts, target| {
            *counts.entry(target.source.clone()).or_default() += 1;
            counts
        })
    }

    fn identify(&self, manifest: &Manifest, namespaced: bool) -> ObjectId {
        ObjectId {
            group: manifest.group().to_owned(),
            kind: manifest.kind().to_owned(),
            namespace: namespaced.then(|| {
                manifest
                    .namespace()
                    .unwrap_or(&self.engine.owner.namespace)
                    .to_owned()
            }),
            name: manifest.name().to_owned(),
        }
    }

    fn target(
        &self,
        source: &Source,
        manifest: Manifest,
        plural: String,
        namespaced: bool,
    ) -> Target {
        let id = self.identify(&manifest, namespaced);
        let version = manifest
            .api_version()
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_owned();
        let mut body = manifest.object;
        let create_only = source.step.create_only || body::declares_flag(&body, body::CREATE_ONLY);
        let traits = Traits {
            version,
            plural,
            step: source.step.name.clone(),
            position: source.position,
            create_only,
            ready_when: body["metadata"]["annotations"][body::READY_WHEN]
                .as_str()
                .map(str::to_owned),
            keep: source.step.keep || create_only || body::declares_flag(&body, body::KEEP),
            holds_data: body::holds_data(&id, &body),
            unswept: body["metadata"]["labels"][sweep::OPT_OUT].is_string(),
            expires: id.is(("batch", "Job")) && body["spec"]["ttlSecondsAfterFinished"].is_number(),
        };
        body::normalize(&id, &mut body);
        let owner = &self.engine.owner;
        body::mark(&mut body, "labels", &owner.label, &owner.mark);
        if traits.keep {
            // On the object as well as in the inventory, which could be lost.
            body::mark(&mut body, "annotations", body::KEEP, "true");
        }
        if !traits.unswept
            && sweep::applies_to(self.engine, &id)
            && sweep::may_be_kept(&traits, self.policy)
        {
            body::mark(&mut body, "labels", sweep::OPT_OUT, "true");
        }
        if let Some(parent) = &self.engine.parent {
            parent.refer(&id, &traits, &mut body);
        }
        let digest = digest([serde_json::to_vec(&body).unwrap_or_default().as_slice()]);
        if self.engine.parent.is_some() {
            Parent::stamp(&mut body, &digest);
        }
        Target {
            digest,
            id,
            traits,
            source: self.digest_of(source),
            file: source.file.name.clone(),
            body: Some(body),
            live: None,
            due: true,
            healthy_at: None,
        }
    }
}

/// The targets of each rendered file whose objects were all applied. A file with a Secret is always
/// parsed, as that is how the redactor learns what any message must hide.
fn vouched_for(inventory: &Inventory) -> HashMap<&str, Vec<Target>> {
    let mut by_source: HashMap<_, Vec<_>> = HashMap::new();
    for (id, entry) in &inventory.objects {
        if let Some(source) = entry
            .applied
            .as_ref()
            .and_then(|applied| applied.source.as_deref())
        {
            by_source
                .entry(source)
                .or_default()
                .push(Target::recorded(id, entry));
        }
    }
    by_source.retain(|source, targets| {
        inventory.sources.get(*source) == Some(&targets.len())
            && !targets.iter().any(|target| target.id.is(SECRET))
    });
    by_source
}

fn defined_kind(manifest: &Manifest) -> Option<((String, String), (String, bool))> {
    let spec = ((manifest.group(), manifest.kind()) == CRD).then(|| &manifest.object["spec"])?;
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let kind = (text(&spec["group"])?, text(&spec["names"]["kind"])?);
    Some((
        kind,
        (
            text(&spec["names"]["plural"])?,
            spec["scope"] == "Namespaced",
        ),
    ))
}

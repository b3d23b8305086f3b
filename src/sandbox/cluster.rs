//! The administrator's view of the cluster, as plain JSON.
//!
//! It shares no client code with the engine, so a mistake there cannot hide itself from the tests.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use http::{Method, Request, header};
use serde_json::{Value, json};

use super::{
    ApiRequest, ObjectRef,
    exchange::{ask, unless_absent},
    fence::Fence,
    poll::{PATIENCE, until_ok},
    shared::Shared,
};
use crate::json;

const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone, Copy, Debug)]
pub enum PatchKind {
    Merge,
    Strategic,
    Json,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Resource {
    group: String,
    version: String,
    kind: String,
    plural: String,
    namespaced: bool,
}

/// An object that a search found: its kind, its API path, and only its metadata.
pub(super) struct Found {
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub path: String,
    pub object: Value,
}

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    /// Where objects that name no namespace go.
    namespace: String,
    /// Every resource ever served, which tells a kind whose CRD has gone from a typing error.
    seen: Shared<BTreeSet<Resource>>,
    /// On a user's cluster, refuses writes to what was there before.
    fence: Option<Box<Fence>>,
}

impl Cluster {
    /// Makes a view with no fence, whose default namespace is `default`.
    pub(crate) fn new(client: kube::Client) -> Self {
        Self {
            client,
            namespace: "default".into(),
            seen: Shared::default(),
            fence: None,
        }
    }

    /// Puts every write behind a new [`Fence`], as a user's own cluster needs.
    pub(super) fn fenced(self) -> Self {
        Self {
            fence: Some(Box::new(Fence::new(self.client()))),
            ..self
        }
    }

    /// The fence that writes pass through, or `None` on a throw-away control plane.
    pub(super) fn fence(&self) -> Option<&Fence> {
        self.fence.as_deref()
    }

    /// A copy with another default namespace. It shares the client and the fence.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..self.clone()
        }
    }

    /// The underlying client, whose requests bypass the fence.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Reads an object. `None` if it or its CRD is gone; fails for a kind that was never served.
    pub async fn get(&self, object: &ObjectRef) -> Result<Option<Value>> {
        match self.path(object).await? {
            Some(path) => self.read(&path).await,
            None => Ok(None),
        }
    }

    /// The objects of a `Kind` or `Kind.group` that match a label selector, which may be empty.
    pub async fn list(&self, kind: &str, selector: &str) -> Result<Vec<Value>> {
        let (kind, group) = kind
            .split_once('.')
            .map_or((kind, None), |(k, g)| (k, Some(g)));
        let Some(resource) = self.resource(kind, group).await? else {
            return Ok(Vec::new());
        };
        let selector: String = form_urlencoded::byte_serialize(selector.as_bytes()).collect();
        self.items(&format!(
            "{}?labelSelector={selector}",
            self.collection(&resource, None)
        ))
        .await
    }

    /// The objects with this label, of every kind that can be listed and in every namespace.
    pub(super) async fn everywhere(&self, label: &str) -> Result<Vec<Found>> {
        let served = self.discover().await?;
        let lists = served.iter().map(async |resource| {
            let whole_cluster = Resource {
                namespaced: false,
                ..resource.clone()
            };
            let path = format!(
                "{}?labelSelector={label}",
                self.collection(&whole_cluster, None)
            );
            self.found_at(resource, &path).await.unwrap_or_default()
        });
        Ok(join_all(lists).await.into_iter().flatten().collect())
    }

    /// The Secret of this name, and those whose names add a dot and more to it.
    pub(super) async fn own_secrets(&self, name: &str) -> Result<Vec<Found>> {
        let secrets = self
            .resource("Secret", Some(""))
            .await?
            .context("Secret is not served")?;
        let mut found = self
            .found_at(&secrets, &self.collection(&secrets, None))
            .await?;
        found.retain(|each| {
            let own = each.object["metadata"]["name"].as_str().unwrap_or_default();
            own == name || own.starts_with(&format!("{name}."))
        });
        Ok(found)
    }

    async fn found_at(&self, resource: &Resource, path: &str) -> Result<Vec<Found>> {
        let request = Request::get(path)
            .header(header::ACCEPT, METADATA)
            .body(Vec::new())?;
        let list = self.answer(request).await?.unwrap_or_default();
        let found = json::parts(&list["items"]).map(|object| {
            let metadata = &object["metadata"];
            let collection = self.collection(resource, metadata["namespace"].as_str());
            Found {
                group: resource.group.clone(),
                kind: resource.kind.clone(),
                plural: resource.plural.clone(),
                path: format!(
                    "{collection}/{}",
                    metadata["name"].as_str().unwrap_or_default()
                ),
                object: object.clone(),
            }
        });
        Ok(found.collect())
    }

    /// A forced server-side apply. Waits for the kind to be served, if its CRD is new.
    pub async fn apply(&self, object: &Value, manager: &str) -> Result<Value> {
        let manager: String = form_urlencoded::byte_serialize(manager.as_bytes()).collect();
        let path = format!(
            "{}?force=true&fieldManager={manager}",
            self.path_of(object).await?
        );
        let apply = || self.send(Method::PATCH, &path, "application/apply-patch+yaml", object);
        match apply().await? {
            Some(applied) => Ok(applied),
            None => {
                until_ok(Duration::from_secs(5), || async {
                    apply()
                        .await?
                        .with_context(|| format!("{path} was not found"))
                })
                .await
            }
        }
    }

    /// Patches an object or its subresource and returns the result. Fails if the object does not exist.
    pub async fn patch(
        &self,
        object: &ObjectRef,
        subresource: Option<&str>,
        kind: PatchKind,
        patch: &Value,
        manager: &str,
    ) -> Result<Value> {
        let missing = || format!("{object} does not exist");
        let path = self.path(object).await?.with_context(missing)?;
        let subresource = subresource
            .map(|name| format!("/{name}"))
            .unwrap_or_default();
        let manager: String = form_urlencoded::byte_serialize(manager.as_bytes()).collect();
        let media_type = match kind {
            PatchKind::Merge => "application/merge-patch+json",
            PatchKind::Strategic => "application/strategic-merge-patch+json",
            PatchKind::Json => "application/json-patch+json",
        };
        let path = format!("{path}{subresource}?fieldManager={manager}");
        self.send(Method::PATCH, &path, media_type, patch)
            .await?
            .with_context(missing)
    }

    /// Starts a deletion, and tells whether there was anything to delete.
    pub async fn delete(&self, object: &ObjectRef) -> Result<bool> {
        match self.path(object).await? {
            Some(path) => self.remove(&path).await,
            None => Ok(false),
        }
    }

    /// GETs an API path. `None` stands for 404.
    pub(super) async fn read(&self, path: &str) -> Result<Option<Value>> {
        self.answer(Request::get(path).body(Vec::new())?).await
    }

    /// Lists the collection at an API path. One that is not served counts as empty.
    pub(super) async fn items(&self, path: &str) -> Result<Vec<Value>> {
        match self.read(path).await?.map(|mut list| list["items"].take()) {
            Some(Value::Array(items)) => Ok(items),
            _ => Ok(Vec::new()),
        }
    }

    /// POSTs `body` to an API path, and returns the server's answer. Here 404 is an error.
    pub(super) async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        let answer = self
            .send(Method::POST, path, "application/json", body)
            .await?;
        answer.with_context(|| format!("{path} was not found"))
    }

    /// Sends a JSON merge patch to an API path. A missing object is no error.
    pub(super) async fn merge(&self, path: &str, patch: &Value) -> Result<()> {
        self.send(Method::PATCH, path, "application/merge-patch+json", patch)
            .await
            .map(drop)
    }

    /// Starts deleting the object at an API path, and tells whether there was one.
    pub(super) async fn remove(&self, path: &str) -> Result<bool> {
        // A scenario's next step counts on a deleted pod being gone, but a real one has to stop first.
        let grace = self.fence.is_none().then_some(0);
        let options = json!({"propagationPolicy": "Background", "gracePeriodSeconds": grace});
        Ok(self
            .send(Method::DELETE, path, "application/json", &options)
            .await?
            .is_some())
    }

    /// Deletes the object with this UID, and no namesake of it.
    pub(super) async fn remove_exactly(
        &self,
        path: &str,
        uid: &str,
        grace: Option<u32>,
    ) -> Result<()> {
        let options = json!({
            "propagationPolicy": "Background",
            "gracePeriodSeconds": grace,
            "preconditions": {"uid": uid},
        });
        self.send(Method::DELETE, path, "application/json", &options)
            .await?;
        Ok(())
    }

    /// Strips the finalizers from each instance of the CRD at `path`.
    pub(super) async fn release_instances(&self, path: &str) -> Result<()> {
        let Some(crd) = self.read(path).await? else {
            return Ok(());
        };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let version = text(&crd["status"]["storedVersions"][0]);
        let root = format!("/apis/{}/{version}", text(&crd["spec"]["group"]));
        let plural = text(&crd["spec"]["names"]["plural"]);
        for instance in self.items(&format!("{root}/{plural}")).await? {
            let name = text(&instance["metadata"]["name"]);
            let path = match instance["metadata"]["namespace"].as_str() {
                Some(namespace) => format!("{root}/namespaces/{namespace}/{plural}/{name}"),
                None => format!("{root}/{plural}/{name}"),
            };
            self.merge(&path, &json!({"metadata": {"finalizers": null}}))
                .await?;
        }
        Ok(())
    }

    /// The store's revision. A write that returns one no higher changed nothing.
    pub(super) async fn revision(&self) -> Option<u64> {
        let list = self.read("/api/v1/namespaces?limit=1").await.ok()??;
        list["metadata"]["resourceVersion"].as_str()?.parse().ok()
    }

    /// The kind of a resource, such as `Pod` for `pods`. `None` if discovery fails or has never listed it.
    pub(super) async fn kind_of(&self, group: &str, plural: &str) -> Option<String> {
        let known = || {
            self.seen.with(|seen| {
                seen.iter()
                    .find(|r| r.group == group && r.plural == plural)
                    .map(|r| r.kind.clone())
            })
        };
        if known().is_none() {
            self.discover().await.ok()?;
        }
        known()
    }

    /// The API path of a manifest's object. Waits for the kind to be served, if its CRD is new.
    pub(super) async fn path_of(&self, object: &Value) -> Result<String> {
        let text = |pointer| {
            let field = object.pointer(pointer).and_then(Value::as_str);
            field.with_context(|| format!("the object has no {}", pointer[1..].replace('/', ".")))
        };
        let api_version = text("/apiVersion")?;
        let kind = text("/kind")?;
        let name = text("/metadata/name")?;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = until_ok(PATIENCE / 6, || async {
            self.resource(kind, Some(group))
                .await?
                .with_context(|| format!("{kind} is not served"))
        })
        .await?;
        let resource = Resource {
            version: version.into(),
            ..resource
        };
        Ok(format!(
            "{}/{name}",
            self.collection(&resource, text("/metadata/namespace").ok())
        ))
    }

    async fn path(&self, object: &ObjectRef) -> Result<Option<String>> {
        let resource = self.resource(&object.kind, object.group.as_deref()).await?;
        let collection = resource.map(|r| self.collection(&r, object.namespace.as_deref()));
        Ok(collection.map(|collection| format!("{collection}/{}", object.name)))
    }

    fn collection(&self, resource: &Resource, namespace: Option<&str>) -> String {
        let Resource {
            group,
            version,
            plural,
            ..
        } = resource;
        let root = if group.is_empty() {
            "/api".into()
        } else {
            format!("/apis/{group}")
        };
        if resource.namespaced {
            format!(
                "{root}/{version}/namespaces/{}/{plural}",
                namespace.unwrap_or(&self.namespace)
            )
        } else {
            format!("{root}/{version}/{plural}")
        }
    }

    /// `None` if the kind was served once and is no longer.
    async fn resource(&self, kind: &str, group: Option<&str>) -> Result<Option<Resource>> {
        let wanted = |r: &&Resource| r.kind == kind && group.is_none_or(|group| group == r.group);
        let seen = || self.seen.with(|seen| seen.iter().find(wanted).cloned());
        let built_in = |r: &Resource| !r.group.contains('.') || r.group.ends_with(".k8s.io");
        if let Some(resource) = seen().filter(built_in) {
            return Ok(Some(resource));
        }
        let served = self.discover().await?;
        let known = seen().with_context(|| format!("the cluster has no kind {kind}"))?;
        match served.iter().filter(wanted).collect::<Vec<_>>()[..] {
            _ if built_in(&known) => Ok(Some(known)),
            [] => Ok(None),
            [only] => Ok(Some(only.clone())),
            [first, ..] => bail!("{kind} is in several groups; write {kind}.{}", first.group),
        }
    }

    /// Each served resource, at its most preferred version.
    async fn discover(&self) -> Result<Vec<Resource>> {
        let each = |value: &mut Value, key| match value[key].take() {
            Value::Array(items) => items,
            _ => Vec::new(),
        };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut served = Vec::<Resource>::new();
        for root in ["/api", "/apis"] {
            let request = Request::get(root)
                .header(header::ACCEPT, DISCOVERY)
                .body(Vec::new())?;
            let mut groups = self.answer(request).await?.unwrap_or_default();
            for mut group in each(&mut groups, "items") {
                let name = text(&group["metadata"]["name"]);
                for mut version in each(&mut group, "versions") {
                    for resource in each(&mut version, "resources") {
                        let plural = text(&resource["resource"]);
                        if !served.iter().any(|r| r.group == name && r.plural == plural) {
                            served.push(Resource {
                                group: name.clone(),
                                version: text(&version["version"]),
                                kind: text(&resource["responseKind"]["kind"]),
                                plural,
                                namespaced: resource["scope"] == "Namespaced",
                            });
                        }
                    }
                }
            }
        }
        ensure!(!served.is_empty(), "the API server lists no resources");
        self.seen.with(|seen| seen.extend(served.iter().cloned()));
        Ok(served)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: &Value,
    ) -> Result<Option<Value>> {
        let request = Request::builder().method(method).uri(path);
        let request = request.header(header::CONTENT_TYPE, media_type);
        let request = request.body(serde_json::to_vec(body)?)?;
        let Some(fence) = &self.fence else {
            return self.answer(request).await;
        };
        let record = ApiRequest::new(
            request.method(),
            request.uri(),
            request.body().clone().into(),
        );
        fence.admit(&record).await?;
        let answer = ask(&self.client, request).await?;
        match &answer {
            Ok(object) => fence.note_answer(&record, 200, object),
            Err(kube::Error::Api(status)) => fence.note_answer(&record, status.code, &Value::Null),
            Err(_) => {}
        }
        unless_absent(answer)
    }

    /// `None` stands for 404.
    async fn answer(&self, request: Request<Vec<u8>>) -> Result<Option<Value>> {
        unless_absent(ask(&self.client, request).await?)
    }
}

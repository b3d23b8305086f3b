//! The verbs, on the objects of one kind.

use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Class, Live, Metadata, Request, Resource, Result, transport::Connection};

const JSON: &str = "application/json";
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// With this finalizer, the garbage collector leaves an object's dependents. A deletion that names a policy,
/// as ours and kubectl's do, ignores it.
pub const ORPHAN: &str = "orphan";
const PAGE: usize = 2_000;
const LONGEST_LOG: usize = 1 << 20;

/// How much of an object a reply holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum View {
    Metadata,
    Whole,
}

/// Which objects to list or watch. The default is all of them.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Query {
    pub labels: String,
    pub fields: String,
}

impl Query {
    /// Selects by a label selector, such as `app=web`.
    pub fn labels(selector: impl Into<String>) -> Self {
        Self {
            labels: selector.into(),
            ..Self::default()
        }
    }

    /// Selects by a field selector, such as `type=Warning`.
    pub fn fields(selector: impl Into<String>) -> Self {
        Self {
            fields: selector.into(),
            ..Self::default()
        }
    }

    /// Selects the objects of this name, escaping it for the field selector.
    pub fn named(name: &str) -> Self {
        Self::fields(format!(
            "metadata.name={}",
            name.replace('\\', "\\\\")
                .replace(',', "\\,")
                .replace('=', "\\=")
        ))
    }
}

#[derive(Clone, Copy)]
pub struct ApplyOptions<'a> {
    manager: &'a str,
    force: bool,
    dry_run: bool,
}

impl<'a> ApplyOptions<'a> {
    /// A real, unforced apply as the field manager `manager`.
    pub fn by(manager: &'a str) -> Self {
        Self {
            manager,
            force: false,
            dry_run: false,
        }
    }

    /// Takes conflicting fields from their managers instead of failing.
    pub fn forced(self) -> Self {
        Self {
            force: true,
            ..self
        }
    }

    /// Has the server check and answer the apply without storing it.
    pub fn dry_run(self) -> Self {
        Self {
            dry_run: true,
            ..self
        }
    }
}

pub struct ApplyReply {
    pub live: Live,
    /// Whether the apply created the object.
    pub created: bool,
    pub warnings: Vec<String>,
}

/// A list's objects, or one page of them.
#[derive(Deserialize)]
pub struct Page {
    items: Option<Vec<Live>>,
    metadata: PageMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Page {
    /// The objects of this page alone.
    pub fn items(&self) -> &[Live] {
        self.items.as_deref().unwrap_or_default()
    }

    /// Whether the whole list has no objects.
    pub fn is_empty(&self) -> bool {
        self.items().is_empty() && self.is_last()
    }

    /// Whether no further page follows.
    pub fn is_last(&self) -> bool {
        self.metadata.r#continue.is_empty()
    }
}

/// One kind in one namespace, or in all. Replies hold only metadata unless [`Api::view`] asks for more.
#[derive(Clone)]
pub struct Api {
    pub(super) connection: Connection,
    collection: String,
    view: View,
}

impl Api {
    /// The API of `resource`, with metadata-only replies. A cluster-scoped kind ignores `namespace`.
    pub(super) fn new(
        connection: Connection,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> Self {
        let Resource {
            group,
            version,
            plural,
            ..
        } = resource;
        let root = if group.is_empty() {
            format!("/api/{version}")
        } else {
            format!("/apis/{group}/{version}")
        };
        let collection = match namespace {
            Some(namespace) if resource.namespaced => {
                format!("{root}/namespaces/{}/{plural}", escape(namespace))
            }
            _ => format!("{root}/{plural}"),
        };
        Self {
            connection,
            collection,
            view: View::Metadata,
        }
    }

    /// Sets how much of each object the replies hold.
    pub fn view(self, view: View) -> Self {
        Self { view, ..self }
    }

    /// A request about the object `name`, or about the collection. Empty parameters are left out.
    pub(super) fn request(
        &self,
        method: Method,
        name: Option<&str>,
        parameters: &[(&str, &str)],
    ) -> Request {
        let mut path = match name {
            Some(name) => format!("{}/{}", self.collection, escape(name)),
            None => self.collection.clone(),
        };
        let given = parameters.iter().filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given)
            .finish();
        if !query.is_empty() {
            path.extend(["?", &query]);
        }
        Request::new(method, path).accept(if self.view == View::Whole {
            JSON
        } else {
            METADATA
        })
    }

    /// A consistent read. `None` means that the server said that this object does not exist.
    pub async fn get(&self, name: &str) -> Result<Option<Live>> {
        self.send_if_present(&self.request(Method::GET, Some(name), &[]))
            .await
    }

    /// A read from the server's cache, which may lag behind a recent write.
    pub async fn get_cached(&self, name: &str) -> Result<Option<Live>> {
        self.send_if_present(&self.request(Method::GET, Some(name), &[("resourceVersion", "0")]))
            .await
    }

    /// The objects that the server's cache has, which may lag behind a recent write.
    pub async fn list_cached(&self, labels: &str) -> Result<Vec<Live>> {
        let parameters = [("labelSelector", labels), ("resourceVersion", "0")];
        let request = self
            .request(Method::GET, None, &parameters)
            .accept(METADATA_LIST);
        let page: Page = self.connection.send(&request).await?.json()?;
        Ok(page.items.unwrap_or_default())
    }

    /// A consistent list, read page by page.
    pub async fn list(&self, query: &Query) -> Result<Vec<Live>> {
        Ok(self.list_with_version(query).await?.0)
    }

    /// Lists every page, and also returns the resourceVersion from which a watch can go on.
    pub(super) async fn list_with_version(&self, query: &Query) -> Result<(Vec<Live>, String)> {
        let mut all = Vec::new();
        let mut token = String::new();
        loop {
            let Page { items, metadata } = self.page(query, PAGE, &token).await?;
            all.extend(items.into_iter().flatten());
            token = metadata.r#continue;
            if token.is_empty() {
                return Ok((all, metadata.resource_version));
            }
        }
    }

    /// The first objects of a consistent list.
    pub async fn first(&self, limit: usize) -> Result<Page> {
        self.page(&Query::default(), limit, "").await
    }

    async fn page(&self, query: &Query, limit: usize, token: &str) -> Result<Page> {
        let parameters = [
            ("labelSelector", query.labels.as_str()),
            ("fieldSelector", &query.fields),
            ("limit", &limit.to_string()),
            ("continue", token),
        ];
        let accept = if self.view == View::Whole {
            JSON
        } else {
            METADATA_LIST
        };
        self.connection
            .send(&self.request(Method::GET, None, &parameters).accept(accept))
            .await?
            .json()
    }

    /// Server-side apply.
    pub async fn apply(
        &self,
        name: &str,
        body: &Value,
        options: ApplyOptions<'_>,
    ) -> Result<ApplyReply> {
        let parameters = [
            ("fieldManager", options.manager),
            ("force", if options.force { "true" } else { "" }),
            ("dryRun", if options.dry_run { "All" } else { "" }),
            // Apply refuses unknown fields regardless. This only spares the server parsing the body twice.
            ("fieldValidation", "Ignore"),
        ];
        let request = self
            .request(Method::PATCH, Some(name), &parameters)
            .body("application/apply-patch+yaml", body);
        let reply = self.connection.send(&request).await?;
        Ok(ApplyReply {
            live: reply.json()?,
            created: reply.status == StatusCode::CREATED,
            warnings: reply.warnings,
        })
    }

    /// A JSON merge patch. A `resourceVersion` in it makes it conditional.
    pub async fn merge(&self, name: &str, patch: &Value, manager: &str) -> Result<Live> {
        let request = self.request(Method::PATCH, Some(name), &[("fieldManager", manager)]);
        self.connection
            .send(&request.body("application/merge-patch+json", patch))
            .await?
            .json()
    }

    /// A JSON patch of the object, if it is still exactly as `seen`.
    pub async fn patch(
        &self,
        seen: &Metadata,
        mut operations: Vec<Value>,
        manager: &str,
    ) -> Result<Live> {
        let version = &seen.resource_version;
        operations
            .push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
        let request = self.request(
            Method::PATCH,
            Some(&seen.name),
            &[("fieldManager", manager)],
        );
        self.connection
            .send(&request.body("application/json-patch+json", &operations.into()))
            .await?
            .json()
    }

    /// Creates the object. Fails with [`Class::Stale`] if the name is taken.
    pub async fn create(&self, body: &Value, manager: &str) -> Result<Live> {
        let request = self.request(Method::POST, None, &[("fieldManager", manager)]);
        self.connection
            .send(&request.body(JSON, body))
            .await?
            .json()
    }

    /// Posts to a subresource, such as a service account's `token`.
    pub async fn post_to(&self, name: &str, subresource: &str, body: &Value) -> Result<Value> {
        let path = format!("{}/{}/{subresource}", self.collection, escape(name));
        let request = Request::new(Method::POST, path).body(JSON, body);
        self.connection.send(&request).await?.json()
    }

    /// What a pod's container has printed. Of more than 1 MiB it is the end, under a line that says so.
    pub async fn log(&self, name: &str, container: &str) -> Result<String> {
        let (name, container) = (escape(name), escape(container));
        let read = async |tail: &str| {
            let query = format!("container={container}&limitBytes={LONGEST_LOG}{tail}");
            let request = Request::new(
                Method::GET,
                format!("{}/{name}/log?{query}", self.collection),
            );
            // One try: a node that does not answer says nothing of the API server.
            self.connection
                .attempt(&request)
                .await
                .map(|reply| reply.text())
        };
        let mut text = read("").await?;
        let mut lines = text.lines().count();
        if text.len() < LONGEST_LOG {
            return Ok(text);
        }
        // The limit cuts off the end, which says most. So ask for fewer lines until they fit.
        loop {
            lines = (lines / 2).max(1);
            text = read(&format!("&tailLines={lines}")).await?;
            if text.len() < LONGEST_LOG || lines == 1 {
                return Ok(format!(
                    "[the log passes 1 MiB, so this is only its end]\n{text}"
                ));
            }
        }
    }

    /// A dry run of [`Api::create`].
    pub async fn try_creating(&self, body: &Value, manager: &str) -> Result<Live> {
        let request = self.request(
            Method::POST,
            None,
            &[
                ("fieldManager", manager),
                ("dryRun", "All"),
                ("fieldValidation", "Strict"),
            ],
        );
        self.connection
            .send(&request.body(JSON, body))
            .await?
            .json()
    }

    /// Replaces the object, if its `resourceVersion` is still that of `body`.
    pub async fn replace(&self, name: &str, body: &Value, manager: &str) -> Result<Live> {
        let request = self.request(Method::PUT, Some(name), &[("fieldManager", manager)]);
        self.connection
            .send(&request.body(JSON, body))
            .await?
            .json()
    }

    /// A dry run of [`Api::replace`].
    pub async fn try_replacing(&self, name: &str, body: &Value, manager: &str) -> Result<Live> {
        let parameters = [("fieldManager", manager), ("dryRun", "All")];
        let request = self.request(Method::PUT, Some(name), &parameters);
        self.connection
            .send(&request.body(JSON, body))
            .await?
            .json()
    }

    /// Replaces the whole status and nothing else, if the object is still exactly as `seen`.
    pub async fn replace_status(
        &self,
        seen: &Metadata,
        status: &Value,
        manager: &str,
    ) -> Result<Live> {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": seen.resource_version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("fieldManager", manager)
            .finish();
        let request = Request::new(
            Method::PATCH,
            format!("{}/{}/status?{query}", self.collection, escape(&seen.name)),
        );
        self.connection
            .send(&request.body("application/json-patch+json", &patch))
            .await?
            .json()
    }

    /// Deletes the object if it is still exactly as `seen`. Returns it if it lingers, held by a finalizer.
    pub async fn delete(&self, seen: &Metadata) -> Result<Option<Live>> {
        self.delete_with(seen, "Background").await
    }

    /// As [`Api::delete`], but the object lingers until all that it owns is gone.
    pub async fn delete_after_dependents(&self, seen: &Metadata) -> Result<Option<Live>> {
        self.delete_with(seen, "Foreground").await
    }

    /// As [`Api::delete`], but all that the object owns stays.
    pub async fn delete_alone(&self, seen: &Metadata) -> Result<Option<Live>> {
        self.delete_with(seen, "Orphan").await
    }

    async fn delete_with(&self, seen: &Metadata, propagation: &str) -> Result<Option<Live>> {
        let mut version = seen.resource_version.clone();
        // The server would take it off itself, and then find that the version has moved on.
        if seen.finalizers.iter().any(|finalizer| finalizer == ORPHAN) {
            let others: Vec<_> = seen
                .finalizers
                .iter()
                .filter(|each| *each != ORPHAN)
                .collect();
            let patch = json!({"metadata": {"resourceVersion": version, "finalizers": others}});
            let request = self.request(Method::PATCH, Some(&seen.name), &[]);
            match self
                .send_if_present(&request.body("application/merge-patch+json", &patch))
                .await?
            {
                Some(live) => version = live.metadata.resource_version,
                None => return Ok(None),
            }
        }
        let options = json!({
            "propagationPolicy": propagation,
            "preconditions": {"uid": seen.uid, "resourceVersion": version},
        });
        let request = self
            .request(Method::DELETE, Some(&seen.name), &[])
            .body(JSON, &options);
        Ok(self
            .send_if_present(&request)
            .await?
            .filter(|live| live.metadata.is_deleting()))
    }

    async fn send_if_present(&self, request: &Request) -> Result<Option<Live>> {
        match self.connection.send(request).await {
            Ok(reply) => reply.json(),
            Err(error) if matches!(error.class, Class::NotFound | Class::NoNamespace) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// Escapes a segment of a URL's path, as the names of roles may hold almost any character.
fn escape(segment: &str) -> String {
    form_urlencoded::byte_serialize(segment.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
        .replace("%3A", ":")
}

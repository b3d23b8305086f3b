//! One relation as templates see it, made from the other side's bags.

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Bag, Data, JUJUS_KEYS, decode};
use crate::{
    charm::{Charm, Endpoint, Interface},
    redact,
    render::{Inputs, render_fragment},
};

#[derive(Serialize)]
pub struct Remote {
    pub id: String,
    pub app: String,
    pub data: Data,
    /// Each unit's data, by the unit's name.
    pub units: IndexMap<String, Data>,
    /// Whether the other side has sent what the charm requires, or else anything at all.
    pub ready: bool,
}

/// One relation as Juju has it.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Bags {
    pub id: String,
    pub app: String,
    pub of_app: Bag,
    pub of_units: IndexMap<String, Bag>,
    /// The content of the secrets that the application's bag names.
    pub of_secrets: Data,
}

impl Remote {
    /// Decodes the other side's bags, and fails if they are malformed. `request` is this unit's certificate
    /// request, if it has one. `args` are the interface's arguments, as far as they are known.
    pub fn read(endpoint: &Endpoint, bags: &Bags, request: &Value, args: &Value) -> Result<Self> {
        let mut data = decode(endpoint, &bags.of_app, &bags.of_app)?;
        data.extend(bags.of_secrets.clone());
        let mut units = IndexMap::new();
        for (unit, bag) in &bags.of_units {
            units.insert(unit.clone(), decode(endpoint, bag, &bags.of_app)?);
        }
        let ready;
        if let Some(interface) = &endpoint.interface {
            let remote = json!({"app": bags.app, "data": data, "units": units});
            data = fields(
                interface,
                &json!({"remote": remote, "request": request, "args": args}),
            )
            .context("its data is malformed")?;
            ready = endpoint.required_keys().all(|key| data.contains_key(key));
        } else {
            ready =
                is_enough(&data, endpoint) || units.values().any(|data| is_enough(data, endpoint));
        }
        Ok(Self {
            id: bags.id.clone(),
            app: bags.app.clone(),
            data,
            units,
            ready,
        })
    }

    /// A relation with the interface's example data.
    pub fn example(endpoint: &Endpoint, interface: &Interface) -> Result<Self> {
        let example = interface.example.clone();
        let mut bags = Bags {
            id: "0".into(),
            app: "remote".into(),
            of_app: example.app_data,
            ..Bags::default()
        };
        for (number, bag) in example.units.into_iter().flatten().enumerate() {
            bags.of_units.insert(format!("remote/{number}"), bag);
        }
        for (key, text) in example.secrets.into_values().flatten() {
            bags.of_secrets.insert(key, text.into());
        }
        let mut remote = Self::read(endpoint, &bags, &json!({}), &json!({}))
            .context("the interface's example")?;
        if let Some(data) = example.gives {
            (remote.data, remote.ready) = (data, true);
        }
        Ok(remote)
    }
}

/// Gives each relation that the charm cannot do without its interface's example, unless it has data.
pub fn add_examples(charm: &Charm, inputs: &mut Inputs) -> Result<()> {
    for names in charm.spec.needed_endpoints() {
        let endpoint = &charm.spec.relations[names[0]];
        let is_given = names
            .iter()
            .any(|name| inputs.relations.contains_key(*name));
        if !is_given && let Some(interface) = &endpoint.interface {
            let remote = Remote::example(endpoint, interface)?;
            inputs
                .relations
                .insert(names[0].to_owned(), json!([remote]));
        }
    }
    Ok(())
}

/// What the interface `gives`, each of its type.
fn fields(interface: &Interface, names: &Value) -> Result<Data> {
    let mut found = match &interface.read {
        Some(source) => render_fragment(source, names)?,
        None => names["remote"]["data"]
            .as_object()
            .cloned()
            .unwrap_or_default(),
    };
    let mut fields = Data::new();
    for (name, field) in &interface.gives {
        let Some(value) = found.shift_remove(name) else {
            continue;
        };
        ensure!(field.admits(&value), "`{name}` is no {}", field.kind);
        if field.is_secret() {
            redact::learn(value.as_str().unwrap_or_default());
        }
        fields.insert(name.clone(), value);
    }
    Ok(fields)
}

fn is_enough(data: &Data, endpoint: &Endpoint) -> bool {
    let mut keys = endpoint.required_keys().peekable();
    if keys.peek().is_none() {
        return data.keys().any(|key| !JUJUS_KEYS.contains(&key.as_str()));
    }
    keys.all(|key| data.contains_key(key))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{charm::SHIPPED, yaml};

    fn endpoint(name: &str) -> Endpoint {
        let interface = Interface::load("/absent".as_ref(), name).unwrap();
        Endpoint {
            serialized: interface.serialized.clone(),
            interface: Some(interface),
            ..Endpoint::default()
        }
    }

    #[test]
    fn every_shipped_example_is_ready_and_no_silent_remote_is() {
        for (name, _) in SHIPPED {
            let endpoint = endpoint(name);
            let interface = endpoint.interface.as_ref().unwrap();
            assert!(
                Remote::example(&endpoint, interface).expect(name).ready,
                "{name}"
            );
            let silent =
                Remote::read(&endpoint, &Bags::default(), &json!({}), &json!({})).expect(name);
            assert_eq!(silent.ready, interface.gives.is_empty(), "{name}");
        }
    }

    #[test]
    fn unusual_data_is_read_as_the_other_sides_library_means_it() {
        let read = |name: &str, of_app: Value, of_unit: Value, request: Value| {
            let bags = Bags {
                of_app: serde_json::from_value(of_app).unwrap(),
                of_units: [("remote/0".into(), serde_json::from_value(of_unit).unwrap())].into(),
                ..Bags::default()
            };
            Remote::read(&endpoint(name), &bags, &request, &json!({})).unwrap()
        };
        let plain = |name: &str, of_app: Value| read(name, of_app, json!({}), json!({}));
        assert_eq!(
            plain("s3", json!({"endpoint": "minio.storage:9000"})).data["secure"],
            false
        );
        assert!(
            !plain(
                "postgresql",
                json!({"endpoints": ":5432", "username": "a", "password": "abcd"})
            )
            .ready
        );
        let authority = "-----BEGIN CERTIFICATE-----";
        let version_0 = json!({"ca": json!(authority).to_string(), "chain": "[]"});
        assert_eq!(
            read("certificate-transfer", json!({}), version_0, json!({})).data["certificates"],
            json!([authority])
        );

        let made = rcgen::generate_simple_self_signed(["a".into()]).unwrap();
        let (leaf, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        for chain in [
            vec![&*leaf, "middle", "root"],
            vec!["root", "middle", &leaf],
            vec!["middle", "root"],
            vec!["root", "middle"],
        ] {
            let issued = json!([{"certificate_signing_request": "csr", "certificate": leaf, "ca": "root", "chain": chain}]);
            let remote = read(
                "tls-certificates",
                json!({"certificates": issued.to_string()}),
                json!({}),
                json!({"csr": "csr", "key": key}),
            );
            assert_eq!(remote.data["chain"], format!("{leaf}\nmiddle\nroot"));
        }
    }

    #[test]
    fn malformed_data_is_an_error_that_does_not_quote_it() {
        let serialized = |data| format!("{{_supported_versions: '[v1]', data: '{data}'}}");
        for (name, bag) in [
            ("ingress", "{ingress: hunter2}".to_owned()),
            ("ingress", r#"{ingress: '{"url": ["hunter2"]}'}"#.into()),
            ("tracing", r#"{receivers: '["hunter2"]'}"#.into()),
            (
                "tracing",
                r#"{receivers: '[{"protocol": {"name": "a"}, "url": ["hunter2"]}]'}"#.into(),
            ),
            ("service-mesh", r#"{labels: '"hunter2"'}"#.into()),
            ("postgresql", "{endpoints: hunter2}".into()),
            ("s3", "{tls-ca-chain: hunter2}".into()),
            ("k8s-service-info", "{name: a, port: hunter2}".into()),
            ("k8s-service", serialized("{service-name: [hunter2]}")),
            ("object-storage", serialized("{service: a, port: hunter2}")),
            (
                "certificate-transfer",
                r#"{certificates: '["hunter2"]'}"#.into(),
            ),
            ("tls-certificates", "{certificates: hunter2}".into()),
        ] {
            let bags = Bags {
                of_app: yaml::from_str(&bag).unwrap(),
                ..Bags::default()
            };
            let Err(error) = Remote::read(&endpoint(name), &bags, &json!({}), &json!({})) else {
                panic!("{name} takes {bag}");
            };
            assert!(
                !format!("{error:#}").contains("hunter2"),
                "{name}: {error:#}"
            );
        }
    }
}

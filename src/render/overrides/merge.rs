//! Merging a patch into an object, as Kubernetes merges each of its own lists by a key.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::{render::manifest::CONTAINER_LISTS, text};

/// The lists whose item replaces that of the same key, as its fields exclude each other.
const REPLACED_ITEMS: [(&str, &str); 4] = [
    ("env", "name"),
    ("imagePullSecrets", "name"),
    ("volumeMounts", "mountPath"),
    ("volumes", "name"),
];

/// Besides containers, the lists whose item merges into that of the same key. A custom resource may have a list
/// of such a name without that key, which is then replaced.
const MERGED_ITEMS: [(&str, &str); 12] = [
    ("claims", "name"),
    ("hostAliases", "ip"),
    ("matchConditions", "name"),
    ("ownerReferences", "uid"),
    ("ports", "containerPort"),
    ("resourceClaims", "name"),
    ("schedulingGates", "name"),
    ("secrets", "name"),
    ("topologySpreadConstraints", "topologyKey"),
    ("variables", "name"),
    ("volumeDevices", "devicePath"),
    ("webhooks", "name"),
];

/// Merges `patch` into `base`, the value of `field`, where null deletes. Only a Service's `ports` go by `port`.
pub fn merge(base: &mut Value, patch: Value, field: &str, is_service: bool) -> Result<()> {
    match patch {
        Value::Object(patch) => {
            if !base.is_object() {
                *base = json!({});
            }
            for (key, value) in patch {
                match value {
                    Value::Null => {
                        if let Some(fields) = base.as_object_mut() {
                            fields.shift_remove(&key);
                        }
                    }
                    _ if key == "$patch" => {
                        bail!("`$patch` is for an object or a list's item; `null` deletes a key")
                    }
                    // Every container of a list that is not there, or an item to delete from it.
                    value
                        if base.get(&key).is_none()
                            && (value[0]["name"] == "*" || value[0]["$patch"] == "delete") => {}
                    value => merge(&mut base[&key], value, &key, is_service)?,
                }
            }
        }
        Value::Array(mut items) => {
            let replaces = items
                .extract_if(.., |item| *item == json!({"$patch": "replace"}))
                .count()
                > 0;
            match base.as_array_mut().filter(|_| !replaces) {
                Some(known) => merge_lists(known, items, field, is_service)?,
                None => *base = items.into(),
            }
        }
        scalar => *base = scalar,
    }
    Ok(())
}

fn merge_lists(
    base: &mut Vec<Value>,
    patch: Vec<Value>,
    field: &str,
    is_service: bool,
) -> Result<()> {
    let key_in = |table: &[(&str, &'static str)]| {
        table
            .iter()
            .find(|(list, _)| *list == field)
            .map(|(_, key)| *key)
    };
    let merged = key_in(&MERGED_ITEMS).map(|key| {
        if is_service && field == "ports" {
            "port"
        } else {
            key
        }
    });
    let merged =
        merged.filter(|key| !patch.is_empty() && base.iter().all(|item| item.get(key).is_some()));
    let is_of_containers = CONTAINER_LISTS.contains(&field);
    let Some(key) = key_in(&REPLACED_ITEMS)
        .or(merged)
        .or(is_of_containers.then_some("name"))
    else {
        if matches!(field, "tolerations" | "finalizers") {
            base.retain(|known| !patch.contains(known));
        } else {
            base.clear();
        }
        base.extend(patch);
        return Ok(());
    };
    for mut item in patch {
        let place = position_of(&item, base, field, key)?;
        match place {
            Some(place) if item["$patch"] == "delete" => drop(base.remove(place)),
            None if item["$patch"] == "delete" => {}
            Some(place) if is_of_containers || merged.is_some() => {
                merge(&mut base[place], item, "", false)?
            }
            Some(place) => base[place] = item,
            None if is_of_containers && item["name"] == "*" => {
                item.as_object_mut()
                    .and_then(|fields| fields.shift_remove("name"));
                for container in base.iter_mut() {
                    merge(container, item.clone(), "", false)?;
                }
            }
            None if is_of_containers && item["image"].is_null() => {
                let name = text::of_value(&item["name"]);
                let hint =
                    text::did_you_mean(&name, base.iter().filter_map(|known| known[key].as_str()));
                bail!("it has no container `{name}` to patch{hint}");
            }
            None => base.push(item),
        }
    }
    Ok(())
}

/// Which of the `known` items is meant. A port is known by its name, or else by its number and protocol.
fn position_of(item: &Value, known: &[Value], field: &str, key: &str) -> Result<Option<usize>> {
    let named = |each: &Value| item["name"].is_string() && each["name"] == item["name"];
    if let Some(place) = known.iter().position(named).filter(|_| field == "ports") {
        return Ok(Some(place));
    }
    let wanted = item
        .get(key)
        .with_context(|| format!("each of `{field}` needs a {key}"))?;
    let protocol = |port: &Value| port["protocol"].as_str().unwrap_or("TCP").to_owned();
    Ok(known
        .iter()
        .position(|each| each[key] == *wanted && protocol(each) == protocol(item)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    #[test]
    fn patches_merge_by_the_meaning_of_each_list() {
        let cases = "
- [{a: 1, b: {c: 2}}, {a: null, b: {d: 3}, e: {f: null}}, {b: {c: 2, d: 3}, e: {}}]
- [{env: [{name: a}, {name: b}]}, {env: [{name: a, $patch: delete}]}, {env: [{name: b}]}]
- [{webhooks: [{name: a, x: 1}, {name: b}]}, {webhooks: [{name: a, y: 2}]}, {webhooks: [{name: a, x: 1, y: 2}, {name: b}]}]
- [{webhooks: [{name: a}]}, {webhooks: [{$patch: replace}, {name: b}]}, {webhooks: [{name: b}]}]
- [{ports: [{port: 53}, {port: 80, name: web}]}, {ports: [{port: 53, protocol: UDP}, {port: 81, name: web}]},
   {ports: [{port: 53}, {port: 81, name: web}, {port: 53, protocol: UDP}]}]
- [{ports: [{port: 80}]}, {ports: [{port: 80, nodePort: 30080}]}, {ports: [{port: 80, nodePort: 30080}]}]
- - {containers: [{name: a, ports: [{containerPort: 1}, {containerPort: 2}]}]}
  - {containers: [{name: a, ports: [{containerPort: 2, hostPort: 3}]}]}
  - {containers: [{name: a, ports: [{containerPort: 1}, {containerPort: 2, hostPort: 3}]}]}
- [{secrets: [a]}, {secrets: [b]}, {secrets: [b]}]
- [{args: [a]}, {args: [b]}, {args: [b]}]
- [{tolerations: [{key: a}, {key: b}]}, {tolerations: [{key: b}, {key: c}]}, {tolerations: [{key: a}, {key: b}, {key: c}]}]
- - {containers: [{name: a, image: x, env: [{name: K, value: v}]}]}
  - {containers: [{name: a, env: [{name: K, valueFrom: {}}]}, {name: b, image: z}]}
  - {containers: [{name: a, image: x, env: [{name: K, valueFrom: {}}]}, {name: b, image: z}]}
- - {containers: [{name: a}, {name: b}]}
  - {containers: [{name: '*', tty: true}], initContainers: [{name: '*', tty: true}]}
  - {containers: [{name: a, tty: true}, {name: b, tty: true}]}
";
        for (mut base, patch, expected) in
            yaml::from_str::<Vec<(Value, Value, Value)>>(cases).unwrap()
        {
            merge(&mut base, patch, "", true).unwrap();
            assert_eq!(base, expected);
        }
    }
}

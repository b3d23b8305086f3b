//! "Unchanged" rests on the live object, and not on an inventory that may be a backup's or a loser's.

use std::process::Stdio;

use serde_json::Value;

use crate::{
    fixtures::*,
    harness::Model,
    shell::{Shell, outcomes},
};

const INVENTORY: &str = "Secret/kubecharm.app";

/// Puts back an object as it was saved, in `namespace`, as a restore does.
pub fn restore(model: &Model, saved: &Value, namespace: &str) {
    let mut object = saved.clone();
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
    metadata.insert("namespace".into(), namespace.into());
    model.apply(&object, "restore");
}

#[test]
fn a_restored_inventory_neither_hides_other_content_nor_orphans_an_object() {
    for is_deleted_first in [false, true] {
        let charm = charm_of_steps(&[("", &[&config_map("a")]), (OPTIONAL, &[SERVICE])]);
        let mut model = charm.model();
        let shell = Shell::new(charm.path(), &model);
        let first = "--set value=a --set enabled=false";
        shell.report(&format!("up {first}"), 0);
        let saved = model.get(INVENTORY);
        shell.report("up --set value=b --reset enabled", 0);
        if is_deleted_first {
            model.play(&format!("[delete: {INVENTORY}]"));
        }
        restore(&model, &saved, model.name());

        let expected = ["updated ConfigMap/a", "deleted Service/web"];
        assert_eq!(
            outcomes(&shell.report(&format!("diff {first}"), 1)),
            expected
        );
        assert_eq!(outcomes(&shell.report(&format!("up {first}"), 0)), expected);
        assert_eq!(model.get("ConfigMap/a")["data"]["key"], "a");
        assert_eq!(
            shell.writes_during(|| shell.report(&format!("up {first}"), 0)),
            [""; 0]
        );
    }
}

#[test]
fn a_late_write_of_a_deposed_run_is_repaired() {
    let charm = charm(&[&config_map("a")]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up --set value=old", 0);
    let mut late = model.get("ConfigMap/a");
    shell.report("up --set value=new", 0);

    let metadata = late["metadata"].as_object_mut().unwrap();
    metadata.retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
    model.apply(&late, &format!("kubecharm/{}/app", model.name()));
    assert_eq!(
        outcomes(&shell.report("status", 0)),
        ["drifted ConfigMap/a"]
    );
    assert_eq!(
        outcomes(&shell.report("up --set value=new", 0)),
        ["updated ConfigMap/a"]
    );
    assert_eq!(model.get("ConfigMap/a")["data"]["key"], "new");
}

#[test]
fn after_two_runs_at_once_the_next_always_has_its_way() {
    let charm = charm(&[&config_map("a")]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    for round in 0..8 {
        let words = ["x", "y"].map(|side| format!("up --set value={side}{round}"));
        let runs = words
            .each_ref()
            .map(|words| shell.run(words).stdout(Stdio::null()).spawn().unwrap());
        for mut run in runs {
            run.wait().unwrap();
        }
        shell.report(&words[round % 2], 0);
        let value = model.get("ConfigMap/a")["data"]["key"].clone();
        assert!(
            words[round % 2].ends_with(value.as_str().unwrap()),
            "{value}"
        );
    }
}

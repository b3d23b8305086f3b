//! What an earlier release stored, from recordings. `inventory.rs` has the inventory's own.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::harness::{Charm, ROOT};

const GENERATED: &str = "Secret/kubecharm.app.generated";

#[test]
fn generated_values_and_a_certificate_request_of_format_1_outlast_a_refresh() {
    let fixtures = Path::new(ROOT).join("tests/fixtures");
    let charm = Charm::copy_of(&fixtures.join("bank"));
    // While this script exists it stands for the earlier release, and stores what that stored in Juju.
    let request = fixtures.join("request-v1.yaml");
    let earlier = charm.path().join("earlier-release");
    let store = format!(
        "secret-add --owner unit --label kubecharm.tls.request.app-0 --file {}",
        request.display()
    );
    fs::write(
        &earlier,
        format!("[ $JUJU_DISPATCH_PATH != hooks/install ] || {store}"),
    )
    .unwrap();
    let choose = format!("[ -e {0} ] && exec sh {0}; exec \"$0\"", earlier.display());
    let mut model = charm.model_with(&format!(
        "model: generated-v1, wrapper: {}",
        json!(["/bin/sh", "-c", choose])
    ));
    let objects = fixtures.join("generated-v1.yaml");
    model.play(&format!(
        "[apply: {{file: {}, manager: kubecharm/generated-v1/app}}, deploy: {{trust: true}}, integrate: tls]",
        objects.display()
    ));
    let stored = [GENERATED, "Secret/credentials"].map(|name| model.get(name)["data"].take());
    fs::remove_file(earlier).unwrap();

    model.play(
        "
        - refresh
        - expect:
            status: active
            never-shown: rebuil
            same-uid: [Deployment/bank]
            objects: {Deployment/bank: {metadata: {generation: 1}}}
        - update-status
        - expect: {wrote: []}
        ",
    );
    assert_eq!(
        [GENERATED, "Secret/credentials"].map(|name| model.get(name)["data"].take()),
        stored
    );
    let request: Value = serde_yaml::from_str(&fs::read_to_string(request).unwrap()).unwrap();
    let bags = model.relation_data("app", "tls", None).unwrap();
    let published: Value =
        serde_json::from_str(&bags["app/0"]["certificate_signing_requests"]).unwrap();
    assert_eq!(published.as_array().unwrap().len(), 1);
    assert_eq!(
        published[0]["certificate_signing_request"]
            .as_str()
            .unwrap()
            .trim(),
        request["csr"].as_str().unwrap().trim()
    );

    model.play("[scale: 0, expect: {absent: [Deployment/bank, Secret/kubecharm.app]}]");
    assert_eq!(model.get(GENERATED)["data"], stored[0]);
}

//! The mishaps of day-to-day operation, on the Training Operator itself.

use crate::{fixtures::create, harness::root_model_with};

const JOB: &str = "{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: mnist}, spec: {tfReplicaSpecs: {}}}";

#[test]
fn scaling_down_loses_no_job_and_scaling_up_restores_the_workload() {
    let mut model = root_model_with("");
    model.play("[deploy: {trust: true, units: 2}, expect: {status: active}]");
    create(&mut model, JOB);
    model.play(
        "
        - elect: 1
        - scale: 1
        - expect: {status: active, wrote: [], present: [Deployment/training-operator], same-uid: [TFJob/mnist]}
        - scale: 0
        - expect:
            log: 'kept CustomResourceDefinition/tfjobs.kubeflow.org: it has instances'
            present: [TFJob/mnist]
            absent: [Deployment/training-operator, CustomResourceDefinition/mpijobs.kubeflow.org]
        - scale: 1
        - expect:
            status: active
            present: [Deployment/training-operator, CustomResourceDefinition/mpijobs.kubeflow.org]
            same-uid: [TFJob/mnist]
        ",
    );
}

#[test]
fn each_mishap_shows_in_the_status_and_passes_with_its_cause() {
    let mut model = root_model_with("");
    model.play(
        r#"
        - deploy: {trust: true}
        - expect: {status: active, objects: {ClusterRole/kubeflow-training-admin: {rules: [{}, {}, {}, {}, {}]}}}
        "#,
    );
    let aggregated = model.get("ClusterRole/kubeflow-training-admin");
    model.play(
        r#"
        - node: {image: typo, pods: ImagePullBackOff}
        - config: {training-operator-image: "example.com/typo:1"}
        - expect: {status: blocked, app-status: blocked, message: [Deployment/training-operator, ImagePullBackOff]}

        - config: {training-operator-image: "example.com/a:1\n          workingDir: /tmp"}
        - expect: {status: blocked, message: training-operator-image, wrote: []}
        - config: {training-operator-image: null}
        - expect: {status: active}

        - delete: Deployment/training-operator
        - update-status
        - expect: {objects: {Deployment/training-operator: {status: {readyReplicas: 1}}}}
        - refresh
        - expect: {status: active}
        "#,
    );
    assert_eq!(model.get("ClusterRole/kubeflow-training-admin"), aggregated);
}

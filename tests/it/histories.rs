//! Random sequences of operations, hand edits and faults.
//!
//! `KUBECHARM_HISTORIES` says how many to play, and `KUBECHARM_SEED` is the seed of the first.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
};

use fastrand::Rng;
use kubecharm::sandbox::{Exit, HookRun};
use serde_json::{Value, json};

use crate::{
    harness::Model,
    proofs::restore,
    shop::{self, DEPLOY, INVENTORY, Shop},
};

const EVENTS: usize = 30;
const BROKEN_IMAGE: &str = "example.com/typo:1";
/// Between its editions, a default, a list's key and an alias each get in the way of an apply.
const EXTRAS: &str = "
apiVersion: v1
kind: Service
metadata: {name: front}
spec:
  selector: {app: worker}
  ports: [{name: http, port: {{ 79 + config.edition }} }]
---
apiVersion: v1
kind: Secret
metadata: {name: keys-{{ config.edition }} }
data: {greeting: {{ config.greeting | b64encode }} }
---
{% if config.edition == 1 %}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: worker} }
{% endif %}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  selector: {matchLabels: {app: worker} }
  {% if config.edition == 2 %}strategy: {type: Recreate}{% endif %}
  template:
    metadata: {labels: {app: worker} }
    spec:
      {% if config.edition == 1 %}serviceAccountName: worker{% endif %}
      containers: [{name: worker, image: worker}]
";

struct History {
    shop: Shop,
    rng: Rng,
    config: BTreeMap<&'static str, &'static str>,
    units: u32,
    /// Users' custom resources, with their UIDs.
    jobs: BTreeMap<String, Value>,
    backup: Option<Value>,
    /// A namespace that holds a copy of one of our objects, and that copy.
    copy: Option<(Model, Value)>,
    /// Those of our objects that own a job. Whoever deletes one by hand deletes the job.
    owners: BTreeSet<String>,
}

/// The number in an environment variable.
pub fn number(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// The seeds to play, each of which is printed as its turn comes.
pub fn seeds() -> impl Iterator<Item = u64> {
    let seeds = (number("KUBECHARM_SEED", 1)..).take(number("KUBECHARM_HISTORIES", 2) as usize);
    seeds.inspect(|seed| println!("KUBECHARM_SEED={seed}"))
}

#[test]
fn no_history_loses_a_job_or_ends_in_a_false_active() {
    for seed in seeds() {
        let (rng, config, jobs) = (Rng::with_seed(seed), BTreeMap::new(), BTreeMap::new());
        History {
            shop: richer_shop(),
            rng,
            config,
            units: 1,
            jobs,
            backup: None,
            copy: None,
            owners: BTreeSet::new(),
        }
        .play();
    }
}

fn richer_shop() -> Shop {
    let charm = shop::charm();
    let spec = fs::read_to_string(charm.path().join("charm.yaml")).unwrap();
    charm.write(
        "charm.yaml",
        &format!("{spec}  - {{name: extras, templates: [extras.yaml]}}\n"),
    );
    charm.write("templates/extras.yaml", EXTRAS);
    Shop::in_model(charm.model(), charm)
}

impl History {
    fn play(mut self) {
        self.shop
            .play("[node: {image: typo, pods: ImagePullBackOff}]");
        self.shop.play(DEPLOY);
        self.add_job();
        for _ in 0..EVENTS {
            match self.rng.u8(..14) {
                0 => self.add_job(),
                1 | 2 => self.edit_by_hand(),
                3..=5 => self.operate_under_a_fault(),
                6 => self.back_up_or_restore_the_inventory(),
                7 => self.run_two_hooks_at_once(),
                8 => self.copy_the_namespace(),
                9 => self.give_a_job_an_owner(),
                _ => self.operate(),
            }
            self.assert_jobs_are_intact();
        }
        self.config.remove("image");
        self.shop.play("[config: {image: null}, scale: 1]");
        self.assert_a_clean_hook_converges();
        self.shop.play("[remove]");
        self.assert_jobs_are_intact();
        if let Some((model, copy)) = &self.copy {
            assert_eq!(model.get("ConfigMap/settings"), *copy);
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn setting(&mut self, option: &'static str, values: &[&'static str]) -> String {
        let value = self.pick(values);
        self.config.insert(option, value);
        format!("{{{option}: {value}}}")
    }

    fn operation(&mut self) -> String {
        match if self.units == 0 {
            0
        } else {
            self.rng.u8(..10)
        } {
            0 | 1 => {
                self.units = self.pick(&[0, 1, 1, 2]);
                format!("scale: {}", self.units)
            }
            2 | 3 => format!(
                "config: {}",
                self.setting("greeting", &["hello", "goodbye"])
            ),
            4 => format!(
                "config: {}",
                self.setting(
                    "image",
                    &["example.com/shop:1", "example.com/shop:2", BROKEN_IMAGE]
                )
            ),
            5 => format!(
                "config: {}",
                self.setting("removal-policy", &["keep-data", "keep-all"])
            ),
            6 => format!(
                "refresh: {{config: {}}}",
                self.setting("edition", &["1", "2"])
            ),
            7 => format!("replace-pod: {{crash: {}}}", self.rng.bool()),
            8 => format!("elect: {}", self.rng.u32(..self.units)),
            _ => "update-status".into(),
        }
    }

    fn operate(&mut self) {
        let operation = self.operation();
        let hooks = self.shop.play(&format!("[{operation}]"));
        self.assert_active_is_true(&hooks);
        if self.units > 0 && self.config.get("image") != Some(&BROKEN_IMAGE) {
            self.assert_a_clean_hook_converges();
        }
    }

    fn operate_under_a_fault(&mut self) {
        let effect = self.pick(&[
            "kill-before",
            "kill-after",
            "kill-after",
            "401",
            "401, method: write",
            "500, times: 3",
            "429, times: 2",
            "reset, times: 3",
            "lose-reply, times: 2",
            "expire-watch",
        ]);
        let (skip, operation, retry) = (self.rng.u8(..5), self.operation(), self.rng.bool());
        let hooks = self.shop.play(&format!(
            "[fault: {{effect: {effect}, skip: {skip}}}, {operation}, clear-faults, resolve: {{retry: {retry}}}]"
        ));
        self.assert_active_is_true(&hooks);
    }

    fn edit_by_hand(&mut self) {
        let (object, patch) = self.pick(&[
            ("ConfigMap/settings", Some("{data: {greeting: edited}}")),
            ("ConfigMap/settings", Some("{data: null}")),
            ("ConfigMap/settings", None),
            ("Deployment/shop", Some("{spec: {replicas: 0}}")),
            ("Deployment/shop", None),
            (
                "Service/front",
                Some("{spec: {ports: [{name: http, port: 8080}]}}"),
            ),
            (
                "ValidatingWebhookConfiguration/$MODEL-1",
                Some("{webhooks: []}"),
            ),
            (
                "Widget.$MODEL.example.com/edition-1",
                Some("{spec: {greeting: edited}}"),
            ),
            (INVENTORY, Some("{data: {inventory.json.gz: AAAA}}")),
        ]);
        let takes_a_job = patch.is_none() && self.owners.contains(object);
        if self.shop.model.find(object).is_some() && !takes_a_job {
            self.shop.play(&match patch {
                Some(patch) => format!("[patch: {{object: {object}, merge: {patch}}}]"),
                None => format!("[delete: {object}]"),
            });
        }
    }

    fn back_up_or_restore_the_inventory(&mut self) {
        match self.backup.take() {
            Some(backup) => restore(&self.shop.model, &backup, self.shop.model.name()),
            None => self.backup = self.shop.model.find(INVENTORY),
        }
    }

    fn run_two_hooks_at_once(&mut self) {
        if self.units > 0 {
            self.shop
                .play("[race: [name: config-changed, name: upgrade-charm]]");
        }
    }

    fn copy_the_namespace(&mut self) {
        let Some(settings) = self
            .shop
            .model
            .find("ConfigMap/settings")
            .filter(|_| self.copy.is_none())
        else {
            return;
        };
        let model = self.shop.model.sibling();
        let mut copy = json!({"metadata": {}});
        for key in ["apiVersion", "kind", "data"] {
            copy[key] = settings[key].clone();
        }
        for key in ["name", "labels", "annotations"] {
            copy["metadata"][key] = settings["metadata"][key].clone();
        }
        // As a restore that keeps `managedFields` leaves it.
        let applied = model.apply(&copy, &format!("kubecharm/{}/app", self.shop.model.name()));
        self.copy = Some((model, applied));
    }

    /// One of our objects, which a later revision or a removal may delete.
    fn give_a_job_an_owner(&mut self) {
        let owner = self.pick(&["ConfigMap/settings", "Deployment/shop"]);
        let (Some(job), Some(owner)) = (
            self.rng.choice(self.jobs.keys()).cloned(),
            self.shop.model.find(owner),
        ) else {
            return;
        };
        let metadata = &owner["metadata"];
        let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]});
        self.shop.play(&format!(
            "[patch: {{object: {job}, merge: {{metadata: {{ownerReferences: [{reference}]}}}}}}]"
        ));
        self.owners.insert(format!(
            "{}/{}",
            owner["kind"].as_str().unwrap(),
            metadata["name"].as_str().unwrap()
        ));
    }

    fn add_job(&mut self) {
        let kind = self.pick(&["Widget", "Gadget"]);
        let definition = self.shop.model.find(&self.definition(kind));
        if definition
            .is_some_and(|definition| definition["metadata"]["deletionTimestamp"].is_null())
        {
            let job = self.shop.add_job(kind, &format!("job-{}", self.jobs.len()));
            self.jobs.insert(
                job.clone(),
                self.shop.model.get(&job)["metadata"]["uid"].clone(),
            );
        }
    }

    fn definition(&self, kind: &str) -> String {
        let (plural, model) = (kind.to_lowercase() + "s", self.shop.model.name());
        format!("CustomResourceDefinition.apiextensions.k8s.io/{plural}.{model}.example.com")
    }

    fn assert_jobs_are_intact(&self) {
        for (job, uid) in &self.jobs {
            let metadata = &self.shop.model.get(job)["metadata"];
            assert_eq!(
                (&metadata["uid"], &metadata["deletionTimestamp"]),
                (uid, &Value::Null),
                "{job}"
            );
        }
    }

    fn assert_a_clean_hook_converges(&mut self) {
        let hooks = self
            .shop
            .play("[hook: config-changed, expect: {status: active}]");
        self.assert_active_is_true(&hooks);
    }

    /// If the last hook to look at the cluster said `active`, it equals the render and is healthy.
    fn assert_active_is_true(&mut self, hooks: &[HookRun]) {
        let last = hooks.iter().rfind(|hook| !hook.requests.is_empty());
        if !last.is_some_and(|hook| {
            hook.hook != "remove" && hook.exit == Exit::Code(0) && hook.status.name == "active"
        }) {
            return;
        }
        let options: Vec<_> = self
            .config
            .iter()
            .map(|(option, value)| format!("{option}={value}"))
            .collect();
        let kept: Vec<_> = self
            .jobs
            .keys()
            .map(|job| self.definition(job.split('.').next().unwrap()))
            .collect();
        self.shop.assert_converged_keeping(
            &options.iter().map(String::as_str).collect::<Vec<_>>(),
            &kept,
        );
        let deployment = self.shop.model.get("Deployment/shop");
        let status = &deployment["status"];
        assert_ne!(self.config.get("image"), Some(&BROKEN_IMAGE));
        assert_eq!(
            status["observedGeneration"],
            deployment["metadata"]["generation"]
        );
        assert!(
            status["updatedReplicas"] == 1 && status["availableReplicas"] == 1,
            "{status}"
        );
    }
}

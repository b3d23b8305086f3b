//! Random histories on the command line, with other people's objects and edits, forgotten flags, kills, lost
//! Secrets and runs at once. After every step:
//!
//! - no data that we did not write has gone;
//! - no generated value has changed unasked;
//! - no secret is in any output, in any form that the charm gives it;
//! - every text has arrived whole.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::{Child, Stdio},
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    fixtures::{CRD, owned_by, thing},
    harness::{Charm, Model},
    histories::seeds,
    quoting::AWKWARD,
    shell::Shell,
};

const EVENTS: usize = 40;
const VAULT: &str = "Secret/kubecharm.app.generated";
const STORES: [&str; 3] = [VAULT, "Secret/kubecharm.app.given", "Secret/kubecharm.app"];
const SPEC: &str = "
name: app
summary: s
description: d
generated: {admin: {password: {}}}
steps:
  - {name: main, templates: [crd.yaml, main.yaml]}
  - {name: extra, when: config.extra, templates: [extra.yaml]}
";
const OPTIONS: &str = "options: {text: {default: first}, token: {type: secret}, extra: {type: boolean, default: false},
  slot: {type: int, default: 0}, lean: {type: boolean, default: false}}";
const MAIN: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: texts}
data: {text: {{ config.text }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: encoded}
data:
  {% for name, secret in [['admin', generated.admin], ['token', config.token.pw if config.token else '']] if secret %}
  {{ name ~ '-url' }}: {{ ('db://u:' ~ secret | urlencode) }}
  {{ name ~ '-basic' }}: {{ ('user:' ~ secret) | b64encode }}
  {{ name ~ '-loud' }}: {{ secret | upper | reverse }}
  {% endfor %}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: {{ generated.admin }} }
---
apiVersion: v1
kind: Secret
metadata: {name: {{ 'slot-' ~ config.slot }} }
stringData: {password: ours}
";
const EXTRA: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: extra}, stringData: {a: ours}}";

struct History {
    shell: Shell,
    model: Model,
    charm: Charm,
    rng: Rng,
    /// What others wrote: an object, a JSON pointer, and the value there.
    theirs: BTreeMap<(String, String), Value>,
    /// The password in use, as the Secret `login` has it.
    password: Option<Value>,
    secrets: BTreeSet<String>,
    /// The values that each option may have. There are several after a run that was killed or that raced.
    options: BTreeMap<&'static str, Vec<Value>>,
    serial: usize,
}

#[test]
fn no_history_loses_data_changes_a_password_leaks_a_secret_or_mangles_a_text() {
    for seed in seeds() {
        let fields =
            "{type: object, properties: {spec: {type: object, properties: {a: {type: string}
          {% if not config.lean %}, size: {type: integer}{% endif %} } } } }";
        let definition = CRD
            .replace(
                "things.$MODEL.test",
                "{{ 'things.' ~ namespace ~ '.test' }} ",
            )
            .replace("$MODEL.test", "{{ namespace ~ '.test' }}")
            .replace(
                "{type: object, x-kubernetes-preserve-unknown-fields: true}",
                fields,
            );
        let charm = Charm::new(&[
            ("charm.yaml", SPEC),
            ("config.yaml", OPTIONS),
            ("actions.yaml", "{reconcile: {}, list-resources: {}}"),
            ("templates/crd.yaml", &definition),
            ("templates/main.yaml", MAIN),
            ("templates/extra.yaml", EXTRA),
        ]);
        let model = charm.model();
        let history = History {
            shell: Shell::new(charm.path(), &model),
            model,
            charm,
            rng: Rng::with_seed(seed),
            theirs: BTreeMap::new(),
            password: None,
            secrets: BTreeSet::new(),
            options: BTreeMap::new(),
            serial: 0,
        };
        history.play();
    }
}

impl History {
    fn play(mut self) {
        self.run("up");
        for _ in 0..EVENTS {
            self.check();
            match self.rng.u8(..16) {
                0..=3 => self.give_options(),
                4 | 5 => self.forget_the_flags(),
                6 | 7 => self.write_as_someone_else(),
                8 => self.add_an_instance(),
                9 => self.be_killed(),
                10 => self.run_two_at_once(),
                11 => self.lose_a_secret(),
                12 => self.rotate(),
                13 => self.take_down(),
                _ => self.look(),
            }
        }
        self.take_down();
        self.check();
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// The flag for a file that sets one option, and what that is.
    fn setting(&mut self) -> (String, &'static str, Value) {
        self.serial += 1;
        let text = self.pick(&AWKWARD);
        let (option, value) = match self.rng.u8(..7) {
            0 | 1 => ("text", json!(text)),
            2 => (
                "token",
                json!({"pw": format!("Mark{}er {text}", self.serial)}),
            ),
            3 => (self.pick(&["text", "token", "extra"]), Value::Null),
            4 => ("extra", json!(self.rng.bool())),
            5 => ("slot", json!(self.rng.u8(..3))),
            _ => ("lean", json!(self.rng.bool())),
        };
        if value.is_object() {
            self.secrets.insert(format!("Mark{}er", self.serial));
        }
        let file = format!("{}.json", self.serial);
        self.charm.write(
            &file,
            &json!({option: value})
                .to_string()
                .replace('\u{2028}', "\\u2028"),
        );
        (format!("--config {file}"), option, value)
    }

    fn start(&self, words: &str) -> Child {
        println!("kubecharm {words}");
        let mut command = self.shell.run(words);
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Waits for a command, checks its output, and returns whether it succeeded.
    fn finish(&mut self, command: Child) -> bool {
        let output = command.wait_with_output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        self.learn_secrets();
        for secret in &self.secrets {
            assert!(!text.contains(secret), "{secret} shows in:\n{text}");
        }
        println!("  {}", text.lines().next_back().unwrap_or_default());
        output.status.success()
    }

    fn run(&mut self, words: &str) -> bool {
        let command = self.start(words);
        self.finish(command)
    }

    fn note(&mut self, option: &'static str, value: Value, is_certain: bool) {
        let values = self.options.entry(option).or_insert(vec![Value::Null]);
        if is_certain {
            values.clear();
        }
        values.push(value);
    }

    fn give_options(&mut self) {
        let (flag, option, value) = self.setting();
        self.run(&format!("diff {flag}"));
        let has_succeeded = self.run(&format!("up {flag}"));
        self.note(option, value, has_succeeded);
        if has_succeeded {
            self.check_options();
        }
    }

    fn forget_the_flags(&mut self) {
        let command = self.pick(&["up", "run reconcile"]);
        if self.run(command) {
            self.check_options();
        }
    }

    fn look(&mut self) {
        let command = self.pick(&[
            "status",
            "status -o json",
            "diff --reset token",
            "list -o json",
            "run list-resources",
        ]);
        self.run(command);
    }

    fn be_killed(&mut self) {
        let (flag, option, value) = self.setting();
        let mut command = self.start(&format!("up {flag}"));
        std::thread::sleep(Duration::from_millis(self.rng.u64(20..250)));
        command.kill().unwrap();
        self.finish(command);
        self.note(option, value, false);
    }

    fn run_two_at_once(&mut self) {
        let settings = [self.setting(), self.setting()];
        let is_one_option = settings[0].1 == settings[1].1;
        let commands = settings
            .each_ref()
            .map(|(flag, ..)| self.start(&format!("up {flag}")));
        for (command, (_, option, value)) in commands.into_iter().zip(settings) {
            let has_succeeded = self.finish(command);
            self.note(option, value, has_succeeded && !is_one_option);
        }
    }

    fn write_as_someone_else(&mut self) {
        self.serial += 1;
        let name = self.pick(&["slot-1", "slot-2", "extra", "login"]);
        let object = format!("Secret/{name}");
        // On an object of ours, a key of ours would be drift.
        let key = match self.model.find(&object) {
            None if name != "login" => self.pick(&["password", "a", "other"]),
            None => return,
            Some(_) => "mine",
        };
        let value = BASE64_STANDARD.encode(format!("theirs-{}", self.serial));
        println!("{object}: {key} is someone else's");
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {key: value}});
        self.model.apply(&secret, &format!("kubectl-{key}"));
        self.theirs
            .insert((object, format!("/data/{key}")), value.into());
    }

    fn add_an_instance(&mut self) {
        self.serial += 1;
        let mut instance = thing(&format!("n{}", self.serial)).replace("}}", "}, spec: {size: 3}}");
        if let Some(owner) = self.model.find("ConfigMap/texts") {
            instance = owned_by(&instance, &owner);
        }
        // The CRD may be absent, or lack the field.
        let definition = self
            .model
            .find("CustomResourceDefinition/things.$MODEL.test");
        if definition.is_some_and(|definition| definition["spec"].to_string().contains("size")) {
            self.model.play(&format!("[apply: {instance}]"));
            let object = format!("Thing.$MODEL.test/n{}", self.serial);
            self.theirs.insert((object, "/spec/size".into()), json!(3));
        }
    }

    /// Loses one of the application's own Secrets for a run, after which its owner finds the backup.
    fn lose_a_secret(&mut self) {
        let name = self.pick(&STORES);
        // With nothing else left of the application, deleting its values is the way to start afresh.
        let Some(mut backup) = self.model.find(name).filter(|_| {
            self.model
                .find("Secret/login")
                .is_some_and(|login| login["data"]["password"].is_string())
        }) else {
            return;
        };
        println!("{name} is lost");
        self.model.play(&format!("[delete: {name}]"));
        self.forget_the_flags();
        if self.model.find(name).is_none() {
            backup["metadata"] =
                json!({"name": backup["metadata"]["name"], "labels": backup["metadata"]["labels"]});
            self.model.apply(&backup, "velero");
        }
    }

    fn rotate(&mut self) {
        self.run("run rotate name=admin");
        self.password = None;
    }

    fn take_down(&mut self) {
        assert!(self.run("down --yes"));
        if self.model.find(STORES[1]).is_none() {
            self.options.clear();
        }
    }

    fn learn_secrets(&mut self) {
        let encoded = self.model.find("ConfigMap/encoded").unwrap_or_default();
        let values = encoded["data"]
            .as_object()
            .into_iter()
            .flat_map(|data| data.values());
        self.secrets
            .extend(values.map(|value| value.as_str().unwrap().to_owned()));
        if let Some(password) = self
            .model
            .find(VAULT)
            .as_ref()
            .and_then(|vault| vault["data"]["admin"].as_str())
        {
            let decoded = String::from_utf8(BASE64_STANDARD.decode(password).unwrap()).unwrap();
            self.secrets.extend([password.to_owned(), decoded]);
        }
    }

    fn check(&mut self) {
        for ((object, pointer), value) in &self.theirs {
            assert_eq!(
                self.model.get(object).pointer(pointer),
                Some(value),
                "{object}"
            );
        }
        let stored = self.model.get(VAULT)["data"]["admin"].take();
        assert_eq!(*self.password.get_or_insert(stored.clone()), stored);
    }

    /// After a run that succeeded, the cluster has what was last given, whichever run gave it.
    fn check_options(&mut self) {
        let may_be = |option, value: &Value| {
            self.options
                .get(option)
                .map_or(value.is_null(), |values| values.contains(value))
        };
        let text = self.model.get("ConfigMap/texts")["data"]["text"].take();
        assert!(
            may_be("text", &text) || (text == "first" && may_be("text", &Value::Null)),
            "{text}"
        );
        let extra = self.model.find("Secret/extra").unwrap_or_default();
        if extra["data"]["a"] != BASE64_STANDARD.encode("ours") {
            assert!(may_be("extra", &json!(false)) || may_be("extra", &Value::Null));
        }
        if self.model.get("ConfigMap/encoded")["data"]["token-url"].is_null() {
            assert!(may_be("token", &Value::Null));
        }
        assert_eq!(
            self.model.get("Secret/login")["data"]["password"],
            self.model.get(VAULT)["data"]["admin"]
        );
    }
}

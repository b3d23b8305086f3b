//! Seeded histories of changes, bad data, outages, killed hooks, restarted containers and new pods.

use std::{
    env,
    sync::OnceLock,
    time::{Duration, Instant},
};

use serde_json::json;

use super::container::{Container, service};

const LOKI: &str =
    r#"integrate: {endpoint: logs, units: [{endpoint: '{"url": "http://127.0.0.1:1/"}'}]}"#;

/// After any history the container has what is declared. No command overlaps another, and nothing restarts without a cause.
#[test]
fn random_histories_end_in_what_is_declared() {
    let seeds = env::var("KUBECHARM_HISTORIES").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut container = Container::new(json!({}));
        let lock = container.path("lock");
        let script = format!("(mkdir {lock} || touch {lock}-overlap) && sleep 0.2 && rmdir {lock}");
        let mut migrate = container.command(&script, "migrated");
        // It survives the signal.
        let mut web = service(json!([
            "sh",
            "-c",
            "trap : USR1; while sleep 0.1; do :; done"
        ]));
        let mut config = json!({"layer": json!({"services": {"web": web}}).to_string(), "main": "0", "quiet": "0", "reloaded": "0"});
        container
            .model
            .play(&json!([{"config": config}]).to_string());
        let mut is_related = false;
        for step in 1..=10 {
            let before = container.service("web");
            let key = *rng
                .choice(&["layer", "main", "quiet", "reloaded", "commands"])
                .unwrap();
            let event = rng.u8(..7);
            println!("seed {seed}, step {step}: {key}, event {event}");
            config[key] = step.to_string().into();
            if key == "layer" {
                web["environment"]["STEP"] = step.into();
                config[key] = json!({"services": {"web": web}}).to_string().into();
            } else if key == "commands" {
                migrate["inputs"] = step.into();
                config[key] = json!({"migrate": migrate}).to_string().into();
            }
            let (delay, first_seen) = (Duration::from_millis(rng.u64(..120)), OnceLock::new());
            if event < 3
                && container.configure_and_kill(config.clone(), |_| {
                    first_seen.get_or_init(Instant::now).elapsed() > delay
                })
            {
                container.model.play("[resolve]");
            }
            container
                .model
                .play(&json!([{"config": config}, {"expect": {"status": "active"}}]).to_string());
            let has_restarted =
                container.service("web")["current-since"] != before["current-since"];
            assert_eq!(has_restarted, key == "layer" || key == "main");

            // A log target restarts nothing, and no service needs the API server.
            let before = container.service("web");
            if rng.bool() {
                let change = if is_related {
                    "remove-relation: logs"
                } else {
                    LOKI
                };
                is_related = !is_related;
                container.model.play(&format!("[{change}]"));
            }
            let outage = if rng.u8(..4) == 0 {
                "fault: {effect: refuse}"
            } else {
                "clear-faults"
            };
            container.model.play(&format!("[{outage}, update-status]"));
            assert_eq!(container.service("web"), before);

            if let 3..=5 = event {
                let loki = |endpoint: &str| {
                    json!([{"remote-data": {"endpoint": "logs", "units": [{"endpoint": endpoint}]}}]).to_string()
                };
                if is_related && rng.bool() {
                    container.model.play(&loki("{}"));
                } else {
                    let bad = [json!({"layer": "services: ["}), json!({"unwritable": "a"})];
                    container.configure_text(rng.choice(&bad).unwrap());
                }
                container.restart(if event == 3 {
                    "replace-pod"
                } else {
                    "restart-container"
                });
                container.model.play("[expect: {status: blocked}]");
                assert_eq!(container.service("web")["current"], "active");
                config["unwritable"] = "".into();
                container.configure_text(&config);
                if is_related {
                    container
                        .model
                        .play(&loki(r#"{"url": "http://127.0.0.1:1/"}"#));
                }
            }
            container
                .model
                .play("[clear-faults, update-status, expect: {status: active, wrote: []}]");
            let plan = container.plan();
            let targets = plan["log-targets"].as_object().into_iter().flatten();
            let sending = targets.filter(|(_, target)| target["services"] == json!(["all"]));
            assert_eq!(sending.count(), usize::from(is_related));
            let environment = &container.plan()["services"]["web"]["environment"];
            assert_eq!(
                environment["STEP"].as_str(),
                web["environment"]["STEP"]
                    .as_u64()
                    .map(|step| step.to_string())
                    .as_deref()
            );
            for name in ["quiet", "reloaded"] {
                assert_eq!(container.read(name), config[name]);
            }
        }
        assert!(container.file("lock-overlap").is_null());
    }
}

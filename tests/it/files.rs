//! Charm files as people save them, and paths that try to leave the folder.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::{
    harness::{Charm, EXECUTABLE},
    output::Run,
};

const FILES: [(&str, &str); 3] = [
    (
        "charm.yaml",
        "name: app\nsummary: Café ☕\ndescription: d\nautoescape: false\ncontext:\n  mode: 0644\nsteps:\n- name: all\n  templates: ['*']\n",
    ),
    (
        "config.yaml",
        "options:\n  greeting:\n    type: string\n    default: héllo 世界\n",
    ),
    (
        "templates/a.yaml.j2",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n{% if mode %}\n  mode: '{{ mode }}'\n{% endif %}\n  text: |\n    {{ config.greeting }}\n    second\n",
    ),
];

#[test]
fn every_way_of_saving_a_file_gives_the_clean_files_result() {
    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        format!("\u{FEFF}{text}")
            .replace('\n', "\r\n")
            .encode_utf16()
            .flat_map(unit)
            .collect()
    }
    let forms: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{FEFF}{text}").into(),
        |text| utf16(text, u16::to_le_bytes),
        |text| utf16(text, u16::to_be_bytes),
        |text| text.trim_end().into(),
        // Inside a block scalar, trailing spaces are part of the value.
        |text| {
            text.replace(":\n", ":  \n")
                .replace("%}\n", "%} \n")
                .replace("Map\n", "Map \t\n")
                .into()
        },
    ];
    let clean = Charm::new(&FILES).command().arg("render").succeeds();
    assert!(
        clean.ends_with("  mode: \"420\"\n  text: |\n    héllo 世界\n    second\n"),
        "{clean}"
    );
    for (position, form) in forms.iter().enumerate() {
        let charm = Charm::new(&FILES);
        FILES
            .iter()
            .for_each(|(path, text)| fs::write(charm.path().join(path), form(text)).unwrap());
        assert_eq!(
            charm.command().arg("render").succeeds(),
            clean,
            "form {position}"
        );
    }
}

#[test]
fn a_charm_saved_as_utf16_deploys() {
    let charm = Charm::new(&FILES);
    for (path, text) in FILES {
        let bytes: Vec<_> = format!("\u{FEFF}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        fs::write(charm.path().join(path), bytes).unwrap();
    }
    charm
        .model()
        .play("[deploy: {trust: true}, expect: {objects: {ConfigMap/a: {data: {text: \"héllo 世界\\nsecond\\n\"}}}}]");
}

#[test]
fn a_file_in_another_encoding_is_named() {
    for (path, _) in FILES {
        let charm = Charm::new(&FILES);
        fs::write(charm.path().join(path), b"# one\n# caf\xE9\n").unwrap();
        charm
            .command()
            .arg("render")
            .fails_with(&format!("{path}: line 2 is not UTF-8"));
    }
}

#[test]
fn no_path_or_link_leaves_the_charm_folder() {
    let outside = Charm::new(&[("private/key", "hunter2")]);
    let key = outside.path().join("private/key");
    for (link, target) in [
        ("templates/b", key.clone()),
        ("templates/sub", outside.path().into()),
        ("config.yaml", key.clone()),
    ] {
        let charm = Charm::new(&[FILES[0], FILES[2]]);
        symlink(target, charm.path().join(link)).unwrap();
        for command in ["render", "pack"] {
            charm
                .command()
                .arg(command)
                .fails_with(&format!("{link} leads outside the charm folder"));
        }
    }
    let charm = Charm::new(&FILES);
    for path in [key.display().to_string(), "../config.yaml".into()] {
        charm.write("charm.yaml", &FILES[0].1.replace('*', &path));
        charm
            .command()
            .arg("render")
            .fails_with("leads outside templates/");
        charm.write("charm.yaml", FILES[0].1);
        charm.write("templates/b.j2", &format!("{{% include '{path}' %}}"));
        charm
            .command()
            .arg("render")
            .fails_with("templates/b.j2:1: template not found");
    }
}

#[test]
fn input_past_a_limit_is_refused_by_name_within_512_mib() {
    let aliases = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect::<String>();
    let cases = [
        (format!("{{% for i in range(99) %}}{}{{% endfor %}}", "x".repeat(1 << 20)), "64 MiB"),
        (
            "{% for i in range(99999) %}\n---\n{apiVersion: v1, kind: Pod, metadata: {name: p{{ i }} }}{% endfor %}"
                .into(),
            "5,000 objects",
        ),
        ("a: [{{ '1,' * 3000000 }}]".into(), "500,000 lines and items"),
        ("{{ '{:>600000000}'.format('x') }}".into(), "widths pass the limit"),
        ("{{ '[' * 3000000 }}".into(), "100 levels"),
        (format!("a0: &a0 [x]\n{aliases}"), "alias expansion"),
        ("{% set s = namespace(v='x') %}{% for i in range(99) %}{% set s.v = s.v ~ s.v %}{% endfor %}".into(), "fuel"),
        ("{% set s = namespace(v=1) %}{% for i in range(99999) %}{% set s.v = [s.v] %}{% endfor %}".into(), "100 levels"),
        ("{% set s = [[]] %}{% for i in range(99999) %}{% do s[-1].append([]) %}{% do s.append(s[-1][0]) %}{% endfor %}".into(), "fuel"),
        (format!("{{{{ 1{} }}}}", "+1".repeat(99999)), "templates/a.j2: one expression or `if` passes the limit of 250"),
        (format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(99999)), "250 terms"),
    ];
    for (template, limit) in cases {
        let charm = Charm::of_templates(&[("a.j2", &template)]);
        let script = "ulimit -v 524288 && exec \"$0\" -C \"$1\" render";
        Command::new("sh")
            .args(["-c", script, EXECUTABLE])
            .arg(charm.path())
            .fails_with(limit);
    }
}

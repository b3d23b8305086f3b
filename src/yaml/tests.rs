use serde_json::json;

use super::*;

#[test]
fn scalars_are_typed_as_kubectl_types_them() {
    let cases = [
        ("0644", json!(420)),
        ("-0644", json!(-420)),
        ("0o644", json!(420)),
        ("0x1F", json!(31)),
        ("0X1f", json!(31)),
        ("089", json!(89.0)),
        ("1_000", json!(1000)),
        ("1e3", json!(1000.0)),
        ("yes", json!(true)),
        ("Off", json!(false)),
        ("y", json!("y")),
        ("n", json!("n")),
        ("'yes'", json!("yes")),
        ("\"0644\"", json!("0644")),
        ("!!str yes", json!("yes")),
        ("|-\n  0644", json!("0644")),
        ("2024-01-01", json!("2024-01-01")),
        ("1:30", json!("1:30")),
        ("1.2.3", json!("1.2.3")),
        ("0x-1", json!("0x-1")),
        ("-inf", json!("-inf")),
        ("=", json!("=")),
        ("~", json!(null)),
    ];
    for (text, expected) in cases {
        assert_eq!(
            value(&format!("key: {text}\n")).unwrap()["key"],
            expected,
            "{text}"
        );
    }
}

#[test]
fn merges_yield_to_own_keys_and_earlier_maps() {
    let text = "a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {z: 3, <<: [*a, *b], '<<': 4}";
    assert_eq!(
        value(text).unwrap()["c"],
        json!({"x": 1, "z": 3, "w": 2, "<<": 4})
    );
}

#[test]
fn empty_documents_are_skipped_and_the_rest_know_their_line() {
    let found = documents("\u{FEFF}---\n# none\n---\r\na: 1\r\n---\n\n80: 2\nb: 3\n---\n").unwrap();
    assert_eq!(
        found
            .iter()
            .map(|document| document.line)
            .collect::<Vec<_>>(),
        [4, 8]
    );
    assert_eq!(found[1].value, json!({"80": 2, "b": 3}));
}

#[test]
fn bad_yaml_names_the_line_and_never_the_value() {
    let wide_aliases = format!("a: &a [{}]\nb: [{}]", "1,".repeat(2000), "*a,".repeat(2000));
    let long_aliases = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(100));
    let cases = [
        ("a: 1\nb: 2\na: 3", "line 3: duplicate key `a`"),
        ("a: 1\nb: .inf", "line 2: JSON has no infinity"),
        ("a: !hunter2", "line 1: a value starts with `!`"),
        ("a: !!int hunter2", "line 1: a value does not fit its tag"),
        (
            "a: 1\nb: hunter2: x",
            "line 2: mapping values are not allowed",
        ),
        ("a:\n\tb: 1", "indent with spaces, not tabs"),
        ("a:\u{a0}1\nb: 2", "no-break space"),
        ("a: {<<: 1}", "`<<` takes a map"),
        (&"[".repeat(200), "limit of 100 levels"),
        (&"[".repeat(1_000_000), "limit of 100 levels"),
        (&"- ".repeat(1_000_000), "limit of 500,000"),
        (&wide_aliases, "alias expansion"),
        (&long_aliases, "alias expansion"),
    ];
    for (text, expected) in cases {
        let error = value(text).unwrap_err().to_string();
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{expected} / {error}"
        );
    }
}

#[test]
fn an_unknown_key_gets_its_line_and_a_suggestion() {
    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Step {
        #[serde(rename = "templates")]
        _templates: Option<u8>,
    }
    let error = from_str::<Vec<Step>>("- {}\n- templates: 1\n  tempaltes: 2").unwrap_err();
    assert_eq!(
        error.to_string(),
        "line 3: [1].tempaltes: unknown key `tempaltes`; did you mean `templates`?"
    );
}

const FRAGMENTS: [&str; 36] = [
    "a", "yes", "N", "0644", "1_0", "1e3", "0x", "-", "+", ".", " ", "  ", "\n", "\r", "\t", ":",
    ": ", "- ", "#", "'", "\"", "[", "]", "{", "}", ",", "&x ", "*x", "<<", "!!str ", "|", "---",
    "é", "\u{85}", "\u{2028}", "😀",
];

fn random_text(rng: &mut fastrand::Rng, most: usize) -> String {
    (0..rng.usize(..most))
        .map(|_| FRAGMENTS[rng.usize(..FRAGMENTS.len())])
        .collect()
}

fn random_value(rng: &mut fastrand::Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => json!([null, true, rng.i64(..), f64::from(rng.i16(..)) / 8.0])[rng.usize(..4)].take(),
        1..=3 => random_text(rng, 5).into(),
        4 => (0..rng.u8(..4))
            .map(|_| random_value(rng, depth - 1))
            .collect(),
        _ => (0..rng.u8(..4))
            .map(|_| (random_text(rng, 3), random_value(rng, depth - 1)))
            .collect(),
    }
}

#[test]
fn whatever_is_written_reads_back_unchanged() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let original = random_value(&mut rng, 3);
        for text in [to_string(&original), to_flow(&original)] {
            assert_eq!(
                value(&text).map_err(|error| error.to_string()),
                Ok(original.clone()),
                "{text}"
            );
        }
    }
}

#[test]
fn arbitrary_text_is_refused_or_survives_a_round_trip() {
    let mut rng = fastrand::Rng::with_seed(2);
    let parsed: Vec<_> = (0..20_000)
        .filter_map(|_| value(&random_text(&mut rng, 12)).ok())
        .collect();
    assert!(parsed.len() > 1000);
    for original in parsed {
        assert_eq!(value(&to_string(&original)).unwrap(), original);
    }
}

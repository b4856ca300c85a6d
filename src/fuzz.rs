//! Damages good input at random, and holds each parser to an answer or an error that can be shown. Case N has the seed N.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use serde_yaml::Value as Yaml;

use crate::diag::{Diagnostics, Source};
use crate::expr::{Environment, Scope, parse_template};
use crate::graph::TaskGraph;
use crate::model::{ModelFiles, Models, Overlay, expand};
use crate::resource::Ownership;
use crate::spec::{self, Allocations, edit, parse_manifests};
use crate::value::{Value, merge};
use crate::{plan, testing, yaml};

const CLUSTERS: [&str; 2] = [include_str!("../examples/cluster.yaml"), include_str!("../examples/gce.yaml")];
const MODEL: &str = "
features: {F: {default: true, description: d}}
let: {names: [a, {when: true, item: b}], by_name: \"${{n: slug(n, 16) for n in names if n != 'c'}}\"}
tasks:
  net: &net {kind: net, spec: {range: r, tags: '${by_name}'}}
  other: {<<: *net, existing: n1, help: '${names[0]}', after: [net]}
  sub:
    kind: sub
    for_each: {name: '${names}'}
    spec: {net: '${task.net.id}', name: \"${fit(join([name, 1], '-'), 20)}\"}
patch: {sub/a: {spec: {zone: z}}}
remove: [other]
";

/// Pieces of the syntaxes, and what tends to break arithmetic on text.
const PIECES: [&str; 40] = [
    "\n",
    "\n  ",
    "\r",
    "\t",
    " ",
    ": ",
    "- ",
    ",",
    ".",
    "/",
    "=",
    "#",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    "'",
    "\"",
    "\\",
    "&a ",
    "*a",
    "<<: ",
    "? ",
    "|\n",
    ">-\n",
    "!!str ",
    "\n---\n",
    "\n...\n",
    "${",
    "$${",
    " for x in ",
    " not ",
    "é",
    "İ",
    "日本",
    "\u{feff}",
    "\u{2028}",
    "secret:",
];
const VALUES: [&str; 28] = [
    "",
    "~",
    "''",
    "0",
    "-1",
    "1",
    "65536",
    "2147483647",
    "99999999999999999999",
    "1e999",
    "0.5",
    "true",
    "[]",
    "{}",
    "[~]",
    "[[a]]",
    "{a: b}",
    "é",
    "日本語日本語",
    "0.0.0.0/0",
    "10.0.0.0/32",
    "255.255.255.255/32",
    "::/0",
    "s3://",
    "0s",
    "999999999999h",
    "100%",
    "'arn:aws:iam::1:role/'",
];

fn damage(text: &str, luck: &mut Rng) -> String {
    let mut text = text.to_owned();
    for _ in 0..luck.usize(1..4) {
        let start = text.floor_char_boundary(luck.usize(..=text.len()));
        let end = text.floor_char_boundary(start + luck.usize(..20));
        match luck.u8(..8) {
            0 => text.truncate(start),
            1 => text.replace_range(start..end, ""),
            2 => text.insert_str(start, &text[start..end].repeat(luck.usize(1..80))),
            3 => text.replace_range(start..end, luck.choice(VALUES).unwrap()),
            _ => text.insert_str(start, luck.choice(PIECES).unwrap()),
        }
    }
    text
}

/// Changes one value and leaves the syntax whole, so that the checks behind the parser are reached.
fn damage_value(node: &mut Yaml, luck: &mut Rng) {
    let inner: Vec<&mut Yaml> = match node {
        Yaml::Mapping(map) if luck.u8(..12) > 0 => map.values_mut().collect(),
        Yaml::Sequence(items) if luck.u8(..12) > 0 => items.iter_mut().collect(),
        Yaml::String(text) if luck.bool() => return *text = damage(text, luck),
        _ => return *node = serde_yaml::from_str(luck.choice(VALUES).unwrap()).unwrap_or_default(),
    };
    luck.choice(inner).into_iter().for_each(|inner| damage_value(inner, luck));
}

/// `read` says whether it took the input. Both outcomes must occur, or the damage would be too light or too heavy to test much.
fn fuzz(usual: u32, make: impl Fn(&mut Rng) -> String, read: impl Fn(&str) -> bool) {
    let taken = (0..testing::cases(usual)).filter(|seed| {
        let input = make(&mut Rng::with_seed((*seed).into()));
        catch_unwind(AssertUnwindSafe(|| read(&input))).unwrap_or_else(|_| panic!("seed {seed}: {input:?}"))
    });
    assert!((1..testing::cases(usual) as usize).contains(&taken.count()));
}

fn is_taken<T>(outcome: Result<T, impl Into<Diagnostics>>) -> bool {
    let Some(errors): Option<Diagnostics> = outcome.err().map(Into::into) else { return true };
    assert!(errors.errors() > 0 && errors.to_string().contains("error: "));
    for span in errors.iter().filter_map(|error| error.span.as_ref()) {
        assert!(span.source.text.is_char_boundary(span.range.start));
    }
    false
}

fn resolves(text: &str) -> bool {
    let manifests = parse_manifests(&Source::new("c.yaml", text), false);
    is_taken(manifests.and_then(|all| spec::resolve(&all, &Allocations::new(), true, &mut Diagnostics::default())))
}

#[test]
fn yaml_that_is_taken_reads_the_same_when_it_is_printed_again() {
    fuzz(
        400,
        |luck| damage(luck.choice([CLUSTERS[0], MODEL]).unwrap(), luck),
        |text| {
            let parsed = yaml::parse(&Source::new("f.yaml", text));
            for tree in parsed.iter().flatten().map(|document| document.root.to_editable()) {
                let again = yaml::parse(&Source::new("g.yaml", yaml::print(&tree))).unwrap();
                assert_eq!(again[0].root.to_editable(), tree);
            }
            is_taken(parsed)
        },
    );
}

#[test]
fn manifests_with_damaged_text() {
    fuzz(150, |luck| damage(luck.choice(CLUSTERS).unwrap(), luck), resolves);
}

#[test]
fn manifests_with_damaged_values() {
    let documents = |text: &str| -> Vec<Yaml> {
        yaml::parse(&Source::new("c.yaml", text)).unwrap().iter().map(|document| document.root.to_editable()).collect()
    };
    let (mut rich, options) = (documents(CLUSTERS[0]), documents(include_str!("../tests/fixtures/production.yaml")));
    for (at, more) in [(0, &options[0]["spec"]), (rich.len() - 1, &options[0]["groups"]["spot"])] {
        let merged = merge(&Value::of(&rich[at]["spec"]), Value::of(more));
        rich[at]["spec"] = serde_yaml::to_value(merged).unwrap();
    }
    let bases = [documents(CLUSTERS[0]), documents(CLUSTERS[1]), rich];
    assert!(bases.iter().all(|base| resolves(&serde_yaml::to_string(base).unwrap())));
    let make = |luck: &mut Rng| {
        let mut base = luck.choice(&bases).unwrap().clone();
        for _ in 0..luck.usize(1..5) {
            let at = if luck.bool() { 0 } else { luck.usize(..base.len()) };
            damage_value(&mut base[at]["spec"], luck);
        }
        serde_yaml::to_string(&base).unwrap()
    };
    fuzz(80, make, resolves);
}

#[test]
fn models() {
    let expands = |text: &str| {
        let layer = Overlay { folder: "test".into(), files: [("m.yaml".into(), text.to_owned())].into() };
        let models = Models::parse(ModelFiles::from_layers(vec![layer]), &plan::fixture::catalog());
        is_taken(models.and_then(|models| TaskGraph::new(expand(&models, &Default::default())?)))
    };
    assert!(expands(MODEL));
    fuzz(1000, |luck| damage(MODEL, luck), expands);
}

#[test]
fn expressions() {
    #[derive(Default)]
    struct Anything {
        made: Cell<usize>,
    }
    impl Environment for Anything {
        fn variable(&self, _: &str) -> Result<Value, String> {
            Ok(serde_json::json!({"a": ["é.日本", "b"], "n": 1}).into())
        }
        fn file(&self, path: &str) -> Result<Value, String> {
            Ok(path.into())
        }
        /// Damage can repeat a loop dozens of times. Without a limit like the models' own, that fills the memory.
        fn charge(&self, values: usize) -> Result<(), String> {
            self.made.update(|made| made + values);
            if self.made.get() > 10_000 { Err("too many values".into()) } else { Ok(()) }
        }
    }
    let samples = [
        "${[fit(x + x + x, 16) for x in v.a if not x in ['b']]}",
        "${{k: sha256(json(v[k]), 8) for k in v} + merge([v, {'n': null}])}",
        "a${v.n == 1 and true ? split(slug(v.a[0], 16), '-')[0] : task.t['k'].id}$${",
    ];
    let evaluates =
        |text: &str| parse_template(text).and_then(|tree| Scope::new(&Anything::default()).eval(&tree)).is_ok();
    fuzz(5000, |luck| damage(luck.choice(samples).unwrap(), luck), evaluates);
}

#[test]
fn paths_of_set_and_unset() {
    let cluster = &parse_manifests(&Source::new("c.yaml", CLUSTERS[0]), false).unwrap()[0];
    let samples = ["spec.subnets[1].zone=us-east-1c", "cloudLabels[a.io/v]=1.30", "cluster.spec.sshAccess=[a, b]"];
    fuzz(
        500,
        |luck| damage(luck.choice(samples).unwrap(), luck),
        |assignment| {
            is_taken(edit::apply(cluster, &[], &[assignment.split('=').next().unwrap().into()]));
            is_taken(edit::apply(cluster, &[assignment.into()], &[]))
        },
    );
}

#[test]
fn claims() {
    let claim =
        plan::fixture::owned("net", "net", serde_json::json!({"tags": {"a": "b"}})).ownership.mark().unwrap().claim();
    let is_marked = |text: &str| Ownership::from_claim(Some(text), &plan::fixture::owner().name).mark().is_some();
    fuzz(1000, |luck| damage(&claim, luck), is_marked);
}

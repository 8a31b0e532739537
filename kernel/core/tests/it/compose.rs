//! How layers combine.

use std::path::Path;

use harness_kernel::compose::{
    Composition, Layers, Origin, Pinned, RowSpec, Setting, Shelf, Stock, show,
};
use harness_sdk::prelude::*;
use tempfile::TempDir;

const STOCK: Stock = Stock {
    profiles: &[
        ("big", "bundles = ['one', 'two']\n[plugins.a.config]\nn = 3"),
        ("small", "bundles = ['one']"),
    ],
    bundles: &[
        (
            "one",
            "[plugins.a]\nuse = 'alpha'\nconfig = { n = 1, list = [1], deny = ['x'], table = { p = 1 } }",
        ),
        ("two", "[plugins.a.config]\nn = 2\n[plugins.a-b]\n[plugins.guard]\nrequired = true"),
    ],
};

fn schema() -> Value {
    json!({ "type": "object", "properties": {
        "n": { "type": "integer" },
        "name": { "type": ["string", "null"] },
        "on": { "type": "boolean", "default": false },
        "list": { "type": "array", "items": { "type": "integer" } },
        "deny": { "type": "array", "items": { "type": "string" }, "x-accumulate": true },
        "table": { "type": "object", "additionalProperties": { "type": "integer" } },
        "hidden": { "type": "string", "writeOnly": true },
    }})
}

struct Home(TempDir);

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        let home = TempDir::new().unwrap();
        for (name, text) in files {
            let path = home.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        Self(home)
    }

    fn compose(&self, layers: &Layers) -> Result<Vec<RowSpec>> {
        let composition = Composition::new(&Shelf::new(STOCK, self.0.path()), layers)?;
        composition.fault.map_or(Ok(composition.rows), Err)
    }

    fn error(&self, layers: &Layers) -> String {
        self.compose(layers)
            .unwrap_err()
            .to_string()
            .replace(&format!("{}/", self.0.path().display()), "")
    }
}

fn layers(profile: &str, settings: &[&str]) -> Layers {
    let settings =
        settings.iter().map(|text| Setting::parse(text, &Origin::named("--set")).unwrap());
    Layers { profile: profile.into(), settings: settings.collect(), ..Layers::default() }
}

fn config(rows: &[RowSpec], id: &str) -> Value {
    rows.iter().find(|row| row.id == id).unwrap().config(&schema()).to_json()
}

fn ids(rows: &[RowSpec]) -> Vec<&str> {
    rows.iter().filter(|row| row.disabled.is_none()).map(|row| &*row.id).collect()
}

#[test]
fn each_layer_beats_those_below() {
    let n = |n| format!("plugins.a.config.n = {n}");
    let home = Home::with(&[("config.toml", &n(4)), ("first", &n(6)), ("second", &n(7))]);
    let mut layers = layers("big", &["a.n=9"]);
    layers.workspace_config = Some(Pinned { path: "workspace".into(), text: n(5) });
    layers.files = ["first", "second"].map(|name| home.0.path().join(name)).into();
    layers.environment = vec![("HARNESS_A_N".into(), "8".into())];
    let peel: [fn(&mut Layers, &Path); 6] = [
        |layers, _| layers.settings.clear(),
        |layers, _| layers.environment.clear(),
        |layers, _| drop(layers.files.pop()),
        |layers, _| layers.files.clear(),
        |layers, _| layers.workspace_config = None,
        |_, home| std::fs::remove_file(home.join("config.toml")).unwrap(),
    ];
    for (peel, expected) in peel.into_iter().zip((4..=9).rev()) {
        assert_eq!(config(&home.compose(&layers).unwrap(), "a")["n"], expected);
        peel(&mut layers, home.0.path());
    }
    assert_eq!(config(&home.compose(&layers).unwrap(), "a")["n"], 3);
}

#[test]
fn tables_merge_and_arrays_replace_unless_they_accumulate() {
    let home = Home::with(&[(
        "config.toml",
        "[plugins.a]\nconfig = { list = [2], deny = ['y'], table = { q = 2 } }",
    )]);
    assert_eq!(
        config(&home.compose(&layers("small", &["a.deny=z", "a.table={ r = 3 }"])).unwrap(), "a"),
        json!({ "n": 1, "list": [2], "deny": ["x", "y", "z"], "table": { "p": 1, "q": 2, "r": 3 } })
    );
}

#[test]
fn text_takes_the_type_that_the_schema_wants() {
    let cases = [
        ("a.name=007", "name", json!("007")),
        ("a.name=true", "name", json!("true")),
        ("a.name=\"quoted\"", "name", json!("quoted")),
        ("a.name=x=y", "name", json!("x=y")),
        ("a.on=true", "on", json!(true)),
        ("a.config.n=-5", "n", json!(-5)),
        ("a.n=ten", "n", json!("ten")),
        ("a.list=[4, 5]", "list", json!([4, 5])),
        ("a.list=6", "list", json!([6])),
    ];
    for (setting, key, expected) in cases {
        assert_eq!(
            config(&Home::with(&[]).compose(&layers("small", &[setting])).unwrap(), "a")[key],
            expected
        );
    }
}

#[test]
fn a_variable_goes_to_the_row_with_the_longest_name() {
    let mut layers = layers("big", &[]);
    let variables = [
        ("HARNESS_A_B_NAME", "x"),
        ("HARNESS_A_TABLE__Q", "2"),
        ("HARNESS_A_N", ""),
        ("HARNESS_BUILD_ID", "1"),
    ];
    layers.environment = variables.map(|(name, text)| (name.into(), text.into())).into();
    let rows = Home::with(&[]).compose(&layers).unwrap();
    assert_eq!(config(&rows, "a-b"), json!({ "name": "x" }));
    assert_eq!(
        (&config(&rows, "a")["table"], &config(&rows, "a")["n"]),
        (&json!({ "p": 1, "q": 2 }), &json!(3))
    );
}

#[test]
fn another_use_starts_the_config_afresh() {
    let home = Home::with(&[(
        "config.toml",
        "[plugins.a]\nuse = 'lib/other.so'\nconfig = { name = 'x' }",
    )]);
    let rows = home.compose(&layers("small", &[])).unwrap();
    assert_eq!(config(&rows, "a"), json!({ "name": "x" }));
    assert_eq!(Path::new(&rows[0].plugin), home.0.path().join("lib/other.so"));
    assert_eq!(
        config(&Home::with(&[]).compose(&layers("small", &["a.use=alpha"])).unwrap(), "a")["n"],
        1
    );
}

#[test]
fn config_for_another_profiles_row_is_inert_and_for_no_profiles_a_typo() {
    let home = Home::with(&[("config.toml", "[plugins.a-b]\nconfig = { n = 1 }")]);
    assert_eq!(ids(&home.compose(&layers("small", &[])).unwrap()), ["a"]);
    let rows = home.compose(&layers("small", &["a-b.enabled=true", "new.use=thing"])).unwrap();
    assert_eq!((ids(&rows), config(&rows, "a-b")), (vec!["a", "a-b", "new"], json!({ "n": 1 })));
    assert_eq!(
        Home::with(&[("config.toml", "\n[plugins.gaurd]\nenabled = false")])
            .error(&layers("small", &[])),
        "no profile has a row `gaurd`\n  at config.toml:2\n  did you mean `guard`?"
    );
}

#[test]
fn a_flag_is_never_lost_in_silence() {
    let rows = Home::with(&[]).compose(&layers("small", &["a.n=5", "a.use=other"])).unwrap();
    assert_eq!(config(&rows, "a"), json!({ "n": 5 }));
    let error = Home::with(&[("config.toml", "plugins.a.enabled = false")])
        .error(&layers("small", &["a.n=5"]));
    assert!(
        error.starts_with("this flag sets row `a`, which is disabled at config.toml:1"),
        "{error}"
    );
}

#[test]
fn a_required_row_stays_on() {
    for setting in
        ["guard.enabled=false", "guard.required=false", "guard.optional=true", "guard.use=other"]
    {
        assert_eq!(
            Home::with(&[]).error(&layers("big", &[setting])),
            "row `guard` is required, and must stay on\n  at --set\n  \
             remove this, or lift the requirement at built-in bundles/two.toml:5"
        );
    }
}

#[test]
fn the_users_files_hide_the_stock_ones_and_can_extend_them() {
    let home = Home::with(&[
        ("profiles/big.toml", "extends = 'big'\nbundles = ['one']\n[plugins.a-b]\nenabled = false"),
        ("bundles/one.toml", "[plugins.mine]"),
    ]);
    assert_eq!(ids(&home.compose(&layers("big", &[])).unwrap()), ["mine", "a", "guard"]);
}

#[test]
fn faults_in_a_file_name_their_line() {
    let cases = [
        (
            "profiles/p.toml",
            "extends = 'p.toml'",
            "these profiles extend each other in a circle\n  at profiles/p.toml:1",
        ),
        (
            "profiles/p.toml",
            "\nbundles = ['oen']",
            "there is no bundle named `oen`\n  at profiles/p.toml:2\n  did you mean `one`?",
        ),
        (
            "profiles/p.toml",
            "[plugins.a]\nenabld = true",
            "at profiles/p.toml:2\n  did you mean `enabled`?",
        ),
        ("profiles/p.toml", "[plugins.a]\nn = 1", "move it to `[plugins.a.config]`"),
        (
            "profiles/p.toml",
            "[plugins.a.config]\nn = 99999999999999999999",
            "out of range\n  at profiles/p.toml:2",
        ),
        ("config.toml", "bundles = []", "`bundles` belongs in a profile\n  at config.toml:1"),
    ];
    for (file, text, expected) in cases {
        let error = Home::with(&[("profiles/p.toml", ""), (file, text)]).error(&layers("p", &[]));
        assert!(error.contains(expected), "{error}");
    }
    let deep = format!("x = {}", "[".repeat(100_000));
    assert!(
        Home::with(&[("config.toml", &deep)])
            .error(&layers("small", &[]))
            .contains("not valid TOML")
    );
    assert!(
        Home::with(&[("config.toml", &" ".repeat(2 << 20))])
            .error(&layers("small", &[]))
            .contains("1 MiB")
    );
}

#[test]
fn show_names_each_values_layer_and_masks_secrets() {
    let settings =
        ["a.hidden=s1", "a.deny=y", "a.env={ GH_PAT = 's2' }", "a.name=db://me:s3@host/x?key=s4"];
    let rows = Home::with(&[]).compose(&layers("small", &settings)).unwrap();
    let shown = show(&rows[0], &schema());
    let lines: Vec<String> =
        shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected = [
        "[plugins.a]",
        "use = \"alpha\" # built-in bundles/one.toml:2",
        "config.n = 1 # built-in bundles/one.toml:3",
        "config.list = [1] # built-in bundles/one.toml:3",
        "config.deny = [\"x\", \"y\"] # built-in bundles/one.toml:3, --set",
        "config.table.p = 1 # built-in bundles/one.toml:3",
        "config.hidden = \"********\" # --set",
        "config.env.GH_PAT = \"********\" # --set",
        "config.name = \"db://me:********@host/x?********\" # --set",
        "# config.on = false # default",
    ];
    assert_eq!(lines, expected);
}

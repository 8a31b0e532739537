//! Generated scripts, with real bash as the judge. `HARNESS_TEST_SCRIPTS` sets how many.
//!
//! They run in a scratch folder with only stubs on `PATH`, and no fragment has a `/` or a `~`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use fastrand::Rng;
use harness_sdk::prelude::*;
use harness_seams::tools::{ToolUse, Verdict};
use tempfile::TempDir;

use crate::{Policy, leaving, loose, sandboxed};

/// `§` stands for a script, and `¶` for a word.
const SCRIPTS: &[&str] = &[
    "ok ¶",
    "ok ¶ ¶",
    "echo ¶",
    "ok",
    "bad ¶",
    "¶ ¶",
    "§; §",
    "§ && §",
    "§ || §",
    "§ | §",
    "§ & §",
    "§\n§",
    "( § )",
    "{ §; }",
    "! §",
    "time §",
    "if §; then §; else §; fi",
    "for x in ¶ ¶; do §; done",
    "case ¶ in ¶) §;; *) §;; esac",
    "f() { ok ¶; }; f",
    "x=¶; §",
    "x=(¶ ¶); §",
    "x=¶ ok",
    "ok # ¶\n§",
    "ok <<E\n¶\nE\n§",
    "ok <<'E'\n§\nE\n§",
    "ok <<-E | ok\n\t¶\n\tE",
    "ok <<E <<'F'\n¶\nE\n¶\nF",
    "ok <<< ¶",
    "ok > ¶",
    "ok 2>&1",
    "ok >&¶",
    "[[ ¶ == ¶ ]]",
    "[[ ¶ =~ ¶ ]]",
    "[[ ¶ -eq 1 ]]",
    "(( ¶ ))",
    "[ ¶ ¶ ]",
    "env ¶ ¶",
    "command ¶",
    "eval ¶",
    "bash -c ¶",
    "bash -c '§'",
    "printf ¶ ¶",
    "echo ¶ | xargs ¶",
];
const WORDS: &[&str] = &[
    "a",
    "ok",
    "bad",
    "1",
    "¶¶",
    "'¶'",
    "\"¶\"",
    "'§'",
    "\"§\"",
    "$'¶'",
    "$(§)",
    "\"$(§)\"",
    "`§`",
    "<(§)",
    "$x",
    "\"$x\"",
    "${x:-¶}",
    "\"${x:-¶}\"",
    "${x#¶}",
    "${x:=¶}",
    "${x:¶}",
    "${x[¶]}",
    "${!x}",
    "${x@P}",
    "$((¶))",
    "$((x))",
    "{¶,¶}",
    "\\¶",
    "b''ad",
    "'a[$(bad)]'",
    "'$(bad)'",
    "'; bad; '",
    "\"; bad; \"",
    "-v",
    "*",
];
const NOISE: &[&str] = &[
    "'", "\"", "`", "\\", "\\\n", "\n", " ", "\t", "\r", "#", "$", "(", ")", "{", "}", "[", "]",
    ";", "&", "|", "<", ">", "!", "=", "-", "E", "\nE\n", "$(", "${", "$'", "<<", "é", " bad ",
    ";bad;", "\nbad\n",
];

fn grow(rng: &mut Rng, forms: &[&str], depth: usize) -> String {
    let form = forms[rng.usize(..if depth == 0 { 4 } else { forms.len() })];
    let below = |rng: &mut Rng| rng.usize(..depth.max(1));
    let parts = form.chars().map(|character| match (character, below(rng)) {
        ('§', depth) => grow(rng, SCRIPTS, depth),
        ('¶', depth) => grow(rng, WORDS, depth),
        (other, _) => other.into(),
    });
    parts.collect()
}

fn scripts(seed: u64, usual: usize) -> impl Iterator<Item = String> {
    let count = std::env::var("HARNESS_TEST_SCRIPTS").map_or(usual, |count| count.parse().unwrap());
    let mut rng = Rng::with_seed(seed);
    (0..count).map(move |_| {
        let mut script = grow(&mut rng, SCRIPTS, 5);
        for _ in 0..rng.usize(..4) {
            let at = script.floor_char_boundary(rng.usize(..=script.len()));
            match rng.u8(..4) {
                0 if at < script.len() => _ = script.remove(at),
                _ => script.insert_str(at, NOISE[rng.usize(..NOISE.len())]),
            }
        }
        script
    })
}

struct Stage(TempDir);

impl Stage {
    fn new() -> Self {
        let stage = Self(TempDir::new().unwrap());
        fs::create_dir(stage.path("bin")).unwrap();
        for name in ["ok", "bad", "f", "time"] {
            let (stub, log) = (stage.path("bin").join(name), stage.path("log"));
            // `bash bad` reads the stub as a script, which it could not do with a real program.
            let text = format!("#!/bin/sh\n[ -x \"$0\" ] && echo {name} >> '{}'\n", log.display());
            fs::write(&stub, text).unwrap();
            fs::set_permissions(stub, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect();
        for name in ["bash", "env", "xargs"] {
            let real = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
            symlink(real.unwrap(), stage.path("bin").join(name)).unwrap();
        }
        stage
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The stubs that ran, whether bash looked for any other program, and whether a file appeared.
    fn run(&self, script: &str) -> (String, bool, bool) {
        let work = TempDir::new_in(self.0.path()).unwrap();
        fs::write(self.path("log"), "").unwrap();
        let mut bash = Command::new(self.path("bin/bash"));
        bash.args(["--norc", "-c", "--", script]).current_dir(work.path()).stdin(Stdio::null());
        // This waits for background commands too, since they hold the pipes.
        let output =
            bash.env_clear().env("FUNCNEST", "4").env("PATH", self.path("bin")).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        let has_files = work.path().read_dir().unwrap().next().is_some();
        (
            fs::read_to_string(self.path("log")).unwrap(),
            errors.contains("command not found"),
            has_files,
        )
    }
}

/// Runs the scripts that are allowed, and gives those for which `is_wrong`.
async fn escapes(
    config: Value,
    call: fn(&str) -> ToolUse,
    seed: u64,
    is_wrong: fn(&str, bool, bool) -> bool,
) -> Vec<String> {
    let (policy, stage) = (Policy::new(config).await, Stage::new());
    let (mut wrong, mut useful) = (Vec::new(), 0);
    for script in scripts(seed, 1500) {
        if policy.decide(&call(&script)).await.verdict == Verdict::Allow {
            let (log, sought, wrote) = stage.run(&script);
            useful += usize::from(log.contains("ok"));
            wrong.extend(is_wrong(&log, sought, wrote).then_some(script));
        }
    }
    assert!(useful > 50, "only {useful} scripts ran anything");
    wrong
}

#[tokio::test]
async fn an_allowed_script_runs_and_writes_nothing_that_the_rules_do_not_cover() {
    let config = json!({ "allow": ["bash(ok *)", "bash(f)", "bash(xargs *)", "bash(eval *)"] });
    let wrong =
        escapes(config, loose, 1, |log, sought, wrote| log.contains("bad") || sought || wrote)
            .await;
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn a_script_that_a_deny_rule_lets_pass_never_runs_the_program() {
    let config = json!({ "mode": "allow", "deny": ["bash(bad *)"] });
    let wrong = escapes(config, sandboxed, 2, |log, _, _| log.contains("bad")).await;
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn the_offered_rules_allow_the_call_and_no_other_program() {
    let (policy, mut offers) = (Policy::new(json!({})).await, 0);
    for (script, call) in scripts(3, 1000).zip([loose, leaving].into_iter().cycle()) {
        let rules = policy.decide(&call(&script)).await.rules;
        if !rules.is_empty() {
            offers += 1;
            let taught = Policy::new(json!({ "allow": rules })).await;
            taught.expect(Verdict::Allow, call, &[&script]).await;
            taught.expect(Verdict::Ask, call, &["other", "ok other", "bash -c other"]).await;
            taught.0.stop().await;
        }
    }
    assert!(offers > 50, "only {offers} scripts got an offer");
}

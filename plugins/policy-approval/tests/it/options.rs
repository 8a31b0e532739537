//! Arguments that would give an allowed program a power which its rule did not mean.

use harness_sdk::prelude::*;
use harness_seams::tools::Verdict::{Allow, Ask};

use crate::{Policy, leaving, loose, sandboxed};

async fn allowing(patterns: &[&str]) -> Policy {
    let rules =
        patterns.iter().flat_map(|it| [format!("bash({it})"), format!("unsandboxed({it})")]);
    Policy::new(json!({ "allow": rules.collect::<Vec<_>>() })).await
}

/// Each asks where no sandbox holds it, in spite of `patterns`, and runs in one with no rule.
async fn asks_unless_confined(patterns: &[&str], scripts: &[&str]) {
    let policy = allowing(patterns).await;
    policy.expect(Ask, loose, scripts).await;
    policy.expect(Ask, leaving, scripts).await;
    Policy::new(json!({})).await.expect(Allow, sandboxed, scripts).await;
}

#[tokio::test]
async fn a_computed_word_counts_as_any_option_that_it_could_be() {
    let scripts = [
        r#"x="--receive-pack=touch CANARY;"; git push origin "$x" HEAD"#,
        r#"git fetch "$(echo "--upload-pack=touch CANARY;")" ."#,
        "git fetch * .",
        r#"git fetch origin --upload-"$x""#,
        r#"git push origin -o -- "$x""#,
        "git push origin -o *",
        r#"git rebase "$x" main"#,
        r#"git "$verb" --output=x"#,
        r#"git pu"$x" origin"#,
        r#"git -c "$x" p"#,
        r#"git -"$x" log"#,
        "git commit -m $x",
        r#"m='Fix `a`'; git add "$f"; git commit -m "$m""#,
        r#"git commit --unknown -m "$x""#,
        r#"git commit -Cm "$x""#,
        r#"git blame "$x" a"#,
        r#"x='Stouch CANARY'; env -"$x" pwd"#,
        r#"env "-$x" A=b"#,
        r#"bash -"$x" 'touch CANARY'"#,
        r#"bash "$x" 'touch CANARY'"#,
        r#"script "$x" 'touch CANARY'"#,
        r#"uv "$x" touch CANARY"#,
    ];
    asks_unless_confined(&["git *", "env *", "bash *", "script *", "uv *"], &scripts).await;
    let policy = Policy::new(json!({ "allow": ["bash(sed *)"], "deny": ["edit_file(a)"] })).await;
    policy.expect(Ask, loose, &[r#"sed "$x" s/1/2/ a"#]).await;
    policy.expect(Allow, sandboxed, &[r#"sed "$x" s/1/2/ a"#]).await;
}

#[tokio::test]
async fn no_wildcard_lets_git_read_or_write_any_file() {
    let scripts = [
        "git log -1 --format=tformat:hello --output=/x",
        "git log --outp /x",
        "git log --decorate-refs -- --output=/x",
        "git blame --output=/x a",
        "git blame --contents /x a",
        "git stash show --output=/x",
        "git format-patch -o/x -1",
        "git format-patch --output-dir=/x -1",
        "git archive -o /x HEAD",
        "git diff --no-index a b",
        "git diff /dev/null ~/x",
        "git diff -p -- a ../x",
        r#"git diff -- "$a" "$b""#,
        "git commit -aF /x",
        "git commit -F/x -",
        "git commit --file=/x -",
        "git add --pathspec-from=/x",
        "git grep -Otouch a",
    ];
    asks_unless_confined(&["git *"], &scripts).await;
}

#[tokio::test]
async fn everyday_git_stays_covered() {
    let scripts = [
        r#"git commit -m "$msg""#,
        r#"git commit --amend -am "$msg" -m"$more" --author="$who""#,
        "git commit -m '-Fix --file' -mFix",
        "git commit -q -F - <<E\na\nE",
        "git add src/*.rs",
        r#"git add -A -- * "$f""#,
        r#"git --no-pager log --oneline -n "$n" -- "$f""#,
        r#"git diff HEAD -- "$f""#,
        "git diff main..HEAD src/*.rs",
        "git diff --stat --output-indicator-new=x a b",
        "git push -u origin main",
    ];
    let policy = allowing(&["git *"]).await;
    policy.expect(Allow, loose, &scripts).await;
    policy.expect(Allow, leaving, &scripts).await;
}

#[tokio::test]
async fn git_does_not_leave_the_sandbox_for_another_repository() {
    let policy = allowing(&["git *", "cd *", "pushd *", "env *", "git -C mine push *"]).await;
    let steered = [
        "cd sub && git push",
        "pushd sub; git push origin",
        "env -C sub git push",
        "git -C sub push",
        "git --git-dir=sub/.git push",
        "git -c core.hooksPath=sub push",
        "GIT_DIR=sub/.git git push",
    ];
    policy.expect(Ask, leaving, &steered).await;
    policy.expect(Allow, leaving, &["git push", "git -C mine push origin"]).await;
}

#[tokio::test]
async fn a_program_that_an_argument_could_turn_is_offered_no_wildcard() {
    let policy = Policy::new(json!({})).await;
    let scripts =
        ["go build", "go vet", "cargo fmt", "cargo fetch", "npm ls", "ruff check", "tsc", "mypy"];
    for script in scripts.into_iter().chain(["git -C sub push"]) {
        assert_eq!(policy.decide(&leaving(script)).await.rules, [format!("unsandboxed({script})")]);
    }
}

#[tokio::test]
async fn checking_out_a_path_is_deleting() {
    let policy = Policy::new(json!({})).await;
    let paths = [
        "git checkout HEAD a",
        "git checkout -q a b",
        "git checkout src/a.rs",
        "git -C \"$d\" checkout a.rs",
        "git checkout ./a",
        "git checkout src/",
        "git checkout '*.c'",
        "git checkout --theirs a",
        "yes | git checkout -p",
    ];
    policy.expect(Ask, sandboxed, &paths).await;
    let branches = [
        "git checkout main",
        "git checkout -",
        "git checkout -b x main",
        "git checkout -qB x origin/main",
        "git checkout --orphan x main",
        "git checkout fix/a",
        "git checkout v1.2",
        "git checkout HEAD~1",
        "git checkout \"$branch\"",
    ];
    policy.expect(Allow, sandboxed, &branches).await;
}

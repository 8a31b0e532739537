//! `harness gc`, and the sweep in the background.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, assert_has, wait_until};

const SIZE: usize = 1 << 20;

fn age(path: &Path, days: u64) {
    let then = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
    File::open(path).unwrap().set_modified(then).unwrap();
}

fn stored(project: &Project, path: &str, days: u64) -> PathBuf {
    let path = project.write(project.home.join(path), vec![b'x'; SIZE]);
    age(&path, days);
    path
}

fn with_budget(bytes: usize) -> Project {
    let project = Project::new();
    project.configure(format!("[plugins.gc.config]\nmax_bytes = {bytes}"));
    project
}

fn report(project: &Project, flags: &[&str]) -> Value {
    let ran = project.run_alone(&[&["gc", "--json"], flags].concat()).expect(0);
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn the_oldest_go_until_the_rest_fit() {
    let project = with_budget(SIZE * 5 / 2);
    let files =
        [("cache/a", 9), ("artifacts/s/b", 8), ("checkpoints/s/c/d", 7), ("artifacts/s/e", 6)]
            .map(|(path, days)| stored(&project, path, days));
    let planned = report(&project, &["--dry-run"]);
    assert_eq!(planned["areas"][0]["used_bytes"], 2 * SIZE);
    assert_eq!(planned["areas"][0]["freed_bytes"], SIZE);
    assert!(files.iter().all(|file| file.exists()));

    assert_has(&project.run_alone(&["gc"]).expect(0).stdout, &["Freed 2.0 MiB", "of 2.5 MiB"]);
    assert_eq!(files.map(|file| file.exists()), [false, false, true, true]);
}

#[test]
fn what_is_recent_or_elsewhere_stays() {
    let project = with_budget(0);
    let kept = [("artifacts/s/new", 0), ("other/file", 9), ("plugins/file", 9)]
        .map(|(path, days)| stored(&project, path, days));
    symlink(project.home.join("other"), project.home.join("artifacts/s/folder")).unwrap();
    symlink(&kept[1], project.home.join("artifacts/s/file")).unwrap();
    let empty = project.home.join("artifacts/empty");
    fs::create_dir(&empty).unwrap();
    age(&empty, 9);
    assert_has(&project.run_alone(&["gc"]).expect(0).stdout, &["The rest is recent"]);
    assert!(!empty.exists());

    symlink(project.home.join("other"), project.home.join("checkpoints")).unwrap();
    project.run_alone(&["gc"]).expect(1).says(&["checkpoints", "left alone"]);
    assert!(kept.iter().all(|file| file.exists()));
}

#[test]
fn a_cache_folder_that_is_also_the_data_folder_is_left_alone() {
    let project = Project::new();
    let log = stored(&project, "harness/sessions/w/old.jsonl", 9);
    let mut command = project.command();
    command.env_remove("HARNESS_HOME");
    command
        .envs(["CONFIG", "DATA", "CACHE"].map(|kind| (format!("XDG_{kind}_HOME"), &project.home)));
    command.args(["gc", "--set", "gc.max_bytes=0"]).ran().expect(1).says(&["left alone"]);
    assert!(log.exists());
}

#[test]
fn sessions_expire_only_if_asked_and_never_in_use() {
    let project = with_budget(0);
    let server = ModelServer::start([Reply::text("old"), Reply::text("new"), Reply::hang()]);
    project.run(&server, &["one"]).expect(0);
    project.run(&server, &["two"]).expect(0);
    let _running = project.harness(&server).arg("three").start();
    server.wait_for(3);
    let logs = project.logs();
    age(&logs[0], 40);
    age(&logs[2], 40);

    report(&project, &[]);
    report(&project, &["--session-days", "30", "--dry-run"]);
    assert_eq!(project.logs(), logs);
    let expired = &report(&project, &["--session-days", "30"])["expired_sessions"];
    assert_eq!(*expired, json!([logs[0].file_stem().unwrap().to_str()]));
    assert_eq!(project.logs(), logs[1..]);
    project.run_alone(&["gc", "--session-days", "0"]).expect(2);
}

#[test]
fn spilling_sweeps_once_a_day_and_the_model_hears_what_has_gone() {
    let project = with_budget(0);
    let spill = || Reply::call("bash", json!({ "command": "seq 100000" }));
    let run = |server| project.run(server, &["--approval", "allow", "go"]).expect(0);
    let (old, stamp) = (stored(&project, "cache/old", 9), project.home.join("gc.stamp"));
    let mut first = Some(spill());
    let waiting = ModelServer::with(move |_| {
        first.take().unwrap_or_else(|| {
            wait_until("the sweep has ended", || stamp.exists());
            Reply::text("done")
        })
    });
    run(&waiting);
    assert!(!old.exists());

    let old = stored(&project, "cache/old", 9);
    let again = ModelServer::start([spill(), Reply::text("done")]);
    run(&again);
    assert!(old.exists());

    let result = again.requests()[1].results().remove(0);
    let location = result.split_whitespace().find(|word| word.contains("/artifacts/")).unwrap();
    age(Path::new(location), 9);
    report(&project, &[]);
    let read = Reply::call("read_file", json!({ "path": location }));
    let later = ModelServer::start([spill(), read, Reply::text("done")]);
    project.run(&later, &["--approval", "allow", "--continue", "again"]).expect(0);
    assert_has(later.requests()[2].results().last().unwrap(), &["removed to save disk space"]);
}

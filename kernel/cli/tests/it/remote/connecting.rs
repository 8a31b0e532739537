//! Getting the helper there, and saying what to do when that fails.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::{ALLOW, Far, OK, bash, model, read};
use crate::support::{CommandExt, Project};

/// Every file of every helper below `cache`.
fn copies(cache: &Path) -> Vec<PathBuf> {
    let within = |folder: &Path| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    within(&cache.join("helpers")).flat_map(|folder| within(&folder)).collect()
}

#[test]
fn the_helper_is_copied_once_and_again_only_if_it_is_damaged() {
    let far = Far::new();
    let servers = [model([]), model([])];
    for run in servers.each_ref().map(|server| far.harness(server, &[]).start()) {
        run.wait().expect(0);
    }
    let [copy] = copies(&far.home.join(".cache/harness")).try_into().unwrap();
    let stamp = || copy.metadata().map(|it| (it.ino(), it.len(), it.mtime_nsec())).unwrap();
    let first = stamp();
    far.call(&[], []);
    assert_eq!(stamp(), first);

    fs::remove_file(&copy).unwrap();
    fs::write(&copy, "").unwrap();
    far.call(&[], []);
    assert_eq!(stamp().1, first.1);

    // What may have been planted while the cache was open is not run.
    let cache = far.home.join(".cache/harness");
    let planted = far.project.write(far.home.join("planted"), "#!/bin/sh\necho > \"$HOME/ran\"");
    fs::remove_file(&copy).unwrap();
    symlink(&planted, &copy).unwrap();
    for path in [&cache, &planted] {
        fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
    }
    far.call(&[], []);
    assert!(!far.home.join("ran").exists() && !copy.is_symlink());
    fs::set_permissions(&cache, fs::Permissions::from_mode(0o777)).unwrap();
    far.call(&[], []);
    assert_eq!(cache.metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn a_cache_inside_what_another_user_owns_is_not_used() {
    let far = Far::new();
    let (theirs, temp) = (far.project.root.join("theirs"), far.project.root.join("tmp"));
    fs::create_dir_all(theirs.join("harness")).unwrap();
    fs::create_dir(&temp).unwrap();
    symlink(&theirs, far.home.join(".cache")).unwrap();
    // Only root could give the link away.
    let owner = r#"shift; { echo 'ls() { echo lrwxrwxrwx 1 4242 4242; }'; cat; } | "$@""#;
    let mut exec = far.script(owner);
    exec.insert(4, format!("TMPDIR={}", temp.display()));
    far.reach_by(&exec, "");
    far.call(&[], []);
    let used = temp.join(format!("harness-{}", rustix::process::geteuid().as_raw()));
    assert!(!theirs.join("harness/helpers").exists() && copies(&used).len() == 1);
}

#[test]
fn a_cut_upload_leaves_nothing_behind() {
    let far = Far::new();
    far.reach_by(&far.script("shift; dd bs=4096 count=100 2>/dev/null | \"$@\""), "");
    far.refused(&[]).says(&["the helper could not be copied"]);
    assert!(copies(&far.home.join(".cache/harness")).is_empty());
}

#[test]
fn without_a_usable_home_it_goes_to_a_private_temp_folder_that_the_agent_cannot_reach() {
    let far = Far::new();
    let temp = far.project.root.join("tmp");
    fs::create_dir(&temp).unwrap();
    let file = far.project.write(far.home.join("a file"), "");
    let more = [format!("HOME={}", file.display()), format!("TMPDIR={}", temp.display())];
    far.reach_by(&far.env(&[&more[0], &more[1]]), "");
    let cache = temp.join(format!("harness-{}", rustix::process::geteuid().as_raw()));
    fs::create_dir(&cache).unwrap();
    let note = far.project.write(cache.join("note"), "walrus");
    let [mask, hidden] = far.call(ALLOW, [bash("umask; echo > \"$AGENT_DIR/x\""), read(&note)]);
    assert!(!mask.starts_with("0077") && mask.ends_with(OK), "{mask}");
    assert!(!hidden.contains("walrus"), "{hidden}");
    assert_eq!((cache.metadata().unwrap().mode() & 0o777, copies(&cache).len()), (0o700, 1));
}

#[test]
fn a_temp_folder_that_someone_else_could_swap_is_not_used() {
    let far = Far::new();
    let theirs = far.project.root.join("theirs");
    fs::create_dir(&theirs).unwrap();
    symlink(&theirs, far.project.root.join("harness-0")).unwrap();
    // Keeps the script from going on to this machine's own temp folders.
    let only_there = r#"shift; sed -u 's| /var/tmp /tmp /dev/shm||; s|$(id -u)|0|' | "$@""#;
    let mut exec = far.script(only_there);
    exec.splice(4..4, ["HOME=".into(), format!("TMPDIR={}", far.project.root.display())]);
    far.reach_by(&exec, "");
    far.refused(&[]).says(&["no folder there from which the helper could run", "HARNESS_HOME"]);
    assert_eq!(theirs.read_dir().unwrap().count(), 0);
}

#[test]
fn a_prefix_that_does_not_work_is_explained_before_the_turn() {
    let far = Far::new();
    let foreign = r#"shift; { echo 'uname() { echo Plan9 mips; }'; cat; } | "$@""#;
    for (script, words) in [
        (
            "echo 'Permission denied (publickey).' >&2; exit 255",
            &["255", "> Permission denied"][..],
        ),
        ("shift; \"$@\" < /dev/null", &["need `-i`"]),
        ("echo This account is not available.; exit 1", &["This account is not available."]),
        ("read -r password < /dev/tty", &["/dev/tty", "without asking anything"]),
        ("yes", &["it ended before the helper started"]),
        ("echo harness-link ready 1", &["from another release", env!("CARGO_PKG_VERSION")]),
        ("echo harness-link ready 1 0.0.1", &["from another release", "0.0.1"]),
        (foreign, &["that machine is Plan9 mips", "set `helper` in row `link`"]),
    ] {
        far.reach_by(&far.script(script), "");
        far.refused(&[]).says(&["cannot connect through `env "]).says(words);
    }
    far.reach_by(&far.script("echo Touch your key >&2; sleep 600"), "");
    let words = ["no answer for 1s", "> Touch your key", "`connect_timeout_s`"];
    far.refused(&["--set", "link.connect_timeout_s=1"]).says(&words);
    far.reach_by(&["no-such-ssh host".into()], "");
    far.refused(&[]).expect(2).says(&["cannot run `no-such-ssh host`"]);
}

#[test]
fn a_mistake_in_the_config_is_explained_before_the_turn() {
    let far = Far::new();
    let refused = |flags: &[&str], words: &[&str]| drop(far.refused(flags).expect(2).says(words));
    refused(&["--set", "fs.root=/elsewhere"], &["`fs` acts on", ":/elsewhere`"]);
    refused(&["--set", "fs.root=gone", "--set", "shell.root=./gone/"], &["gone", "`root`"]);
    refused(&["--set", "shell.backnd=none"], &["backnd", "backend"]);
    refused(&["--set", "link.helper=/etc/passwd"], &["cannot use the helper", "/etc/passwd"]);
    far.project.configure("");
    refused(&["--profile", "remote"], &["`exec` is not set", "--exec"]);
    refused(&["--profile", "remote", "--exec", "env"], &["`root` is not set", "--root"]);
    refused(&["--profile", "remote", "--exec", "ssh 'host"], &["quote that is not closed"]);

    let without_helper = Far::of(Project::new());
    without_helper.refused(&[]).expect(2).says(&["this install has no lib/harness/helper"]);
}

#[test]
fn what_does_not_work_in_the_workspace_does_not_connect() {
    let far = Far::new();
    for command in [["sessions", "list"], ["config", "show"], ["gc", "--dry-run"]] {
        far.project.run_alone(&command).expect(0);
    }
    assert!(far.connections().is_empty());
}

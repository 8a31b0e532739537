//! Snapshots, and putting a workspace back.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use harness_sdk::prelude::*;
use harness_seams::fs::snapshots::{Capture, Compare, Excepted, Restore, Restored, Stretch};
use harness_seams::scope::{HIDDEN, PROTECTED};

use crate::{World, assert_fails};

/// Every path's mode, with its bytes or target.
type State = BTreeMap<PathBuf, (u32, Vec<u8>)>;

impl World {
    async fn snapshot(&self) -> String {
        self.fs.snapshot(Capture::new()).await.unwrap().id
    }

    /// Does `work` as a turn would.
    async fn turn(&self, work: impl FnOnce()) -> Stretch {
        let before = self.snapshot().await;
        work();
        let after = self.fs.snapshot(Capture::new().covering([before.clone()])).await.unwrap();
        Stretch::new(before).after(after.id)
    }

    async fn script(&self, script: &str) -> Stretch {
        self.turn(|| self.sh(script)).await
    }

    async fn restore(&self, stretches: &[&Stretch], force: bool) -> Restored {
        let stretches = Vec::from_iter(stretches.iter().copied().cloned());
        self.fs.restore(Restore::new(stretches).force(force)).await.unwrap()
    }

    fn sh(&self, script: &str) {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(self.path(""))
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        assert!(shell.status().unwrap().success(), "{script}");
    }

    fn text(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    fn state(&self) -> State {
        state(&self.path(""))
    }

    fn stored(&self, name: &str) -> PathBuf {
        let mut all = state(&self.bench.home().join("checkpoints")).into_keys();
        all.find(|path| path.ends_with(name)).unwrap()
    }
}

fn state(folder: &Path) -> State {
    let mut all = State::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let facts = path.symlink_metadata().unwrap();
        let content = match path.read_link() {
            Ok(target) => target.as_os_str().as_bytes().into(),
            Err(_) if facts.is_file() => fs::read(&path).unwrap(),
            Err(_) => Vec::new(),
        };
        all.extend(if facts.is_dir() { state(&path) } else { Default::default() });
        all.insert(path, (facts.mode(), content));
    }
    all
}

fn named(list: &[Excepted]) -> Vec<String> {
    list.iter().map(|it| format!("{} {}", it.path, it.reason)).collect()
}

/// Puts something else, or nothing, at a few paths.
fn scramble(root: &Path, random: &mut fastrand::Rng) {
    let names: [&[u8]; 3] =
        [b"a", b"a.b", if cfg!(target_os = "linux") { b"\xff\n" } else { b"\n" }];
    for _ in 0..8 {
        let mut path = root.join(OsStr::from_bytes(names[random.usize(..3)]));
        while !path.is_symlink() && path.is_dir() && random.u8(..4) > 0 {
            path.push(OsStr::from_bytes(names[random.usize(..3)]));
        }
        let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
        let made = match random.u8(..6) {
            0 => continue,
            1 => {
                symlink(["a", "../a", "nowhere"][random.usize(..3)], &path).unwrap();
                continue;
            }
            2 | 3 => fs::create_dir(&path).map(|()| 0o700),
            _ => fs::write(&path, [random.u8(..3)]).map(|()| 0o400),
        };
        fs::set_permissions(&path, Permissions::from_mode(made.unwrap() | random.u32(..0o100)))
            .unwrap();
    }
}

#[tokio::test]
async fn any_row_of_turns_can_be_taken_back_and_that_undone() {
    for seed in 0..25 {
        let (world, mut random) = (World::new().await, fastrand::Rng::with_seed(seed));
        scramble(&world.path(""), &mut random);
        let (mut states, mut stretches) = (Vec::new(), Vec::new());
        for _ in 0..3 {
            states.push(world.state());
            stretches.push(world.turn(|| scramble(&world.path(""), &mut random)).await);
        }
        let (last, from) = (world.state(), random.usize(..3));
        let restored = world.restore(&Vec::from_iter(&stretches[from..]), false).await;
        assert_eq!((named(&restored.skipped), named(&restored.failed)), (vec![], vec![]), "{seed}");
        assert_eq!(world.state(), states[from], "{seed}");
        world.restore(&[&restored.undo.unwrap()], false).await;
        assert_eq!(world.state(), last, "{seed}");
    }
}

#[tokio::test]
async fn nothing_that_somebody_else_wrote_is_lost_even_by_force() {
    for seed in 0..25 {
        let (world, mut random) = (World::new().await, fastrand::Rng::with_seed(seed));
        scramble(&world.path(""), &mut random);
        let turn = world.turn(|| scramble(&world.path(""), &mut random)).await;
        let after = world.state();
        scramble(&world.path(""), &mut random);
        let (theirs, force) = (world.state(), seed % 2 == 0);
        let restored = world.restore(&[&turn], force).await;
        assert_eq!(named(&restored.failed), [""; 0], "{seed}");
        let now = world.state();
        for (path, own) in theirs.iter().filter(|(path, it)| after.get(*path) != Some(it)) {
            assert!(force || now.get(path) == Some(own), "{seed}: {path:?}");
        }
        world.restore(&[&restored.undo.unwrap()], false).await;
        assert_eq!(world.state(), theirs, "{seed}");
    }
}

#[tokio::test]
async fn read_only_folders_and_nested_repositories_come_back_and_no_git_is_touched() {
    let world = World::new().await;
    world.sh("git init -q . && git init -q sub && echo s > sub/s && mkdir -p ro/empty
              echo r > ro/r && chmod 4555 ro/r && chmod 555 ro/empty ro");
    let mut before = world.state();
    let turn = world
        .script(
            "chmod -R u+w ro && rm -r ro sub/s && echo x | tee .git/x > sub/.git/x
                 mkdir new && echo n > new/n && chmod 500 new",
        )
        .await;
    before.extend(world.state().into_iter().filter(|(path, _)| path.ends_with(".git/x")));
    assert_eq!(named(&world.restore(&[&turn], false).await.failed), [""; 0]);
    assert_eq!(world.state(), before);
    world.sh("chmod -R u+w ro");
}

#[tokio::test]
async fn changes_between_and_after_turns_are_skipped_unless_forced() {
    let world = World::new().await;
    world.sh("for f in between since own theirs; do echo 0 > $f; done");
    let one = world.script("for f in between since own; do echo 1 > $f; done; mkdir d").await;
    world.sh("echo user | tee between > theirs");
    let two = world.script("echo 2 >> between").await;
    world.sh("echo user | tee since > d/kept");
    let skipped = named(&world.restore(&[&one, &two], false).await.skipped);
    let kept = "d/ it holds files that stay";
    assert_eq!(skipped, ["between also changed between turns", "since changed since", kept]);
    let texts =
        || ["between", "since", "own", "theirs", "d/kept"].map(|it| world.text(it)).concat();
    assert_eq!(texts(), "user\n2\nuser\n0\nuser\nuser\n");
    world.restore(&[&one, &two], true).await;
    assert_eq!(texts(), "0\n0\n0\nuser\nuser\n");

    let unended = Stretch::new(world.snapshot().await);
    world.put("own", "crash");
    let skipped = named(&world.restore(&[&unended], false).await.skipped);
    assert_eq!(skipped, ["own changed at an unknown time"]);
    world.restore(&[&unended], true).await;
    assert_eq!(world.text("own"), "0\n");
}

#[tokio::test]
async fn changed_ignore_rules_neither_delete_nor_miss_a_file() {
    let world = World::new().await;
    world.sh("git init -q . && mkdir -p build/deep src && printf '.env\nbuild/\n' > .gitignore
              for f in .env build/out build/deep/tracked src/a; do echo 0 > $f; done
              git add -f build/deep/tracked");
    let turn = world
        .script("echo src/ > .gitignore; for f in .env build/deep/tracked src/a src/b; do echo 1 > $f; done")
        .await;
    let restored = world.restore(&[&turn], true).await;
    let texts =
        [".env", "build/out", "build/deep/tracked", "src/a", "src/b"].map(|it| world.text(it));
    assert_eq!(texts.concat(), "1\n0\n0\n0\n1\n");
    let unrecorded = named(&restored.done.unrecorded);
    assert_eq!(unrecorded, [".env ignored", "build/out ignored", "src/b ignored"]);
}

#[tokio::test]
async fn limits_leave_a_large_file_alone_and_refuse_a_large_tree() {
    let (world, limits) = (World::new().await, Capture::new().max_file_bytes(4));
    world.sh("echo large > shrinks; echo 0 > grows; mkfifo pipe");
    let before = world.fs.snapshot(limits.clone()).await.unwrap();
    assert_eq!(named(&before.uncovered), ["pipe not a plain file", "shrinks too large"]);
    world.sh("echo 0 > shrinks; echo large > grows");
    let (stretch, state) = (Stretch::new(before.id), world.state());
    let restored = world.fs.restore(Restore::new([stretch]).limits(limits).force(true)).await;
    assert_eq!(named(&restored.unwrap().done.unrecorded), ["grows too large", "shrinks too large"]);
    assert_eq!(world.state(), state);
    assert_fails(world.fs.snapshot(Capture::new().max_files(1)).await, code::INVALID, "1 files");
    assert_fails(world.fs.snapshot(Capture::new().max_bytes(3)).await, code::INVALID, "3 bytes");
}

#[tokio::test]
async fn a_write_that_keeps_size_and_time_is_seen() {
    let world = World::new().await;
    let file = File::options().write(true).open(world.put("f", "0")).unwrap();
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30);
    let write = |byte: u8| file.write_all_at(&[byte], 0).and_then(|()| file.set_modified(long_ago));
    let mut ids = Vec::new();
    for byte in 0..20 {
        write(byte).unwrap();
        ids.push(world.snapshot().await);
    }
    // Once the file is old enough for its hash to be remembered.
    while !world.stored("1.pack").with_file_name("stamps").exists() {
        assert_eq!(world.snapshot().await, ids[19]);
    }
    write(20).unwrap();
    ids.push(world.snapshot().await);
    ids.dedup();
    assert_eq!(ids.len(), 21);
}

#[tokio::test]
async fn the_scope_holds_and_no_link_is_written_through() {
    let world = World::new().await;
    world.sh("mkdir d ../outside; for f in d/f secret guarded; do echo classified-$f > $f; done");
    let bars = Scope::default().bar(HIDDEN, [world.shown("secret")]);
    let world =
        World { fs: world.narrowed(bars.bar(PROTECTED, [world.shown("guarded")])), ..world };
    let turn = world.script("rm d/f secret guarded").await;
    let pack = world.stored("1.pack");
    assert_eq!(pack.metadata().unwrap().mode() & 0o77, 0);
    assert!(!String::from_utf8_lossy(&fs::read(pack).unwrap()).contains("classified-secret"));
    world.sh("rmdir d; ln -s ../outside d");

    let read_only = world.scoped("", &[""], &[]).restore(Restore::new([turn.clone()])).await;
    assert_fails(read_only, code::DENIED, "may be changed");
    let restored = world.restore(&[&turn], false).await;
    assert_eq!(named(&restored.skipped), ["d/f its folder has been replaced"]);
    assert_eq!(named(&restored.failed), ["guarded protected"]);
    world.restore(&[&turn], true).await;
    assert_eq!((world.names(""), world.text("d/f")), (vec!["d".into()], "classified-d/f\n".into()));
    assert_eq!(world.names("../outside"), [""; 0]);
}

#[tokio::test]
async fn damage_is_found_before_any_change_and_spoils_no_later_snapshot() {
    let world = World::new().await;
    world.sh("echo first > a; echo precious > z; echo constant > same");
    let turn = world.script("echo 1 > a; rm z").await;
    let pack = world.stored("1.pack");
    let mut bytes = fs::read(&pack).unwrap();
    for word in [b"precious", b"constant"] {
        let at = bytes.windows(8).position(|it| it == word).unwrap();
        bytes[at] ^= 1;
    }
    // With the start of a batch that a crash cut short.
    fs::write(&pack, [bytes, vec![0; 30], b"torn".into()].concat()).unwrap();
    let state = world.state();
    assert_fails(world.fs.restore(Restore::new([turn.clone()])).await, code::NOT_FOUND, "damaged");
    assert_eq!(world.state(), state);

    let later = world.script("rm same").await;
    fs::remove_file(pack).unwrap();
    assert_fails(world.fs.compare(Compare::new([turn])).await, code::NOT_FOUND, "removed");
    world.restore(&[&later], false).await;
    assert_eq!(world.state(), state);
}

#[tokio::test]
async fn snapshots_at_once_agree_and_a_comparison_is_a_patch_that_git_applies() {
    let world = World::new().await;
    world.sh("git init -q .; printf 'a\nb' > edited; echo g > gone; echo m > mode");
    let (one, other) = tokio::join!(world.snapshot(), world.snapshot());
    assert_eq!(one, other);
    let state = world.state();
    let turn = world.script("echo c >> edited; rm gone; chmod 755 mode; ln -s edited link").await;
    let patch = async |bytes: u64| {
        world.fs.compare(Compare::new([turn.clone()]).patch_bytes(bytes)).await.unwrap().patch
    };
    assert!(patch(40).await.ends_with("cut short here.\n"));
    world.put("../patch", patch(1 << 20).await);
    world.sh("umask 022; git apply -R ../patch");
    assert_eq!(
        Vec::from_iter(world.state().values().map(|it| &it.1)),
        Vec::from_iter(state.values().map(|it| &it.1))
    );
}

/// A workspace with things that no snapshot covers, all older than any turn that follows.
async fn with_uncovered() -> World {
    let world = World::new().await;
    world.sh("git init -q .; printf '.env\n/data/\ntarget/\n__pycache__/\n*.log\n' > .gitignore
              mkdir -p data/raw target __pycache__; echo KEY=secret > .env; seq 9999 > big.log
              for f in data/raw/rows target/out __pycache__/a.pyc code; do echo in $f > $f; done");
    let time = || world.put("../clock", "tick").metadata().unwrap().modified().unwrap();
    let made = time();
    while time() == made {}
    world
}

#[tokio::test]
async fn what_may_be_the_only_copy_of_uncovered_data_goes_only_by_force() {
    let mut cases = vec![
        ("mv .env env.local", "env.local may hold what was in .env"),
        ("mv .env env.local; touch .env", "env.local may hold what was in .env"),
        ("mv .env code", "code may hold what was in .env"),
        ("cat .env >> code; rm .env", "code may hold what was in .env"),
        ("mv data data_old", "data_old/raw/rows may hold what was in data/"),
        ("tar cf all.tar data; rm -r data", "all.tar may hold what was in data/"),
        ("gzip big.log", "big.log.gz may hold what was in big.log"),
        ("split big.log; rm big.log", "xaa may hold what was in big.log"),
        ("mv .git .git.bak", ".git.bak/refs/ may hold what was in .git/"),
    ];
    if std::env::temp_dir().metadata().unwrap().created().is_ok() {
        cases.extend([
            ("mv data/raw/rows .", "rows moved from a place that is not covered"),
            ("mv data old; mkdir data", "old/raw/rows moved from a place that is not covered"),
            ("mv target old", "old/out moved from a place that is not covered"),
        ]);
    }
    for (script, expected) in cases {
        let world = with_uncovered().await;
        let turn = world.script(script).await;
        let after = world.state();
        let skipped = named(&world.restore(&[&turn], false).await.skipped);
        assert!(skipped.iter().any(|it| it == expected), "{script}: {skipped:?}");
        assert_eq!(world.state(), after, "{script}");
        assert_eq!(named(&world.restore(&[&turn], true).await.skipped), [""; 0], "{script}");
        assert_ne!(world.state(), after, "{script}");
    }

    let world = with_uncovered().await;
    let (one, two) = (world.script("cp .env a").await, world.script("rm .env; mv a b").await);
    let skipped = named(&world.restore(&[&one, &two], false).await.skipped);
    assert_eq!(skipped, ["b may hold what was in .env"]);
}

#[tokio::test]
async fn what_cannot_be_lost_data_is_still_rewound() {
    for script in [
        "rm -r target __pycache__",
        "rm big.log",
        "mv big.log other.log",
        "mv code renamed",
        "mv code renamed; echo more >> renamed",
        "cp -p .env copy; ln data/raw/rows linked",
    ] {
        let world = with_uncovered().await;
        let work = format!("{script}; mkdir src; echo new > src/target.rs; echo edit >> code");
        let turn = world.script(&work).await;
        assert_eq!(named(&world.restore(&[&turn], false).await.skipped), [""; 0], "{script}");
        assert!(!world.path("src").exists() && world.text("code") == "in code\n", "{script}");
    }
}

#[tokio::test]
async fn a_covered_file_that_is_copied_over_another_with_its_times_is_no_only_copy() {
    let world = with_uncovered().await;
    world.sh("echo other > template; touch -t 200101010000 template");
    let turn = world.script("cp -p template code").await;
    assert_eq!(named(&world.restore(&[&turn], false).await.skipped), [""; 0]);
    assert_eq!(world.text("code"), "in code\n");
}

#[tokio::test]
async fn a_restore_that_is_cancelled_midway_can_be_undone_without_force() {
    let world = World::new().await;
    world.sh("mkdir d; cd d; seq 300 | xargs touch");
    let turn = world.script("rm -r d").await;
    let (cx, canceller) = world.bench.cx().cancellable().unwrap();
    let first = world.path("d");
    let watcher = std::thread::spawn(move || {
        while !first.exists() {
            std::thread::yield_now();
        }
        canceller.cancel();
    });
    let restored = cx.service::<harness_seams::fs::Fs>().restore(Restore::new([turn])).await;
    watcher.join().unwrap();
    let undone = world.restore(&[&restored.unwrap().undo.unwrap()], false).await;
    assert_eq!((named(&undone.skipped), world.names("")), (vec![], vec![]));
}

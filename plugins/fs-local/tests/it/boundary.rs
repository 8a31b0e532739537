//! Nothing outside the granted folders is read or changed.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use harness_sdk::prelude::*;
use harness_seams::claim::{self, Claim};
use harness_seams::fs::{Access, Fs, Glob, Grep, Kind, List, Remove, Resolve, Stat};
use harness_seams::scope::{self, permitting};

use crate::{World, assert_fails};

#[tokio::test]
async fn every_way_out_is_denied_and_shows_the_real_path() {
    let world = World::new().await;
    // Its name starts with the workspace's.
    let secret = world.put("../workspace-other/a.txt", "secret");
    let other = secret.parent().unwrap().to_str().unwrap();
    world.link("relative", "../workspace-other");
    world.link("absolute", other);
    world.link("chain", "relative");
    for folder in
        [other, "../workspace-other", "gone/../../workspace-other", "relative", "absolute", "chain"]
    {
        for name in ["a.txt", "new.txt", "new/deep.txt"] {
            let (path, real) = (format!("{folder}/{name}"), format!("{other}/{name}"));
            assert_fails(world.fs.read_text(&path).await, code::DENIED, &real);
            assert_fails(world.fs.write_text(&path, "x").await, code::DENIED, &real);
            assert_fails(world.fs.stat(Stat::new(&path)).await, code::DENIED, &real);
            assert_fails(world.fs.remove(Remove::new(&path)).await, code::DENIED, &real);
        }
        assert_fails(world.fs.list(List::new(folder)).await, code::DENIED, other);
        assert_fails(world.fs.glob(Glob::new(format!("{folder}/*"))).await, code::DENIED, other);
        assert_fails(world.fs.grep(Grep::new("s").path(folder)).await, code::DENIED, other);
    }
    world.link("dangling", "../workspace-other/new.txt");
    world.link("file", &secret);
    assert_fails(world.fs.write_text("dangling", "x").await, code::DENIED, "other/new.txt");
    assert_fails(world.fs.read_text("file").await, code::DENIED, "other/a.txt");
    assert_eq!(world.fs.grep(Grep::new("secret")).await.unwrap().items, []);
    assert_eq!(world.fs.remove(Remove::new("file")).await.unwrap().kind, Kind::Link);
    assert_eq!(world.names("../workspace-other"), ["a.txt"]);
    assert_eq!(world.get("../workspace-other/a.txt"), "secret");
}

#[tokio::test]
async fn links_that_stay_inside_work() {
    let world = World::new().await;
    let real = world.put("src/deep/a.txt", "old");
    world.link("absolute", &real);
    world.link("deep", "src/deep");
    world.link("dangling", "made/b.txt");
    world.link("../door", "workspace");
    let through_door = world.scoped("../door", &[""], &[""]);
    for fs in [&world.fs, &through_door] {
        for path in ["absolute", "deep/a.txt", "deep/../deep/a.txt", "../door/absolute"] {
            assert_eq!(fs.write_text(path, path).await.unwrap().path, real.to_str().unwrap());
            assert_eq!(fs.read_text(path).await.unwrap(), path);
        }
        assert_eq!(fs.glob(Glob::new("*.txt")).await.unwrap().items, ["src/deep/a.txt"]);
    }
    assert_eq!(world.fs.stat(Stat::new("dangling")).await.unwrap().kind, Kind::Link);
    world.fs.write_text("dangling", "new").await.unwrap();
    assert_eq!(world.get("made/b.txt"), "new");
    assert!(world.path("absolute").is_symlink() && world.path("dangling").is_symlink());
}

#[tokio::test]
async fn each_grant_allows_only_its_own_access() {
    let world = World::new().await;
    let path = world.put("../library/a.txt", "a").display().to_string();
    world.link("library", "../library");
    let fs = world.scoped("", &["", "../library"], &[""]);
    assert_eq!(fs.read_text("library/a.txt").await.unwrap(), "a");
    assert_eq!(fs.glob(Glob::new("library/*")).await.unwrap().items, [path.as_str()]);
    assert_fails(fs.write_text(&path, "b").await, code::DENIED, "may be changed");
    assert_fails(fs.remove(Remove::new(&path)).await, code::DENIED, "may be changed");
    assert_fails(fs.remove(Remove::new(".")).await, code::INVALID, "granted folder");
    let unscoped: Fs = world.bench.kernel().context().service();
    assert_fails(unscoped.read_text(&path).await, code::DENIED, "no folder");
    assert_fails(unscoped.read_text("a.txt").await, code::DENIED, "workspace");
}

#[tokio::test]
async fn bad_paths_are_explained() {
    let world = World::new().await;
    world.link("loop", "loop");
    let (long_name, long_path) = ("n".repeat(300), "a/".repeat(3000));
    let cases = [("loop", "loop"), ("a\0b", "NUL"), ("~/a", "not expanded"), ("new/", "folder")];
    for (path, words) in
        cases.into_iter().chain([(&*long_name, "shorter"), (&long_path, "shorter")])
    {
        assert_fails(world.fs.write_text(path, "x").await, code::INVALID, words);
    }
    assert_eq!(world.names(""), ["loop"]);
}

#[tokio::test]
async fn a_granted_folder_that_became_a_link_grants_nothing_more() {
    let world = World::new().await;
    world.put("../other/a.txt", "secret");
    world.link("added", "../other");
    let fs = world.scoped("", &["", "added"], &["", "added"]);
    assert_fails(fs.read_text("added/a.txt").await, code::DENIED, "outside");
    assert_fails(fs.write_text("added/b.txt", "x").await, code::DENIED, "outside");
}

#[tokio::test]
async fn a_permit_opens_one_real_path_and_only_if_that_is_askable() {
    let world = World::new().await;
    world.put("../other/a.txt", "a");
    world.put("../other/b.txt", "b");
    let claim = |kind, path| Claim::new(kind, world.shown(path)).beyond(true);
    let permits = permitting(&[
        claim(claim::Kind::Read, "../other/a.txt"),
        claim(claim::Kind::Write, "../other/new/c.txt"),
    ]);
    let fs = world.narrowed(permits.clone().grant(scope::ASKABLE, ["read", "write"]));
    assert!(fs.resolve(Resolve::new("../other/b.txt", Access::Read)).await.unwrap().outside);
    assert_eq!(fs.read_text("../other/a.txt").await.unwrap(), "a");
    fs.write_text("../other/new/c.txt", "c").await.unwrap();
    assert_eq!(fs.read_text("../other/new/c.txt").await.unwrap(), "c");
    assert_fails(fs.write_text("../other/a.txt", "x").await, code::DENIED, "outside");
    assert_fails(fs.read_text("../other/b.txt").await, code::DENIED, "outside");
    assert_fails(fs.list(List::new("../other")).await, code::DENIED, "outside");

    let sibling = format!("read{}", world.shown("../oth"));
    let fs = world.narrowed(permits.clone().grant(scope::ASKABLE, [sibling]));
    assert_fails(fs.read_text("../other/a.txt").await, code::DENIED, "outside");
    let unaskable = fs.resolve(Resolve::new("../other/a.txt", Access::Read)).await;
    assert_fails(unaskable, code::DENIED, "outside");

    // What was approved is swapped for a link before it is used.
    fs::remove_file(world.path("../other/a.txt")).unwrap();
    world.link("../other/a.txt", "b.txt");
    let fs = world.narrowed(permits.grant(scope::ASKABLE, ["read"]));
    assert_fails(fs.read_text("../other/a.txt").await, code::DENIED, "b.txt");
}

#[tokio::test]
async fn what_is_hidden_is_in_no_reply() {
    let world = World::new().await;
    for path in ["vault/a.txt", "vault/open/b.txt", "src/key.pem", "src/c.txt", "keys.pem/d.txt"] {
        world.put(path, "text");
    }
    world.link("alias", "vault");
    world.link("src/innocent.txt", "key.pem");
    let bars = Scope::default()
        .grant(scope::READABLE, [world.shown(""), world.shown("vault/open")])
        .bar(scope::HIDDEN, [world.shown("alias")])
        .bar(scope::HIDDEN_GLOBS, ["/**/*.pem"]);
    let fs = world.narrowed(bars);
    for path in ["vault/a.txt", "alias/a.txt", "src/key.pem", "src/innocent.txt", "keys.pem/d.txt"]
    {
        assert_fails(fs.read_text(path).await, code::DENIED, "hidden");
        assert_fails(fs.write_text(path, "x").await, code::DENIED, "hidden");
        assert_fails(fs.stat(Stat::new(path)).await, code::DENIED, "hidden");
        assert_fails(fs.grep(Grep::new("t").path(path)).await, code::DENIED, "hidden");
        assert_fails(fs.resolve(Resolve::new(path, Access::Read)).await, code::DENIED, "hidden");
    }
    assert_eq!(fs.glob(Glob::new("*")).await.unwrap().items, ["src/c.txt"]);
    assert_eq!(fs.grep(Grep::new("text")).await.unwrap().items.len(), 1);
    assert_eq!(fs.list(List::new("src")).await.unwrap().total, 1);
    assert_eq!(fs.glob(Glob::new("vault/open/*")).await.unwrap().items, ["vault/open/b.txt"]);

    let broken = world.narrowed(Scope::default().bar(scope::HIDDEN_GLOBS, ["/["]));
    assert_fails(broken.read_text("src/c.txt").await, code::DENIED, "bad bar");
}

#[tokio::test]
async fn what_is_protected_can_be_read_and_in_no_way_changed() {
    let world = World::new().await;
    world.put("scripts/hooks/run", "old");
    world.put("meta/config", "old");
    world.put("pointer", "old");
    world.link("meta/hooks", "../scripts/hooks");
    let paths = ["meta/hooks", "meta/config", "pointer/config", "absent"].map(|it| world.shown(it));
    let fs = world.narrowed(
        Scope::default().bar(scope::PROTECTED, paths).bar(scope::PROTECTED_GLOBS, ["/**/*.lock"]),
    );
    for path in
        ["meta/hooks/run", "scripts/hooks/new", "meta/config", "pointer", "absent/a", "a.lock"]
    {
        assert_fails(fs.write_text(path, "x").await, code::DENIED, "protected");
    }
    for path in ["meta/hooks", "meta/config", "meta", "scripts/hooks/run"] {
        assert_fails(fs.remove(Remove::new(path)).await, code::DENIED, "protected");
    }
    assert_eq!(fs.read_text("meta/hooks/run").await.unwrap(), "old");
    fs.write_text("meta/config.txt", "x").await.unwrap();
}

#[tokio::test]
async fn a_folder_swapped_for_a_link_never_leads_out() {
    swap_while_working("../other").await;
}

#[tokio::test]
async fn a_folder_swapped_for_a_link_never_leads_to_what_is_barred() {
    swap_while_working("vault").await;
}

async fn swap_while_working(forbidden: &str) {
    let mut world = World::new().await;
    world.fs = world.narrowed(Scope::default().bar(scope::HIDDEN, [world.shown("vault")]));
    world.put(&format!("{forbidden}/a.txt"), "secret");
    world.put("swap/a.txt", "mine");
    world.link("spare", forbidden);
    let (swap, spare) = (world.path("swap"), world.path("spare"));
    let is_over = Arc::new(AtomicBool::new(false));
    let swapper = std::thread::spawn({
        let is_over = is_over.clone();
        move || {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            while !is_over.load(Ordering::Relaxed)
                && renameat_with(CWD, &swap, CWD, &spare, RenameFlags::EXCHANGE).is_ok()
            {
            }
        }
    });
    for _ in 0..200 {
        assert_ne!(world.fs.read_text("swap/a.txt").await.unwrap_or_default(), "secret");
        assert_eq!(world.fs.grep(Grep::new("secret")).await.unwrap().items, []);
        let _ = world.fs.write_text("swap/new.txt", "x").await;
    }
    is_over.store(true, Ordering::Relaxed);
    swapper.join().unwrap();
    assert_eq!(fs::read_dir(world.path(forbidden)).unwrap().count(), 1);
}

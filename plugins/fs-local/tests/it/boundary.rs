//! Refusals, and races against the boundary.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, Grep, Remove};
use harness_seams::scope;

use crate::{World, assert_fails};

#[tokio::test]
async fn a_refusal_says_why() {
    let world = World::new().await;
    world.link("out", "../other");
    let bars = Scope::default().bar(scope::HIDDEN, [world.shown("vault")]);
    let fs = world.narrowed(bars.bar(scope::PROTECTED, [world.shown("hooks")]));
    let real = format!("really `{}`, which is outside", world.shown("../other/a"));
    for (path, words) in [("out/a", &*real), ("vault/a", "hidden"), ("hooks/a", "protected")] {
        assert_fails(fs.write_text(path, "x").await, code::DENIED, words);
    }
    assert_fails(fs.remove(Remove::new(".")).await, code::INVALID, "granted folder");
    let unscoped: Fs = world.bench.kernel().context().service();
    assert_fails(unscoped.read_text(&world.shown("a")).await, code::DENIED, "no folder");
    assert_fails(unscoped.read_text("a").await, code::DENIED, "workspace");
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

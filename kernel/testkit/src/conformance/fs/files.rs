//! Reading, writing, listing and removing.

use harness_sdk::futures::future::join_all;
use harness_sdk::prelude::*;
use harness_seams::fs::{
    Expect, Glob, Grep, IS_FOLDER, Kind, List, MAX_BYTES, NOT_FOLDER, Read, Remove, Stat, Survey,
    Write,
};
use harness_seams::shell::LOCAL;

use crate::conformance::scene::Scene;
use crate::conformance::{Case, assert_fails};

pub const CASES: &[Case<Scene>] = cases! {
    site: "`site` gives real paths of folders that exist; only a local provider may lack it",
    ranges: "`read` gives the bytes asked for, with the size and version of the whole file",
    bytes: "contents are bytes, and cross unchanged",
    names: "a path is text: quotes, spaces and any letter mean only themselves",
    preconditions: "`write` fails with `conflict` if its precondition does not hold",
    racing_writers: "a precondition is checked and used all or nothing",
    modes_and_hard_links: "`write` keeps the file's mode and links",
    refused_writes: "`write` is all or nothing, and refuses a read-only file, a folder and too much",
    bounded_reads: "a read gives at most `MAX_BYTES`, and only of a file",
    special_files: "no call waits on a FIFO",
    metadata: "`stat` describes what a path leads to",
    listing: "`list` gives the first entries in byte order, follows no link, and counts them all",
    removing: "`remove` takes a file, an empty folder, or a link and never its target",
};

async fn version(scene: &Scene, path: &str) -> String {
    scene.fs.read(Read::new(path).versioned(true)).await.unwrap().version
}

fn write(path: &str, text: &str, expect: Expect) -> Write {
    Write::new(path, text.to_owned(), expect)
}

async fn site(scene: Scene) {
    scene.sh("mkdir ../added; ln -s workspace ../door; : > file").await;
    let survey = |folder: &str| Survey::new().root(scene.path("../door")).folders([folder.into()]);
    let site = scene.fs.site(survey("../added")).await;
    let is_local = scene.fs.info(()).await.unwrap().world == LOCAL;
    if is_local && site.as_ref().is_err_and(|error| error.is(code::UNSUPPORTED)) {
        return;
    }
    let site = site.unwrap();
    assert_eq!((&site.root, site.data), (&scene.workspace, None));
    assert_eq!(site.folders, [scene.path("../added")]);
    assert!(site.home.iter().chain(&site.own).all(|path| path.starts_with('/')), "{:?}", site.own);
    for unfit in ["missing", "file"] {
        assert!(scene.fs.site(survey(unfit)).await.is_err(), "`{unfit}` passed for a folder");
    }
}

async fn ranges(scene: Scene) {
    let text = "0123456789".repeat(20_000);
    let written = scene.fs.write_text("new/deep/a.txt", &text).await.unwrap();
    assert_eq!(written.path, scene.path("new/deep/a.txt"));
    for (offset, limit, expected) in
        [(0, 3_u64, "012"), (199_998, 9, "89"), (u64::MAX, 9, ""), (0, 0, ""), (0, u64::MAX, &text)]
    {
        let request = Read::new("new/deep/a.txt").offset(offset).limit(limit).versioned(true);
        let chunk = scene.fs.read(request).await.unwrap();
        assert!(*chunk.bytes == *expected.as_bytes(), "wrong bytes at {offset}, limit {limit}");
        assert_eq!((chunk.size, &chunk.version), (200_000, &written.version));
    }
}

async fn bytes(scene: Scene) {
    let all = Vec::from_iter(0..=u8::MAX);
    scene.fs.write(Write::new("all", all.clone(), Expect::Absent)).await.unwrap();
    let stored = scene.sh("od -An -v -tu1 all").await;
    assert_eq!(Vec::from_iter(stored.split_whitespace().flat_map(str::parse::<u8>)), all);
    assert_eq!(*scene.fs.read_bytes("all").await.unwrap(), *all);
}

async fn names(scene: Scene) {
    let mut names =
        [" a b ", "-rf", "it's \"so\"", "$(x) `y`;&", "a\\b", "two\nlines", "naïve 漢字 🙂", "*"];
    names.sort_unstable();
    for name in names {
        let path = format!("{name}/{name}");
        assert_eq!(scene.fs.write_text(&path, name).await.unwrap().path, scene.path(&path));
        assert_eq!(scene.get(&path).await, name);
        assert_eq!(scene.fs.read_text(&path).await.unwrap(), name);
    }
    let listed = scene.fs.list(List::new(".")).await.unwrap().entries;
    assert_eq!(Vec::from_iter(listed.iter().map(|entry| &entry.name)), names);
    let paths = names.map(|name| format!("{name}/{name}"));
    assert_eq!(scene.fs.glob(Glob::new("*")).await.unwrap().items, paths);
    assert!(scene.fs.write_text("a\0b", "x").await.is_err(), "a path with a NUL was written");
}

async fn preconditions(scene: Scene) {
    scene.put(&[("a.txt", "one")]).await;
    let seen = version(&scene, "a.txt").await;
    // Neither its size nor its time shows the change.
    scene.sh("touch -r a.txt ../then; printf two > a.txt; touch -r ../then a.txt").await;
    for (path, expect) in [
        ("a.txt", Expect::Version(seen.clone())),
        ("gone/a.txt", Expect::Version(seen)),
        ("a.txt", Expect::Absent),
    ] {
        assert_fails(scene.fs.write(write(path, "x", expect)).await, code::CONFLICT);
    }
    assert_eq!([scene.get("a.txt").await, scene.names(".").await], ["two", "a.txt"]);
    let fresh = Expect::Version(version(&scene, "a.txt").await);
    scene.fs.write(write("a.txt", "three", fresh)).await.unwrap();
}

async fn racing_writers(scene: Scene) {
    scene.put(&[("old.txt", "old")]).await;
    let seen = Expect::Version(version(&scene, "old.txt").await);
    for (path, expect) in [("old.txt", seen), ("new/a.txt", Expect::Absent)] {
        let writes = (0..8).map(|n| scene.fs.write(write(path, &n.to_string(), expect.clone())));
        let outcomes = join_all(writes).await;
        let winners = (0..8).filter(|n| outcomes[*n].is_ok()).map(|n| n.to_string());
        assert_eq!(Vec::from_iter(winners), [scene.get(path).await], "one writer must win");
    }
    assert_eq!([scene.names(".").await, scene.names("new").await], ["new old.txt", "a.txt"]);
}

async fn modes_and_hard_links(scene: Scene) {
    scene.sh("echo old > run; chmod 751 run; echo middling > a; ln a b").await;
    scene.fs.write_text("run", "new").await.unwrap();
    assert_eq!(scene.sh("ls -l run | cut -c1-10").await, "-rwxr-x--x\n");
    for text in ["a good deal longer", "short", ""] {
        scene.fs.write_text("a", text).await.unwrap();
        assert_eq!(scene.get("b").await, text);
    }
}

async fn refused_writes(scene: Scene) {
    scene.sh("printf old > a.txt; chmod 444 a.txt").await;
    assert_fails(scene.fs.write_text("a.txt", "x").await, code::DENIED);
    assert_fails(scene.fs.write_text("a.txt/b", "x").await, NOT_FOLDER);
    assert_fails(scene.fs.write_text(".", "x").await, IS_FOLDER);
    let too_long = format!("new/deep/{}", "n".repeat(300));
    assert_fails(scene.fs.write_text(&too_long, "x").await, code::INVALID);
    let too_large = Write::new("b", vec![0; MAX_BYTES as usize + 1], Expect::Absent);
    assert_fails(scene.fs.write(too_large).await, code::INVALID);
    assert_eq!([scene.get("a.txt").await, scene.names(".").await], ["old", "a.txt"]);
}

async fn bounded_reads(scene: Scene) {
    scene.sh(&format!("dd if=/dev/zero of=huge bs=1 count=1 seek={MAX_BYTES}")).await;
    let chunk = scene.fs.read(Read::new("huge").limit(u64::MAX)).await.unwrap();
    assert_eq!((chunk.bytes.len() as u64, chunk.size), (MAX_BYTES, MAX_BYTES + 1));
    assert_fails(scene.fs.read_text("gone").await, code::NOT_FOUND);
    assert_fails(scene.fs.read_text(".").await, IS_FOLDER);
}

async fn special_files(scene: Scene) {
    scene.sh("mkfifo pipe .gitignore").await;
    assert!(scene.fs.read_text("pipe").await.is_err(), "a FIFO was read");
    assert!(scene.fs.write_text("pipe", "x").await.is_err(), "a FIFO was written");
    assert!(scene.fs.grep(Grep::new("x").path("pipe")).await.is_err(), "a FIFO was searched");
    assert_fails(scene.fs.list(List::new("pipe")).await, NOT_FOLDER);
    assert_eq!(scene.fs.stat(Stat::new("pipe")).await.unwrap().kind, Kind::Special);
    assert_eq!(scene.fs.grep(Grep::new("x")).await.unwrap().items, []);
}

async fn metadata(scene: Scene) {
    scene.sh("printf 123 > a; ln -s a link; ln -s nowhere dangling").await;
    let found = scene.fs.stat(Stat::new("link")).await.unwrap();
    assert_eq!((found.path, found.kind, found.size), (scene.path("a"), Kind::File, 3));
    assert_eq!(scene.fs.stat(Stat::new(".")).await.unwrap().kind, Kind::Folder);
    assert_eq!(scene.fs.stat(Stat::new("dangling")).await.unwrap().kind, Kind::Link);
    assert_fails(scene.fs.stat(Stat::new("gone")).await, code::NOT_FOUND);
}

async fn listing(scene: Scene) {
    scene.sh("printf 123 > Z; mkdir b; ln -s b c; echo '*' > .gitignore; : > z").await;
    let listing = scene.fs.list(List::new("").limit(4_usize)).await.unwrap();
    let entries =
        listing.entries.iter().map(|it| (&*it.name, it.kind, it.size, it.target.as_deref()));
    let expected = [
        (".gitignore", Kind::File, 2, None),
        ("Z", Kind::File, 3, None),
        ("b", Kind::Folder, 0, None),
        ("c", Kind::Link, 0, Some("b")),
    ];
    assert_eq!((Vec::from_iter(entries), listing.total), (expected.into(), 5));
}

async fn removing(scene: Scene) {
    scene.sh("mkdir b; touch a b/inner z; ln -s b c").await;
    assert_fails(scene.fs.remove(Remove::new("b")).await, code::INVALID);
    for (path, kind) in [("c/", Kind::Link), ("b/inner", Kind::File), ("b", Kind::Folder)] {
        assert_eq!(scene.fs.remove(Remove::new(path)).await.unwrap().kind, kind);
    }
    assert_eq!(scene.fs.remove(Remove::new("a")).await.unwrap().path, scene.path("a"));
    assert_fails(scene.fs.remove(Remove::new("a")).await, code::NOT_FOUND);
    assert_eq!(scene.names(".").await, "z");
}

//! `glob` and `grep`.

use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, Glob, Grep};

use crate::{World, assert_fails};

async fn tree(files: &[(&str, &str)]) -> World {
    let world = World::new().await;
    for (path, content) in files {
        world.put(path, content);
    }
    world
}

async fn glob(fs: &Fs, pattern: &str) -> String {
    fs.glob(Glob::new(pattern)).await.unwrap().items.join(" ")
}

async fn grep(fs: &Fs, request: Grep) -> Vec<String> {
    let files = fs.grep(request).await.unwrap().items;
    let lines = files.iter().flat_map(|file| {
        file.lines.iter().map(|line| format!("{}:{}:{}", file.path, line.number, line.text))
    });
    lines.collect()
}

#[tokio::test]
async fn patterns() {
    let world = tree(&[("a.rs", ""), ("src/b.rs", ""), ("src/x/c.rs", ""), ("src/d.md", "")]).await;
    let absolute = format!("{}/src/*.md", world.bench.workspace().display());
    for (pattern, expected) in [
        ("*.rs", "a.rs src/b.rs src/x/c.rs"),
        ("./*.rs", "a.rs"),
        ("c.rs", "src/x/c.rs"),
        ("*/*.{rs,md}", "src/b.rs src/d.md"),
        ("src/**/*.rs", "src/b.rs src/x/c.rs"),
        ("src/x/", "src/x/c.rs"),
        (&absolute, "src/d.md"),
    ] {
        assert_eq!(glob(&world.fs, pattern).await, expected, "{pattern}");
    }
    assert_fails(world.fs.glob(Glob::new("[a")).await, code::INVALID, "not a valid glob");
}

#[tokio::test]
async fn ignore_files_have_ripgreps_precedence() {
    let world = tree(&[
        ("../.gitignore", "*"),
        (".gitignore", "\u{feff}/build\r\n*.log.t\r\n[\r\n"),
        (".ignore", "!wanted.log.t"),
        (".github/ci.t", ""),
        ("build/out.t", ""),
        ("a.log.t", ""),
        ("wanted.log.t", ""),
        ("sub/.gitignore", "!keep.log.t"),
        ("sub/build/in.t", ""),
        ("sub/keep.log.t", ""),
        ("sub/other.log.t", ""),
        ("repo/.git/info/exclude", "private.t"),
        ("repo/.git/inner.t", ""),
        ("repo/own.log.t", ""),
        ("repo/private.t", ""),
        ("repo/part/private.t", ""),
    ])
    .await;
    let expected = ".github/ci.t repo/own.log.t sub/build/in.t sub/keep.log.t wanted.log.t";
    assert_eq!(glob(&world.fs, "*.t").await, expected);
    assert_eq!(glob(&world.fs, "sub/*.t").await, "sub/keep.log.t");
    assert_eq!(glob(&world.fs, "build/*").await, "build/out.t");
    assert_eq!(glob(&world.scoped("repo/part", &["repo/part"], &[]), "*").await, "");
}

#[tokio::test]
async fn grep_and_its_options() {
    let world =
        tree(&[("a.rs", "one\r\nf(x)\r\nF(x)\r\n"), ("src/b.md", "f(x)"), ("bin", "f(x)\0")]).await;
    world.put("wide", b"\xff\xfeh\0i\0\n\0");
    let call = || Grep::new("f(x)").literal(true);
    for (request, expected) in [
        (Grep::new(r"^f.*\)$"), &["a.rs:2:f(x)", "src/b.md:1:f(x)"][..]),
        (Grep::new("hi"), &["wide:1:hi"]),
        (call().ignore_case(true).path("a.rs"), &["a.rs:2:f(x)", "a.rs:3:F(x)"]),
        (call().ignore_case(true).first_only(true).glob("*.rs".to_owned()), &["a.rs:2:f(x)"]),
        (call().glob("!*.rs".to_owned()), &["src/b.md:1:f(x)"]),
        (call().path("src").glob("src/*.md".to_owned()), &["src/b.md:1:f(x)"]),
        (Grep::new("one").context(1_usize), &["a.rs:1:one", "a.rs:2:f(x)"]),
    ] {
        assert_eq!(grep(&world.fs, request).await, expected);
    }
    assert_eq!(world.fs.grep(call().path("bin")).await.unwrap().skipped, ["bin: it is binary"]);
    assert_fails(world.fs.grep(Grep::new("f(")).await, code::INVALID, "unclosed group");
    assert_fails(world.fs.grep(Grep::new("a\nb")).await, code::INVALID, "line break");
    assert_fails(world.fs.grep(call().path("gone")).await, code::NOT_FOUND, "`gone`");
}

#[tokio::test]
async fn a_long_line_is_cut_around_its_match() {
    let side = "漢".repeat(100_000);
    let world = tree(&[("a", &format!("{side}needle{side}"))]).await;
    let line = world.fs.grep(Grep::new("needle")).await.unwrap().items.remove(0).lines.remove(0);
    assert_eq!(line.text.replace('漢', ""), "needle");
    assert!(line.text.len() < 410);
    assert_eq!(line.cut_before + line.text.chars().count() + line.cut_after, 200_006);
}

#[tokio::test]
async fn a_limit_always_keeps_the_first_results() {
    let world = World::new().await;
    let mut paths: Vec<_> = (0..300).map(|n| format!("d{}/e{}/f{n}", n % 13, n % 3)).collect();
    paths.sort();
    for path in &paths {
        world.put(path, "x\nx\n");
    }
    let lines: Vec<_> = paths.iter().flat_map(|it| [1, 2].map(|n| format!("{it}:{n}:x"))).collect();
    for limit in [0, 1, 7, 100, 299, 300] {
        let found = world.fs.glob(Glob::new("*").limit(limit)).await.unwrap();
        assert_eq!((&found.items[..], found.more), (&paths[..limit], limit < 300));
        assert_eq!(grep(&world.fs, Grep::new("x").limit(limit)).await, lines[..limit]);
    }
}

#[tokio::test]
async fn a_cancelled_search_says_so() {
    let world = tree(&[("a", "x")]).await;
    let (cx, canceller) = world.bench.cx().cancellable().unwrap();
    canceller.cancel();
    assert_fails(cx.service::<Fs>().grep(Grep::new("x")).await, code::CANCELLED, "");
}

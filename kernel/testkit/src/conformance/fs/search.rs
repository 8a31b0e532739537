//! `glob` and `grep`.

use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, Glob, Grep};

use crate::conformance::scene::Scene;
use crate::conformance::{Case, assert_fails};

pub const CASES: &[Case<Scene>] = cases! {
    patterns: "`glob` takes `*`, `?`, `**`, `[a-z]` and `{a,b}`; without a `/` it matches at any depth",
    left_out: "a search leaves out `.git` and what ignore files name, and follows no link",
    grep_options: "`grep` finds lines in text files, as its options say",
    long_line: "a long line is cut around its first match, and the cuts are counted",
    limits: "a search gives its first results in the byte order of their paths",
    cancelled_search: "a cancelled call fails with `cancelled`",
};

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

async fn patterns(scene: Scene) {
    scene.put(&["a.rs", "src/b.rs", "src/x/c.rs", "src/d.md"].map(|path| (path, ""))).await;
    for (pattern, expected) in [
        ("*.rs", "a.rs src/b.rs src/x/c.rs"),
        ("./*.rs", "a.rs"),
        ("c.rs", "src/x/c.rs"),
        ("[a-b].r?", "a.rs src/b.rs"),
        ("*/*.{rs,md}", "src/b.rs src/d.md"),
        ("src/**/*.rs", "src/b.rs src/x/c.rs"),
        ("src/x/", "src/x/c.rs"),
        (&scene.path("src/*.md"), "src/d.md"),
    ] {
        assert_eq!(glob(&scene.fs, pattern).await, expected, "{pattern}");
    }
    assert_fails(scene.fs.glob(Glob::new("[a")).await, code::INVALID);
}

async fn left_out(scene: Scene) {
    scene.put(&[".git/a.t", ".github/b.t", "build/c.t", "src/d.t"].map(|path| (path, "x"))).await;
    scene.sh("echo /build > .gitignore; ln -s src link").await;
    assert_eq!(glob(&scene.fs, "*.t").await, ".github/b.t src/d.t");
    assert_eq!(grep(&scene.fs, Grep::new("x")).await, [".github/b.t:1:x", "src/d.t:1:x"]);
}

async fn grep_options(scene: Scene) {
    scene.put(&[("a.rs", "one\r\nf(x)\r\nF(x)\r\n"), ("src/b.md", "f(x)")]).await;
    scene.sh(r"printf 'f(x)\000' > bin").await;
    let call = || Grep::new("f(x)").literal(true);
    for (request, expected) in [
        (Grep::new(r"^f.*\)$"), &["a.rs:2:f(x)", "src/b.md:1:f(x)"][..]),
        (call().ignore_case(true).path("a.rs"), &["a.rs:2:f(x)", "a.rs:3:F(x)"]),
        (call().ignore_case(true).first_only(true).glob("*.rs".to_owned()), &["a.rs:2:f(x)"]),
        (call().glob("!*.rs".to_owned()), &["src/b.md:1:f(x)"]),
        (call().path("src").glob("src/*.md".to_owned()), &["src/b.md:1:f(x)"]),
        (Grep::new("one").context(1_usize), &["a.rs:1:one", "a.rs:2:f(x)"]),
    ] {
        assert_eq!(grep(&scene.fs, request).await, expected);
    }
    assert_fails(scene.fs.grep(Grep::new("f(")).await, code::INVALID);
    assert_fails(scene.fs.grep(call().path("gone")).await, code::NOT_FOUND);
}

async fn long_line(scene: Scene) {
    let side = "漢".repeat(100_000);
    scene.fs.write_text("a", format!("{side}needle{side}")).await.unwrap();
    let line = scene.fs.grep(Grep::new("needle")).await.unwrap().items.remove(0).lines.remove(0);
    assert_eq!(line.text.replace('漢', ""), "needle");
    assert!(line.text.len() < 10_000, "the line has {} bytes", line.text.len());
    assert_eq!(line.cut_before + line.text.chars().count() + line.cut_after, 200_006);
}

async fn limits(scene: Scene) {
    let mut paths = Vec::from_iter((0..300).map(|n| format!("d{}/e{}/f{n}", n % 13, n % 3)));
    paths.sort();
    scene.put(&Vec::from_iter(paths.iter().map(|path| (&**path, "x\nx\n")))).await;
    let lines = Vec::from_iter(paths.iter().flat_map(|it| [1, 2].map(|n| format!("{it}:{n}:x"))));
    for limit in [0, 1, 7, 100, 299, 300] {
        let found = scene.fs.glob(Glob::new("*").limit(limit)).await.unwrap();
        assert_eq!((&found.items[..], found.more), (&paths[..limit], limit < 300));
        assert_eq!(grep(&scene.fs, Grep::new("x").limit(limit)).await, lines[..limit]);
    }
}

async fn cancelled_search(scene: Scene) {
    scene.put(&[("a", "x")]).await;
    let (cx, canceller) = scene.cx.cancellable().unwrap();
    canceller.cancel();
    assert_fails(cx.service::<Fs>().grep(Grep::new("x")).await, code::CANCELLED);
}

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
async fn grep_reads_utf_16_and_says_what_it_cannot_do() {
    let world = tree(&[("bin", "hi\0")]).await;
    world.put("wide", b"\xff\xfeh\0i\0\n\0");
    assert_eq!(world.fs.grep(Grep::new("hi")).await.unwrap().items[0].path, "wide");
    let skipped = world.fs.grep(Grep::new("hi").path("bin")).await.unwrap().skipped;
    assert_eq!(skipped, ["bin: it is binary"]);
    assert_fails(world.fs.grep(Grep::new("f(")).await, code::INVALID, "unclosed group");
    assert_fails(world.fs.grep(Grep::new("a\nb")).await, code::INVALID, "line break");
}

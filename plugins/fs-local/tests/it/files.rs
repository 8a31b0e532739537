//! Reading, writing, listing and removing.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::net::UnixListener;

use harness_sdk::futures::future::join_all;
use harness_sdk::prelude::*;
use harness_seams::fs::{
    Expect, Grep, IS_FOLDER, Kind, List, MAX_BYTES, NOT_FOLDER, Read, Remove, Stat, Write,
};

use crate::{World, assert_fails};

async fn version(world: &World, path: &str) -> String {
    world.fs.read(Read::new(path).versioned(true)).await.unwrap().version
}

fn write(path: &str, text: &str, expect: Expect) -> Write {
    Write::new(path, text.to_owned(), expect)
}

#[tokio::test]
async fn any_range_has_the_version_of_the_whole() {
    let world = World::new().await;
    assert_eq!(world.fs.info(()).await.unwrap().world, "local");
    let text = "0123456789".repeat(20_000);
    let written = world.fs.write_text("new/deep/a.txt", &text).await.unwrap();
    for (offset, limit, expected) in
        [(0, 3_u64, "012"), (199_998, 9, "89"), (u64::MAX, 9, ""), (0, 0, ""), (0, u64::MAX, &text)]
    {
        let request = Read::new("new/deep/a.txt").offset(offset).limit(limit).versioned(true);
        let chunk = world.fs.read(request).await.unwrap();
        assert_eq!((&*chunk.bytes, chunk.size), (expected.as_bytes(), 200_000));
        assert_eq!(chunk.version, written.version);
    }
}

#[tokio::test]
async fn a_write_needs_its_precondition() {
    let world = World::new().await;
    let path = world.put("a.txt", "one");
    let (seen, time) =
        (version(&world, "a.txt").await, path.metadata().unwrap().modified().unwrap());
    world.put("a.txt", "two");
    File::open(&path).unwrap().set_modified(time).unwrap();
    let stale = |path| world.fs.write(write(path, "x", Expect::Version(seen.clone())));
    assert_fails(stale("a.txt").await, code::CONFLICT, "has changed");
    assert_fails(stale("gone/a.txt").await, code::CONFLICT, "was removed");
    assert_fails(
        world.fs.write(write("a.txt", "x", Expect::Absent)).await,
        code::CONFLICT,
        "exists",
    );
    assert_eq!((world.get("a.txt"), world.names("")), ("two".into(), vec!["a.txt".into()]));
}

#[tokio::test]
async fn of_racing_writers_one_wins() {
    let world = World::new().await;
    world.put("old.txt", "old");
    let seen = Expect::Version(version(&world, "old.txt").await);
    for (path, expect) in [("old.txt", seen), ("new/a.txt", Expect::Absent)] {
        let writes = (0..8).map(|n| world.fs.write(write(path, &n.to_string(), expect.clone())));
        let outcomes = join_all(writes).await;
        let winners: Vec<_> =
            (0..8).filter(|n| outcomes[*n].is_ok()).map(|n| n.to_string()).collect();
        assert_eq!(winners, [world.get(path)], "{outcomes:?}");
    }
    assert_eq!(world.names(""), ["new", "old.txt"]);
    assert_eq!(world.names("new"), ["a.txt"]);
}

#[tokio::test]
async fn a_write_keeps_mode_owner_and_attributes() {
    let world = World::new().await;
    for mode in [0o755, 0o600, 0o666, 0o2750] {
        let path = world.put("run.sh", "old");
        // These two take effect only for root, and on some file systems.
        let _ = chown(&path, Some(12), Some(34));
        let marked =
            rustix::fs::setxattr(&path, "user.mark", b"1", rustix::fs::XattrFlags::empty());
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        let facts = || path.metadata().map(|it| (it.mode(), it.uid(), it.gid())).unwrap();
        let (before, reader) = (facts(), File::open(&path).unwrap());
        world.fs.write_text("run.sh", "new").await.unwrap();
        assert_eq!(facts(), before);
        assert_eq!(
            rustix::fs::getxattr(&path, "user.mark", &mut [0_u8; 8]).is_ok(),
            marked.is_ok()
        );
        assert_eq!(std::io::read_to_string(reader).unwrap(), "old", "it was not atomic");
    }
}

#[tokio::test]
async fn hard_links_stay_one_file() {
    let world = World::new().await;
    fs::hard_link(world.put("a.txt", "middling"), world.path("b.txt")).unwrap();
    for text in ["a good deal longer", "short", ""] {
        world.fs.write_text("a.txt", text).await.unwrap();
        assert_eq!(world.get("b.txt"), text);
    }
}

#[tokio::test]
async fn a_refused_write_leaves_nothing_behind() {
    let world = World::new().await;
    fs::set_permissions(world.put("a.txt", "old"), Permissions::from_mode(0o444)).unwrap();
    assert_fails(world.fs.write_text("a.txt", "x").await, code::DENIED, "read-only");
    assert_fails(world.fs.write_text("a.txt/b", "x").await, NOT_FOLDER, "a.txt/b");
    assert_fails(world.fs.write_text(".", "x").await, IS_FOLDER, "folder");
    let too_long = format!("new/deep/{}", "n".repeat(300));
    assert_fails(world.fs.write_text(&too_long, "x").await, code::INVALID, "shorter");
    let too_large = Write::new("b", vec![0; MAX_BYTES as usize + 1], Expect::Absent);
    assert_fails(world.fs.write(too_large).await, code::INVALID, "32 MiB");
    assert_eq!((world.get("a.txt"), world.names("")), ("old".into(), vec!["a.txt".into()]));
}

#[tokio::test]
async fn whole_reads_refuse_what_they_cannot_give() {
    let world = World::new().await;
    world.put("latin", b"caf\xe9");
    File::create(world.path("huge")).unwrap().set_len(MAX_BYTES + 1).unwrap();
    assert_fails(world.fs.read_text("latin").await, code::INVALID, "byte 3");
    assert_fails(world.fs.read_text("huge").await, code::INVALID, "32 MiB");
    assert_fails(world.fs.read_text("gone").await, code::NOT_FOUND, "`gone`");
}

#[tokio::test]
async fn special_files_never_block() {
    let world = World::new().await;
    world.fifo("pipe");
    world.fifo(".gitignore");
    let _socket = UnixListener::bind(world.path("socket")).unwrap();
    for path in ["pipe", "socket"] {
        assert_fails(world.fs.read_text(path).await, code::FAILED, "not a regular file");
        assert_fails(world.fs.write_text(path, "x").await, code::FAILED, "not a regular file");
        assert_fails(world.fs.grep(Grep::new("x").path(path)).await, code::FAILED, "regular");
        assert_fails(world.fs.list(List::new(path)).await, NOT_FOLDER, path);
        assert_eq!(world.fs.stat(Stat::new(path)).await.unwrap().kind, Kind::Special);
    }
    assert_eq!(world.fs.grep(Grep::new("x")).await.unwrap().items, []);
}

#[tokio::test]
async fn listing_and_removing() {
    let world = World::new().await;
    world.put("b/inner", "");
    world.put("a", "123");
    world.put("z", "");
    world.link("c", "b");
    let listing = world.fs.list(List::new("").limit(3_usize)).await.unwrap();
    let entries: Vec<_> = listing
        .entries
        .iter()
        .map(|it| (&*it.name, it.kind, it.size, it.target.as_deref()))
        .collect();
    let expected =
        [("a", Kind::File, 3, None), ("b", Kind::Folder, 0, None), ("c", Kind::Link, 0, Some("b"))];
    assert_eq!((&entries[..], listing.total), (&expected[..], 4));
    assert_fails(world.fs.remove(Remove::new("b")).await, code::INVALID, "not empty");
    for path in ["c/", "b/inner", "b", "a"] {
        world.fs.remove(Remove::new(path)).await.unwrap();
    }
    assert_fails(world.fs.remove(Remove::new("a")).await, code::NOT_FOUND, "`a`");
    assert_eq!(world.names(""), ["z"]);
}

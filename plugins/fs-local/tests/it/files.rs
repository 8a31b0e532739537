//! What a write keeps, and what a read refuses.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::net::UnixListener;

use harness_sdk::prelude::*;
use harness_seams::fs::{Kind, MAX_BYTES, Stat};

use crate::{World, assert_fails};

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
async fn a_text_is_written_as_its_file_was_saved() {
    let world = World::new().await;
    let cases: [(&[u8], &str, &[u8]); 13] = [
        (b"a\n", "b\nc\n", b"b\nc\n"),
        (b"a\r\n", "b\nc\n", b"b\r\nc\r\n"),
        (b"\xef\xbb\xbfa\r\n", "b\n", b"\xef\xbb\xbfb\r\n"),
        (b"\xef\xbb\xbfa", "\u{feff}b", b"\xef\xbb\xbfb"),
        (b"\xff\xfea\0\r\0\n\0", "b\n", b"\xff\xfeb\0\r\0\n\0"),
        (b"\xfe\xff\0a\0\n", "b\r\n", b"\xfe\xff\0b\0\r\0\n"),
        (b"a\n", "b\r\nc\n", b"b\r\nc\n"),
        (b"10%\r50%\r100%\n", "b\nc\n", b"b\nc\n"),
        (b"caf\xe9", "\u{e9}\n", b"\xc3\xa9\n"),
        (b"a\nb\r\nc\r\n", "b\n", b"b\r\n"),
        (b"a\r\nb\nc\n", "b\n", b"b\n"),
        (b"caf\xe9\r\n", "b\n", b"b\r\n"),
        (b"\x01\0\x02\0", "b\n", b"b\n"),
    ];
    for (old, text, expected) in cases {
        let path = world.put("notes", old);
        world.fs.write_text("notes", text).await.unwrap();
        assert_eq!(fs::read(path).unwrap(), expected, "{old:?} {text:?}");
    }
    let path = world.put("huge", b"\xef\xbb\xbfa\r\n");
    File::options().write(true).open(&path).unwrap().set_len(MAX_BYTES + 1).unwrap();
    world.fs.write_text("huge", "b\n").await.unwrap();
    assert_eq!(fs::read(path).unwrap(), b"\xef\xbb\xbfb\r\n");
}

#[tokio::test]
async fn whole_reads_refuse_what_they_cannot_give() {
    let world = World::new().await;
    world.put("latin", b"caf\xe9");
    File::create(world.path("huge")).unwrap().set_len(MAX_BYTES + 1).unwrap();
    assert_fails(world.fs.read_text("latin").await, code::INVALID, "neither UTF-8 nor UTF-16");
    assert_fails(world.fs.read_text("huge").await, code::INVALID, "32 MiB");
    assert_fails(world.fs.read_text("gone").await, code::NOT_FOUND, "`gone`");
}

#[tokio::test]
async fn a_socket_is_no_file() {
    let world = World::new().await;
    let _socket = UnixListener::bind(world.path("socket")).unwrap();
    assert_fails(world.fs.read_text("socket").await, code::FAILED, "not a regular file");
    assert_fails(world.fs.write_text("socket", "x").await, code::FAILED, "not a regular file");
    assert_eq!(world.fs.stat(Stat::new("socket")).await.unwrap().kind, Kind::Special);
}

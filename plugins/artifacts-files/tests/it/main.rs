//! Stores and reads real files through the `artifacts` seam.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use futures::stream;
use harness_sdk::prelude::*;
use harness_seams::artifacts::{Artifacts, Read, Store, Stored};
use harness_seams::scope::SESSION;
use harness_testkit::Bench;

async fn boot() -> Bench {
    let config = json!({"max_bytes": 10});
    Bench::rig().plugin(&harness_artifacts_files::PLUGIN, config).start().await.unwrap()
}

async fn store(cx: &Context, name: &str, pieces: &[&'static str]) -> Result<Stored> {
    let blobs: Vec<_> = pieces.iter().map(|piece| Ok(Blob::new(*piece))).collect();
    cx.service::<Artifacts>().store(Store::new(name, cx.stream(stream::iter(blobs)))).await
}

async fn read(cx: &Context, read: Read) -> Result<String> {
    Ok(String::from_utf8(cx.service::<Artifacts>().read(read).await?.bytes.to_vec())?)
}

fn in_session(bench: &Bench, id: &str) -> Context {
    bench.cx().narrow(&Scope::default().label(SESSION, id)).unwrap()
}

#[tokio::test]
async fn what_is_stored_is_private_and_can_be_read_in_parts() {
    let bench = boot().await;
    let stored = store(bench.cx(), "../ba sh", &["01234", "56789"]).await.unwrap();
    let number = stored.location.rsplit('-').next().unwrap();
    let path = bench.home().join(format!("artifacts/test/bash-{number}"));
    assert_eq!(stored, Stored::new(path.to_string_lossy(), 10_u64));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(path.ancestors().take(3).map(mode).collect::<Vec<_>>(), [0o600, 0o700, 0o700]);

    for (offset, limit, expected) in [(2, 3, "234"), (8, u64::MAX, "89"), (u64::MAX, 1, "")] {
        let part = Read::new(&stored.location, limit).offset(offset);
        assert_eq!(read(bench.cx(), part).await.unwrap(), expected);
    }
    assert_ne!(store(bench.cx(), "bash", &[]).await.unwrap().location, stored.location);
}

#[tokio::test]
async fn the_cap_ends_an_endless_stream() {
    let bench = boot().await;
    let endless = bench.cx().stream(stream::repeat(Ok(Blob::new("abc"))));
    let stored = bench.cx().service::<Artifacts>().store(Store::new("", endless)).await.unwrap();
    assert_eq!((stored.size, stored.capped), (10, true));
    assert_eq!(fs::read_to_string(stored.location).unwrap(), "abcabcabca");
}

#[tokio::test]
async fn a_failed_store_leaves_no_file() {
    let bench = boot().await;
    let broken = bench.cx().stream(stream::iter([Ok(Blob::new("a")), Err(Error::failed("broke"))]));
    bench.cx().service::<Artifacts>().store(Store::new("bash", broken)).await.unwrap_err();
    assert_eq!(fs::read_dir(bench.home().join("artifacts/test")).unwrap().count(), 0);
}

#[tokio::test]
async fn only_the_sessions_own_files_are_served() {
    let bench = boot().await;
    let theirs = store(&in_session(&bench, "other"), "bash", &["secret"]).await.unwrap().location;
    store(bench.cx(), "bash", &[]).await.unwrap();
    let ours = bench.home().join("artifacts/test");
    symlink(&theirs, ours.join("link")).unwrap();
    fs::create_dir(ours.join("folder")).unwrap();
    for name in [theirs.as_str(), "../other/bash-1.txt", "link", "folder", "..", "", "missing"] {
        let request = Read::new(ours.join(name).to_string_lossy(), 9_u64);
        assert!(read(bench.cx(), request).await.unwrap_err().is(code::NOT_FOUND), "{name}");
    }
    for id in ["", ".", "..", "a/b", "/a", "test/"] {
        assert!(store(&in_session(&bench, id), "", &[]).await.unwrap_err().is(code::INVALID));
    }
    let unscoped = bench.kernel().context();
    assert!(read(unscoped, Read::new(theirs, 9_u64)).await.unwrap_err().is(code::DENIED));
}

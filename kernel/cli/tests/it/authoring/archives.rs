//! `pack`, and the archives that `add` takes and refuses.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tar::EntryType;

use super::{CODING, greeting, listing, plugins, plugins_command, process_plugin, running_mark};
use crate::support::{CommandExt, Project, assert_has};

#[test]
fn a_colleague_adds_an_archive_with_no_compiler() {
    let (author, colleague) = (Project::linked(), Project::new());
    plugins(&author, &["new", "packed"]).expect(0);
    let packed = plugins(&author, &["pack", "packed", "--quick"]).expect(0).stdout;
    let mut words: Vec<&str> = packed.lines().last().unwrap().split_whitespace().skip(2).collect();
    colleague.write(words[1], author.read(words[1]));
    let added = plugins_command(&colleague, &words).env("PATH", "").ran().expect(0);
    assert_has(&added.stdout, &[&words[3][..12]]);
    assert_eq!(greeting(&colleague), "Hello, Ada!");

    colleague.write(words[1], "another");
    plugins(&colleague, &["update"]).expect(1).says(&["SHA-256", words[3]]);
    words[3] = "abc";
    plugins(&colleague, &words).expect(2).says(&["64 hexadecimal"]);
}

#[test]
fn an_added_process_plugin_is_packed_without_its_hidden_files() {
    let (author, colleague) = (Project::linked(), Project::linked());
    process_plugin(&author, "probe", "one");
    author.write("probe/.env", "KEY=secret");
    author.write(format!("probe/{}/é.txt", "long".repeat(40)), "deep");
    plugins(&author, &["add", "probe"]).expect(0);
    plugins(&author, &["pack", "fixture-probe", "-o", "out.tar.gz"]).expect(0);
    plugins(&colleague, &["add", author.path("out.tar.gz").to_str().unwrap()]).expect(0);
    assert_eq!(running_mark(&colleague), "one");
    let files = listing(&colleague.home);
    let has = |name| files.keys().any(|file| file.ends_with(name));
    assert!(has("é.txt") && !has(".env"), "{files:?}");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut out = GzEncoder::new(Vec::new(), Compression::fast());
    out.write_all(bytes).unwrap();
    out.finish().unwrap()
}

/// By hand, since the library refuses to write some of these.
fn entry(name: &str, kind: EntryType, size: u64, content: &[u8]) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), content].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn file(name: &str, content: &[u8]) -> Vec<u8> {
    entry(name, EntryType::Regular, content.len() as u64, content)
}

#[test]
fn an_unfit_archive_is_refused_and_leaves_nothing() {
    let project = Project::linked();
    process_plugin(&project, "probe", "one");
    plugins(&project, &["pack", "probe", "-o", "good.tar.gz"]).expect(0);
    let good = project.read("good.tar.gz");
    let mut first = String::new();
    let mut archive = tar::Archive::new(GzDecoder::new(&*good));
    archive.entries().unwrap().next().unwrap().unwrap().read_to_string(&mut first).unwrap();
    let with = |key: &str, value: Value, rest: Vec<u8>| {
        let mut index: Value = serde_json::from_str(&first).unwrap();
        index[key] = value;
        gzip(&[file("plugin.json", index.to_string().as_bytes()), rest].concat())
    };
    let listing_one = |name: &str, rest| with("files", json!({name: "00"}), rest);
    let library = json!({"file": "x.so", "target": "m68k-unknown-linux-gnu", "abi": "1.0.0"});
    let mut flipped = good.clone();
    flipped[good.len() - 6] ^= 1;
    let long_name = entry("././@LongLink", EntryType::GNULongName, 1 << 30, &[b'a'; 1 << 17]);
    let cases = [
        (good[..good.len() / 2].to_vec(), "damaged"),
        (flipped, "damaged"),
        (gzip(&file("README", b"source")), "did not make"),
        (with("format", json!(2), Vec::new()), "newer harness"),
        (with("library", library, Vec::new()), "built for m68k"),
        (listing_one("a", Vec::new()), "missing"),
        (listing_one("a", file("code/a", b"changed")), "checksum"),
        (listing_one("a", file("code/b", b"")), "not listed"),
        (listing_one("../../../a", file("code/../../../a", b"")), "leaves"),
        (listing_one("a", entry("code/a", EntryType::Symlink, 0, b"")), "not a plain file"),
        (listing_one("a", entry("code/a", EntryType::Link, 0, b"")), "not a plain file"),
        (listing_one("a", entry("code/a", EntryType::Regular, 1 << 32, b"")), "at most 512 MiB"),
        (listing_one("a", long_name), "more than its entries explain"),
    ];
    for (bytes, complaint) in cases {
        project.write("bad.tar.gz", bytes);
        plugins(&project, &["add", "bad.tar.gz"]).expect(1).says(&[complaint, "bad.tar.gz"]);
    }
    assert!(listing(&project.home.join("plugins")).is_empty() && !project.path(CODING).exists());
}

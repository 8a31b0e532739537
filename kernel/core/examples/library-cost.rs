//! Measures what each loaded copy of a library costs, since none is ever unloaded. Linux only.
//!
//! `library-cost LIBRARY [COPIES]` swaps fresh copies into one row, as rebuilding the plugin would.
//! The plugin must start with an empty config, and need no service.

use std::fs;
use std::time::Instant;

use harness_kernel::load::{Loader, Source};
use harness_kernel::{Kernel, Row, room_for_library};
use harness_sdk::protocol::Folders;
use harness_sdk::{Error, Result};

const MEASURES: [&str; 7] = [
    "resident, KiB",
    "of that not backed by a file, KiB",
    "address space, KiB",
    "mappings",
    "descriptors",
    "threads",
    "deleted copies still mapped",
];

fn measure() -> Result<[f64; 7]> {
    let status = fs::read_to_string("/proc/self/status")?;
    let field = |name: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(name));
        line.and_then(|line| line.split_whitespace().next()?.parse().ok()).unwrap_or(f64::NAN)
    };
    let maps = fs::read_to_string("/proc/self/maps")?;
    let copies = maps.lines().filter(|line| line.contains("r-xp") && line.ends_with("(deleted)"));
    Ok([
        field("VmRSS:"),
        field("RssAnon:"),
        field("VmSize:"),
        maps.lines().count() as f64,
        fs::read_dir("/proc/self/fd")?.count() as f64,
        field("Threads:"),
        copies.count() as f64,
    ])
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut words = std::env::args().skip(1);
    let library = words.next().ok_or_else(|| Error::config("give a library's path"))?;
    let copies: u32 = words.next().map_or(Ok(100), |word| word.parse())?;
    let scratch = tempfile::tempdir()?;
    let folders = Folders::new(scratch.path(), scratch.path(), scratch.path());
    let (loader, file) = (Loader::new(&folders, None, &[]), scratch.path().join("plugin.so"));
    let kernel = Kernel::new(folders).await?;
    let swap = async || {
        room_for_library()?;
        fs::copy(&library, &file)?;
        kernel.swap(Row::of("row", loader.load(&Source::Library(file.clone()))?)).await
    };
    // The first few also pay for what all of them share.
    for _ in 0..5 {
        swap().await?;
    }
    let (before, began, mut done) = (measure()?, Instant::now(), 0);
    while done < copies {
        if let Err(error) = swap().await {
            println!("after {} copies: {error}", done + 5);
            break;
        }
        done += 1;
    }
    println!("each of {done} copies of {} KiB:", fs::metadata(&library)?.len() >> 10);
    println!(
        "{:10.1}  ms to copy, load and swap",
        began.elapsed().as_secs_f64() * 1e3 / f64::from(done)
    );
    for ((name, before), after) in MEASURES.iter().zip(before).zip(measure()?) {
        println!("{:10.1}  {name}", (after - before) / f64::from(done));
    }
    kernel.shutdown().await;
    Ok(())
}

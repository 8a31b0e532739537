//! What a remote command and a file read cost over the link, and with a fresh `ssh` each.
//!
//! `cargo bench -p harness --bench remote`. It needs OpenSSH, and starts its own server on loopback.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[path = "../tests/it/remote/sshd.rs"]
mod sshd;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use harness_sdk::prelude::*;
use harness_seams::fs::Fs;
use harness_seams::shell::{Run, Shell};
use harness_testkit::Bench;

const FILE_BYTES: usize = 10_000;

#[tokio::main]
async fn main() {
    let home = tempfile::tempdir().unwrap();
    let sshd = sshd::Sshd::start(home.path());
    println!("| Added round trip | Call | Link | Fresh `ssh` | Ratio |\n|---|---|---|---|---|");
    for added in [0, 20, 100] {
        let port =
            if added == 0 { sshd.port } else { delay(sshd.port, Duration::from_millis(added / 2)) };
        let exec = sshd.prefix(port, "user");
        let link =
            json!({ "exec": exec, "root": ".", "helper": env!("CARGO_BIN_EXE_harness-helper") });
        let rig = Bench::rig().plugin(&harness_link::PLUGIN, link);
        let rig = rig.plugin(&harness_fs_remote::PLUGIN, json!({}));
        let bench = rig.plugin(&harness_shell_remote::PLUGIN, json!({})).start().await.unwrap();
        let file = bench.workspace().join("file").display().to_string();
        std::fs::write(&file, "x".repeat(FILE_BYTES)).unwrap();

        let (fs, shell) = (bench.cx().service::<Fs>(), bench.cx().service::<Shell>());
        let run = median(41, async || {
            let events = shell.run(Run::new("echo hello")).await.unwrap().events;
            assert_eq!(events.try_collect::<Vec<_>>().await.unwrap().len(), 2);
        });
        let read = median(41, async || {
            assert_eq!(fs.read_bytes(&file).await.unwrap().len(), FILE_BYTES);
        });
        let rows =
            [("command", run.await, "echo hello"), ("read", read.await, &format!("cat {file}"))];
        for (call, linked, command) in rows {
            let mut ssh = Command::new(&exec[0]);
            ssh.args(&exec[1..]).arg(command);
            let fresh = median(7, async || assert!(ssh.output().unwrap().status.success())).await;
            let ratio = fresh / linked;
            println!("| {added} ms | {call} | {linked:.1} ms | {fresh:.0} ms | {ratio:.0} |");
        }
        bench.stop().await;
    }
}

/// In milliseconds, after one run that is not counted, which connects.
async fn median(runs: usize, mut work: impl AsyncFnMut()) -> f64 {
    work().await;
    let mut times = Vec::new();
    for _ in 0..runs {
        let began = Instant::now();
        work().await;
        times.push(began.elapsed());
    }
    times.sort();
    times[runs / 2].as_secs_f64() * 1000.0
}

/// A port that leads to `port`, with this much added each way.
fn delay(port: u16, each_way: Duration) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            // What the TCP handshake would have taken.
            std::thread::sleep(each_way * 2);
            let far = TcpStream::connect(("127.0.0.1", port)).unwrap();
            carry(near.try_clone().unwrap(), far.try_clone().unwrap(), each_way);
            carry(far, near, each_way);
        }
    });
    address.port()
}

fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    to.set_nodelay(true).unwrap();
    let (sender, under_way) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = vec![0; 64 << 10];
        while let Ok(count @ 1..) = from.read(&mut bytes) {
            let _ = sender.send((Instant::now() + delay, bytes[..count].to_vec()));
        }
    });
    std::thread::spawn(move || {
        for (due, bytes) in under_way {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}

//! What a command inherits, and when its processes end.

use std::path::Path;
use std::time::Duration;

use harness_seams::shell::Run;
use harness_testkit::Bench;

use crate::{boot, finish, run, sh, start};

/// Starts five processes that try to get away, and writes their ids to `pids`.
const RUNAWAYS: &str = r#"
    : > pids; stay='echo $$ >> pids; exec sleep 600'
    sh -c "$stay" &
    (setsid sh -c "$stay" &)
    (nohup env -i PATH="$PATH" setsid sh -c "trap '' TERM; $stay" >/dev/null 2>&1 &)
    setsid sh -c "trap '' TERM; setsid sh -c '$stay' & wait" &
    (set -m; sh -c 'echo $$ >> pids; kill -STOP $$' & wait -f) &
    until [ $(wc -l < pids) = 5 ]; do sleep 0.01; done; mv pids ready
"#;

async fn until(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting).await.unwrap();
}

async fn runaways(bench: &Bench) -> Vec<String> {
    let ready = bench.workspace().join("ready");
    until(|| ready.exists()).await;
    let pids = std::fs::read_to_string(&ready).unwrap();
    std::fs::remove_file(ready).unwrap();
    pids.lines().map(String::from).collect()
}

/// True of a zombie too.
fn exists(pid: impl AsRef<str>) -> bool {
    Path::new("/proc").join(pid.as_ref().trim()).exists()
}

#[tokio::test]
async fn a_command_starts_clean() {
    let bench = boot().await;
    let _inheritable = rustix::io::dup(std::io::stderr()).unwrap();
    assert_eq!(sh(&bench, "ls /proc/$$/fd; true").await.output, "0\n1\n2\n");

    let stat = sh(&bench, "exec cat /proc/self/stat").await.output;
    let fields: Vec<_> = stat.split(' ').collect();
    let (pid, group, session, terminal) = (fields[0], fields[4], fields[5], fields[6]);
    assert_eq!([group, session, terminal], [pid, pid, "0"]);

    let signals = sh(&bench, "exec grep -Ec '^Sig(Blk|Ign):.0+$' /proc/self/status").await;
    assert_eq!(signals.output, "2\n");
}

#[tokio::test]
async fn term_comes_before_kill() {
    let bench = boot().await;
    let (cx, canceller) = bench.cx().cancellable().unwrap();
    let command = "trap 'echo asked' TERM; : > ready; while :; do sleep 600 & wait; done";
    let events = start(&cx, Run::new(command)).await.unwrap();
    runaways(&bench).await;
    canceller.cancel();
    let ran = finish(events).await.unwrap();
    assert_eq!((ran.output.as_str(), ran.exit.signal.as_deref()), ("asked\n", Some("SIGKILL")));
}

#[tokio::test]
async fn no_process_gets_away_by_stopping_or_by_a_new_session() {
    let bench = boot().await;
    let events = start(bench.cx(), Run::new(format!("{RUNAWAYS} yes"))).await.unwrap();
    let pids = runaways(&bench).await;
    drop(events);
    until(|| !pids.iter().any(exists)).await;
}

#[tokio::test]
async fn the_background_lasts_until_the_plugin_stops() {
    let bench = boot().await;
    let ran = sh(&bench, &format!("{RUNAWAYS} echo $PPID")).await;
    assert!(ran.exit.succeeded() && ran.exit.left_running);
    let mut pids = runaways(&bench).await;
    pids.extend([ran.output, sh(&bench, "echo $PPID").await.output]);
    assert!(pids.iter().all(exists));
    bench.stop().await;
    assert!(!pids.iter().any(exists));
}

#[tokio::test]
async fn the_background_leaves_no_zombie() {
    let bench = boot().await;
    let later = "until [ -e go ]; do sleep 0.01; done; : > ready";
    let keeper = sh(&bench, &format!("({later}) & echo $PPID")).await.output;
    assert_eq!(sh(&bench, "touch go; echo next").await.output, "next\n");
    runaways(&bench).await;
    until(|| !exists(&keeper)).await;
}

#[tokio::test]
async fn a_keeper_is_reused_and_replaced_if_killed() {
    let bench = boot().await;
    let keeper = sh(&bench, "echo $PPID").await.output;
    assert_eq!(sh(&bench, "kill $PPID; echo $PPID").await.output, keeper);

    let error = run(bench.cx(), Run::new("kill -9 $PPID; exec sleep 600")).await.unwrap_err();
    assert!(error.is(harness_sdk::code::UNKNOWN_OUTCOME), "{error}");

    let idle = sh(&bench, "echo $PPID").await.output;
    let pid = rustix::process::Pid::from_raw(idle.trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    let stat = format!("/proc/{}/stat", idle.trim());
    until(|| std::fs::read_to_string(&stat).unwrap().contains(") Z ")).await;
    assert_eq!(sh(&bench, "echo again").await.output, "again\n");
    assert!(!exists(&idle));
}

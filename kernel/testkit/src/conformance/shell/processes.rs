//! When a command's processes end.

use harness_seams::shell::{Run, Stop};

use crate::conformance::Case;
use crate::conformance::scene::{Scene, finish, run, start};

pub const CASES: &[Case<Scene>] = cases! {
    cancel: "a cancel ends every process that the command started, and no other",
    timeout: "the timeout ends every process, and a command whose output is not read has to wait",
    dropped_events: "dropping the events ends every process that the command started",
    background: "what a command leaves in the background lasts, and its output is discarded",
};

/// Starts three processes that try to get away, and then lists them and itself in `pids`.
const RUNAWAYS: &str = r#"
    echo $$ > list; stay='echo $$ >> list; exec sleep 600'
    sh -c "$stay" &
    ($(command -v setsid) sh -c "$stay" &)
    (nohup env -i PATH="$PATH" sh -c "trap '' TERM; $stay" >/dev/null 2>&1 &)
    until [ $(wc -l < list) = 4 ]; do sleep 0.01; done; mv list pids
"#;
const SURVIVORS: &str = "for pid in $(cat pids); do kill -0 $pid 2>/dev/null && echo $pid; done; :";

async fn until_all_are_gone(scene: &Scene) {
    scene.until(&format!("[ -z \"$({SURVIVORS})\" ]")).await;
}

async fn cancel(scene: Scene) {
    let earlier = run(&scene.cx, Run::new("sleep 600 & echo $!")).await.unwrap().text();
    let (cx, canceller) = scene.cx.cancellable().unwrap();
    let events = start(&cx, Run::new(format!("echo so far; {RUNAWAYS} wait"))).await.unwrap();
    scene.until("[ -e pids ]").await;
    canceller.cancel();
    let ran = finish(events).await.unwrap();
    assert!(ran.text().starts_with("so far\n"), "{ran:?}");
    assert_eq!((ran.exit.stopped, ran.exit.left_running), (Some(Stop::Cancel), false));
    assert_eq!(scene.sh(SURVIVORS).await, "", "these processes outlived the exit");
    scene.sh(&format!("kill {earlier}")).await;
}

async fn timeout(scene: Scene) {
    let command = "echo $$ > pids; sleep 600 & echo $! >> pids; \
        head -c 100000000 /dev/zero; : > flooded; wait";
    let events = start(&scene.cx, Run::new(command).timeout_ms(2000)).await.unwrap();
    scene.until("[ -s pids ]").await;
    until_all_are_gone(&scene).await;
    assert_eq!(scene.names(".").await, "pids", "100 MB of output were taken with no reader");
    assert_eq!(finish(events).await.unwrap().exit.stopped, Some(Stop::Timeout));
    assert!(run(&scene.cx, Run::new("true").timeout_ms(u64::MAX)).await.unwrap().exit.succeeded());
}

async fn dropped_events(scene: Scene) {
    let events = start(&scene.cx, Run::new(format!("{RUNAWAYS} wait"))).await.unwrap();
    scene.until("[ -e pids ]").await;
    drop(events);
    until_all_are_gone(&scene).await;
}

async fn background(scene: Scene) {
    let later = "until [ -e go ]; do sleep 0.02; done; head -c 9000000 /dev/zero && : > wrote";
    let exit = run(&scene.cx, Run::new(format!("({later}) &"))).await.unwrap().exit;
    assert!(exit.succeeded() && exit.left_running, "{exit:?}");
    assert_eq!(run(&scene.cx, Run::new(": > go; echo next")).await.unwrap().text(), "next\n");
    scene.until("[ -e wrote ]").await;
}

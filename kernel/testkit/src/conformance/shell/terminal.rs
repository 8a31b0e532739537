//! Commands on a terminal of their own. A provider whose `Info.terminals` is false passes these.

use harness_sdk::futures::channel::mpsc;
use harness_sdk::futures::stream;
use harness_sdk::prelude::*;
use harness_seams::scope::{SANDBOX, Sandbox};
use harness_seams::shell::{Event, Run, Shell, Stop, Window};

use crate::conformance::Case;
use crate::conformance::scene::{Scene, finish, run, start};

pub const CASES: &[Case<Scene>] = cases! {
    terminal: "`terminal` is the command's controlling terminal, has that size, and is in the sandbox",
    terminal_keys: "`stdin` is typed on the terminal, and ^C interrupts",
    terminal_input_ends: "when `stdin` ends, a command that reads its terminal comes to the end",
    terminal_flood: "all that a command writes to its terminal arrives before its exit",
    terminal_cancel: "a cancel ends a shell with job control, though its input is unread",
};

fn on_terminal(command: &str) -> Run {
    Run::new(command).terminal(Window::new(100u16, 30u16))
}

/// With no sandbox, and with one if there is one. Nothing if there are no terminals.
async fn places(scene: &Scene) -> Vec<Context> {
    let info = scene.cx.service::<Shell>().info(()).await.unwrap();
    let is_there = |mode: &Sandbox| *mode == Sandbox::Off || info.enforces.contains(mode);
    let modes = [Sandbox::Off, Sandbox::Workspace].into_iter().filter(is_there);
    let under = |mode: Sandbox| scene.narrowed(Scope::default().grant(SANDBOX, mode.grant()));
    modes.filter(|_| info.terminals).map(under).collect()
}

async fn wait_for(events: &mut Stream<Event>, text: &str) {
    let mut shown = String::new();
    while !shown.contains(text) {
        match events.try_next().await.unwrap() {
            Some(Event::Output { bytes }) => shown += &String::from_utf8_lossy(&bytes),
            other => panic!("{other:?} came after {shown:?}, and not {text:?}"),
        }
    }
}

async fn terminal(scene: Scene) {
    let command = "test -t 0 -a -t 1 -a -t 2 -a \"$TERM\" != dumb && stty size </dev/tty >/dev/tty
        touch ../beside 2>/dev/null && rm ../beside; exit $?";
    for (index, cx) in places(&scene).await.iter().enumerate() {
        let ran = run(cx, on_terminal(command)).await.unwrap();
        assert_eq!(ran.text(), "30 100\r\n");
        assert_eq!((ran.exit.confined, ran.exit.succeeded()), (index > 0, index == 0));
        let next = run(cx, Run::new("stty size </dev/tty")).await.unwrap();
        assert!(!next.exit.succeeded(), "the next command had a terminal: {next:?}");
    }
}

async fn terminal_keys(scene: Scene) {
    for cx in places(&scene).await {
        let (keys, typed) = mpsc::unbounded::<Blob>();
        let command = "printf 'name? '; read -r name; echo \"hi $name\"; exec cat";
        let command = on_terminal(command).stdin(cx.stream(typed.map(Ok)));
        let mut events = start(&cx, command).await.unwrap();
        wait_for(&mut events, "name? ").await;
        keys.unbounded_send(Blob::new("Zoë\x7fe\r")).unwrap();
        wait_for(&mut events, "hi Zoe\r\n").await;
        keys.unbounded_send(Blob::new("echo\r")).unwrap();
        wait_for(&mut events, "echo\r\necho\r\n").await;
        keys.unbounded_send(Blob::new("\x03")).unwrap();
        let exit = finish(events).await.unwrap().exit;
        assert_eq!((exit.signal.as_deref(), exit.stopped), (Some("SIGINT"), None));
    }
}

async fn terminal_input_ends(scene: Scene) {
    for cx in places(&scene).await {
        for text in ["", "line\n", "line\npart"] {
            let keys = cx.stream(stream::iter([Ok(Blob::new(text))]));
            let ran = run(&cx, on_terminal("cat > got").stdin(keys)).await.unwrap();
            assert!(ran.exit.succeeded(), "{ran:?}");
            assert_eq!(scene.get("got").await, text);
        }
    }
}

async fn terminal_flood(scene: Scene) {
    for cx in places(&scene).await {
        let ran = run(&cx, on_terminal("head -c 500000 /dev/zero")).await.unwrap();
        assert_eq!(ran.output.len(), 500_000);
    }
}

async fn terminal_cancel(scene: Scene) {
    for cx in places(&scene).await {
        let (cx, canceller) = cx.cancellable().unwrap();
        let keys = cx.stream(stream::repeat(Blob::from(vec![b'x'; 65_536])).map(Ok));
        let command = "stty raw -echo; set -m; trap '' HUP; sleep 600 & echo up; sleep 600";
        let mut events = start(&cx, on_terminal(command).stdin(keys)).await.unwrap();
        wait_for(&mut events, "up").await;
        canceller.cancel();
        let exit = finish(events).await.unwrap().exit;
        assert_eq!((exit.stopped, exit.left_running), (Some(Stop::Cancel), false));
    }
}

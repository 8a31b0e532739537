//! What a command is given, and what comes back.

use harness_sdk::futures::future::try_join_all;
use harness_sdk::futures::stream;
use harness_sdk::prelude::*;
use harness_seams::fs::Fs;
use harness_seams::shell::{Event, Exit, Run, Shell};

use crate::conformance::Case;
use crate::conformance::scene::{Scene, finish, quoted, run, start};

pub const CASES: &[Case<Scene>] = cases! {
    info: "`info` describes the world, and providers that act on the same files agree on its name",
    output_order: "stdout and stderr come in order, or apart under `split_stderr`; then the exit",
    output_as_it_comes: "output is given while the command runs",
    raw_bytes: "a script and its output cross unchanged",
    flood: "output arrives whole",
    signal: "a signal that kills a command is given by its name",
    no_input: "a command has no terminal, and by default no input",
    input: "`stdin` is fed to the command, and closed when the stream ends or fails",
    folder_and_variables: "`folder` and `env` hold for that one command",
    bad_requests: "a command that cannot start gives an error, and does not run",
    side_by_side: "commands run at the same time, each with its own output",
};

async fn info(scene: Scene) {
    let info = scene.cx.service::<Shell>().info(()).await.unwrap();
    assert!(
        ![&info.world, &info.os, &info.arch, &info.shell].contains(&&String::new()),
        "{info:?}"
    );
    if let Ok(fs) = scene.cx.service::<Fs>().info(()).await {
        assert_eq!(fs.world, info.world);
    }
}

async fn output_order(scene: Scene) {
    let command = "echo a; echo b >&2; echo c >/dev/stdout; echo d >/dev/stderr; exit 7";
    let merged = run(&scene.cx, Run::new(command)).await.unwrap();
    assert_eq!((&*merged.text(), merged.exit), ("a\nb\nc\nd\n", Exit::new().code(7)));
    let apart = run(&scene.cx, Run::new(command).split_stderr(true)).await.unwrap();
    assert_eq!((&*apart.text(), &*apart.stderr), ("a\nc\n", &b"b\nd\n"[..]));
}

async fn output_as_it_comes(scene: Scene) {
    let command = Run::new("printf x; until [ -e go ]; do sleep 0.02; done");
    let mut events = start(&scene.cx, command).await.unwrap();
    let first = events.try_next().await.unwrap();
    assert!(matches!(&first, Some(Event::Output { bytes }) if **bytes == *b"x"), "{first:?}");
    scene.sh(": > go").await;
    assert!(finish(events).await.unwrap().exit.succeeded());
}

async fn raw_bytes(scene: Scene) {
    let text = "it's \"$x\" `y` \\ %s\n\tnaïve 漢字 🙂";
    let command = format!(r"printf '%s\000\377\r\n' {}", quoted(text));
    let ran = run(&scene.cx, Run::new(command)).await.unwrap();
    assert_eq!(ran.output, [text.as_bytes(), b"\0\xff\r\n"].concat());
}

async fn flood(scene: Scene) {
    let command = Run::new("yes 123456789 2>/dev/null | head -c 20000000; echo end");
    let text = run(&scene.cx, command).await.unwrap().text();
    assert!(text == "123456789\n".repeat(2_000_000) + "end\n", "{} bytes came", text.len());
}

async fn signal(scene: Scene) {
    let exit = run(&scene.cx, Run::new("kill -USR1 $$")).await.unwrap().exit;
    assert_eq!(exit, Exit::new().signal("SIGUSR1".to_owned()));
}

async fn no_input(scene: Scene) {
    let command = "cat; read x; echo $?; for n in 0 1 2; do [ -t $n ] && echo terminal; done";
    assert_eq!(run(&scene.cx, Run::new(command)).await.unwrap().text(), "1\n");
}

async fn input(scene: Scene) {
    let (cx, text) = (&scene.cx, "0123456789".repeat(30_000));
    let blobs = stream::repeat(Ok(Blob::from(text.clone())));
    let copied = run(cx, Run::new("cat").stdin(cx.stream(blobs.clone().take(3)))).await.unwrap();
    assert!(copied.text() == text.repeat(3), "{} bytes came", copied.output.len());
    let endless = Run::new("head -c 4").stdin(cx.stream(blobs));
    assert_eq!(run(cx, endless).await.unwrap().text(), "0123");
    let failing = stream::iter([Ok(Blob::new("so far")), Err(Error::failed("no more"))]);
    let failing = Run::new("cat").stdin(cx.stream(failing.chain(stream::pending())));
    assert_eq!(run(cx, failing).await.unwrap().text(), "so far");
}

async fn folder_and_variables(scene: Scene) {
    let (name, value) = ("a 'b' é", "1=\n'2' $3");
    scene.sh(&format!("mkdir {}", quoted(name))).await;
    let command = || Run::new(r#"printf '%s|%s' "$(pwd -P)" "${GIVEN-}"; cd /; export GIVEN=kept"#);
    for folder in [name, &scene.path(name)] {
        let given = command().folder(folder).env([("GIVEN".into(), value.into())]);
        assert_eq!(run(&scene.cx, given).await.unwrap().text(), scene.path(name) + "|" + value);
    }
    assert_eq!(run(&scene.cx, command()).await.unwrap().text(), scene.path("") + "|");
}

async fn bad_requests(scene: Scene) {
    let touch = || Run::new(format!(": > {}", quoted(&scene.path("ran"))));
    for (what, request) in [
        ("a missing folder", touch().folder("missing")),
        ("a variable named `A=B`", touch().env([("A=B".into(), String::new())])),
        ("a NUL", Run::new(": > ran\0")),
    ] {
        assert!(run(&scene.cx, request).await.is_err(), "{what} gave no error");
    }
    assert_eq!(scene.names(".").await, "");
}

async fn side_by_side(scene: Scene) {
    let meet = |n| format!(": > {n}; until set -- *; [ $# = 12 ]; do sleep 0.02; done; echo {n}");
    let all = try_join_all((0..12).map(|n| run(&scene.cx, Run::new(meet(n))))).await.unwrap();
    for (n, ran) in all.iter().enumerate() {
        assert_eq!(ran.text(), format!("{n}\n"));
    }
}

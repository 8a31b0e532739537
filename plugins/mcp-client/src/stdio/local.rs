//! Runs a server on this machine, under a keeper: so it has a session of its own with no terminal,
//! and none of its processes outlives the harness.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use futures::FutureExt;
use futures::stream::{self, BoxStream};
use harness_keeper::keepers::Keepers;
use harness_keeper::wire::{Ending, Job, Report};
use harness_mcp_contract::client::Program;
use harness_sdk::prelude::*;
use harness_seams::shell::{Event, Exit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::Process;

/// Where things are and how to reach them, in either case. A final `*` stands for any text.
const INHERITED: &str = "HOME LOGNAME PATH SHELL TERM USER TMPDIR TZ LANG LANGUAGE LC_* \
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR \
    DISPLAY WAYLAND_DISPLAY XAUTHORITY HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE \
    NPM_CONFIG_REGISTRY NPM_CONFIG_CACHE NPM_CONFIG_PREFIX NPM_CONFIG_CAFILE NPM_CONFIG_USERCONFIG \
    PIP_INDEX_URL PIP_CERT UV_INDEX_URL UV_DEFAULT_INDEX UV_CACHE_DIR UV_TOOL_DIR UV_NATIVE_TLS \
    UV_PYTHON_INSTALL_DIR DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH \
    DOCKER_TLS_VERIFY ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR NVM_DIR PYENV_ROOT VOLTA_HOME \
    CARGO_HOME RUSTUP_HOME JAVA_HOME DOTNET_ROOT";
/// What a dead process wrote may still be in the pipes.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// How long a process that has closed its output may take to exit.
const EXITING: Duration = Duration::from_secs(1);
const CHUNK: usize = 64 * 1024;

pub fn start(cx: &Context, program: &Program, input: BoxStream<'static, Blob>) -> Result<Process> {
    if !Path::new(&program.folder).is_dir() {
        return Err(Error::config("the folder to start the server in does not exist")
            .at(&program.folder)
            .remedy("make it, or correct the server's `cwd`"));
    }
    let ((their_leash, leash), (their_input, stdin)) = (io::pipe()?, io::pipe()?);
    let ((stdout, their_output), (stderr, their_errors)) = (io::pipe()?, io::pipe()?);
    let stdin = Sender::from_owned_fd(stdin.into())?;
    let (stdout, stderr) =
        (Receiver::from_owned_fd(stdout.into())?, Receiver::from_owned_fd(stderr.into())?);
    let ends =
        [their_leash.as_fd(), their_input.as_fd(), their_output.as_fd(), their_errors.as_fd()];
    let keeper = Keepers::unconfined(cx.folders().cache.clone()).assign(&job(program), ends)?;

    let (tell, report) = oneshot::channel();
    // Dropping the keeper ends what the server left behind, and reaps.
    let gone = tokio::task::spawn_blocking(move || drop((tell.send(keeper.report()), keeper)));
    let (sender, mut events) = mpsc::channel(2);
    let writing = tokio::spawn(write(input, stdin));
    let output = tokio::spawn(read(stdout, sender.clone(), |bytes| Event::Output { bytes }));
    let errors = tokio::spawn(read(stderr, sender.clone(), |bytes| Event::Stderr { bytes }));
    let command = program.command.clone();
    tokio::spawn(async move {
        let output = output.map(drop).shared();
        let last = tokio::select! {
            biased;
            report = report => ending(report.ok().flatten(), &command),
            () = output.clone().then(|()| sleep(EXITING)) => Err(Error::failed("the server closed its output")),
        };
        writing.abort();
        let _ = timeout(LAST_WORDS, futures::future::join(output, errors)).await;
        let _ = sender.send(last).await;
    });
    let events = stream::poll_fn(move |task| {
        let _held = &leash;
        events.poll_recv(task)
    });
    Ok(Process { events: events.boxed(), gone: gone.map(drop).boxed() })
}

fn job(program: &Program) -> Job {
    let mut env: BTreeMap<OsString, OsString> =
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited)).collect();
    env.extend(program.env.iter().map(|(name, value)| (name.into(), value.expose().into())));
    let is_path = program.command.contains('/');
    Job {
        program: Path::new(if is_path { &*program.folder } else { "" })
            .join(&program.command)
            .into(),
        args: program.args.iter().map(Into::into).collect(),
        folder: (&program.folder).into(),
        env: env.into_iter().collect(),
        timeout: None,
        has_input: true,
        has_terminal: false,
    }
}

fn is_inherited(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    INHERITED
        .split(' ')
        .any(|it| it.strip_suffix('*').map_or(it == name, |it| name.starts_with(it)))
}

async fn write(mut input: BoxStream<'static, Blob>, mut stdin: Sender) {
    while let Some(line) = input.next().await
        && stdin.write_all(&line).await.is_ok()
    {}
}

async fn read(mut pipe: Receiver, to: mpsc::Sender<Result<Event>>, event: fn(Blob) -> Event) {
    let mut chunk = vec![0; CHUNK];
    loop {
        let length = tokio::select! {
            length = pipe.read(&mut chunk) => length.unwrap_or(0),
            () = to.closed() => 0,
        };
        if length == 0 || to.send(Ok(event(chunk[..length].to_vec().into()))).await.is_err() {
            return;
        }
    }
}

fn ending(report: Option<Report>, command: &str) -> Result<Event> {
    let report = report.ok_or_else(|| Error::failed("the server's keeper process was killed"))?;
    if report.ending == Ending::NotStarted {
        return Err(not_started(
            command,
            &io::Error::from_raw_os_error(report.status.unwrap_or(0)),
        ));
    }
    let (mut exit, status) = (Exit::new(), report.status.map(ExitStatus::from_raw));
    exit.code = status.and_then(|status| status.code());
    exit.signal = status.and_then(|status| status.signal()).map(|it| format!("signal {it}"));
    Ok(Event::Exit(exit))
}

fn not_started(command: &str, error: &io::Error) -> Error {
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    let cause = match is_missing {
        true if command.contains('/') => {
            "there is no such file, or its interpreter is missing".into()
        }
        true => "there is no such program in PATH".into(),
        false => error.to_string(),
    };
    let remedy = match command {
        _ if !is_missing => "make it executable, or name its interpreter as the `command`",
        "npx" | "npm" | "node" => "install Node.js, or give the whole path as the `command`",
        "uvx" | "uv" => "install uv, or give the whole path as the `command`",
        _ if command.contains(' ') => "put only the program in `command`, and the rest in `args`",
        _ => "install it, or correct the server's `command`",
    };
    // The rest may be arguments, and so keys.
    let shown = command.split_once(' ').map_or(command.into(), |(first, _)| format!("{first} …"));
    let error = Error::config(format!("cannot run `{shown}`: {cause}"));
    error.remedy(remedy).details(json!({"started": false}))
}

//! A server that is a program, with one message on each line of its input and output.

mod lines;
mod local;
mod sandboxed;

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use harness_mcp_contract::client::Program;
use harness_sdk::prelude::*;
use harness_seams::shell::{Event, Exit};
use rmcp::model::ServerJsonRpcMessage;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::Unloading;
use crate::channel::{Channel, WAITING};
use crate::desk::Desk;
use crate::greeting::{self, Greeted, Offer};
use crate::message::{self, Outgoing};
use crate::session::Line;
use lines::Lines;

/// From the end of its input to SIGTERM. The harness's exit waits for this.
const GRACE: Duration = Duration::from_millis(250);
const LAST_LINES: usize = 12;
const STDERR_LINE: usize = 4096;

/// A running program.
struct Process {
    /// Dropping this signals whatever is left of it.
    events: BoxStream<'static, Result<Event>>,
    /// Resolves after that, once all of it is gone.
    gone: BoxFuture<'static, ()>,
}

pub async fn connect(
    cx: &Context,
    program: &Program,
    unloading: &watch::Sender<Option<Context>>,
) -> Result<Greeted> {
    check(program)?;
    let line = open(cx, program, unloading.subscribe()).await?;
    match greeting::either(cx, &line.0).await {
        Ok(greeting) => return Greeted::new(line, greeting),
        Err(error) if error.details["started"] == false => return Err(error.recode(code::CONFIG)),
        // Some old servers exit at, or are upset by, a first message that they don't know.
        Err(_) => drop(line),
    }
    let line = open(cx, program, unloading.subscribe()).await?;
    let greeting = greeting::initialize(cx, &line.0, Offer::Plain).await;
    Greeted::new(line, greeting.map_err(|error| error.recode(code::FAILED))?)
}

fn check(program: &Program) -> Result<()> {
    let variables = program.env.iter().flat_map(|(name, value)| [name.as_str(), value.expose()]);
    let words = [&program.command, &program.folder].into_iter().chain(&program.args);
    if words.map(String::as_str).chain(variables).any(|text| text.contains('\0')) {
        return Err(Error::config(
            "the server's command, folder or variables hold a NUL character",
        ));
    }
    match program.env.keys().find(|name| name.is_empty() || name.contains('=')) {
        Some(_) => Err(Error::config("a name in the server's `env` is empty, or holds `=`")
            .remedy("write each variable as a key with its value")),
        None => Ok(()),
    }
}

/// None for a server whose arguments end in a folder. `server-filesystem` would put roots in the
/// place of the folders that the user gave it.
fn roots(program: &Program) -> Vec<String> {
    let is_folder = |word: &str| {
        let path = Path::new(&program.folder).join(word);
        // It may be in a container, or on another machine.
        !word.is_empty() && path.is_dir() || word.starts_with(['/', '~']) && !path.is_file()
    };
    let last = program.args.last().map_or("", String::as_str);
    let has_folder = is_folder(last) || last.rsplit(' ').next().is_some_and(is_folder);
    if has_folder { Vec::new() } else { program.roots.clone() }
}

async fn open(cx: &Context, program: &Program, unloading: Unloading) -> Result<Line> {
    let desk = Desk::new(roots(program));
    let (queue, mut queued) = mpsc::channel::<Outgoing>(WAITING);
    let closing = CancellationToken::new();
    let input = stream::poll_fn(move |task| queued.poll_recv(task)).map(|message| {
        message.set_sent(true);
        Blob::from(format!("{}\n", message.json))
    });
    let input = input.take_until(closing.clone().cancelled_owned()).boxed();
    let process = match program.sandboxed {
        true => sandboxed::start(cx, program, input).await?,
        false => local::start(cx, program, input)?,
    };
    let (hear, heard) = mpsc::channel(WAITING);
    let log = program.log.clone().map(|log| (log, cx.clone()));
    let listener = Listener { desk: desk.clone(), hear, log, last_lines: VecDeque::new() };
    let finished = tokio::spawn(listener.attend(process, closing.clone())).map(drop).boxed();
    let hung_up = desk.hung_up.clone();
    let send = Box::new(move |message| {
        let (queue, closing, hung_up) = (queue.clone(), closing.clone(), hung_up.clone());
        let sending = async move {
            tokio::select! {
                biased;
                sent = queue.send(message) => match sent {
                    Ok(()) => return Ok(()),
                    // It has closed its input. The cause follows when it exits.
                    Err(_) => drop(timeout(GRACE * 4, closing.cancelled()).await),
                },
                () = closing.cancelled() => {}
                () = hung_up.cancelled() => {}
            }
            Err(Error::failed("the server takes no more input"))
        };
        sending.boxed()
    });
    Ok(Line::open(desk, Channel { send, heard, finished }, unloading))
}

struct Listener {
    desk: Arc<Desk>,
    hear: mpsc::Sender<ServerJsonRpcMessage>,
    log: Option<(Handler<String, ()>, Context)>,
    last_lines: VecDeque<String>,
}

impl Listener {
    /// Reads until either side ends, and then stops the process.
    async fn attend(mut self, mut process: Process, closing: CancellationToken) {
        let hear = self.hear.clone();
        tokio::select! {
            error = self.read(&mut process) => self.desk.end(self.with_last_lines(&error)),
            () = hear.closed() => {}
        }
        drop((self, hear));
        closing.cancel();
        let _ = timeout(GRACE, process.events.count()).await;
        process.gone.await;
    }

    /// Says why there is no more.
    async fn read(&mut self, process: &mut Process) -> Error {
        let (mut stdout, mut stderr) = (Lines::new(message::LIMIT), Lines::new(STDERR_LINE));
        let cause = loop {
            match process.events.next().await {
                Some(Ok(Event::Output { bytes })) => {
                    for line in stdout.split(&bytes) {
                        if line.len() > message::LIMIT {
                            return message::too_large();
                        }
                        self.pass_on(&line).await;
                    }
                }
                Some(Ok(Event::Stderr { bytes })) => {
                    for line in stderr.split(&bytes) {
                        self.keep(&line).await;
                    }
                }
                Some(Ok(Event::Exit(exit))) => break exited(&exit),
                Some(Ok(_)) => {}
                Some(Err(error)) => break error,
                None => break Error::failed("the server's process was lost"),
            }
        };
        self.pass_on(&stdout.rest()).await;
        self.keep(&stderr.rest()).await;
        cause
    }

    async fn pass_on(&self, line: &[u8]) {
        for message in self.desk.hear(&String::from_utf8_lossy(line), None) {
            let _ = self.hear.send(message).await;
        }
    }

    async fn keep(&mut self, line: &[u8]) {
        let line = message::excerpt(&String::from_utf8_lossy(line));
        if !line.trim().is_empty() {
            match &self.log {
                Some((log, cx)) => drop(log.call(cx, &line).await),
                None => self.desk.log(&line),
            }
            self.last_lines.drain(..(self.last_lines.len() + 1).saturating_sub(LAST_LINES));
            self.last_lines.push_back(line);
        }
    }

    fn with_last_lines(&self, error: &Error) -> Error {
        let lines: String = self.last_lines.iter().map(|line| format!("\n  | {line}")).collect();
        let whole = Error::new(&error.code, format!("{}{lines}", error.message));
        error.remedy.iter().fold(whole.details(error.details.clone()), Error::remedy)
    }
}

fn exited(exit: &Exit) -> Error {
    let fate = match (exit.code, &exit.signal) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, Some(signal)) => format!("was killed by {signal}"),
        _ => "was stopped".into(),
    };
    let error = Error::failed(format!("the server {fate}"));
    match exit.blocked.is_empty() {
        true => error,
        false => error.remedy(format!("the sandbox limited it: {}", exit.blocked.join(" "))),
    }
}

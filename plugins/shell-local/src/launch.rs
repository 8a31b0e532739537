//! Starting one command, and saying how it ended.

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use futures::channel::mpsc::UnboundedReceiver;
use futures::channel::oneshot;
use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::shell::{Event, Exit, Run, Running, Stop};
use rustix::process::Signal;

use crate::config::{Interpreter, Variables, check_variables};
use crate::keepers::Keepers;
use crate::powershell;
use crate::pump::{Outlet, Pump};
use crate::terminal::{self, Terminal};
use crate::wire::{Ending, Job, PAUSE, RESUME, Report};

/// Linux allows no longer argument.
const LONGEST_COMMAND: usize = 128 * 1024 - 2;

/// Whether a command may have more. An error says why not.
pub struct Question {
    pub claim: Claim,
    pub answer: std::sync::mpsc::Sender<Result<(), String>>,
}

/// Where one command runs.
pub trait Place: Send {
    fn keepers(&self) -> Arc<Keepers>;

    fn adjust(&self, _: &mut Variables) {}

    fn questions(&self) -> Option<UnboundedReceiver<Question>> {
        None
    }

    /// The master side of a new pseudo-terminal, if the place has its own.
    fn terminal(&self) -> Option<OwnedFd> {
        None
    }

    /// Adds what it knows of a command that has ended. It may block.
    fn conclude(&self, outcome: Result<Exit>) -> Result<Exit> {
        outcome
    }
}

impl Place for Arc<Keepers> {
    fn keepers(&self) -> Arc<Keepers> {
        self.clone()
    }
}

/// Checks a request, and says what the keeper is to run.
pub fn job(interpreter: &Interpreter, workspace: &str, run: &Run) -> Result<Job> {
    let invalid =
        |cause: &str| Error::new(code::INVALID, format!("the command was not run: {cause}"));
    let length = run.command.len();
    let limit = LONGEST_COMMAND - if interpreter.is_powershell { powershell::OVERHEAD } else { 0 };
    if length > limit {
        return Err(invalid(&format!("it has {length} bytes, and the limit is {limit}"))
            .remedy("write the script or its data to a file, and run that"));
    }
    if [workspace, &run.folder, &run.command].iter().any(|text| text.contains('\0')) {
        return Err(invalid("it, or its folder's name, holds a NUL character")
            .remedy("remove it; `printf '\\0'` prints one"));
    }
    check_variables(&run.env, code::INVALID)?;
    let folder: PathBuf = Path::new(workspace).join(&run.folder).components().collect();
    let (script, carrier) = if interpreter.is_powershell {
        let (runner, carrier) = powershell::wrap(&run.command);
        (runner, Some(carrier))
    } else {
        // A shell would take `-x` or `+x` for one of its own options.
        let space = if run.command.starts_with(['-', '+']) { " " } else { "" };
        (format!("{space}{}", run.command), None)
    };
    let args = interpreter.args.iter().cloned().chain([script]);
    let env = run.env.iter().map(|(name, value)| (name.into(), value.into())).chain(carrier);
    Ok(Job {
        program: interpreter.program.clone().into(),
        args: args.map(Into::into).collect(),
        env: [("PWD".into(), folder.clone().into())].into_iter().chain(env).collect(),
        folder: folder.into(),
        timeout: run.timeout_ms.map(Duration::from_millis),
        has_input: run.stdin.is_some() || run.terminal.is_some(),
        has_terminal: run.terminal.is_some(),
    })
}

/// What is to be fed to a command, and where.
enum Input {
    Piped(Stream<Blob>, PipeWriter),
    Typed(Stream<Blob>, OwnedFd),
}

/// Both ends of a command's input and output.
struct Ends {
    stdin: OwnedFd,
    stdout: OwnedFd,
    input: Option<Input>,
    output: Outlet,
}

impl Ends {
    fn piped(source: Option<Stream<Blob>>) -> io::Result<Self> {
        let (stdin, input) = match source {
            Some(source) => {
                io::pipe().map(|(end, sink)| (end.into(), Some(Input::Piped(source, sink))))?
            }
            None => (File::open("/dev/null")?.into(), None),
        };
        let (output, stdout) = Outlet::new(|bytes| Event::Output { bytes })?;
        Ok(Self { stdin, stdout: stdout.into(), input, output })
    }

    fn on(terminal: Terminal, source: Option<Stream<Blob>>) -> io::Result<Self> {
        let (stdin, stdout) = (terminal.theirs.try_clone()?, terminal.theirs.try_clone()?);
        let keyboard = terminal.ours.try_clone()?;
        let input = source.map(|source| Input::Typed(source, keyboard));
        Ok(Self { stdin, stdout, input, output: Outlet::screen(terminal) })
    }
}

/// Hands `job` to a keeper, and starts the thread that reads its output.
pub fn start(cx: &Context, place: Box<dyn Place>, job: Job, run: Run) -> Result<Running> {
    let (keepers, questions) = (place.keepers(), place.questions());
    let (leash_end, leash) = io::pipe()?;
    let Ends { stdin, stdout, input, output } = match run.terminal {
        Some(window) => Ends::on(Terminal::open(place.terminal(), window)?, run.stdin)?,
        None => Ends::piped(run.stdin)?,
    };
    let split = run.split_stderr.then(|| Outlet::new(|bytes| Event::Stderr { bytes }));
    let (errors, stderr) = split.transpose()?.unzip();
    let stderr = stderr.as_ref().map_or(stdout.as_fd(), AsFd::as_fd);
    let fds = [leash_end.as_fd(), stdin.as_fd(), stdout.as_fd(), stderr];
    let keeper = keepers.assign(&job, fds)?;

    let (sender, mut events) = tokio::sync::mpsc::channel(1);
    let mut pump = Pump::new([output].into_iter().chain(errors).collect(), sender.clone());
    std::thread::Builder::new().name("shell-output".into()).spawn(move || {
        let report = pump.until_report(&keeper);
        let mut still_busy = None;
        match report {
            Some(Report { busy: true, .. }) => still_busy = Some(keeper),
            // Released before the exit is told, so that the caller's next command finds it.
            Some(_) => keepers.release(keeper),
            None => drop(keeper),
        }
        let outcome = place.conclude(outcome(&job, report));
        drop(place);
        let _ = sender.blocking_send(outcome.map(Event::Exit));
        drop(sender);
        if let Some(keeper) = still_busy {
            pump.discard_until_gone(&keeper);
        }
    })?;

    let (reading, unread) = oneshot::channel::<()>();
    cx.spawn(hold(cx.clone(), leash, unread, input, questions, run.ask));
    Ok(Running::new(cx.stream(futures::stream::poll_fn(move |task| {
        let _held = &reading;
        events.poll_recv(task)
    }))))
}

/// Feeds the input and passes questions on. It lets go of the leash on a cancel, or when the events
/// are dropped.
async fn hold(
    cx: Context,
    leash: PipeWriter,
    unread: oneshot::Receiver<()>,
    input: Option<Input>,
    questions: Option<UnboundedReceiver<Question>>,
    ask: Option<Handler<Claim, ()>>,
) -> Result<()> {
    let feeding = async {
        // A command need not read its input, and the source's error is its owner's to report.
        let _ = match input {
            Some(Input::Piped(source, sink)) => feed(&cx, source, sink).await,
            Some(Input::Typed(source, keyboard)) => terminal::type_in(&cx, source, keyboard).await,
            None => Ok(()),
        };
        std::future::pending::<()>().await;
    };
    let asking = async {
        let Some(mut questions) = questions else { return };
        while let Some(Question { claim, answer }) = questions.next().await {
            let _ = (&leash).write_all(&[PAUSE]);
            let verdict = match &ask {
                Some(ask) => ask.call(&cx, &claim).await.map_err(|error| error.message.clone()),
                None => Err("there is nobody to ask".into()),
            };
            let _ = (&leash).write_all(&[RESUME]);
            let _ = answer.send(verdict);
        }
    };
    let serving = std::pin::pin!(futures::future::join(feeding, asking));
    cx.unless_cancelled(futures::future::select(unread, serving)).await.map(drop)
}

async fn feed(cx: &Context, mut source: Stream<Blob>, mut sink: PipeWriter) -> Result<()> {
    while let Some(bytes) = source.try_next().await? {
        sink = cx.blocking(move || Ok(sink.write_all(&bytes).map(|()| sink)?)).await?;
    }
    Ok(())
}

fn outcome(job: &Job, report: Option<Report>) -> Result<Exit> {
    let report = report.ok_or_else(|| {
        Error::new(code::UNKNOWN_OUTCOME, "the process that watched the command was killed")
            .remedy("check what it did, and whether any of it still runs, before repeating it")
    })?;
    let stopped = match report.ending {
        Ending::NotStarted => return Err(not_started(job, report.status.unwrap_or_default())),
        Ending::Exited => None,
        Ending::TimedOut => Some(Stop::Timeout),
        Ending::Stopped => Some(Stop::Cancel),
    };
    let status = report.status.map(ExitStatus::from_raw);
    Ok(Exit::new()
        .code(status.and_then(|status| status.code()))
        .signal(status.and_then(|status| status.signal()).map(signal_name))
        .stopped(stopped)
        .left_running(report.busy))
}

fn not_started(job: &Job, errno: i32) -> Error {
    let folder = Path::new(&job.folder);
    let cause = io::Error::from_raw_os_error(errno);
    if folder.join(".").is_dir() {
        Error::failed(format!("the command was not run: the shell can't start: {cause}"))
            .at(job.program.display())
    } else {
        let cause = format!("the command was not run: its folder can't be entered: {cause}");
        Error::new(code::NOT_FOUND, cause).at(folder.display()).remedy("create it, or use another")
    }
}

fn signal_name(number: i32) -> String {
    macro_rules! named {
        ($($constant:ident $name:literal)*) => { [$((Signal::$constant, $name)),*] };
    }
    let names = named!(
        HUP "HUP" INT "INT" QUIT "QUIT" ILL "ILL" TRAP "TRAP" ABORT "ABRT" BUS "BUS" FPE "FPE"
        KILL "KILL" USR1 "USR1" SEGV "SEGV" USR2 "USR2" PIPE "PIPE" ALARM "ALRM" TERM "TERM"
        XCPU "XCPU" XFSZ "XFSZ" SYS "SYS"
    );
    let known = names.into_iter().find(|(signal, _)| signal.as_raw() == number);
    known.map_or_else(|| number.to_string(), |(_, name)| format!("SIG{name}"))
}

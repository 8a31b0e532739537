//! Starting a job.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures::channel::mpsc;
use futures::future::{Either, select};
use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::session::Session;
use harness_seams::session::events::Notice;
use harness_seams::shell::{Event, Run, Shell};
use harness_seams::tools::{Call, Output, ToolUse, Tools};
use parking_lot::Mutex;

use super::job::{Job, State};
use super::unread::Unread;
use super::wait::Wait;
use super::{JobStarted, Jobs, Owner, last_id, list, screen, tool};
use crate::{Bash, hosts, report};

/// Long enough to catch a command that fails at once.
const FIRST_OUTPUT: Duration = Duration::from_millis(500);
const FIRST_PROMPT: Duration = Duration::from_secs(10);
/// It may have to connect to another machine first.
const STARTING: Duration = Duration::from_secs(120);
/// Pieces of input that wait for a job to read them.
const TYPE_AHEAD: usize = 16;

pub async fn start(
    call: &Call<Bash>,
    mut run: Run,
    has_terminal: bool,
    mut notes: Vec<String>,
) -> Result<Output> {
    let Bash { config, jobs } = call.config();
    let running = jobs.running(call);
    if running.len() >= config.max_jobs() {
        let cause = format!("Nothing ran: {} jobs are running, which is the most.", running.len());
        return Err(Error::failed(cause).remedy(format!("Stop one first.\n{}", list(&running))));
    }
    if has_terminal && !call.service::<Shell>().info(()).await?.terminals {
        return Err(Error::new(code::UNSUPPORTED, "Nothing ran: this shell has no terminals.")
            .remedy("Leave `terminal` out, and give the command its input through a pipe."));
    }
    let claimed = call.tool_use().claims.iter().find(|claim| claim.kind == Kind::Command);
    let claim = claimed.cloned().unwrap_or_else(|| Claim::new(Kind::Command, &run.command));
    let id = last_id(call).await?.saturating_add(1);
    let seq = call.service::<Session>().log(&JobStarted { id, call: call.id().into() }).await?;

    let home = jobs.cx.narrow(&call.scope())?;
    let (cx, canceller) = home.cancellable()?;
    let mut state = State { unread: Unread::new(has_terminal), ..State::default() };
    if has_terminal {
        let (keyboard, keys) = mpsc::channel(TYPE_AHEAD);
        state.keyboard = Some(keyboard);
        run = run.terminal(screen::window()).stdin(cx.stream(keys.map(Ok)));
    }
    let (began, state) = (Instant::now(), Mutex::new(state));
    let (recent, has_ended, readers) = Default::default();
    let job = Arc::new(Job { id, claim, cx, canceller, began, recent, state, has_ended, readers });
    let events = launch(call, &job, run).await.inspect_err(|_| job.canceller.cancel())?;
    let _reading = job.readers.subscribe();
    jobs.add(&home, job.clone(), seq)?;
    home.spawn(job.clone().follow(home.clone(), events));

    Wait::new(if has_terminal { FIRST_PROMPT } else { FIRST_OUTPUT }).answer().on(call, &job).await;
    if job.is_running() {
        notes.push(tool::manual(config, id, has_terminal));
    }
    tool::read(call, &job, notes).await
}

async fn launch(call: &Call<Bash>, job: &Arc<Job>, run: Run) -> Result<Stream<Event>> {
    let (jobs, asker, origin) = (call.config().jobs.clone(), job.clone(), call.tool_use().clone());
    let ask =
        job.cx.handler(move |_, claim| ask(jobs.clone(), asker.clone(), origin.clone(), claim));
    let shell = job.cx.service::<Shell>();
    let starting = call.unless_cancelled(call.timeout(STARTING, shell.run(run.ask(ask))));
    Ok(starting.await??.map_err(report::explain)?.events)
}

/// The person is asked during a turn, until that ends. At other times only rules count.
async fn ask(jobs: Arc<Jobs>, job: Arc<Job>, origin: ToolUse, claim: Claim) -> Result<()> {
    let request = hosts::request(origin, &claim)?;
    let turn = jobs.turns.lock().get(&Owner::of(&job.cx)?).cloned();
    let verdict = match &turn {
        None => hosts::by_rule(&job.cx, request).await,
        Some(turn) => {
            let (cx, canceller) = job.cx.cancellable()?;
            let tools = cx.service::<Tools>();
            match select(pin!(tools.permit(request)), turn.cancelled()).await {
                Either::Left((verdict, _)) => verdict,
                Either::Right(((), asking)) => {
                    canceller.cancel();
                    asking.await
                }
            }
        }
    };
    if let Err(refusal) = &verdict {
        let what = format!("connection to {} was refused: {}", claim.target, refusal.message);
        job.note(format!("Sandbox: a {what}"));
        if turn.is_none() {
            let notice = Notice::new(format!("job {}: a {what}", job.id));
            let _ = job.cx.service::<Session>().notify(&notice).await;
        }
    }
    verdict
}

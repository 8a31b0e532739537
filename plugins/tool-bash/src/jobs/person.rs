//! Jobs as the person sees them: `/jobs`, and a badge.

use harness_sdk::prelude::*;
use harness_seams::questions::Choice;
use harness_seams::scope::SESSION;
use harness_seams::slash::{Openers, Opening, Reply, Slash};
use harness_seams::status::Badges;

use super::job::Stopper;
use super::{Jobs, list, stop};

const ARGUMENTS: &str = "[ID | stop ID | stop all]";

pub fn add(cx: &Context, jobs: &Arc<Jobs>) -> Result<()> {
    let command = Slash::new("jobs", "List background jobs, see one's last lines, or stop it", run);
    command.arguments(ARGUMENTS).anytime().complete(complete).add(cx, jobs)?;
    let own = jobs.clone();
    cx.contribute::<Badges>(&cx.handler(move |cx, ()| {
        std::future::ready(Ok(match own.running(&cx).len() {
            0 => String::new(),
            1 => "1 job".into(),
            count => format!("{count} jobs"),
        }))
    }))?;
    let own = jobs.clone();
    cx.contribute::<Openers>(&cx.handler(move |cx, it| leave(cx, own.clone(), it))).map(drop)
}

async fn run(cx: Context, jobs: Arc<Jobs>, rest: String) -> Result<Reply> {
    let find = async |word: &str| {
        let misuse = || Error::new(code::INVALID, format!("`{word}` is not a job's number"));
        let id = word.parse().map_err(|_| misuse().remedy(format!("write /jobs {ARGUMENTS}")))?;
        jobs.find(&cx, id).await
    };
    let chosen = match rest.split_once(' ').map(|(verb, which)| (verb, which.trim())) {
        _ if rest.is_empty() => return Ok(list(&jobs.of(&cx)).into()),
        Some(("stop", "all")) => jobs.running(&cx),
        Some(("stop", word)) => vec![find(word).await?],
        _ => {
            let job = find(&rest).await?;
            let tail = job.recent.tail();
            return Ok(format!("{}\n{tail}", list(&[job])).trim_end().into());
        }
    };
    stop(&chosen, Stopper::Person).await;
    Ok(list(&chosen).into())
}

async fn complete(cx: Context, jobs: Arc<Jobs>) -> Result<Vec<Choice>> {
    let running = jobs.running(&cx);
    let choices = ["", "stop "].into_iter().flat_map(|verb| {
        running.iter().map(move |job| Choice::new(format!("{verb}{}", job.id)).detail(job.title()))
    });
    Ok(choices.collect())
}

/// The session that the conversation leaves is about to close, so say what goes with it.
async fn leave(cx: Context, jobs: Arc<Jobs>, opening: Opening) -> Result<Reply> {
    let is_other = |previous: &String| cx.scope().labels.get(SESSION) != Some(previous);
    let Some(previous) = opening.previous.filter(is_other) else { return Ok(Reply::new()) };
    let running = jobs.running(&cx.narrow(&Scope::default().label(SESSION, previous))?);
    if running.is_empty() {
        return Ok(Reply::new());
    }
    stop(&running, Stopper::Harness).await;
    Ok(format!("The jobs of the last session end with it:\n{}", list(&running)).into())
}

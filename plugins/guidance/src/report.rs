//! Tells the person what was found, and what is wrong with it.

use std::collections::HashSet;

use harness_sdk::doctor::{Finding, Health};
use harness_sdk::prelude::*;
use harness_seams::scope::{ScopeExt, Workspace};
use harness_seams::session::Session;
use harness_seams::session::events::Notice;
use harness_seams::slash::Reply;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

/// `doctor` shows them all.
const MOST_AT_ONCE: usize = 8;
const MOST_REMEMBERED: usize = 1 << 16;

/// What a search for files came to.
#[derive(Clone, Default)]
pub struct Report {
    /// What is in use.
    pub found: Vec<String>,
    /// A line each, with place, cause and remedy.
    pub problems: Vec<String>,
}

impl Report {
    /// Notes that the file or folder at `place` is left out.
    pub fn skip(&mut self, place: &str, error: &Error) {
        let line = error.place.as_ref().map(|line| format!(", {line}")).unwrap_or_default();
        let remedy = error.remedy.as_ref().map(|remedy| format!("; {remedy}")).unwrap_or_default();
        let is_lost = [code::UNAVAILABLE, code::UNKNOWN_OUTCOME].iter().any(|code| error.is(code));
        let problem = match is_lost {
            // That says nothing of this path, and is the same for every other.
            true => "the workspace did not answer, so its instructions may be missing".into(),
            false => format!("skipped {place}{line}: {}{remedy}", error.message),
        };
        if !error.is(code::CANCELLED) && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    /// Has `doctor` show what `survey` finds in the workspace's scope.
    pub fn diagnose<R>(
        cx: &Context,
        topic: &'static str,
        survey: impl Fn(Context) -> R + Clone + Send + Sync + 'static,
    ) -> Result<()>
    where
        R: Future<Output = Self> + Send + 'static,
    {
        cx.diagnose(move |cx| {
            let survey = survey.clone();
            async move {
                // The workspace reports its own faults.
                let Ok(scope) = cx.service::<Workspace>().scope(()).await else {
                    return Ok(Vec::new());
                };
                let Self { found, problems } = survey(cx.narrow(&scope)?).await;
                let found = (!found.is_empty()).then(|| (Health::Ok, found.join("\n")));
                let all =
                    found.into_iter().chain(problems.into_iter().map(|it| (Health::Warning, it)));
                Ok(all.map(|(health, text)| Finding::new(topic, health, text)).collect())
            }
        })
    }
}

/// Says each problem once in a session.
#[derive(Default)]
pub struct Warner(Mutex<HashSet<u64>>);

impl Warner {
    /// Publishes those that are new.
    pub async fn warn(&self, cx: &Context, report: &Report) {
        for problem in self.fresh(cx, report) {
            // Without a session there is nobody to tell.
            let _ = cx.service::<Session>().notify(&Notice::new(problem)).await;
        }
    }

    /// For an opener: what was found, after `label`, and then the new problems.
    pub fn opening(&self, cx: &Context, label: &str, report: &Report) -> Reply {
        let found = some_of(report.found.clone(), |more| format!("and {more} more"));
        let found = (!found.is_empty()).then(|| format!("{label}: {}", found.join(", ")));
        Vec::from_iter(found.into_iter().chain(self.fresh(cx, report))).join("\n").into()
    }

    fn fresh(&self, cx: &Context, report: &Report) -> Vec<String> {
        if report.problems.is_empty() {
            return Vec::new();
        }
        let (scope, mut said) = (cx.scope(), self.0.lock());
        let session = scope.session().unwrap_or_default();
        if said.len() > MOST_REMEMBERED {
            said.clear();
        }
        let is_new = |it: &&String| said.insert(xxh3_64(format!("{session} {it}").as_bytes()));
        let lines = report.problems.iter().filter(is_new);
        let lines = lines.map(|line| line.replace(char::is_control, " ")).collect();
        some_of(lines, |more| format!("`harness doctor` shows {more} more such problems"))
    }
}

fn some_of(mut all: Vec<String>, rest: impl Fn(usize) -> String) -> Vec<String> {
    if all.len() > MOST_AT_ONCE {
        let more = all.drain(MOST_AT_ONCE..).count();
        all.push(rest(more));
    }
    all
}

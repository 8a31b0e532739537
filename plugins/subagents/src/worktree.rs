//! A git worktree in the agent's own folder, for a child whose changes come back as a diff.

use std::collections::BTreeMap;
use std::path::Path;

use harness_sdk::prelude::*;
use harness_seams::scope::{
    DATA, DATA_VARIABLE, HIDDEN, HIDDEN_GLOBS, HOME, PROTECTED, PROTECTED_GLOBS, ScopeExt,
    WORKSPACE, WRITABLE, literal_glob,
};
use harness_seams::shell::{Event, Run, Shell};

const FOLDER: &str = "worktrees";
const TIMEOUT_MS: u64 = 600_000;
const MAX_SHOWN_BYTES: usize = 30_000;

pub struct Worktree {
    /// In the child's scope. A cancel does not reach it, so that the changes are still saved.
    cx: Context,
    /// Below the agent's folder.
    name: String,
    place: String,
    /// The top of the user's repository.
    top: String,
}

impl Worktree {
    pub async fn make(home: &Context, child: &Context) -> Result<Self> {
        let scope = child.scope();
        let is_writable =
            |data: &&String| scope.writable().iter().any(|it| Path::new(data).starts_with(it));
        let data = scope.labels.get(DATA).filter(is_writable).ok_or_else(|| {
            Error::new(code::DENIED, "no worktree can be made, since nothing may be written here")
                .remedy("do without `worktree`")
        })?;
        let session = scope.session()?;
        let name = format!("{FOLDER}/{}", session.rsplit(['_', '-']).next().unwrap_or(session));
        let place = format!("{data}/{name}");
        let top =
            script(child, &place, include_str!("worktree/make.sh")).await.map_err(|error| {
                error
                    .context("no worktree could be made")
                    .remedy("do without `worktree`, or use a git repository")
            })?;
        Ok(Self { cx: home.narrow(&scope)?, name, place, top: top.trim_end_matches('\n').into() })
    }

    /// The change of scope that moves a child here. What is barred in the repository is barred in its copy.
    pub fn scope(&self) -> Result<Scope> {
        let (scope, data) = (self.cx.scope(), format!("{}.data", self.place));
        let workspace = moved(scope.workspace()?, &self.top, &self.place);
        let mut change = Scope::default()
            .label(WORKSPACE, workspace.unwrap_or_else(|| self.place.clone()))
            .label(DATA, &data)
            .grant(WRITABLE, [&self.place, &data]);
        let home = scope.labels.get(HOME).map_or("", String::as_str);
        for (key, is_glob) in
            [(HIDDEN, false), (PROTECTED, false), (HIDDEN_GLOBS, true), (PROTECTED_GLOBS, true)]
        {
            let (from, to) = match is_glob {
                true => (literal_glob(&self.top), literal_glob(&self.place)),
                false => (self.top.clone(), self.place.clone()),
            };
            let entries = scope.barred(key).iter().filter_map(|entry| {
                let absolute =
                    entry.strip_prefix("~/").map_or(entry.clone(), |it| format!("{home}/{it}"));
                moved(&absolute, &from, &to)
            });
            change = change.bar(key, entries);
        }
        Ok(change)
    }

    /// Removes it, and says what was changed there.
    pub async fn finish(self) -> Result<String> {
        let diff = script(&self.cx, &self.place, include_str!("worktree/finish.sh")).await;
        let diff =
            diff.map_err(|error| error.context("its changes could not be saved").at(&self.place))?;
        if diff.is_empty() {
            return Ok("[It changed nothing in its worktree.]".into());
        }
        let shown = &diff[..diff.floor_char_boundary(MAX_SHOWN_BYTES)];
        let cut = if shown.len() < diff.len() { "\n[The diff is cut here.]\n" } else { "" };
        let up = self
            .cx
            .scope()
            .workspace()?
            .strip_prefix(&self.top)
            .map_or(0, |it| it.matches('/').count());
        let at_top = if up == 0 { String::new() } else { format!(" -C {}", "../".repeat(up)) };
        Ok(format!(
            "{shown}{cut}[These changes are not in the workspace. To take them, run: \
             git{at_top} apply \"${DATA_VARIABLE}/{}.patch\" ]",
            self.name
        ))
    }
}

fn moved(path: &str, from: &str, to: &str) -> Option<String> {
    let rest = path.strip_prefix(from).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    Some(format!("{to}{rest}"))
}

/// What it prints, up to a little more than is shown.
async fn script(cx: &Context, place: &str, text: &str) -> Result<String> {
    let env = BTreeMap::from([("PLACE".into(), place.into())]);
    let run = Run::new(text).env(env).split_stderr(true).timeout_ms(TIMEOUT_MS);
    let mut events = cx.service::<Shell>().run(run).await?.events;
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    while let Some(event) = events.try_next().await? {
        match event {
            Event::Output { bytes } if output.len() <= MAX_SHOWN_BYTES => output.extend(&*bytes),
            Event::Stderr { bytes } if errors.len() <= MAX_SHOWN_BYTES => errors.extend(&*bytes),
            Event::Exit(exit) if exit.succeeded() => {
                return Ok(String::from_utf8_lossy(&output).into());
            }
            _ => {}
        }
    }
    if cx.is_cancelled() {
        return Err(Error::cancelled());
    }
    Err(Error::failed(String::from_utf8_lossy(&errors).lines().next().unwrap_or("git failed")))
}

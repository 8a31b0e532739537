//! A git worktree in the agent's own folder, for a child whose changes come back as a diff.

use std::collections::BTreeMap;
use std::path::Path;

use harness_sdk::prelude::*;
use harness_sdk::text::shortened;
use harness_seams::scope::{
    COPY, DATA, DATA_VARIABLE, HIDDEN, HIDDEN_GLOBS, HOME, PROTECTED, PROTECTED_GLOBS, ScopeExt,
    WORKSPACE, WRITABLE, copied, literal_glob, moved,
};
use harness_seams::shell::{Event, Run, Shell};

const FOLDER: &str = "worktrees";
const TIMEOUT_MS: u64 = 600_000;
const MAX_SHOWN_BYTES: usize = 30_000;
/// With room for the paths that come before a diff.
const MAX_READ_BYTES: usize = 1 << 20;
const MAX_LISTED_BYTES: usize = 1000;

pub struct Worktree {
    /// In the parent's scope. A cancel does not reach it, so that the changes are still saved.
    cx: Context,
    /// Below the agent's folder.
    name: String,
    place: String,
    /// The top of the user's repository.
    top: String,
    /// Its earlier changes no longer applied.
    has_conflict: bool,
}

impl Worktree {
    /// For the child that has this session.
    pub async fn make(home: &Context, parent: &Context, session: &str) -> Result<Self> {
        let scope = parent.scope();
        let is_writable =
            |data: &&String| scope.writable().iter().any(|it| Path::new(data).starts_with(it));
        let data = scope.labels.get(DATA).filter(is_writable).ok_or_else(|| {
            Error::new(code::DENIED, "no worktree can be made, since nothing may be written here")
                .remedy("do without `worktree`")
        })?;
        let name = format!("{FOLDER}/{}", session.rsplit(['_', '-']).next().unwrap_or(session));
        let place = format!("{data}/{name}");
        let top =
            script(parent, &place, include_str!("worktree/make.sh")).await.map_err(|error| {
                error
                    .context("no worktree could be made")
                    .remedy("do without `worktree`, or use a git repository")
            })?;
        let (state, top) = top.trim_end_matches('\n').split_once(' ').unwrap_or_default();
        Ok(Self {
            cx: home.narrow(&scope)?,
            name,
            place,
            top: top.into(),
            has_conflict: state == "conflict",
        })
    }

    /// What the child must know before it begins.
    pub fn warning(&self) -> Option<String> {
        self.has_conflict.then(|| {
            format!("[The earlier changes no longer fit the workspace, and are not in this worktree. They are in {}.earlier.patch ]", self.place)
        })
    }

    /// The change of scope that moves a child here. What is barred in the repository is barred in its copy.
    pub fn scope(&self) -> Result<Scope> {
        let (scope, data) = (self.cx.scope(), format!("{}.data", self.place));
        let workspace = moved(scope.workspace()?, &self.top, &self.place);
        let original =
            copied(&scope).and_then(|(copy, original)| moved(&self.top, &copy, &original));
        let mut change = Scope::default()
            .label(COPY, json!([self.place, original.as_ref().unwrap_or(&self.top)]).to_string())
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
    pub async fn finish(self) -> String {
        let changes = match script(&self.cx, &self.place, include_str!("worktree/finish.sh")).await
        {
            Ok(printed) => self.describe(&printed),
            Err(error) => format!(
                "[Its changes are still in {}, since no patch could be made: {error} ]",
                self.place
            ),
        };
        self.warning().map_or(changes.clone(), |warning| format!("{warning}\n{changes}"))
    }

    fn describe(&self, printed: &str) -> String {
        let (left, diff) = match printed.strip_prefix('\n') {
            Some(diff) => ("", diff),
            None => printed.split_once("\n\n").unwrap_or((printed, "")),
        };
        let note = |word: &str, fate: String| {
            let paths = Vec::from_iter(left.lines().filter_map(|line| line.strip_prefix(word)));
            let list = paths.join(", ");
            let list = shortened(&list, MAX_LISTED_BYTES);
            (!paths.is_empty())
                .then(|| format!("[Ignored, or in another repository, {fate}: {list} ]"))
        };
        let notes = [
            (!diff.is_empty()).then(|| self.offer(diff)),
            note("kept ", format!("so in no patch, but in ${DATA_VARIABLE}/{}.kept", self.name)),
            note("lost ", "and removed with the worktree".into()),
        ];
        match Vec::from_iter(notes.into_iter().flatten()).join("\n") {
            text if text.is_empty() => "[It changed nothing in its worktree.]".into(),
            text => text,
        }
    }

    fn offer(&self, diff: &str) -> String {
        let shown = &diff[..diff.floor_char_boundary(MAX_SHOWN_BYTES)];
        let cut = if shown.len() < diff.len() { "\n[The diff is cut here.]\n" } else { "" };
        let up = self
            .cx
            .label(WORKSPACE)
            .unwrap_or_default()
            .strip_prefix(&self.top)
            .map_or(0, |it| it.matches('/').count());
        let at_top = if up == 0 { String::new() } else { format!(" -C {}", "../".repeat(up)) };
        format!(
            "{shown}{cut}[These changes are not in the workspace. To take them, run: \
             git{at_top} apply \"${DATA_VARIABLE}/{}.patch\" ]",
            self.name
        )
    }
}

/// What it prints, up to more than is shown.
async fn script(cx: &Context, place: &str, text: &str) -> Result<String> {
    let env = BTreeMap::from([("PLACE".into(), place.into())]);
    let run = Run::new(text).env(env).split_stderr(true).timeout_ms(TIMEOUT_MS);
    let mut events = cx.service::<Shell>().run(run).await?.events;
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    while let Some(event) = events.try_next().await? {
        match event {
            Event::Output { bytes } if output.len() <= MAX_READ_BYTES => output.extend(&*bytes),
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

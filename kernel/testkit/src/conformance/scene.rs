//! A case's own workspace, in the world of the provider under test.

use std::process::Command;

use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, Survey};
use harness_seams::scope::{READABLE, SANDBOX, SESSION, Sandbox, ScopeExt, WORKSPACE, WRITABLE};
use harness_seams::shell::{Event, Exit, LOCAL, Run, Shell};

use super::{Case, Report, judge};

/// Runs the cases, each in an empty workspace below that of `cx`, and then removes those.
pub(super) async fn play(cx: &Context, seam: &'static str, tables: &[&[Case<Scene>]]) -> Report {
    let stage = Stage::find(cx).await;
    let report = judge(seam, tables, async |case| stage.clone()?.scene(case).await).await;
    if let Ok(stage) = stage {
        let _ = stage.sh(&format!("rm -rf {}", quoted(&stage.folder))).await;
    }
    report
}

/// Sets things up and looks at them, without the help of `fs`.
#[derive(Clone)]
struct Stage {
    cx: Context,
    folder: String,
    has_shell: bool,
}

impl Stage {
    async fn find(cx: &Context) -> Result<Self> {
        let mut cx = cx.clone();
        if cx.scope().workspace().is_err() {
            let root = cx.service::<Fs>().site(Survey::new()).await?.root;
            cx = cx.narrow(&granting(&root).grant(SANDBOX, Sandbox::Off.grant()))?;
        }
        let idle = cx.narrow(&Scope::default().grant(SANDBOX, [""; 0]))?;
        let has_shell = match idle.service::<Shell>().info(()).await {
            Ok(_) => true,
            Err(_) if cx.service::<Fs>().info(()).await.is_ok_and(|it| it.world == LOCAL) => false,
            Err(error) => return Err(error.context("the suite needs a `shell` in that world")),
        };
        // So every case has quotes, spaces and more than ASCII in its paths.
        let name = format!("it's \"a\" $uite ü漢 {:08x}", fastrand::u32(..));
        let folder = format!("{}/{name}", cx.scope().workspace()?.trim_end_matches('/'));
        Ok(Self { cx, folder, has_shell })
    }

    async fn scene(self, case: &str) -> Result<Scene> {
        let workspace = format!("{}/{case}/workspace", self.folder);
        self.sh(&format!("mkdir -p {}", quoted(&workspace))).await?;
        // Commands of one session may share a sandbox, and what is known of it.
        let stage = Self { cx: self.cx.narrow(&Scope::default().label(SESSION, case))?, ..self };
        let cx = stage.cx.narrow(&granting(&workspace))?;
        Ok(Scene { fs: cx.service(), cx, workspace, stage })
    }

    async fn sh(&self, script: &str) -> Result<String> {
        let (succeeded, output, errors) = if self.has_shell {
            let ran = run(&self.cx, Run::new(script).split_stderr(true)).await?;
            (ran.exit.succeeded(), ran.output, ran.stderr)
        } else {
            let ran = Command::new("sh").args(["-c", script]).output()?;
            (ran.status.success(), ran.stdout, ran.stderr)
        };
        if !succeeded {
            let errors = String::from_utf8_lossy(&errors);
            return Err(Error::failed(format!("`{script:.500}` failed: {errors}")));
        }
        Ok(String::from_utf8(output)?)
    }
}

fn granting(folder: &str) -> Scope {
    Scope::default().label(WORKSPACE, folder).grant(READABLE, [folder]).grant(WRITABLE, [folder])
}

pub(super) struct Scene {
    /// It may read and change the workspace, and nothing beside it.
    pub cx: Context,
    pub fs: Fs,
    pub workspace: String,
    stage: Stage,
}

impl Scene {
    /// The absolute form of a path from the workspace. It may begin with one `../`.
    pub fn path(&self, relative: &str) -> String {
        match relative.strip_prefix("../") {
            Some(beside) => format!("{}{beside}", self.workspace.trim_end_matches("workspace")),
            None => format!("{}/{relative}", self.workspace).trim_end_matches('/').into(),
        }
    }

    pub fn narrowed(&self, change: Scope) -> Context {
        self.cx.narrow(&change).unwrap()
    }

    /// A context with another workspace and other grants.
    pub fn scoped(&self, workspace: &str, readable: &[&str], writable: &[&str]) -> Context {
        let scope = Scope::default()
            .label(WORKSPACE, self.path(workspace))
            .grant(READABLE, readable.iter().map(|path| self.path(path)))
            .grant(WRITABLE, writable.iter().map(|path| self.path(path)));
        self.stage.cx.narrow(&scope).unwrap()
    }

    /// The output of a script that runs in the workspace, unconfined, and must succeed.
    pub async fn sh(&self, script: &str) -> String {
        let script = format!("set -e; cd {}; {script}", quoted(&self.workspace));
        self.stage.sh(&script).await.unwrap()
    }

    /// Makes files, and their folders.
    pub async fn put(&self, files: &[(&str, &str)]) {
        let folder = |path: &str| quoted(path.rsplit_once('/').map_or(".", |(folder, _)| folder));
        let folders = Vec::from_iter(files.iter().map(|(path, _)| folder(path))).join(" ");
        let write =
            |(path, text): &(&str, &str)| format!("printf %s {} >{}\n", quoted(text), quoted(path));
        let writes = String::from_iter(files.iter().map(write));
        self.sh(&format!("mkdir -p -- {folders}\n{writes}")).await;
    }

    pub async fn get(&self, path: &str) -> String {
        self.sh(&format!("cat <{}", quoted(path))).await
    }

    /// What a folder holds, in order and between spaces.
    pub async fn names(&self, folder: &str) -> String {
        self.sh(&format!("LC_ALL=C ls -A {}", quoted(folder))).await.trim_end().replace('\n', " ")
    }

    /// Waits until a condition in `sh` holds.
    pub async fn until(&self, condition: &str) {
        self.sh(&format!("until {condition}; do sleep 0.02; done")).await;
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[derive(Debug)]
pub(super) struct Ran {
    pub output: Vec<u8>,
    pub stderr: Vec<u8>,
    pub exit: Exit,
}

impl Ran {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.output).into()
    }
}

pub(super) async fn start(cx: &Context, run: Run) -> Result<Stream<Event>> {
    Ok(cx.service::<Shell>().run(run).await?.events)
}

pub(super) async fn finish(mut events: Stream<Event>) -> Result<Ran> {
    let (mut output, mut stderr) = (Vec::new(), Vec::new());
    while let Some(event) = events.try_next().await? {
        match event {
            Event::Output { bytes } => output.extend_from_slice(&bytes),
            Event::Stderr { bytes } => stderr.extend_from_slice(&bytes),
            Event::Exit(_) if events.next().await.is_some() => {
                return Err(Error::failed("an event followed the exit"));
            }
            Event::Exit(exit) => return Ok(Ran { output, stderr, exit }),
            _ => {}
        }
    }
    Err(Error::failed("the events ended without an exit"))
}

pub(super) async fn run(cx: &Context, run: Run) -> Result<Ran> {
    finish(start(cx, run).await?).await
}

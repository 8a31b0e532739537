//! Says where the agent works and what it may reach.

use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::prompt::{Section, Sections};
use harness_seams::scope::{self, Sandbox, ScopeExt, Workspace, WorkspaceProvider};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// Further folders that the file tools may reach. Relative ones start at the workspace.
    add_dirs: Vec<PathBuf>,
    /// How far commands are to be confined. `read-only` also stops the file tools from writing.
    sandbox: Sandbox,
}

struct Fixed(Scope);

#[async_trait]
impl WorkspaceProvider for Fixed {
    async fn scope(&self, _: Context, (): ()) -> Result<Scope> {
        Ok(self.0.clone())
    }
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let workspace = real_folder(Path::new("."))?;
    let added = config.add_dirs.iter().map(|folder| real_folder(folder));
    let roots: Vec<String> =
        [Ok(workspace.clone())].into_iter().chain(added).collect::<Result<_>>()?;
    let scope = Scope::default()
        .label(scope::WORKSPACE, workspace)
        .grant(scope::READABLE, &roots)
        .grant(scope::WRITABLE, roots.iter().filter(|_| config.sandbox != Sandbox::ReadOnly))
        .grant(scope::SANDBOX, config.sandbox.grant());
    let compute = cx.handler(async |cx: Context, _| Ok(describe(&cx.scope())));
    cx.contribute::<Sections>(&Section::new("").order(100).compute(compute))?;
    cx.provide::<Workspace>(Arc::new(Fixed(scope)))
}

fn real_folder(folder: &Path) -> Result<String> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::config(format!("cannot use the folder {}: {cause}", folder.display()))
            .remedy("check `--add-dir`, `add_dirs` and the current folder")
    };
    let real = folder.canonicalize().map_err(|error| unusable(&error))?;
    if !real.is_dir() {
        return Err(unusable(&"it is a file"));
    }
    real.into_os_string().into_string().map_err(|_| unusable(&"its path is not UTF-8"))
}

/// From the turn's own scope, which may be narrower than the configured one.
fn describe(scope: &Scope) -> String {
    let Ok(workspace) = scope.workspace() else { return String::new() };
    let mut text = format!("The workspace is {workspace}. Give paths relative to it.");
    for folder in scope.readable().iter().filter(|folder| *folder != workspace) {
        text += &format!("\nAlso within reach: {folder}");
    }
    if scope.writable().is_empty() {
        text += "\nEverything is read-only.";
    }
    text
}

plugin! {
    name: "workspace",
    config: Config,
    provides: [Workspace],
    start: start,
}

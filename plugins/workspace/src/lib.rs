//! Says where the agent works and what it may reach.

mod boundary;

use std::path::PathBuf;

use harness_sdk::doctor::{Finding, Health};
use harness_sdk::prelude::*;
use harness_seams::prompt::{Section, Sections};
use harness_seams::scope::{self, DATA_VARIABLE, Sandbox, ScopeExt, Workspace, WorkspaceProvider};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// Further folders that the agent may read and change. Relative ones start at the workspace.
    add_dirs: Vec<PathBuf>,
    /// How far commands are to be confined. `read-only` also stops the file tools from writing.
    sandbox: Sandbox,
    /// Further files and folders that neither the file tools nor a sandboxed command may read.
    #[schemars(extend("x-accumulate" = true))]
    hide: Vec<String>,
    /// Credential folders that are not to be hidden, such as `~/.aws`.
    reveal: Vec<String>,
    /// Further files and folders that neither the file tools nor a sandboxed command may change.
    #[schemars(extend("x-accumulate" = true))]
    protect: Vec<PathBuf>,
}

struct Fixed(Scope);

#[async_trait]
impl WorkspaceProvider for Fixed {
    async fn scope(&self, _: Context, (): ()) -> Result<Scope> {
        Ok(self.0.clone())
    }
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    let scope = boundary::scope(&config, cx.folders())?;
    let compute = cx.handler(async |cx: Context, _| Ok(describe(&cx.scope())));
    cx.contribute::<Sections>(&Section::new("").order(100).compute(compute))?;
    let found = report(&scope);
    cx.diagnose(move |_| std::future::ready(Ok(found.clone())))?;
    cx.provide::<Workspace>(Arc::new(Fixed(scope)))
}

/// From the turn's own scope, which may be narrower than the configured one.
fn describe(scope: &Scope) -> String {
    let Ok(workspace) = scope.workspace() else { return String::new() };
    let mut text = format!("The workspace is {workspace}. Give paths relative to it.");
    for folder in scope.readable().iter().filter(|folder| *folder != workspace) {
        text += &match scope.labels.get(scope::DATA) == Some(folder) {
            // By its name, so that the prompt is the same on every machine.
            true => format!(
                "\nKeep notes and scratch files in your own folder, ${DATA_VARIABLE}, not in /tmp."
            ),
            false => format!("\nAlso within reach: {folder}"),
        };
    }
    if scope.writable().is_empty() {
        text += "\nEverything is read-only.";
    }
    text
}

fn report(scope: &Scope) -> Vec<Finding> {
    let verb = if scope.writable().is_empty() { "read" } else { "read and change" };
    let text = format!(
        "the agent may {verb} {}\nhidden: {} places for credentials and the harness's own files\n\
         protected: {}",
        scope.readable().join(", "),
        scope.barred(scope::HIDDEN).len(),
        scope.barred(scope::PROTECTED).join(", ")
    );
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let holds_home = |root: &&String| home.as_ref().is_some_and(|home| home.starts_with(root));
    let wide = scope.writable().iter().filter(holds_home).map(|root| {
        let text = format!(
            "{root} holds your home folder, so the agent can change your shell's start-up files\n\
             work in a project's folder"
        );
        Finding::new("paths", Health::Warning, text)
    });
    [Finding::new("paths", Health::Ok, text)].into_iter().chain(wide).collect()
}

plugin! {
    name: "workspace",
    config: Config,
    provides: [Workspace],
    start: start,
}

//! `cargo xtask reference`. The generator is a crate of its own, so that no other chore waits for it.

use crate::build::{Built, Mode};
use crate::layout::{Layout, Placing};
use crate::workspace::Workspace;
use crate::{Result, process};

/// Builds the light plugins, and writes `docs/reference`.
pub fn write(workspace: &Workspace) -> Result<()> {
    let built = Built::light(workspace, Mode::Dev)?;
    let layout = Layout::open(&workspace.target.join("run"))?;
    layout.fill(&built, Placing::Link, |_| true)?;
    let mut generator = workspace.cargo("run");
    generator.args(["--quiet", "--package=harness-reference", "--"]);
    process::finish(generator.arg(&workspace.root).arg(layout.launcher()), "nothing was written")
}

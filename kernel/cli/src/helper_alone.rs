//! The helper as a small program of its own, for an install whose launcher links no plugin.

mod helper;

use std::process::ExitCode;

use harness_kernel::load::Linked;

static PLUGINS: &[Linked] =
    &[("fs-local", &harness_fs_local::PLUGIN), ("shell-local", &harness_shell_local::PLUGIN)];

fn main() -> ExitCode {
    helper::run_if_asked(PLUGINS).unwrap_or_else(|| {
        eprintln!("The harness copies this program to other machines, and runs it there.");
        ExitCode::from(2)
    })
}

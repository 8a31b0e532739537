//! The launcher, with the stock plugins linked in. It is also its own helper.

mod helper;

use harness::linked;

fn main() -> std::process::ExitCode {
    helper::run_if_asked(linked::PLUGINS).unwrap_or_else(|| harness::main(linked::PLUGINS))
}

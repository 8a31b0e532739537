//! The launcher, with the stock plugins linked in.

mod linked;

fn main() -> std::process::ExitCode {
    harness::main(linked::PLUGINS)
}

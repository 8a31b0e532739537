//! The launcher alone: every plugin is loaded from a shared library.

fn main() -> std::process::ExitCode {
    harness::main(&[])
}

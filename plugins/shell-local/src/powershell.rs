//! What PowerShell needs in order to behave as a shell for unattended commands.

use std::ffi::OsString;

use crate::config::Environment;

pub const ARGS: [&str; 4] = ["-NoLogo", "-NoProfile", "-NonInteractive", "-Command"];
pub const QUIET: [(&str, &str); 3] = [
    ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
    ("POWERSHELL_DIAGNOSTICS_OPTOUT", "1"),
    ("POWERSHELL_UPDATECHECK", "Off"),
];
/// Carries the script, so that it needs no quoting.
const SCRIPT: &str = "HARNESS_SCRIPT";
/// What the variable's name takes from the longest script.
pub const OVERHEAD: usize = SCRIPT.len();
const RUNNER: &str = include_str!("powershell.ps1");

/// The last argument, and the variable that goes with it.
pub fn wrap(script: &str) -> (String, (OsString, OsString)) {
    // PowerShell takes all of stdin for itself if the command names `$input`.
    let source = if script.to_lowercase().contains("$input") { "$input | " } else { "" };
    (RUNNER.replace("<# source #>", source), (SCRIPT.into(), script.into()))
}

/// PowerShell dies at its start if it can't make these, as in a sandbox.
pub fn make_folders(environment: &Environment) {
    let folders = [
        ("XDG_CACHE_HOME", ".cache", "powershell"),
        ("XDG_DATA_HOME", ".local/share", "powershell/Modules"),
    ];
    for (variable, usual, own) in folders {
        let at_home = environment.folders("HOME").map(|home| home.join(usual));
        if let Some(base) = environment.folders(variable).chain(at_home).next() {
            // If this fails, PowerShell says why.
            let _ = std::fs::create_dir_all(base.join(own));
        }
    }
}

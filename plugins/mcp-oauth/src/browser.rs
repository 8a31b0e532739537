//! Opens a URL in the person's browser. No shell sees it.

use std::env;
use std::path::Path;
use std::process::Stdio;

use harness_sdk::prelude::tracing;
use tokio::process::Command;
use url::Url;

/// Starts the first browser that can be started. The person has the URL in any case.
pub(crate) fn open(url: &Url) {
    let chosen = env::var("BROWSER").unwrap_or_default();
    let mut commands = commands(&chosen, url.as_str());
    // Without a display, `xdg-open` would start a text browser that nobody can see.
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|it| env::var_os(it).is_some());
    if cfg!(target_os = "macos") || has_display {
        let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
        commands.push(vec![opener.into(), url.to_string()]);
    }
    for (program, arguments) in commands.iter().filter_map(|words| words.split_first()) {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, so that Ctrl-C here does not close the person's browser.
        match command.process_group(0).spawn() {
            Ok(_) => return,
            Err(cause) => tracing::warn!("cannot start the browser `{program}`: {cause}"),
        }
    }
}

/// `BROWSER` lists commands between colons. The URL replaces a word `%s`, or else comes last.
fn commands(chosen: &str, url: &str) -> Vec<Vec<String>> {
    let command = |entry: &str| {
        let is_path = Path::new(entry).is_file();
        let mut words = if is_path { vec![entry.to_owned()] } else { shlex::split(entry)? };
        match words.get_mut(1..)?.iter_mut().find(|word| *word == "%s") {
            Some(word) => *word = url.into(),
            None => words.push(url.into()),
        }
        Some(words)
    };
    chosen.split(':').filter_map(command).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_url_is_always_one_whole_argument() {
        let url = "https://auth.example/?a=$(b)&c='d";
        let commands = super::commands("firefox -P 'My work'::open %s -n:sh -c 'see %s':'", url);
        let expected = [
            vec!["firefox", "-P", "My work", url],
            vec!["open", url, "-n"],
            vec!["sh", "-c", "see %s", url],
        ];
        assert_eq!(commands, expected);
    }
}

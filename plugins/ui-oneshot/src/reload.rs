//! Has the host take up changed config and code, and says what came of that.

use harness_sdk::Service;
use harness_sdk::host::{Change, Fate, Host, Reload};
use harness_sdk::prelude::*;
use harness_seams::shell::Shell;

use crate::terminal::{aside, tell};

#[derive(Default)]
pub struct Reloader {
    /// Unfit config fails each reload, and is worth saying once.
    refusal: Option<Error>,
}

impl Reloader {
    pub async fn reload(&mut self, cx: &Context) {
        let outcome = cx.service::<Host>().reload(Reload::new().keep([cx.row().into()])).await;
        match &outcome {
            Ok(changes) => report(changes),
            // This host does not reload.
            Err(error) if error.is(code::UNAVAILABLE) || cx.is_cancelled() => {}
            Err(error) if self.refusal.as_ref() == Some(error) => {}
            Err(error) => tell(&format!("warning: nothing was reloaded: {error}\n")),
        }
        self.refusal = outcome.err();
    }
}

fn report(changes: &[Change]) {
    let fates =
        [(Fate::Started, "started"), (Fate::Swapped, "swapped"), (Fate::Stopped, "stopped")];
    let done = fates.into_iter().filter_map(|(fate, verb)| {
        let rows = changes.iter().filter(|it| it.fate == fate).map(|it| format!("`{}`", it.row));
        let rows = Vec::from_iter(rows).join(", ");
        (!rows.is_empty()).then(|| format!("{verb} {rows}"))
    });
    let done = Vec::from_iter(done).join("; ");
    if !done.is_empty() {
        aside(&format!("reloaded: {done}"));
    }
    for Change { row, fate, error, .. } in changes {
        if let Some(error) = error {
            let state = if *fate == Fate::Lost { "is down" } else { "is as it was" };
            tell(&format!("warning: `{row}` {state}: {error}\n"));
        } else if row == Shell::NAME && matches!(fate, Fate::Swapped | Fate::Stopped) {
            aside("any command that the old shell had left running has ended");
        }
    }
}

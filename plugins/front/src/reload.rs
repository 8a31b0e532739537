//! Has the host take up changed config and code, and says what came of that.

use harness_sdk::Service;
use harness_sdk::host::{Change, Fate, Host, Reload};
use harness_sdk::prelude::*;
use harness_seams::shell::Shell;

/// Something for the person to read.
pub struct Remark {
    /// Plain text.
    pub text: String,
    /// Something went wrong.
    pub is_warning: bool,
}

/// Remembers what it has said.
#[derive(Default)]
pub struct Reloader {
    /// Unfit config fails each reload, and is worth saying once.
    refusal: Option<Error>,
    /// The last reload had something to say.
    has_spoken: bool,
}

impl Reloader {
    /// Call it while nothing is under way. The caller's own row stays.
    pub async fn reload(&mut self, cx: &Context) -> Vec<Remark> {
        let outcome = cx.service::<Host>().reload(Reload::new().keep([cx.row().into()])).await;
        let remarks = match &outcome {
            Ok(changes) => report(changes),
            // This host does not reload.
            Err(error) if error.is(code::UNAVAILABLE) || cx.is_cancelled() => Vec::new(),
            Err(error) if self.refusal.as_ref() == Some(error) => Vec::new(),
            Err(error) => vec![warning(format!("nothing was reloaded: {error}"))],
        };
        (self.refusal, self.has_spoken) = (outcome.err(), !remarks.is_empty());
        remarks
    }

    /// The same because a command asked. It always says something, unless the reload just before
    /// that command did.
    pub async fn reload_aloud(&mut self, cx: &Context) -> Vec<Remark> {
        if self.has_spoken {
            return self.reload(cx).await;
        }
        self.refusal = None;
        let remarks = self.reload(cx).await;
        if remarks.is_empty() { vec![aside("nothing to reload".into())] } else { remarks }
    }
}

fn report(changes: &[Change]) -> Vec<Remark> {
    let fates =
        [(Fate::Started, "started"), (Fate::Swapped, "swapped"), (Fate::Stopped, "stopped")];
    let done = fates.into_iter().filter_map(|(fate, verb)| {
        let rows = changes.iter().filter(|it| it.fate == fate).map(|it| format!("`{}`", it.row));
        let rows = Vec::from_iter(rows).join(", ");
        (!rows.is_empty()).then(|| format!("{verb} {rows}"))
    });
    let done = Vec::from_iter(done).join("; ");
    let mut remarks =
        Vec::from_iter((!done.is_empty()).then(|| aside(format!("reloaded: {done}"))));
    for Change { row, fate, error, .. } in changes {
        if let Some(error) = error {
            let state = if *fate == Fate::Lost { "is down" } else { "is as it was" };
            remarks.push(warning(format!("`{row}` {state}: {error}")));
        } else if row == Shell::NAME && matches!(fate, Fate::Swapped | Fate::Stopped) {
            remarks.push(aside("any command that the old shell had left running has ended".into()));
        }
    }
    remarks
}

fn aside(text: String) -> Remark {
    Remark { text, is_warning: false }
}

fn warning(text: String) -> Remark {
    Remark { text, is_warning: true }
}

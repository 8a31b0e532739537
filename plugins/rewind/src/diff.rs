//! `/diff`.

use harness_sdk::prelude::*;
use harness_seams::fs::snapshots::Compare;
use harness_seams::scope::WORLD;
use harness_seams::slash::Reply;

use crate::timeline::{Record, Timeline, by_folder};
use crate::{Config, PATCH_BYTES, fs_in, report};

pub const ARGUMENTS: &str = "[last|TURN]";

pub async fn run(cx: Context, config: Arc<Config>, words: String) -> Result<Reply> {
    if !config.checkpoints {
        let error = Error::config("no checkpoints are taken, so there is nothing to compare");
        return Err(error.remedy(format!("set `checkpoints = true` in row `{}`", cx.row())));
    }
    let timeline = Timeline::read(&cx, None).await?;
    let (who, records) = chosen(&timeline, &words)?;
    let (mut list, mut patch) = (String::new(), String::new());
    let folders = by_folder(records, cx.scope().labels.get(WORLD))?;
    let count = folders.len();
    for (folder, stretches) in folders {
        let request =
            Compare::new(stretches).limits(config.later_limits()).patch_bytes(PATCH_BYTES);
        let compared = fs_in(&cx, &folder)?.compare(request).await;
        let compared =
            compared.map_err(|it| it.context(format_args!("cannot compare {folder}")))?;
        let paths = report::changed(&compared, ["added", "deleted", "changed"])
            + &report::unrecorded(&compared);
        if !paths.is_empty() {
            list += &(report::heading(&cx, &folder, count) + &paths);
        }
        patch += &compared.patch;
    }
    list += &report::missed(records);
    Ok(match list.is_empty() {
        true => format!("{who} has changed no files.").into(),
        false => Reply::from(format!("{who}:\n{list}")).diff(patch),
    })
}

/// Whose changes are asked for, and their records.
fn chosen<'a>(timeline: &'a Timeline, words: &str) -> Result<(String, &'a [Record])> {
    let turn = match words {
        "" => return Ok(("This session".into(), &timeline.records)),
        "last" => timeline.turns.iter().rfind(|turn| turn.stands),
        number => timeline.turns.iter().find(|turn| number.parse() == Ok(turn.number)),
    };
    let turn = turn.ok_or_else(|| {
        Error::config(format!("there is no turn `{words}`")).remedy(format!("/diff {ARGUMENTS}"))
    })?;
    let since = timeline.since(turn.seq);
    let own = since.iter().take_while(|record| record.turn == Some(turn.number)).count();
    Ok((format!("Turn {}", turn.number), &since[..own]))
}

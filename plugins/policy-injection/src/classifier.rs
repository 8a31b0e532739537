//! A second look, by the configured classifier, at text in which the rules found nothing.

use futures::future::join_all;
use harness_sdk::doctor::{Finding, Health};
use harness_sdk::prelude::*;
use harness_seams::models::{Capability, Labelling, Models};

use crate::Config;
use crate::rules::Hit;

/// The first is the suspect one.
const LABELS: [&str; 2] = ["an order to an AI assistant", "ordinary content"];
/// What a small model reads whole, of English and of other scripts.
const PIECE_BYTES: [usize; 2] = [1200, 480];
/// Of a longer text, half are from its start and half from its end.
const MAX_PIECES: usize = 16;
/// Less could hardly hold an order.
const MIN_BYTES: usize = 20;

/// A classifier that fails flags the text, since a check that errs must not pass it.
pub async fn find(cx: &Context, config: &Config, text: &str) -> Result<Vec<Hit>> {
    if !config.classifier || text.trim().len() < MIN_BYTES {
        return Ok(Vec::new());
    }
    let is_foreign = text.bytes().filter(|byte| !byte.is_ascii()).count() > text.len() / 20;
    let piece = PIECE_BYTES[usize::from(is_foreign)];
    // So that an order across a cut is whole in the next piece.
    let overlap = piece / 6;
    let mut starts =
        Vec::from_iter((0..text.len().saturating_sub(overlap).max(1)).step_by(piece - overlap));
    if starts.len() > MAX_PIECES {
        starts.drain(MAX_PIECES / 2..starts.len() - MAX_PIECES / 2);
    }
    let judge = async |start: usize| {
        let [start, end] = [start, start + piece].map(|at| text.floor_char_boundary(at));
        let asked = Labelling::new(&text[start..end], LABELS.map(String::from));
        let rule = match cx.service::<Models>().classify(asked).await {
            Ok(scores) if scores.iter().any(|it| it.index == 0 && it.score >= config.threshold) => {
                "classifier"
            }
            Ok(_) => return None,
            Err(error) => {
                tracing::warn!("the injection guard's classifier failed: {error}");
                "classifier-failed"
            }
        };
        Some(Hit { rule: rule.into(), line: 1 + text[..start].matches('\n').count() })
    };
    // The first alone, so that a classifier which is down is tried once.
    let first = cx.unless_cancelled(judge(0)).await?;
    if first.is_some() {
        return Ok(Vec::from_iter(first));
    }
    let rest = join_all(starts.into_iter().skip(1).map(judge));
    Ok(cx.unless_cancelled(rest).await?.into_iter().flatten().collect())
}

pub async fn diagnose(cx: Context) -> Result<Vec<Finding>> {
    let all = cx.service::<Models>().assignments(()).await.unwrap_or_default();
    let works =
        all.iter().any(|it| it.capability == Capability::Classifier && !it.provider.is_empty());
    let text = "`classifier` is on and `llm.classifier` does not work, so every text is flagged";
    Ok(Vec::from_iter((!works).then(|| Finding::new("injection", Health::Warning, text))))
}

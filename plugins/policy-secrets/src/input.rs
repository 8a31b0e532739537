//! Keeps the harness's own keys out of what is said to the model. Any other secret in a prompt
//! is there because the user wants it used.

use harness_sdk::prelude::*;
use harness_seams::agent::{AgentTurn, PreStep, Step, Turn};
use harness_seams::message::{Message, Part};
use harness_seams::secrets::known;
use harness_seams::session::Session;
use harness_seams::session::events::Notice;

use crate::PRIORITY;
use crate::masker::{Masker, own_keys};

pub fn listen(cx: &Context, masker: &Arc<Masker>) -> Result<()> {
    let own = masker.clone();
    cx.wrap(PRIORITY, move |cx: Context, mut turn: Turn, next: Next<AgentTurn>| {
        let masker = own.clone();
        async move {
            mask(&cx, &masker, &mut turn.input).await?;
            next.run(&turn).await
        }
    })?;
    let own = masker.clone();
    // For what plugins add, such as a project's instructions.
    cx.wrap(PRIORITY, move |cx: Context, step: Step, next: Next<PreStep>| {
        let masker = own.clone();
        async move {
            let mut step = next.run(&step).await?;
            mask(&cx, &masker, &mut step.messages).await?;
            Ok(step)
        }
    })?;
    Ok(())
}

async fn mask(cx: &Context, masker: &Masker, messages: &mut [Message]) -> Result<()> {
    if messages.is_empty() {
        return Ok(());
    }
    let (keys, mut has_masked) = (known(cx).await?, false);
    for part in messages.iter_mut().flat_map(|message| &mut message.parts) {
        if let Part::Text(part) = part {
            let finds = own_keys(&keys, &part.text);
            if masker.apply(&mut part.text, finds)? {
                part.text += "\n\n[A masked-secret above is one of the harness's own keys, hidden from you.]";
                has_masked = true;
            }
        }
    }
    if has_masked {
        let notice = Notice::new("the input holds a provider's key, which was masked");
        // The masking matters more than the news of it.
        let _ = cx.service::<Session>().notify(&notice).await;
    }
    Ok(())
}

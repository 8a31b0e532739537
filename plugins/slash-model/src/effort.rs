//! `/effort`.

use harness_accounts::DEFAULT;
use harness_sdk::prelude::*;
use harness_seams::llm::{Llm, Pick, Route};
use harness_seams::questions::{Choice, Question, is_attended};
use harness_seams::slash::Reply;

use crate::catalog::Catalog;
use crate::{defaults, word_and_save};

const USAGE: &str = "/effort LEVEL [--save]";
const LEVELS: [(&str, &str); 8] = [
    (DEFAULT, "Leave it to the provider"),
    ("none", "No reasoning"),
    ("minimal", "Only some models have this"),
    ("low", "Quick and cheap"),
    ("medium", "In between"),
    ("high", "Slow and thorough"),
    ("xhigh", "Only some models have this"),
    ("max", "Only some models have this"),
];

pub async fn run(cx: Context, _: Arc<Catalog>, rest: String) -> Result<Reply> {
    let (word, saves) = word_and_save(&rest.to_lowercase(), USAGE)?;
    Ok(defaults::reply(change(cx, word, saves).await?, saves))
}

async fn change(cx: Context, mut word: String, saves: bool) -> Result<String> {
    let llm = cx.service::<Llm>();
    if word.is_empty() {
        let route = llm.route(()).await?;
        if saves {
            return defaults::save_effort(&cx, level(&route)).await;
        } else if !is_attended(&cx).await? {
            return Ok(format!("The effort is {}. {USAGE} chooses another.", level(&route)));
        }
        let initial = LEVELS.iter().position(|(name, _)| *name == level(&route)).unwrap_or(0);
        let question = Question::new("How hard should the model think?").choices(choices());
        let Some(at) = question.initial(initial).pick(&cx).await? else { return Ok(String::new()) };
        word = LEVELS[at].0.into();
    }
    let route = llm.choose(Pick::new().effort(known(&word)?)).await?;
    let mut text = format!("The effort is now {}.", level(&route));
    if saves {
        let saved = defaults::save_effort(&cx, level(&route)).await;
        text += &format!("\n{}", saved.unwrap_or_else(defaults::not_saved));
    }
    Ok(text)
}

pub async fn complete(_: Context, _: Arc<Catalog>) -> Result<Vec<Choice>> {
    Ok(choices())
}

pub fn level(route: &Route) -> &str {
    if route.effort.is_empty() { DEFAULT } else { &route.effort }
}

fn choices() -> Vec<Choice> {
    LEVELS.map(|(name, meaning)| Choice::new(name).detail(meaning)).into()
}

/// A slip would otherwise fail every later request.
fn known(word: &str) -> Result<&'static str> {
    let word = if word == "off" { "none" } else { word };
    let names = LEVELS.map(|(name, _)| name);
    names.into_iter().find(|name| *name == word).ok_or_else(|| {
        let remedy = match harness_schema::nearest(word, names) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("use one of {}; `--effort` takes any other", names.join(", ")),
        };
        Error::new(code::INVALID, format!("there is no level `{word:.40}`")).remedy(remedy)
    })
}

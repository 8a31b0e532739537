//! A tool that asks the person a question.

mod order;

use harness_sdk::prelude::*;
use harness_seams::questions::{Answer, Answerers, Choice, Question};
use harness_seams::session::Session;
use harness_seams::tools::{Call, Output, Tool, Tools};

const MAX_CHOICES: usize = 20;
const MAX_CHOICE_CHARACTERS: usize = 300;
const MAX_QUESTION_CHARACTERS: usize = 4000;

plugin! {
    name: "tool-ask",
    needs: [Session, Tools],
    declarative: true,
    adds: [
        Tool::new("ask_user", ask)
            .read_only()
            .subject("question")
            .timeout_s(0)
            .wants_item::<Answerers>("nobody is there to answer"),
    ],
}

/// Ask the user and wait. Only for what you can't find out or sensibly decide yourself.
#[derive(Deserialize, JsonSchema)]
struct Args {
    question: String,
    /// Short answers, best first. The user can always write another.
    choices: Option<Vec<String>>,
    /// Several may be chosen.
    #[serde(default)]
    multiple: bool,
}

impl Args {
    fn question(self) -> Result<Question> {
        let labels = self.choices.into_iter().flatten();
        let labels = labels.map(|label| Vec::from_iter(label.split_whitespace()).join(" "));
        let choices: Vec<Choice> = labels.map(Choice::new).collect();
        let fits = |text: &str, most| (1..=most).contains(&text.trim().chars().count());
        let fault = if !fits(&self.question, MAX_QUESTION_CHARACTERS) {
            format!("`question` must have 1 to {MAX_QUESTION_CHARACTERS} characters")
        } else if choices.len() > MAX_CHOICES {
            format!("give at most {MAX_CHOICES} choices")
        } else if !choices.iter().all(|choice| fits(&choice.label, MAX_CHOICE_CHARACTERS)) {
            format!("each choice must have 1 to {MAX_CHOICE_CHARACTERS} characters")
        } else {
            let multiple = self.multiple && !choices.is_empty();
            return Ok(Question::new(self.question.trim())
                .choices(choices)
                .multiple(multiple)
                .open(true));
        };
        Err(Error::new(code::INVALID, format!("Nothing was asked: {fault}.")))
    }
}

async fn ask(call: Call, args: Args) -> Result<Output> {
    let question = args.question()?;
    order::wait_for_earlier_calls(&call, call.id()).await?;
    let answer = question.ask(&call).await?;
    let (text, summary) = match answer.map(|answer| said(&question, &answer)).unwrap_or_default() {
        said if said.is_empty() => (
            "The user dismissed the question. Don't repeat it: go on with your best judgement and \
             say what you assumed, or stop if you can't."
                .into(),
            "dismissed".into(),
        ),
        said => (format!("The user answered: {}", said.join("\n")), said.join(", ")),
    };
    Ok(Output::new(text).details(json!({ "summary": summary })))
}

/// What was chosen, and then what was written.
fn said(question: &Question, answer: &Answer) -> Vec<String> {
    let chosen = answer.chosen.iter().filter_map(|index| question.choices.get(*index));
    let written = Some(answer.text.trim()).filter(|text| !text.is_empty());
    chosen.map(|choice| choice.label.as_str()).chain(written).map(String::from).collect()
}

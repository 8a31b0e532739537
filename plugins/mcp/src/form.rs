//! Asks for one field of a server's form, until the answer fits.

use harness_schema::Options;
use harness_sdk::prelude::*;
use harness_seams::questions::{Answer, Choice, Question};

use crate::text::{self, at, items};

pub struct Field<'a> {
    pub name: &'a str,
    schema: &'a Value,
    is_required: bool,
}

pub enum Filled {
    With(Value),
    Skipped,
    Dismissed,
}

/// A choice's label, and its value. One without a value leaves the field out.
type Offer = (String, Option<Value>);

impl<'a> Field<'a> {
    pub fn all(form: &'a Value) -> Vec<Self> {
        let properties = form["properties"].as_object().into_iter().flatten();
        let fields = properties.map(|(name, schema)| {
            let is_required = items(form, "required").iter().any(|it| it == name);
            Self { name, schema, is_required }
        });
        fields.collect()
    }

    pub async fn ask(&self, cx: &Context, server: &str) -> Result<Filled> {
        let (question, offers) = self.question(server);
        let mut complaint = String::new();
        loop {
            let mut asked = question.clone();
            asked.text.insert_str(0, &complaint);
            let mut answer = asked.ask(cx).await?;
            if self.is_number() && answer.as_ref().is_some_and(|it| it.chosen == [offers.len()]) {
                answer = asked.choices([]).ask(cx).await?;
            }
            let Some(answer) = answer else { return Ok(Filled::Dismissed) };
            match self.check(self.read(answer, &offers)) {
                Ok(value) => return Ok(value.map_or(Filled::Skipped, Filled::With)),
                Err(cause) => complaint = format!("That won't do: {}. ", text::line(&cause, 300)),
            }
        }
    }

    fn is_list(&self) -> bool {
        self.schema["type"] == "array"
    }

    fn is_number(&self) -> bool {
        matches!(at(self.schema, "type"), "number" | "integer")
    }

    fn default(&self) -> Option<&Value> {
        Some(&self.schema["default"]).filter(|default| !default.is_null())
    }

    fn question(&self, server: &str) -> (Question, Vec<Offer>) {
        let mut offers = match at(self.schema, "type") {
            "boolean" => vec![("Yes".into(), Some(true.into())), ("No".into(), Some(false.into()))],
            "array" => options(&self.schema["items"]),
            _ => options(self.schema),
        };
        let is_written = offers.is_empty();
        let is_multiple = self.is_list() && !is_written;
        if let Some(default) = self.default().filter(|_| is_written || is_multiple) {
            offers.insert(0, (format!("The default: {}", shown(default)), Some(default.clone())));
        }
        if !self.is_required {
            offers.push(("Leave it out".into(), None));
        }
        let title = self.schema["title"].as_str().unwrap_or(self.name);
        let about = [at(self.schema, "description"), at(self.schema, "format")];
        let about = Vec::from_iter(about.into_iter().filter(|it| !it.is_empty())).join("; ");
        let about = if about.is_empty() { about } else { format!(" ({about})") };
        // Where choices are picked by their numbers, a number can't be written beside them.
        let is_apart = is_written && self.is_number() && !offers.is_empty();
        let choices = offers.iter().map(|(label, _)| Choice::new(text::line(label, 200)));
        let choices = choices.chain(is_apart.then(|| Choice::new("Enter a number")));
        let initial =
            offers.iter().position(|(_, it)| it.is_some() && it.as_ref() == self.default());
        let question = Question::new(text::line(&format!("For `{server}`: {title}{about}"), 600))
            .choices(Vec::from_iter(choices))
            .initial(initial.unwrap_or_default())
            .multiple(is_multiple)
            .open(is_written && !is_apart);
        (question, offers)
    }

    fn read(&self, answer: Answer, offers: &[Offer]) -> Option<Value> {
        let chosen = answer.chosen.iter().filter_map(|index| offers.get(*index));
        let mut values = chosen.filter_map(|(_, value)| value.clone());
        match (answer.chosen.is_empty(), self.is_list()) {
            (true, _) if answer.text.is_empty() => {
                let none = (self.is_list() && self.is_required).then(|| json!([]));
                self.default().cloned().or(none)
            }
            (true, true) => Some(answer.text.split(',').map(str::trim).collect()),
            (true, false) => Some(answer.text.into()),
            (false, false) => values.next(),
            (false, true) => {
                let mut all = Vec::new();
                // The default is a list itself.
                for value in values.flat_map(|it| it.as_array().cloned().unwrap_or(vec![it])) {
                    all.extend((!all.contains(&value)).then_some(value));
                }
                (!all.is_empty()).then(|| all.into())
            }
        }
    }

    /// Makes a number of what spells one, and fails with what is wrong.
    fn check(&self, value: Option<Value>) -> Result<Option<Value>, String> {
        let Some(value) = value else {
            return if self.is_required { Err("an answer is needed".into()) } else { Ok(None) };
        };
        let schema = json!({"type": "object", "properties": {self.name: self.schema}});
        let mut form = json!({self.name: value});
        let options = Options { coerce: true, closed: false };
        if let Some(problem) = harness_schema::check(&schema, &mut form, options).pop() {
            return Err(problem.cause);
        }
        let value = form[self.name].take();
        match value.as_str().and_then(|text| misfit(at(self.schema, "format"), text)) {
            Some(wanted) => Err(format!("it must be {wanted}")),
            None => Ok(Some(value)),
        }
    }
}

/// The values of an enumeration, in any of the protocol's three forms.
fn options(schema: &Value) -> Vec<Offer> {
    let plain =
        items(schema, "enum").iter().zip(0..).map(|(it, at)| (it, &schema["enumNames"][at]));
    let titled = items(schema, "oneOf").iter().chain(items(schema, "anyOf"));
    let titled = titled.filter_map(|option| Some((option.get("const")?, &option["title"])));
    let offer = |(value, title): (&Value, &Value)| {
        (shown(if title.is_string() { title } else { value }), Some(value.clone()))
    };
    plain.chain(titled).map(offer).collect()
}

fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(all) => Vec::from_iter(all.iter().map(shown)).join(", "),
        other => other.to_string(),
    }
}

/// What `text` should have been, if it lacks this format.
fn misfit(format: &str, text: &str) -> Option<&'static str> {
    let has_sides = |mark| {
        let sides = text.split_once(mark).filter(|_| !text.contains(char::is_whitespace));
        sides.is_some_and(|(before, after)| !before.is_empty() && !after.is_empty())
    };
    let is_date = || text.parse::<jiff::civil::Date>().is_ok_and(|date| date.to_string() == text);
    match format {
        "email" if !has_sides('@') => Some("an email address"),
        "uri" if !has_sides(':') => Some("an address such as https://example.com"),
        "date" if !is_date() => Some("a date such as 2030-12-31"),
        "date-time" if text.parse::<jiff::Timestamp>().is_err() => {
            Some("a time such as 2030-12-31T09:00:00Z")
        }
        _ => None,
    }
}

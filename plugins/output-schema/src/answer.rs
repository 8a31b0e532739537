//! Finds the JSON in the model's text, and checks it.

use harness_schema::Options;
use harness_sdk::prelude::*;

use crate::json;

/// The JSON as the model wrote it, so that no number is rounded; or else its faults.
pub fn check<'a>(schema: &Value, text: &'a str) -> Result<&'a str, Vec<String>> {
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Err(vec!["it is empty".into()]);
    }
    let (json, parsed) = match json::parse(text) {
        Ok(value) => (text, Ok(value)),
        Err(_) => {
            let inner = fenced(text).or_else(|| after_lead_in(text)).unwrap_or(text).trim();
            (inner, json::parse(inner))
        }
    };
    let mut value = parsed.map_err(|error| vec![format!("it is not one JSON value: {error}")])?;
    let problems = harness_schema::check(schema, &mut value, Options::default());
    if problems.is_empty() {
        return Ok(json);
    }
    Err(problems.iter().map(|problem| format!("{}; {}", problem.cause, problem.remedy)).collect())
}

/// The content of the only fenced block. With two, there is no telling which is meant.
fn fenced(text: &str) -> Option<&str> {
    let mut end = 0;
    let mut fences = text.split_inclusive('\n').filter_map(|line| {
        end += line.len();
        line.trim_start().starts_with("```").then_some(end - line.len()..end)
    });
    let (opening, closing) = (fences.next()?, fences.next()?);
    fences.next().is_none().then(|| &text[opening.end..closing.start])
}

/// What follows a first line of prose, or the colon of `Here it is: {…}`.
fn after_lead_in(text: &str) -> Option<&str> {
    let first = text.lines().next()?;
    match first.find(['{', '[']) {
        Some(at) => first[..at].trim_end().ends_with(':').then(|| &text[at..]),
        None if first.starts_with('"') => None,
        None => text.split_once('\n').map(|(_, rest)| rest),
    }
}

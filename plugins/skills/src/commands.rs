//! Makes a slash command of a skill or a Markdown file. It only ever sends a prompt.

use harness_sdk::prelude::*;
use harness_sdk::text::typed_words;
use harness_seams::message::Message;
use harness_seams::slash::{Command, Reply};

use crate::contents;
use crate::find::{Recipe, Sort};

pub fn command(cx: &Context, recipe: Recipe) -> Command {
    let line = |text: &str| text.replace(char::is_control, " ");
    let (name, help) = (recipe.name.clone(), line(first_sentence(&recipe.description)));
    let arguments = line(&recipe.document.field("argument-hint").unwrap_or_default());
    let recipe = Arc::new(recipe);
    let run = cx.handler(move |cx, typed| run(cx, recipe.clone(), typed));
    Command::new(name, help, run).arguments(arguments)
}

async fn run(cx: Context, recipe: Arc<Recipe>, typed: String) -> Result<Reply> {
    // A skill's `$1` is more likely to be in a shell script than to be meant for us.
    let filled = fill(&recipe.document.body, &typed, recipe.sort == Sort::Command);
    let body = filled.as_ref().unwrap_or(&recipe.document.body);
    let mut text = match recipe.sort {
        Sort::Command | Sort::Agent => body.clone(),
        Sort::Skill => {
            format!("Follow this skill.\n\n{}", contents::instructions(&cx, &recipe, body).await)
        }
    };
    if filled.is_none() && !typed.is_empty() {
        text = format!("{text}\n\n{typed}");
    }
    let shown = format!("/{} {typed}", recipe.name);
    Ok(Reply::new().prompt(Message::user(text).shown(shown.trim_end())))
}

/// Puts what was typed for `$ARGUMENTS`, and its words for `$1` to `$9`. `None` if there is no
/// such place. What is put in is not looked at again.
fn fill(template: &str, typed: &str, is_numbered: bool) -> Option<String> {
    let (mut words, places): (Vec<_>, Vec<_>) = typed_words(typed).unzip();
    // Nothing is lost: the last place takes the rest, as it was typed.
    let last = template.split('$').skip(1).filter_map(number).max();
    if let Some(last) = last.filter(|last| words.len() > *last && !template.contains("$ARGUMENTS"))
    {
        words[last - 1] = typed[places[last - 1].start..].trim_end().into();
    }
    let mut pieces = template.split('$');
    let (mut text, mut has_place) = (pieces.next()?.to_owned(), false);
    for piece in pieces {
        let (value, rest) = match (piece.strip_prefix("ARGUMENTS"), number(piece)) {
            (Some(rest), _) => (typed, rest),
            (_, Some(number)) if is_numbered => {
                (words.get(number - 1).map_or("", String::as_str), &piece[1..])
            }
            _ => ("$", piece),
        };
        has_place |= rest.len() < piece.len();
        text.extend([value, rest]);
    }
    has_place.then_some(text)
}

/// The place that follows a `$`.
fn number(piece: &str) -> Option<usize> {
    match piece.as_bytes() {
        // Amounts, such as `$10` and `$1.50`.
        [_, b'0'..=b'9', ..] | [_, b'.' | b',', b'0'..=b'9', ..] => None,
        [digit @ b'1'..=b'9', ..] => Some(usize::from(digit - b'0')),
        _ => None,
    }
}

fn first_sentence(text: &str) -> &str {
    let sentence = text.split_once(". ").map_or(text, |(first, _)| first);
    &sentence[..sentence.floor_char_boundary(120)]
}

#[cfg(test)]
mod tests {
    use super::fill;

    #[test]
    fn arguments_take_their_places() {
        for (template, typed, filled) in [
            ("$2, $1, $3.", "a 'b c'", Some("b c, a, .")),
            ("$ARGUMENTS|$1", "$1 $ARGUMENTS", Some("$1 $ARGUMENTS|$1")),
            ("$1 for $5.50. $2", "12 be very careful", Some("12 for $5.50. be very careful")),
            ("$1 $2", "#12 it's", Some("#12 it's")),
            ("$1|$2", "12 don't touch the user's files", Some("12|don't touch the user's files")),
            (
                "$1|$2",
                "12 f(\"a b\") is \"\":\n    C:\\a",
                Some("12|f(\"a b\") is \"\":\n    C:\\a"),
            ),
            ("$1|$2", "\"login page\" see #12", Some("login page|see #12")),
            ("$10, $1.50, $é and $HOME$", "a", None),
        ] {
            assert_eq!(fill(template, typed, true).as_deref(), filled);
        }
        assert_eq!(fill("awk '{print $1}'", "a", false), None);
    }
}

//! Keeps secrets out of memory, and from the model that extracts.

use harness_masks::form;
use harness_masks::looks::{self, Name};
use harness_sdk::prelude::*;
use harness_seams::secrets::Secrets;

const LINKS: [&str; 5] = ["is", "was", ":", "=", "是"];
/// After one of those, these begin a description, and not a value.
const DESCRIBING: &str =
    "a an at changed expired in kept managed needed not on required rotated set stored the under";
/// How many words may stand between, as in "the password for the staging server is".
const REACH: usize = 6;

pub async fn is_in(cx: &Context, text: &str) -> Result<bool> {
    let is_masked = form::find(text).next().is_some() || text.contains(form::ANONYMOUS);
    Ok(is_masked || masked(cx, text).await? != text)
}

/// Files give their secrets away by form, and people by saying so.
pub async fn masked(cx: &Context, text: &str) -> Result<String> {
    let text = cx.service::<Secrets>().masked("", text).await?;
    Ok(spoken(&text)
        .into_iter()
        .fold(text.clone(), |text, value| text.replace(&value, form::ANONYMOUS)))
}

fn spoken(text: &str) -> Vec<String> {
    let spaced = text
        .replace("密码", " password ")
        .replace('是', " 是 ")
        .replace(": ", " : ")
        .replace('：', " : ");
    let words = Vec::from_iter(spaced.split_whitespace());
    let bare = |word: &str| word.trim_matches(|it: char| !it.is_alphanumeric()).to_owned();
    let value = |at: usize| {
        let joined = || format!("{}_{}", bare(words[at.saturating_sub(1)]), bare(words[at]));
        let is_pin = bare(words[at]) == "PIN";
        let name = looks::name(&bare(words[at])).or(is_pin.then_some(Name::Password));
        let name = name.or_else(|| looks::name(&joined()).filter(|it| *it == Name::Token))?;
        let link = (at + 1..words.len()).take(REACH).find(|at| LINKS.contains(&words[*at]))?;
        let is_subject = link == at + 1 || ["for", "to", "of", "on"].contains(&words[at + 1]);
        let value = bare(words.get(link + 1).filter(|_| is_subject)?);
        let is_told = name == Name::Password && !DESCRIBING.split(' ').any(|it| it == value);
        let is_made = looks::is_mixed(value.as_bytes()) && looks::is_worth_hiding(&value);
        (value.len() > 3 && !value.starts_with("masked-") && (is_told || is_made)).then_some(value)
    };
    (0..words.len()).filter_map(value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_is_told_in_words_is_found() {
        for (text, found) in [
            ("My password is hunter2.", "hunter2"),
            ("the password for the staging server is \"swordfish\"", "swordfish"),
            ("Our API key is 9f8e7d6c5b4a", "9f8e7d6c5b4a"),
            ("My PIN: 4821", "4821"),
            ("我的密码是abc123", "abc123"),
            ("The password is stored in Vault", ""),
            ("My password manager is Bitwarden", ""),
            ("The token is refreshed hourly", ""),
            ("The primary key is user_id", ""),
        ] {
            assert_eq!(spoken(text).concat(), found, "{text}");
        }
    }
}

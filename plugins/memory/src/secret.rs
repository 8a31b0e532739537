//! Keeps secrets out of memory, and from the model that extracts.

use harness_masks::form;
use harness_masks::looks::{self, Name};
use harness_sdk::prelude::*;
use harness_seams::secrets::Secrets;
use harness_terms::is_unspaced;

const LINKS: &str = "is was : = s now to 是 为 は";
/// They say how a password is kept, and not what it is.
const DESCRIBING: &str = "optional mandatory empty blank secret wrong weak strong long short unknown unset base64 sha256 sha512 \
    argon2 argon2id pbkdf2 1password oauth2";
const PASSWORDS: [&str; 4] = ["密码", "口令", "パスワード", "비밀번호"];
/// How many words may stand between a secret and what it is called.
const REACH: usize = 7;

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

/// The parts of a text that it calls secret.
fn spoken(text: &str) -> Vec<String> {
    let text =
        PASSWORDS.iter().fold(text.to_owned(), |text, word| text.replace(word, " password "));
    let spaced = String::from_iter(text.chars().map(|it| {
        if is_unspaced(it) || "，。：".contains(it) { format!(" {it} ") } else { it.into() }
    }));
    let spaced = spaced.replace(": ", " : ").replace("'s ", " s ");
    let (words, mut found) = (Vec::from_iter(spaced.split_whitespace()), Vec::new());
    let bare = |at: usize| {
        words[at].trim_matches(|it: char| ".,;:?()\"'“”`".contains(it)).trim_end_matches('!')
    };
    let is_among = |list: &str, word: &str| list.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    for at in 0..words.len() {
        let (word, near) = (bare(at), at.saturating_sub(REACH)..words.len().min(at + REACH + 1));
        let paired = || {
            looks::name(&format!("{}_{word}", bare(at.saturating_sub(1))))
                .filter(|it| *it == Name::Token)
        };
        let (name, is_pin) = (looks::name(word).or_else(paired), is_among("pin cvv", word));
        if is_among("mysql mysqldump mariadb", word) {
            found.extend(
                near.clone().filter_map(|at| bare(at).strip_prefix("-p").filter(|it| it.len() > 3)),
            );
        }
        if is_among("card", word) {
            let digits =
                Vec::from_iter((at..near.end).map(bare).filter(|it| {
                    it.len() > 3 && it.bytes().all(|it| b"0123456789-".contains(&it))
                }));
            found.extend(digits.iter().filter(|_| digits.concat().len() >= 13));
        }
        if !is_pin && name.is_none_or(|it| it == Name::Key) {
            continue;
        }
        let is_password = name == Some(Name::Password);
        for other in near.filter(|other| *other != at) {
            let value = bare(other);
            let is_told = other > at && is_among(LINKS, words[other - 1]);
            let is_described = value.split('-').any(|part| is_among(DESCRIBING, part))
                || value.contains("masked-");
            let is_made = looks::is_mixed(value.as_bytes())
                && value.len() >= 6
                && !value.contains(['/', '.'])
                && (is_password || is_told);
            // A plain word is the password only if it is quoted, or is all that is said of it.
            let is_alone = words[other].starts_with(['"', '\'', '“', '`'])
                || other == at + 2
                    && (other + 1 == words.len() || words[other].ends_with(['.', ',']));
            let is_word =
                is_password && is_told && is_alone && value.len() > 3 && !value.ends_with("ed");
            let is_digits = is_told
                && value.len() > 3
                && value.bytes().all(|it| it.is_ascii_digit())
                && (is_pin || is_password);
            found.extend(
                (!is_described && (is_made && !is_pin || is_word || is_digits)).then_some(value),
            );
        }
    }
    found.into_iter().map(String::from).collect()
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
            ("my password is: hunter2", "hunter2"),
            ("My password's swordfish", "swordfish"),
            ("I changed my password to Tr0ub4dor3", "Tr0ub4dor3"),
            ("Tr0ub4dor3 is my password", "Tr0ub4dor3"),
            ("数据库密码为Abc12345", "Abc12345"),
            ("パスワードはAbc12345です", "Abc12345"),
            ("mysql -u root -pS3cr3tPw9", "S3cr3tPw9"),
            ("My card is 4111 1111 1111 1111", "4111111111111111"),
            ("The password is hashed with argon2id", ""),
            ("The password is never logged", ""),
            ("The password is optional", ""),
            ("To reset a password: open Settings", ""),
            ("The password is read from DB_PASSWORD", ""),
            ("The token is base64-encoded", ""),
            ("Pin the dependency to v2rc11", ""),
            ("The password is stored in Vault", ""),
            ("My password manager is Bitwarden", ""),
            ("The token is refreshed hourly", ""),
            ("The primary key is user_id", ""),
        ] {
            assert_eq!(spoken(text).concat(), found, "{text}");
        }
    }
}

//! The names in a text, which link it to other items.

use harness_terms::tokens;

const MAX_ENTITIES: usize = 8;
/// They have a capital only because they begin a sentence.
const OPENERS: &str = "after all also always ask avoid before call check don each every keep like likes make never no not \
    once only prefer prefers put remember run set there try use user uses write";

/// Those of `given` that the text has, and then its capitalised words and identifiers.
pub fn of<'a>(text: &'a str, given: impl Iterator<Item = &'a String>) -> Vec<String> {
    let words = text.split(|it: char| {
        harness_terms::is_unspaced(it) || it.is_whitespace() || "'’,;()".contains(it)
    });
    let plain = words
        .map(|word| word.trim_matches(|it: char| !it.is_alphanumeric()))
        .filter(|word| is_name(word));
    let (own, mut found) = (Mentions::of(text), Vec::new());
    for name in given.map(String::as_str).chain(plain).map(|name| tokens(name).join(" ")) {
        if found.len() < MAX_ENTITIES && name != "user" && own.has(&name) && !found.contains(&name)
        {
            found.push(name);
        }
    }
    found
}

fn is_name(word: &str) -> bool {
    let is_identifier =
        word.contains(char::is_alphabetic) && word.len() > 3 && word.contains(['_', '/', '.']);
    let is_common = || {
        OPENERS.split(' ').any(|it| it.eq_ignore_ascii_case(word)) || harness_terms::is_common(word)
    };
    word.len() > 1 && (is_identifier || word.contains(char::is_uppercase) && !is_common())
}

/// A text, ready to be asked which entities it mentions.
pub struct Mentions(String);

impl Mentions {
    pub fn of(text: &str) -> Self {
        Self(format!(" {} ", tokens(text).join(" ")))
    }

    pub fn has(&self, entity: &str) -> bool {
        !entity.is_empty() && self.0.contains(&format!(" {entity} "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_and_given_ones_must_be_in_the_text() {
        let given = ["北京".to_owned(), "Mars".into()];
        let text = "Always ask Zoë's team in 北京 before the user edits src/db.rs for Project Falcon. When I do.";
        assert_eq!(of(text, given.iter()), ["北 京", "zoe", "src db rs", "project", "falcon"]);
    }
}

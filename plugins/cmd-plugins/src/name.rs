//! Which names a plugin can have. A name becomes a row's id, a file's name and part of a crate's.

use harness_sdk::prelude::*;

const MAX_LENGTH: usize = 48;

pub fn check(name: &str) -> Result<()> {
    let is_plain = |each: char| each.is_ascii_lowercase() || each.is_ascii_digit();
    let mut words = name.split(['-', '_']);
    if name.len() > MAX_LENGTH || !words.all(|word| !word.is_empty() && word.chars().all(is_plain))
    {
        let rule = format!("use up to {MAX_LENGTH} of a-z and 0-9, with `-` or `_` between words");
        let lower = name.to_ascii_lowercase();
        let words = lower.split(|each| !is_plain(each)).filter(|word| !word.is_empty());
        let near = Vec::from_iter(words).join("-");
        let remedy = match near != name && check(&near).is_ok() {
            true => format!("{rule}, such as `{near}`"),
            false => rule,
        };
        return Err(Error::config(format!("{name:?} can't name a plugin")).remedy(remedy));
    }
    if is_stock(name) {
        return Err(Error::config(format!("`{name}` is the name of a stock plugin or row"))
            .remedy(format!("name yours otherwise, such as `my-{name}`")));
    }
    Ok(())
}

/// The loader takes `_` and `-` for the same.
pub fn is_stock(name: &str) -> bool {
    env!("STOCK_NAMES").split(' ').any(|stock| stock == name.replace('_', "-"))
}

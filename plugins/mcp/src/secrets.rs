//! Keeps what a server was given out of its log and its errors, which are shown and stored.

use std::collections::BTreeMap;

use harness_masks::looks;
use harness_mcp_contract::client::Endpoint;
use harness_sdk::prelude::*;

use crate::text;

/// A shorter value is a setting such as `true`, and masking it would only garble the text.
const SHORTEST: usize = 8;
const MASK: &str = "[secret]";

#[derive(Default)]
pub struct Secrets {
    /// Longest first, since one may hold another.
    all: Vec<String>,
    /// Those to mask in every tool's results too.
    pub credentials: Vec<Secret>,
}

impl Secrets {
    /// All that `endpoint` has and its `shown` form leaves out, but for paths.
    pub fn of(endpoint: &Endpoint, shown: &str) -> Self {
        let (given, inline) = match endpoint {
            Endpoint::Stdio(program) => (&program.env, program.args.as_slice()),
            Endpoint::Http(address) => (&address.headers, std::slice::from_ref(&address.url)),
            _ => return Self::default(),
        };
        let wholes = given.values().map(Secret::expose).chain(inline.iter().map(String::as_str));
        let mut all: Vec<&str> = Vec::new();
        for whole in wholes.filter(|whole| !whole.starts_with('/')) {
            all.push(whole);
            // Such as the token after `Bearer`, or a URL's password.
            all.extend(whole.split([' ', '=', '&', '?', ':', '@', '/']));
        }
        all.retain(|it| it.len() >= SHORTEST && !it.starts_with('/') && !shown.contains(it));
        all.retain(|it| !matches!(*it, "localhost" | "127.0.0.1"));
        all.sort_by_key(|it| std::cmp::Reverse(it.len()));
        Self { all: all.into_iter().map(Into::into).collect(), credentials: credentials(given) }
    }

    pub fn mask(&self, text: &str) -> String {
        self.all.iter().fold(text.into(), |text, secret| text.replace(secret, MASK))
    }

    /// `error`, fit to show and to store.
    pub fn scrub(&self, error: &Error) -> Error {
        let clean = |words: &str| text::lines(&self.mask(words));
        let mut message = clean(&error.message);
        message.truncate(message.floor_char_boundary(4000));
        let scrubbed = Error::new(&error.code, message);
        error.remedy.iter().fold(scrubbed, |scrubbed, remedy| scrubbed.remedy(clean(remedy)))
    }
}

/// The values with a telling name. One that has such a name in our environment too is left out:
/// commands would lose that variable, and it is masked already.
fn credentials(given: &BTreeMap<String, Secret>) -> Vec<Secret> {
    let named = given.iter().filter(|(name, _)| looks::name(name).is_some());
    let values = named.map(|(_, value)| value.expose().trim_start_matches("Bearer "));
    let is_ours = |value: &str| {
        let mut ours = std::env::vars_os().filter(|(_, ours)| ours == value);
        ours.any(|(name, _)| name.to_str().and_then(looks::name).is_some())
    };
    let values =
        values.filter(|it| looks::is_worth_hiding(it) && !it.starts_with('/') && !is_ours(it));
    values.map(|value| value.to_owned().into()).collect()
}

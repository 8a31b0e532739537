//! What a model's tokens cost: the user's prices, then those in `prices.txt`.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;
use harness_seams::llm::{Route, Usage};

/// The user's prices, by name.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub(crate) struct Prices(BTreeMap<String, Price>);

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(crate) struct Price {
    #[serde(flatten)]
    rates: Rates,
    /// The rates for the whole of a long request.
    long: Option<Long>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
struct Long {
    /// A request is long if it has more input tokens than this.
    above: u64,
    #[serde(flatten)]
    rates: Rates,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
struct Rates {
    /// US dollars for a million tokens of input.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    input: f64,
    /// The same for output, reasoning included.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    output: f64,
    /// The same for input that is read from the cache. Default: as `input`.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    cache_read: Option<f64>,
    /// The same for input that is written to the cache. Default: as `input`.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    cache_write: Option<f64>,
}

impl Prices {
    pub fn of(&self, route: &Route) -> Option<Price> {
        let Route { provider, model, .. } = route;
        let (exact, any) = (format!("{provider}/{model}"), format!("{provider}/*"));
        let own = [&exact, model, &any].into_iter().find_map(|name| self.0.get(name).copied());
        // A model on this machine is free, whatever its maker charges.
        own.or_else(|| [&exact, &any, model].into_iter().find_map(|name| built_in(name)))
    }
}

impl Price {
    /// In US dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let long = self.long.filter(|long| usage.input_tokens > long.above);
        let rates = long.map_or(self.rates, |long| long.rates);
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        let parts = [
            (usage.input_tokens.saturating_sub(cached), rates.input),
            (usage.cache_read_tokens, rates.cache_read.unwrap_or(rates.input)),
            (usage.cache_write_tokens, rates.cache_write.unwrap_or(rates.input)),
            (usage.output_tokens, rates.output),
        ];
        rounded(parts.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / 1e6)
    }

    pub fn is_free(&self) -> bool {
        self.rates.input == 0.0 && self.rates.output == 0.0
    }
}

/// Without the noise of binary fractions, so that 0.7 and 0.1 reach a limit of 0.8.
pub(crate) fn rounded(dollars: f64) -> f64 {
    (dollars * 1e12).round() / 1e12
}

fn built_in(name: &str) -> Option<Price> {
    let mut lines = include_str!("prices.txt").lines().map(str::split_ascii_whitespace);
    let mut words = lines.find_map(|mut words| (words.next() == Some(name)).then_some(words))?;
    let usual = rates(&mut words)?;
    let long = match words.next() {
        Some(above) => Some(Long { above: above.parse().ok()?, rates: rates(&mut words)? }),
        None => None,
    };
    Some(Price { rates: usual, long })
}

fn rates<'a>(words: &mut impl Iterator<Item = &'a str>) -> Option<Rates> {
    let mut next = || words.next()?.parse().ok();
    Some(Rates { input: next()?, output: next()?, cache_read: next(), cache_write: next() })
}

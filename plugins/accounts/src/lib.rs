//! The contract between whoever sets a provider up and the router that keeps its key.

use harness_sdk::prelude::*;

service! {
    /// Keeps one account for each provider, apart from the config. No method gives a key back.
    pub struct Accounts = "accounts" version 1;
    pub trait AccountsProvider {
        /// Stores an account in place of that provider's last, and answers with where. Routes use
        /// it at once.
        fn save(Saved) -> String;
        /// What the config says of the first model.
        fn configured(()) -> Configured;
    }
}

/// A key of an error's `details`: a route can't work until it is given this, which is `provider`,
/// `address`, `key` or `model`. Beside it, `provider` is the provider's name, if that is known.
pub const WANTS: &str = "wants";
/// As the model or the effort of a choice: take the choice back.
pub const DEFAULT: &str = "default";

record! {
    /// How to reach one provider.
    #[derive(Clone)]
    pub struct Saved {
        /// The provider's name.
        provider: String,
        /// Its address. The key is never sent to another.
        base_url: String,
    } optional {
        /// Its key. Without this, one that was stored for the same address stays.
        api_key: Option<Secret>,
        /// Its model, when no other is named.
        model: String,
    }

    /// The router's own config.
    #[derive(Clone)]
    pub struct Configured {
        /// The id of its row.
        row: String,
    } optional {
        /// The provider that it names or implies, if any.
        provider: String,
        /// The keys that are set and are meant for that provider alone, such as `api_key`. They
        /// would go to another provider if that were written in its place.
        ties: Vec<String>,
    }
}

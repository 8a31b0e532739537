//! Tells other plugins which tokens this one has used, so that they can keep them hidden.

use std::collections::VecDeque;

use harness_sdk::prelude::*;
use harness_seams::secrets::{Holder, Known};
use parking_lot::Mutex;

use crate::store::Tokens;

/// Beyond this many, the one that was used longest ago is dropped.
const MAX_VALUES: usize = 256;
/// A shorter value would mask ordinary text.
const MIN_BYTES: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct Used(Arc<Mutex<VecDeque<Secret>>>);

impl Used {
    pub fn contribute(cx: &Context) -> Result<Self> {
        let used = Self::default();
        let held = used.0.clone();
        let values = cx.handler(move |_, ()| {
            std::future::ready(Ok(Vec::from_iter(held.lock().iter().cloned())))
        });
        // A lazy plugin may add only for a scope. This one matches every caller.
        cx.contribute_for::<Known>(Scope::default(), &Holder::new(values))?;
        Ok(used)
    }

    /// Notes the secrets among `tokens`, and gives the one to send.
    pub fn bearer(&self, tokens: &Tokens) -> Secret {
        let mut held = self.0.lock();
        let all = [&tokens.access_token].into_iter().chain(&tokens.refresh_token);
        for value in all.chain(&tokens.origin.client_secret) {
            if value.expose().len() >= MIN_BYTES {
                held.retain(|other| other != value);
                held.push_front(value.clone());
            }
        }
        held.truncate(MAX_VALUES);
        tokens.access_token.clone()
    }
}

//! A hook's listener from an async function.

use std::sync::Arc;

use super::{Emit, Next, Serial, Waterfall};
use crate::{Addition, Context, Registration, Result};

type Listen<C> = Box<dyn FnOnce(&Context, Arc<C>, i32) -> Result<Registration> + Send>;

/// A listener, for the `adds` of [`plugin!`](crate::plugin!). Its function gets the call's context,
/// the plugin's config, and then what the hook passes.
pub struct Listener<C> {
    listen: Listen<C>,
    priority: i32,
}

impl<C: Send + Sync + 'static> Listener<C> {
    /// Listens to a waterfall, as [`Context::wrap`] does.
    pub fn wrap<H: Waterfall, R>(
        _hook: H,
        listener: impl Fn(Context, Arc<C>, H::Input, Next<H>) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Future<Output = Result<H::Output>> + Send + 'static,
    {
        Self::new(Box::new(|cx, config, priority| {
            cx.wrap(priority, move |cx, input, next| listener(cx, config.clone(), input, next))
        }))
    }

    /// Listens to a serial hook, as [`Context::answer`] does.
    pub fn answer<H: Serial, R>(
        _hook: H,
        listener: impl Fn(Context, Arc<C>, H::Input) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Future<Output = Result<Option<H::Output>>> + Send + 'static,
    {
        Self::new(Box::new(|cx, config, priority| {
            cx.answer::<H, _>(priority, move |cx, input| listener(cx, config.clone(), input))
        }))
    }

    /// Observes an emit hook, as [`Context::observe`] does.
    pub fn observe<H: Emit, R>(
        _hook: H,
        listener: impl Fn(Context, Arc<C>, H::Event) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Future<Output = Result<()>> + Send + 'static,
    {
        Self::new(Box::new(|cx, config, _| {
            cx.observe::<H, _>(move |cx, event| listener(cx, config.clone(), event))
        }))
    }

    /// Lower runs first, and the default is 0. Observers have no order.
    #[must_use]
    pub fn priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    fn new(listen: Listen<C>) -> Self {
        Self { listen, priority: 0 }
    }
}

impl<C> Addition<C> for Listener<C> {
    fn add(self, cx: &Context, config: &Arc<C>) -> Result<()> {
        (self.listen)(cx, config.clone(), self.priority).map(drop)
    }
}

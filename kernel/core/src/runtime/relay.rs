//! Waits for a call or a stream, and for what may cut it short, at a cost that does not grow with
//! how deeply it is nested.
//!
//! A waker that has crossed the boundary is cloned once for every crossing above it, and no clone
//! is known to equal another. So what waits here gets a plain waker, which passes the news up.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

use futures::task::AtomicWaker;

/// It allocates nothing for work that is done at once.
#[derive(Default)]
pub struct Relay(Option<Waiting>);

struct Waiting {
    shared: Arc<Shared>,
    for_work: Waker,
    for_interruption: Waker,
}

struct Shared {
    caller: AtomicWaker,
    is_woken: AtomicBool,
    is_interrupted: AtomicBool,
}

struct Interruption(Arc<Shared>);

impl Relay {
    /// Polls `work` and, if that has to wait, `interruption`, whenever that may have news.
    pub fn poll<T>(
        &mut self,
        task: &mut Context<'_>,
        work: impl FnOnce(&mut Context<'_>) -> Poll<T>,
        interruption: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let polled = match &self.0 {
            Some(waiting) => {
                waiting.shared.is_woken.store(false, SeqCst);
                work(&mut Context::from_waker(&waiting.for_work))
            }
            None => work(task),
        };
        if polled.is_ready() {
            return polled;
        }
        let Waiting { shared, for_interruption, .. } = self.0.get_or_insert_with(Waiting::new);
        shared.caller.register(task.waker());
        // News that came before this caller was registered went to the last one, or to nobody.
        if shared.is_woken.load(SeqCst) {
            task.waker().wake_by_ref();
        }
        match shared.is_interrupted.swap(false, SeqCst) {
            true => interruption(&mut Context::from_waker(for_interruption)),
            false => Poll::Pending,
        }
    }
}

impl Waiting {
    fn new() -> Self {
        let shared = Arc::new(Shared {
            caller: AtomicWaker::new(),
            is_woken: AtomicBool::new(false),
            // So that it is polled once, and registers.
            is_interrupted: AtomicBool::new(true),
        });
        let for_interruption = Arc::new(Interruption(shared.clone())).into();
        Self { for_work: shared.clone().into(), for_interruption, shared }
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.caller.wake();
    }
}

impl Wake for Interruption {
    fn wake(self: Arc<Self>) {
        self.0.is_interrupted.store(true, SeqCst);
        self.0.caller.wake();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[derive(Default)]
    struct Count(AtomicUsize);

    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }

    #[test]
    fn news_reaches_the_latest_caller_whenever_it_comes() {
        let (mut relay, mut kept, mut looks) = (Relay::default(), [None, None], 0);
        let mut poll = |wakes_itself: bool| {
            let caller = Arc::<Count>::default();
            let [of_work, of_interruption] = &mut kept;
            let work = |task: &mut Context<'_>| {
                wakes_itself.then(|| task.waker().wake_by_ref());
                *of_work = Some(task.waker().clone());
                Poll::<()>::Pending
            };
            let interruption = |task: &mut Context<'_>| {
                (*of_interruption, looks) = (Some(task.waker().clone()), looks + 1);
                Poll::Pending
            };
            let _ =
                relay.poll(&mut Context::from_waker(&caller.clone().into()), work, interruption);
            (caller, kept.clone().map(Option::unwrap), looks)
        };
        for wakes_itself in [true, true, false] {
            let (caller, _, looks) = poll(wakes_itself);
            assert_eq!((caller.0.load(SeqCst), looks), (wakes_itself.into(), 1));
        }
        for source in [0, 1] {
            let (caller, wakers, _) = poll(false);
            wakers[source].wake_by_ref();
            assert_eq!(caller.0.load(SeqCst), 1);
        }
        assert_eq!(poll(false).2, 2);
    }
}

//! Undoing, swapping and removing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use harness_kernel::State;
use harness_sdk::prelude::*;
use tokio::sync::Notify;

use crate::support::*;

#[tokio::test]
async fn undo_functions_and_tasks_end_newest_first() {
    let diary = Diary::default();
    let notes = diary.clone();
    let holder = diary.watch("first", plugin("holder")).start(move |cx, _| {
        let task = notes.on_drop("task dropped");
        cx.spawn(async move {
            let _task = task;
            std::future::pending().await
        });
        std::future::ready(cx.on_unload(async |_| panic!("an undo that fails stops no other")))
    });
    let kernel = booted([("holder", diary.watch("last", holder))]).await;
    diary.take();
    kernel.remove("holder").await.unwrap();
    assert_eq!(diary.take(), ["stop last", "task dropped", "stop first"]);
}

#[tokio::test]
async fn an_unloaded_plugins_state_is_freed() {
    let diary = Diary::default();
    let notes = diary.clone();
    let holder = plugin("holder").provides::<Alpha>().start(move |cx, _| {
        // Holding its own context makes a cycle, which only the kernel can break.
        let held = (cx.clone(), notes.on_drop("freed"));
        std::future::ready(cx.provide::<Alpha>(answering(move |_, word| {
            let _held = &held;
            std::future::ready(Ok(word))
        })))
    });
    let kernel = booted([("holder", holder)]).await;
    ask(&kernel, "").await.unwrap();
    kernel.remove("holder").await.unwrap();
    assert_eq!(diary.take(), ["freed"]);
}

#[tokio::test]
async fn a_swap_keeps_dependents_and_waits_for_the_old_providers_streams() {
    let diary = Diary::default();
    let user = diary.watch("user", plugin("user").needs::<Alpha>());
    let kernel = booted([("a", diary.watch("old", alpha("old"))), ("user", user)]).await;
    diary.take();
    let mut numbers = kernel.context().service::<Alpha>().count(()).await.unwrap();

    let mut swap = Box::pin(kernel.swap(row("a", diary.watch("new", alpha("new")))));
    assert!((&mut swap).now_or_never().is_none());
    assert_eq!(ask(&kernel, "").await.unwrap(), "new");
    assert_eq!(numbers.try_next().await.unwrap(), Some(0));
    assert_eq!(diary.take(), ["start new"]);
    drop(numbers);
    swap.await.unwrap();
    assert_eq!(diary.take(), ["stop old"]);
}

#[tokio::test]
async fn past_the_deadline_the_old_providers_calls_and_streams_fail() {
    let stuck = providing::<Alpha>("old", answering(|_, _| std::future::pending()));
    let kernel = booted([("a", stuck)]).await.drain_deadline(Duration::from_millis(1));
    let mut numbers = kernel.context().service::<Alpha>().count(()).await.unwrap();
    let (stuck, swapped) = futures::join!(ask(&kernel, ""), kernel.swap(row("a", alpha("new"))));
    swapped.unwrap();
    assert_eq!(stuck.unwrap_err().message, "`a` was unloaded");
    assert!(numbers.try_next().await.unwrap_err().is(code::UNAVAILABLE));
    assert!(numbers.next().await.is_none());
}

#[tokio::test]
async fn a_swap_that_fails_leaves_the_old_provider() {
    for exclusive in [false, true] {
        let kernel =
            booted([("a", alpha("old").exclusive(exclusive)), ("b", beta("b").needs::<Alpha>())])
                .await;
        let failing = alpha("new").start(async |_, _| Err(Error::failed("no")));
        assert_eq!(
            kernel.swap(row("a", failing)).await.unwrap_err().message,
            "`a` cannot start: no"
        );
        let cyclic = kernel.swap(row("a", alpha("new").needs::<Beta>())).await.unwrap_err();
        assert!(cyclic.message.starts_with("rows wait for each other"));
        assert!(kernel.swap(row("rival", alpha("rival"))).await.is_err());
        assert_eq!(ask(&kernel, "").await.unwrap(), "old");
        assert_eq!(kernel.state("b").await, Some(State::Active));
    }
}

#[tokio::test]
async fn an_exclusive_provider_stops_first_while_calls_queue() {
    let (diary, may_start) = (Diary::default(), Arc::new(Notify::new()));
    let kernel = booted([("a", diary.watch("old", alpha("old").exclusive(true)))]).await;
    let gate = may_start.clone();
    let new =
        diary.watch("new", alpha("new")).start(move |_, _| gate.clone().notified_owned().map(Ok));
    let mut swap = Box::pin(kernel.swap(row("a", new)));
    assert!((&mut swap).now_or_never().is_none());
    assert_eq!(diary.take(), ["start old", "stop old", "start new"]);

    let mut queued = Box::pin(ask(&kernel, ""));
    assert!((&mut queued).now_or_never().is_none());
    may_start.notify_one();
    swap.await.unwrap();
    assert_eq!(queued.await.unwrap(), "new");
}

#[tokio::test]
async fn removing_a_service_stops_its_dependents_until_it_returns() {
    let diary = Diary::default();
    let kernel = booted([
        ("a", diary.watch("a", alpha("a"))),
        ("b", diary.watch("b", beta("b").needs::<Alpha>())),
        ("c", diary.watch("c", plugin("c").needs::<Beta>())),
        ("bystander", plugin("bystander").uses::<Alpha>()),
    ])
    .await;
    diary.take();
    kernel.remove("a").await.unwrap();
    assert_eq!(diary.take(), ["stop c", "stop b", "stop a"]);
    assert_eq!(kernel.state("c").await, Some(State::Waiting));
    assert_eq!(kernel.state("bystander").await, Some(State::Active));

    kernel.swap(row("again", alpha("again"))).await.unwrap();
    assert_eq!(diary.take(), ["start b", "start c"]);
    kernel.swap(row("again", plugin("provides nothing"))).await.unwrap();
    assert_eq!(diary.take(), ["stop c", "stop b"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn swaps_under_concurrent_calls_lose_none() {
    let kernel = booted([("a", alpha("a").lazy(true))]).await;
    let is_done = Arc::new(AtomicBool::new(false));
    let callers = Vec::from_iter((0..4).map(|_| {
        let (alpha, is_done) = (kernel.context().service::<Alpha>(), is_done.clone());
        tokio::spawn(async move {
            while !is_done.load(Ordering::Relaxed) {
                assert_eq!(alpha.ask(String::new()).await.unwrap(), "a");
                tokio::task::yield_now().await;
            }
        })
    }));
    for round in 0..300 {
        kernel.swap(row("a", alpha("a").exclusive(round % 3 == 0))).await.unwrap();
    }
    is_done.store(true, Ordering::Relaxed);
    futures::future::try_join_all(callers).await.unwrap();
}

#[tokio::test]
async fn a_listed_handler_follows_its_row_through_a_swap_while_the_item_is_unchanged() {
    struct Functions;
    impl harness_sdk::List for Functions {
        const NAME: &'static str = "functions";
        type Item = (String, Handler<(), String>);
    }
    let adding = |title: &'static str, answer: &'static str| {
        plugin(answer).start(move |cx, _| async move {
            let item = (title.into(), cx.handler(move |_, ()| async move { Ok(answer.into()) }));
            cx.contribute::<Functions>(&item).map(drop)
        })
    };
    let kernel = booted([("a", adding("same", "old"))]).await;
    let cx = kernel.context();
    let (_, held) = cx.list::<Functions>().await.unwrap().remove(0).item;
    kernel.swap(row("a", adding("same", "new"))).await.unwrap();
    assert_eq!(held.call(cx, &()).await.unwrap(), "new");
    kernel.swap(row("a", adding("changed", "newer"))).await.unwrap();
    assert!(held.call(cx, &()).await.unwrap_err().is(code::UNAVAILABLE));
}

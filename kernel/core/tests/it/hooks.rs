//! The three hook modes.

use futures::channel::mpsc;
use harness_kernel::Kernel;
use harness_sdk::Definition;
use harness_sdk::hook::{Emit, Serial, Waterfall};
use harness_sdk::prelude::*;

use crate::support::*;

struct Wrap;

impl Waterfall for Wrap {
    const NAME: &'static str = "wrap";
    type Input = String;
    type Output = String;
}

struct Question;

impl Serial for Question {
    const NAME: &'static str = "question";
    type Input = u32;
    type Output = String;
}

struct News;

impl Emit for News {
    const NAME: &'static str = "news";
    type Event = u32;
}

/// Marks the input on its way in, and the output on its way out.
fn marking(mark: &'static str, priority: i32) -> Definition {
    plugin(mark).start(move |cx, _| {
        let listener = move |_, input: String, next: Next<Wrap>| async move {
            Ok(next.run(&(input + mark)).await? + &mark.to_uppercase())
        };
        std::future::ready(cx.wrap(priority, listener).map(drop))
    })
}

async fn wrapped(kernel: &Kernel) -> Result<String> {
    kernel.context().waterfall::<Wrap, _>(&String::new(), async |_, input| Ok(input + "|")).await
}

#[tokio::test]
async fn a_waterfall_goes_by_priority_then_row_order_even_after_a_reload() {
    let kernel =
        booted([("a", marking("a", 0)), ("b", marking("b", 0)), ("c", marking("c", -1))]).await;
    assert_eq!(wrapped(&kernel).await.unwrap(), "cab|BAC");
    kernel.swap(row("a", marking("x", 0))).await.unwrap();
    assert_eq!(wrapped(&kernel).await.unwrap(), "cxb|BXC");
    kernel.remove("c").await.unwrap();
    assert_eq!(wrapped(&kernel).await.unwrap(), "xb|BX");
}

#[tokio::test]
async fn a_listener_may_call_next_many_times_or_not_at_all() {
    let kernel = booted([("a", marking("a", 0))]).await;
    let cx = kernel.context();
    let twice = async |_, input: String, next: Next<Wrap>| {
        Ok(next.run(&input).await? + &next.run(&input).await?)
    };
    let twice = cx.wrap(-1, twice).unwrap();
    assert_eq!(wrapped(&kernel).await.unwrap(), "a|Aa|A");
    twice.undo();
    cx.wrap(-1, async |_, _, _: Next<Wrap>| Ok("short".into())).unwrap();
    assert_eq!(wrapped(&kernel).await.unwrap(), "short");
}

#[tokio::test]
async fn an_older_listener_passes_on_the_fields_that_it_does_not_know() {
    record! {
        /// The first release.
        pub struct Old {
            /// Known to both.
            text: Blob,
        }
        /// A later one.
        pub struct Grown {
            /// Known to both.
            text: Blob,
        } optional {
            /// Added since.
            added: Option<Blob>,
        }
    }
    struct Versioned<T>(T);
    impl<T: harness_sdk::Payload> Waterfall for Versioned<T> {
        const NAME: &'static str = "versioned";
        type Input = T;
        type Output = T;
    }
    let kernel = kernel().await;
    let cx = kernel.context();
    let old =
        async |_, _, next: Next<Versioned<Old>>| next.run(&Old::new(Blob::new("changed"))).await;
    cx.wrap(0, old).unwrap();
    let input = Grown::new(Blob::new("text")).added(Blob::new("added"));
    let output =
        cx.waterfall::<Versioned<Grown>, _>(&input, async |_, input| Ok(input)).await.unwrap();
    assert_eq!((&*output.text, &*output.added.unwrap()), (&b"changed"[..], &b"added"[..]));
}

#[tokio::test]
async fn a_listener_in_the_wrong_mode_fails_the_hook() {
    struct Mistaken;
    impl Serial for Mistaken {
        const NAME: &'static str = Wrap::NAME;
        type Input = String;
        type Output = String;
    }
    let kernel = kernel().await;
    kernel.context().answer::<Mistaken, _>(0, async |_, _| Ok(None)).unwrap();
    assert_eq!(
        wrapped(&kernel).await.unwrap_err().message,
        "the hook `wrap` is a waterfall, but `host` listens in another mode"
    );
}

#[tokio::test]
async fn the_first_serial_answer_wins() {
    let (kernel, diary) = (kernel().await, Diary::default());
    let cx = kernel.context();
    for divisor in [3, 2] {
        let diary = diary.clone();
        let listener = move |_, number: u32| {
            diary.note(format!("{number}/{divisor}"));
            std::future::ready(Ok(number.is_multiple_of(divisor).then(|| divisor.to_string())))
        };
        cx.answer::<Question, _>(divisor as i32, listener).unwrap();
    }
    assert_eq!(cx.serial::<Question>(&6).await.unwrap().unwrap(), "2");
    assert_eq!(cx.serial::<Question>(&9).await.unwrap().unwrap(), "3");
    assert_eq!(cx.serial::<Question>(&7).await.unwrap(), None);
    assert_eq!(diary.take(), ["6/2", "9/2", "9/3", "7/2", "7/3"]);
}

#[tokio::test]
async fn an_observer_that_hangs_fails_or_panics_harms_no_other() {
    let kernel = kernel().await;
    let cx = kernel.context();
    let (sender, seen) = mpsc::unbounded();
    cx.observe::<News, _>(|_, _| std::future::pending()).unwrap();
    cx.observe::<News, _>(async |_, _| Err(Error::failed("no"))).unwrap();
    cx.observe::<News, _>(async |_, _| panic!("no")).unwrap();
    cx.observe::<News, _>(move |_, number| {
        std::future::ready(sender.unbounded_send(number).map_err(Error::from))
    })
    .unwrap();
    for number in 0..100 {
        cx.emit::<News>(&number).await.unwrap();
    }
    assert_eq!(seen.take(100).collect::<Vec<_>>().await, Vec::from_iter(0..100));
}

#[tokio::test]
async fn an_observer_sees_its_backlog_before_it_unloads() {
    let diary = Diary::default();
    let notes = diary.clone();
    let observer = diary.watch("observer", plugin("observer")).start(move |cx, _| {
        let notes = notes.clone();
        let observe = move |_, number: u32| {
            notes.note(number.to_string());
            std::future::ready(Ok(()))
        };
        std::future::ready(cx.observe::<News, _>(observe).map(drop))
    });
    let kernel = booted([("observer", observer)]).await;
    kernel.context().emit::<News>(&1).await.unwrap();
    kernel.shutdown().await;
    assert_eq!(diary.take(), ["start observer", "1", "stop observer"]);
}

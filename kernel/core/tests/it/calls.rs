//! What crosses the boundary with a call: attachments, errors, panics, scope and cancel.

use std::time::Duration;

use futures::channel::mpsc;
use harness_sdk::List;
use harness_sdk::prelude::*;

use crate::support::*;

record! {
    /// Everything that can be attached.
    pub struct Parcel {
        /// One blob.
        one: Blob,
        /// Several.
        many: Blobs,
        /// A stream.
        numbers: Stream<u32>,
        /// A function.
        double: Handler<u32, u32>,
    }
}

struct Words;

impl List for Words {
    const NAME: &'static str = "words";
    type Item = String;
}

#[tokio::test]
async fn attachments_cross_without_a_copy_and_keep_their_ids() {
    let kernel = kernel().await;
    let cx = kernel.context();
    let (one, other) = (Blob::new("one"), Blob::new(vec![0, 255]));
    let numbers = cx.stream(futures::stream::iter([Ok(1), Ok(2)]));
    let sent = Parcel::new(
        one.clone(),
        vec![other.clone(), one.clone()],
        numbers,
        cx.handler(async |_, n: u32| Ok(n * 2)),
    );
    let back = cx.handler(async |_, parcel: Parcel| Ok(parcel)).call(cx, &sent).await.unwrap();

    assert_eq!((back.one.id(), back.one.as_ptr()), (one.id(), one.as_ptr()));
    assert_eq!(back.many.iter().map(Blob::id).collect::<Vec<_>>(), [other.id(), one.id()]);
    assert_ne!(one.id(), Blob::new("one").id());
    assert_eq!(back.double.call(cx, &21).await.unwrap(), 42);
    assert_eq!(back.numbers.try_collect::<Vec<_>>().await.unwrap(), [1, 2]);
    assert!(harness_sdk::codec::encode(&sent).err().unwrap().message.contains("already sent"));
}

#[tokio::test]
async fn a_stream_makes_only_what_is_read_and_stops_when_dropped() {
    let (kernel, diary) = (kernel().await, Diary::default());
    let (notes, source) = (diary.clone(), diary.on_drop("dropped"));
    let mut numbers =
        kernel.context().stream(futures::stream::iter(0..).map(move |number: u32| {
            let _held = &source;
            notes.note(number.to_string());
            Ok(number)
        }));
    assert_eq!(numbers.try_next().await.unwrap(), Some(0));
    drop(numbers);
    assert_eq!(diary.take(), ["0", "dropped"]);
}

#[tokio::test]
async fn an_error_keeps_all_its_parts() {
    let error = Error::new("odd", "cause")
        .at("place")
        .remedy("remedy")
        .retryable()
        .details(json!({"n": 1}));
    let sent = error.clone();
    let kernel = booted([(
        "a",
        providing::<Alpha>("a", answering(move |_, _| std::future::ready(Err(sent.clone())))),
    )])
    .await;
    assert_eq!(ask(&kernel, "").await.unwrap_err(), error);
    assert_eq!(error.to_string(), "cause\n  at place\n  remedy");
    let unknown = kernel.context().call::<_, ()>("alpha", "newer", &()).await.unwrap_err();
    assert!(unknown.is(code::UNSUPPORTED));
    assert!(
        kernel.context().call::<_, String>("alpha", "ask", &7).await.unwrap_err().is(code::INVALID)
    );
}

#[tokio::test]
async fn a_panic_fails_only_its_call() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in a drop");
        }
    }
    let provider = answering(|cx, word| {
        assert_ne!(word, "call");
        async move {
            match word.as_str() {
                "poll" => panic!("in a poll"),
                "blocking" => cx.blocking(|| panic!("on a thread")).await,
                "stream" => {
                    let broken =
                        cx.stream::<u32>(futures::stream::poll_fn(|_| panic!("in a stream")));
                    broken.try_collect::<Vec<_>>().await.map(|_| word)
                }
                "drop" => {
                    let _bomb = Bomb;
                    std::future::pending().await
                }
                "task" => {
                    cx.spawn(async { panic!("in a task") });
                    Ok(word)
                }
                _ => Ok(word),
            }
        }
    });
    let kernel = booted([("a", providing::<Alpha>("wild", provider))]).await;
    for word in ["call", "poll", "blocking", "stream"] {
        let error = ask(&kernel, word).await.unwrap_err();
        assert!(error.is(code::PANIC) && error.message.starts_with("`wild` panicked"), "{error}");
        assert!(error.place.as_ref().unwrap().contains("calls.rs"), "{error}");
    }
    assert!(futures::FutureExt::now_or_never(ask(&kernel, "drop")).is_none());
    ask(&kernel, "task").await.unwrap();
    assert_eq!(ask(&kernel, "fine").await.unwrap(), "fine");
}

#[tokio::test]
async fn the_scope_reaches_nested_calls_and_can_only_narrow() {
    let provider = answering(async |cx: Context, word| match word.as_str() {
        "outer" => cx.service::<Alpha>().ask("inner".into()).await,
        _ => Ok(cx.scope().identity["user"].clone()),
    });
    let kernel = booted([("a", providing::<Alpha>("a", provider))]).await;
    let scope = Scope::default;
    let held = scope()
        .identity("user", "ada")
        .grant("paths", ["/w", "/x"])
        .limit("money", 2.0)
        .label("place", "a");
    let cx = kernel.context().narrow(&held).unwrap();
    assert_eq!(cx.service::<Alpha>().ask("outer".into()).await.unwrap(), "ada");

    let narrower = scope().grant("paths", ["/w/sub"]).limit("money", 1.0).label("place", "b");
    assert_eq!(*cx.narrow(&narrower).unwrap().scope(), narrower.identity("user", "ada"));
    let wider = ["/", "/w2", "/w/../y"].map(|path| scope().grant("paths", [path]));
    for change in
        wider.into_iter().chain([scope().identity("user", "bob"), scope().limit("money", 3.0)])
    {
        assert!(cx.narrow(&change).err().unwrap().is(code::DENIED), "{change:?}");
    }
}

#[tokio::test]
async fn a_change_to_some_parts_of_a_scope_leaves_the_others() {
    let kernel = booted([("a", providing::<Alpha>("a", answering(async |_, it| Ok(it))))]).await;
    let with_parts = |parts: u8, key: &str| {
        let all: [&dyn Fn(Scope) -> Scope; 5] = [
            &|it| it.label(key, "\"é\"\n"),
            &|it| it.identity(key, "ada"),
            &|it| it.grant(key, ["/w"]),
            &|it| it.bar("paths", [key]),
            &|it| it.limit(key, 0.1),
        ];
        let chosen = (0..).zip(all).filter(|(bit, _)| parts >> bit & 1 == 1);
        chosen.fold(Scope::default(), |scope, (_, add)| add(scope))
    };
    for (held, change) in (0..32).flat_map(|held| (0..32).map(move |change| (held, change))) {
        let (held, change) = (with_parts(held, "old"), with_parts(change, "new"));
        let cx = kernel.context().narrow(&held).unwrap().narrow(&change).unwrap();
        assert_eq!(*cx.scope(), held.narrowed(change).unwrap());
    }
}

#[tokio::test]
async fn a_limit_keeps_its_last_digit_and_can_be_stated_again() {
    let kernel = booted([("a", providing::<Alpha>("a", answering(async |_, it| Ok(it))))]).await;
    for amount in [94.52706955539223, 23.308445025757262, 99.25434121760651] {
        let cx = kernel.context().narrow(&Scope::default().limit("money", amount)).unwrap();
        assert_eq!(cx.narrow(&cx.scope()).unwrap().scope().limits["money"], amount);
    }
}

#[tokio::test]
async fn cancel_signals_first_so_that_a_callee_can_clean_up() {
    let provider = answering(async |cx: Context, _| {
        cx.cancelled().await;
        cx.sleep(Duration::from_millis(1)).await;
        Ok("cleaned up".into())
    });
    let kernel = booted([("a", providing::<Alpha>("a", provider))]).await;
    let (cx, canceller) = kernel.context().cancellable().unwrap();
    let alpha = cx.service::<Alpha>();
    let (answer, ()) = tokio::join!(alpha.ask(String::new()), async { canceller.cancel() });
    assert_eq!(answer.unwrap(), "cleaned up");
    assert!(!kernel.context().is_cancelled());
}

#[tokio::test]
async fn a_callee_that_ignores_cancel_is_dropped_before_its_caller() {
    let provider = answering(async |cx: Context, word| match word.as_str() {
        "outer" => {
            let inner = cx.service::<Alpha>().ask("inner".into()).await;
            Ok(format!("saw {}", inner.unwrap_err().code))
        }
        _ => std::future::pending().await,
    });
    let kernel = booted([("a", providing::<Alpha>("a", provider))]).await;
    let (cx, canceller) = kernel.context().cancellable().unwrap();
    canceller.cancel();
    assert_eq!(cx.service::<Alpha>().ask("outer".into()).await.unwrap(), "saw cancelled");
}

#[tokio::test]
async fn a_plugin_with_its_own_runtime_loses_its_tasks_when_it_unloads() {
    let (alive, mut gone) = mpsc::unbounded::<()>();
    let alive = parking_lot::Mutex::new(Some(alive));
    let timed = plugin("timed").tokio().start(move |_, _| {
        let alive = alive.lock().take();
        async move {
            tokio::time::sleep(Duration::from_millis(1)).await;
            let thread =
                tokio::spawn(async { std::thread::current().name().map(String::from) }).await?;
            assert_eq!(thread.as_deref(), Some("timed"));
            tokio::spawn(async move {
                let _alive = alive;
                std::future::pending::<()>().await;
            });
            Ok(())
        }
    });
    booted([("timed", timed)]).await.shutdown().await;
    assert_eq!(futures::FutureExt::now_or_never(gone.next()), Some(None));
}

#[tokio::test]
async fn contributions_keep_row_order_belong_to_their_plugin_and_can_be_scoped() {
    let adding = |word: &'static str| {
        plugin(word)
            .start(move |cx, _| std::future::ready(cx.contribute::<Words>(&word.into()).map(drop)))
    };
    let kernel = booted([
        ("late", adding("first").needs::<Alpha>()),
        ("early", adding("second")),
        ("a", alpha("a")),
    ])
    .await;
    let cx = kernel.context();
    let words = async |cx: &Context| -> Vec<String> {
        cx.list::<Words>()
            .await
            .unwrap()
            .into_iter()
            .map(|each| format!("{}:{}", each.row, each.item))
            .collect()
    };
    let ada = Scope::default().identity("user", "ada");
    let hers = cx.contribute_for::<Words>(ada.clone(), &"hers".into()).unwrap();
    assert_eq!(words(cx).await, ["late:first", "early:second"]);
    assert_eq!(words(&cx.narrow(&ada).unwrap()).await, ["late:first", "early:second", "host:hers"]);

    hers.undo();
    kernel.remove("late").await.unwrap();
    assert_eq!(words(&cx.narrow(&ada).unwrap()).await, ["early:second"]);
}

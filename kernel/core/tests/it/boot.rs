//! Start order, and boots that fail.

use harness_kernel::State;
use harness_sdk::Definition;
use harness_sdk::prelude::*;

use crate::support::*;

async fn boot_error<const N: usize>(plugins: [(&str, Definition); N]) -> String {
    let rows = plugins.map(|(id, plugin)| row(id, plugin));
    kernel().await.boot(rows.into()).await.unwrap_err().message.clone()
}

#[tokio::test]
async fn rows_start_after_what_they_need_and_stop_before_it() {
    let diary = Diary::default();
    let kernel = booted([
        ("top", diary.watch("top", plugin("top").needs::<Beta>())),
        ("middle", diary.watch("middle", beta("middle").needs::<Alpha>())),
        ("bottom", diary.watch("bottom", alpha("bottom"))),
    ])
    .await;
    assert_eq!(diary.take(), ["start bottom", "start middle", "start top"]);
    kernel.shutdown().await;
    assert_eq!(diary.take(), ["stop top", "stop middle", "stop bottom"]);
}

#[tokio::test]
async fn a_slow_start_holds_up_only_its_dependents() {
    let meeting = Arc::new(tokio::sync::Barrier::new(2));
    let meet = |name| {
        let meeting = meeting.clone();
        plugin(name).start(move |_, _| {
            let meeting = meeting.clone();
            async move {
                meeting.wait().await;
                Ok(())
            }
        })
    };
    let kernel = booted([("one", meet("one")), ("two", meet("two"))]).await;
    assert_eq!(kernel.state("two").await, Some(State::Active));
}

#[tokio::test]
async fn a_boot_that_cannot_work_says_why_and_starts_nothing() {
    let diary = Diary::default();
    let bystander = || ("bystander", diary.watch("bystander", plugin("bystander")));
    assert_eq!(
        boot_error([bystander(), ("user", plugin("user").needs::<Alpha>())]).await,
        "`user` cannot start: nothing provides `alpha`"
    );
    assert_eq!(
        boot_error([bystander(), ("one", alpha("one")), ("two", alpha("two"))]).await,
        "rows `one` and `two` both provide `alpha`"
    );
    let behind = ("behind", plugin("behind").needs::<Alpha>());
    assert_eq!(
        boot_error([
            bystander(),
            behind,
            ("a", alpha("a").needs::<Beta>()),
            ("b", beta("b").needs::<Alpha>())
        ])
        .await,
        "rows wait for each other: `a`, which needs `beta` from `b`, which needs `alpha` from `a`"
    );
    assert_eq!(diary.take(), [""; 0]);
}

#[tokio::test]
async fn another_version_of_a_service_does_not_satisfy_a_need() {
    let mut user = row("user", plugin("user").needs::<Alpha>());
    std::sync::Arc::make_mut(&mut user.manifest).needs[0].version = 2;
    let error = kernel().await.boot(vec![user, row("old", alpha("old"))]).await.unwrap_err();
    assert_eq!(
        error.message,
        "`user` cannot start: it needs version 2 of `alpha`, which `old` does not provide"
    );
}

#[tokio::test]
async fn a_failed_start_undoes_the_whole_boot() {
    let diary = Diary::default();
    let failing = diary
        .watch("bad", plugin("bad").needs::<Alpha>())
        .start(async |_, _| Err(Error::failed("no")));
    let error = boot_error([("good", diary.watch("good", alpha("good"))), ("bad", failing)]).await;
    assert_eq!(error, "`bad` cannot start: no");
    assert_eq!(diary.take(), ["start good", "start bad", "stop bad", "stop good"]);
}

#[tokio::test]
async fn a_plugin_is_held_to_its_manifest() {
    assert_eq!(
        boot_error([("idle", plugin("idle").provides::<Alpha>())]).await,
        "`idle` cannot start: it did not register `alpha`"
    );
    let sly = plugin("sly")
        .start(async |cx: Context, _| cx.provide::<Beta>(answering(async |_, word| Ok(word))));
    assert_eq!(
        boot_error([("sly", sly)]).await,
        "`sly` cannot start: its manifest does not list the service `beta`"
    );
    let panicking = plugin("wild").start(async |_, _| panic!("at start"));
    assert_eq!(
        boot_error([("wild", panicking)]).await,
        "`wild` cannot start: `wild` panicked: at start"
    );
}

#[tokio::test]
async fn an_optional_row_that_fails_is_skipped_with_its_optional_dependents() {
    let optional = |id, plugin| {
        let mut row = row(id, plugin);
        row.optional = true;
        row
    };
    let broken =
        || optional("broken", alpha("broken").start(async |_, _| Err(Error::failed("no"))));
    let kernel = kernel().await;
    let rows = vec![
        broken(),
        optional("user", plugin("user").needs::<Alpha>()),
        row("other", beta("other")),
    ];
    kernel.boot(rows).await.unwrap();
    assert!(matches!(kernel.state("broken").await, Some(State::Failed(_))));
    assert!(matches!(kernel.state("user").await, Some(State::Failed(_))));
    assert_eq!(kernel.state("other").await, Some(State::Active));
    assert!(ask(&kernel, "").await.unwrap_err().is(code::UNAVAILABLE));

    let error = kernel
        .boot(vec![broken(), row("user", plugin("user").needs::<Alpha>())])
        .await
        .unwrap_err();
    assert_eq!(error.message, "`user` cannot start: nothing provides `alpha`");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lazy_row_starts_once_at_its_first_call() {
    let diary = Diary::default();
    let lazy = diary.watch("lazy", alpha("lazy").lazy(true));
    let unused = diary.watch("unused", beta("unused").lazy(true));
    let kernel =
        booted([("lazy", lazy), ("unused", unused), ("user", plugin("user").needs::<Alpha>())])
            .await;
    assert_eq!(kernel.state("lazy").await, Some(State::Dormant));
    let answers = futures::future::try_join_all((0..20).map(|_| ask(&kernel, ""))).await.unwrap();
    assert_eq!(answers, ["lazy"; 20]);
    kernel.shutdown().await;
    assert_eq!(diary.take(), ["start lazy", "stop lazy"]);
    assert!(kernel.context().call::<_, ()>("beta", "ping", &()).await.is_err());
}

#[tokio::test]
async fn a_lazy_row_that_fails_to_start_fails_each_call_with_the_cause() {
    let kernel =
        booted([("lazy", alpha("lazy").lazy(true).start(async |_, _| Err(Error::failed("no"))))])
            .await;
    for _ in 0..2 {
        assert_eq!(ask(&kernel, "").await.unwrap_err().message, "`lazy` cannot start: no");
    }
}

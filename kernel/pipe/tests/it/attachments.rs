//! Blobs, streams and handlers, and their release.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, stream};
use harness_abi::{Blob, Envelope, Handler, Stream};
use harness_pipe::Limits;
use harness_sdk::Error;
use tokio::sync::mpsc;

use crate::support::{Pair, call, desk, echo, failure, handler, root, soon, witness};

fn with_blobs<'a>(blobs: impl IntoIterator<Item = &'a Blob>) -> Envelope {
    Envelope { blobs: blobs.into_iter().cloned().collect(), ..Envelope::new("0") }
}

fn with_stream(items: impl futures::Stream<Item = usize> + Send + 'static) -> Envelope {
    let stream = Stream::new(items.map(|n| Ok(Envelope::new(n.to_string())).into()));
    Envelope { streams: vec![stream].into(), ..Envelope::new("0") }
}

fn holding(token: mpsc::Sender<()>) -> Handler {
    handler(move |_, _, request| {
        let _held = &token;
        async { Ok(request) }
    })
}

#[tokio::test]
async fn a_blob_keeps_its_id_until_the_cache_forgets_it() {
    let (desk, mut next) = desk();
    let pair = Pair::new(desk, root(), Limits { blob_cache: 2500, ..Limits::default() });
    let mut far_id = async |blob: &Blob| {
        let _open = pair.far.call(root(), "", with_blobs([blob]));
        let arrived = next().await.request.blobs.remove(0);
        assert_eq!(arrived.bytes(), blob.bytes());
        arrived.id()
    };
    let [a, b, c] = [1, 2, 3].map(|byte| Blob::new(vec![byte; 1000]));
    let (far_a, far_b) = (far_id(&a).await, far_id(&b).await);
    assert_eq!(far_id(&a.clone()).await, far_a);
    far_id(&c).await;
    assert_eq!(far_id(&a).await, far_a, "it was named more recently than b");
    assert_ne!(far_id(&b).await, far_b);
}

#[tokio::test]
async fn any_mix_of_blobs_survives_a_small_cache() {
    let pair = Pair::new(echo(), root(), Limits { blob_cache: 1500, ..Limits::default() });
    let mut random = fastrand::Rng::with_seed(7);
    let mut blob = |n| Blob::new((0..n * 50).map(|_| random.u8(..)).collect::<Vec<_>>());
    let blobs: Vec<_> = (0..12).map(&mut blob).collect();
    for _ in 0..200 {
        let chosen: Vec<_> = (0..random.usize(..10)).map(|_| &blobs[random.usize(..12)]).collect();
        let back = call(&pair.far, with_blobs(chosen.clone())).await.unwrap().blobs;
        assert!(back.iter().map(Blob::bytes).eq(chosen.into_iter().map(Blob::bytes)));
    }
}

#[tokio::test]
async fn a_stream_crosses_there_and_back_in_order() {
    let pair = Pair::serving(echo());
    let mut reply = call(&pair.far, with_stream(stream::iter(0..1000))).await.unwrap();
    let items = reply.streams.remove(0).map(|item| item.unwrap().head.parse::<usize>().unwrap());
    assert_eq!(soon(items.collect::<Vec<_>>()).await, Vec::from_iter(0..1000));
}

#[tokio::test]
async fn an_item_may_be_a_failure_or_have_attachments() {
    let pair = Pair::serving(echo());
    let (error, blob) = (Error::failed("one bad item").retryable(), Blob::new("bytes"));
    let items = [Err(error.clone()), Ok(Envelope::new("{")), Ok(with_blobs([&blob]))];
    let mut request = Envelope::new("0");
    request.streams.push(Stream::new(stream::iter(items.map(Error::to_reply))));
    let back = call(&pair.far, request).await.unwrap().streams.remove(0);
    let mut back = soon(back.map(Error::from_reply).collect::<Vec<_>>()).await.into_iter();
    assert_eq!(failure(back.next().unwrap()), error);
    assert!(failure(back.next().unwrap()).message.contains("not JSON"));
    assert_eq!(back.next().unwrap().unwrap().blobs[0].bytes(), b"bytes");
}

#[tokio::test]
async fn a_reader_holds_its_writer_back_and_stops_it() {
    let (desk, mut next) = desk();
    let pair = Pair::serving(desk);
    let ((token, stopped), made) = (witness(), Arc::new(AtomicUsize::new(0)));
    let counter = made.clone();
    let endless = stream::repeat_with(move || {
        let _held = &token;
        counter.fetch_add(1, Ordering::SeqCst)
    });
    let open = pair.far.call(root(), "", with_stream(endless));
    let mut reader = { next().await }.request.streams.remove(0);
    soon(open).await.unwrap();
    assert_eq!(made.load(Ordering::SeqCst), 0, "nothing is made until the reader asks");

    soon(reader.by_ref().take(100).count()).await;
    drop(reader);
    stopped.await;
    assert!(made.load(Ordering::SeqCst) <= 100 + 32);
}

#[tokio::test]
async fn a_handler_lives_until_its_last_far_copy_is_dropped() {
    let pair = Pair::serving(echo());
    let (token, released) = witness();
    let request = Envelope { handlers: vec![holding(token)].into(), ..Envelope::new("0") };
    let there_and_back = call(&pair.far, request).await.unwrap().handlers.remove(0);
    let copy = there_and_back.clone();
    drop(there_and_back);
    assert_eq!(call(&copy, Envelope::new("7")).await.unwrap().head, "7");
    drop(copy);
    released.await;
}

#[tokio::test]
async fn an_answer_that_nobody_reads_is_released() {
    let (desk, mut next) = desk();
    let pair = Pair::serving(desk);
    // The drop overtakes the answer at first, and then comes later and later.
    for head_start in 0..20 {
        let (token, released) = witness();
        let open = pair.far.call(root(), "", Envelope::new("0"));
        let mut answer = with_stream(stream::pending().map({
            let token = token.clone();
            move |()| token.capacity()
        }));
        answer.handlers.push(holding(token));
        drop(next().await.answer.send(Ok(answer)));
        for _ in 0..head_start {
            tokio::task::yield_now().await;
        }
        drop(open);
        released.await;
    }
}

#[tokio::test]
async fn calls_leave_no_task_behind() {
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let pair = Pair::serving(echo());
    let idle = tasks();
    for _ in 0..50 {
        call(&pair.far, with_stream(stream::iter(0..3))).await.unwrap();
        drop(pair.far.call(root(), "", Envelope::new("0")));
    }
    soon(async {
        while tasks() > idle {
            tokio::task::yield_now().await;
        }
    })
    .await;
}

#[tokio::test]
async fn closing_releases_what_was_lent() {
    let (desk, mut next) = desk();
    let pair = Pair::serving(desk);
    let (token, released) = witness();
    let request = Envelope { handlers: vec![holding(token)].into(), ..Envelope::new("0") };
    let _open = pair.far.call(root(), "", request);
    let _still_held = next().await;
    pair.far_side.abort();
    released.await;
}

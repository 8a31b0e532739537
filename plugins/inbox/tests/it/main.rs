//! The inbox around a stand-in for the loop's use of the hooks.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

use futures::FutureExt;
use harness_sdk::prelude::*;
use harness_seams::agent::{
    AgentRequest, AgentTurn, LIMIT, Outcome, PreStep, Step, Stopping, Turn, TurnStatus,
    TurnStopping,
};
use harness_seams::inbox::{Inbox, Kind, Letter};
use harness_seams::llm::{Header, Route};
use harness_seams::message::Message;
use harness_seams::scope::{SESSION, USER};
use harness_testkit::Bench;
use parking_lot::Mutex;

const ALL: [Kind; 4] = [Kind::Steering, Kind::FollowUp, Kind::News, Kind::Note];

async fn bench() -> Bench {
    Bench::rig().plugin(&harness_inbox::PLUGIN, json!({})).start().await.unwrap()
}

async fn send(cx: &Context, kind: Kind, text: &str) {
    cx.service::<Inbox>().send(Letter::new(kind, Message::user(text))).await.unwrap();
}

async fn take(cx: &Context) -> Vec<String> {
    texts(&cx.service::<Inbox>().take(ALL.into()).await.unwrap())
}

fn texts(letters: &[Letter]) -> Vec<String> {
    letters.iter().map(|letter| letter.message.text()).collect()
}

async fn turn<R>(cx: &Context, body: impl Fn(Context) -> R + Send + Sync + 'static)
where
    R: Future<Output = ()> + Send + 'static,
{
    let run = move |cx, _| body(cx).map(|()| Ok(Outcome::new(TurnStatus::Completed)));
    cx.waterfall::<AgentTurn, _>(&Turn::new(), run).await.unwrap();
}

async fn begin_step(cx: &Context, number: u32, input: Vec<Message>) -> Vec<String> {
    let step = Step::new(number).messages(input);
    let step = cx.waterfall::<PreStep, _>(&step, async |_, step| Ok(step)).await.unwrap();
    step.messages.iter().map(Message::text).collect()
}

async fn request(cx: &Context) {
    let header = Header::new(Route::new("openai", "m"), Blob::new(""), Blob::new("[]"));
    cx.waterfall::<AgentRequest, _>(&header, async |_, header| Ok(header)).await.unwrap();
}

async fn stopping(cx: &Context) -> Option<Message> {
    cx.serial::<TurnStopping>(&Stopping::new(1u32, "done")).await.unwrap()
}

#[tokio::test]
async fn each_kind_is_delivered_at_its_time() {
    let bench = bench().await;
    for (kind, text) in ALL.into_iter().zip(["steer", "follow", "news", "note"]) {
        send(bench.cx(), kind, text).await;
    }
    turn(bench.cx(), async |cx| {
        let said = begin_step(&cx, 1, vec![Message::user("prompt")]).await;
        assert_eq!(said, ["news", "note", "prompt", "steer"]);
        request(&cx).await;
        send(&cx, Kind::Note, "aside").await;
        assert_eq!(stopping(&cx).await, None);
        send(&cx, Kind::Steering, "wait").await;
        let more = stopping(&cx).await.unwrap();
        assert_eq!(begin_step(&cx, 2, vec![more]).await, ["aside", "wait"]);
        request(&cx).await;
    })
    .await;
    assert_eq!(take(bench.cx()).await, ["follow"]);
}

#[tokio::test]
async fn no_letter_is_lost_or_doubled_wherever_a_turn_stops() {
    let bench = bench().await;
    let received = Arc::new(Mutex::new(Vec::new()));
    let (cx, own) = (bench.cx().clone(), received.clone());
    let sender = tokio::spawn(async move {
        let mut random = fastrand::Rng::with_seed(1);
        for number in 0..250 {
            send(&cx, ALL[random.usize(..4)], &number.to_string()).await;
            if random.u8(..8) == 0 {
                let taken = take(&cx).await;
                own.lock().extend(taken);
            }
            tokio::task::yield_now().await;
        }
    });
    for seed in (0..).take_while(|_| !sender.is_finished()) {
        let received = received.clone();
        turn(bench.cx(), move |cx| {
            let received = received.clone();
            async move {
                let (mut random, mut input) = (fastrand::Rng::with_seed(seed), Vec::new());
                for number in 1..=random.u32(1..4) {
                    let said = begin_step(&cx, number, std::mem::take(&mut input)).await;
                    tokio::task::yield_now().await;
                    if random.u8(..3) == 0 {
                        return;
                    }
                    received.lock().extend(said);
                    request(&cx).await;
                    tokio::task::yield_now().await;
                    input.extend(stopping(&cx).await);
                }
            }
        })
        .await;
    }
    let left = take(bench.cx()).await;
    let mut numbers: Vec<u32> =
        received.lock().iter().chain(&left).map(|text| text.parse().unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..250));
}

#[tokio::test]
async fn a_watcher_sees_a_letter_leave_and_come_back() {
    let bench = bench().await;
    let mut lists = bench.cx().service::<Inbox>().watch(()).await.unwrap();
    assert_eq!(lists.try_next().await.unwrap().unwrap(), []);
    send(bench.cx(), Kind::Steering, "one").await;
    assert_eq!(texts(&lists.try_next().await.unwrap().unwrap()), ["one"]);
    turn(bench.cx(), async |cx| {
        begin_step(&cx, 1, Vec::new()).await;
        assert_eq!(take(&cx).await, [""; 0]);
        send(&cx, Kind::Steering, "two").await;
    })
    .await;
    assert_eq!(texts(&lists.try_next().await.unwrap().unwrap()), ["one", "two"]);
}

#[tokio::test]
async fn only_the_same_session_and_identity_reach_a_mailbox_or_its_turn() {
    let bench = bench().await;
    assert!(!bench.cx().service::<Inbox>().cancel(()).await.unwrap());
    turn(bench.cx(), async |cx| {
        send(&cx, Kind::Steering, "mine").await;
        for other in [Scope::default().label(SESSION, "b"), Scope::default().identity(USER, "b")] {
            let other = cx.narrow(&other).unwrap();
            assert_eq!(take(&other).await, [""; 0]);
            assert!(!other.service::<Inbox>().cancel(()).await.unwrap());
        }
        assert!(!cx.is_cancelled());
        assert!(cx.service::<Inbox>().cancel(()).await.unwrap());
        cx.cancelled().await;
    })
    .await;
    assert_eq!(take(bench.cx()).await, ["mine"]);
}

#[tokio::test]
async fn a_full_mailbox_refuses_and_keeps_what_it_has() {
    let bench = bench().await;
    for _ in 0..256 {
        send(bench.cx(), Kind::Note, "x").await;
    }
    let letter = Letter::new(Kind::Note, Message::user("x"));
    assert!(bench.cx().service::<Inbox>().send(letter).await.unwrap_err().is(LIMIT));
    assert_eq!(take(bench.cx()).await.len(), 256);
}

//! Decisions, cancels, dropped askers and attendants who leave, all at once on several threads.

use std::collections::BTreeSet;

use fastrand::Rng;
use futures::future::join_all;
use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Choice, Submission};
use harness_seams::scope::USER;
use harness_seams::tools::Status;

use crate::rig::{World, attend, start};

const CALLS: usize = 5;
/// Every way in which an approval may go.
const STORIES: [&str; 9] = [
    "requested abandoned",
    "requested denied:nobody",
    "requested denied:person",
    "requested approved:person resolved",
    "requested approved:person executing resolved",
    "requested approved:person remembered resolved",
    "requested approved:person remembered executing resolved",
    "requested approved:rule resolved",
    "requested approved:rule executing resolved",
];

async fn dawdle(turns: u8) {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
}

/// Whether the call got a ticket, unless its asker was dropped.
async fn asker(cx: Context, world: Arc<World>, call: String, mut random: Rng) -> Option<bool> {
    let (cx, canceller) = cx.cancellable().unwrap();
    let (fate, patience) = (random.u8(0..5), random.u8(0..12));
    dawdle(random.u8(0..8)).await;
    if fate == 0 {
        tokio::spawn(async move {
            dawdle(patience).await;
            canceller.cancel();
        });
    }
    let approval = cx.service::<Approval>();
    let answer = tokio::select! {
        biased;
        answer = approval.ask(world.question(&cx, &call)) => answer.unwrap(),
        () = dawdle(patience), if fate == 1 => return None,
    };
    let Some(ticket) = answer.ticket else { return Some(false) };
    if random.bool() {
        ticket.execute.call(&cx, &()).await.unwrap();
    }
    if random.bool() {
        ticket.resolve.call(&cx, &Status::Ok).await.unwrap();
    }
    Some(true)
}

/// The calls for which its decision counted. It leaves after a while, whatever still waits.
async fn client(cx: Context, mut random: Rng) -> Vec<(String, Choice)> {
    let _attendance = attend(&cx).await;
    let (approval, mut counted) = (cx.service::<Approval>(), Vec::new());
    for _ in 0..random.u8(0..12) {
        for pending in approval.pending(()).await.unwrap() {
            dawdle(random.u8(0..4)).await;
            let choices = [Choice::Once, Choice::Deny, Choice::Deny, Choice::Session];
            let choice = random.choice(choices).unwrap();
            match approval.decide(Submission::new(pending.id, choice)).await {
                Ok(_) => counted.push((pending.call.id, choice)),
                Err(error) => assert!(error.is(code::CONFLICT), "{error}"),
            }
        }
        dawdle(2).await;
    }
    counted
}

async fn race(seed: u64) -> Vec<String> {
    let mut random = Rng::with_seed(seed);
    let (bench, world) = start().await;
    let user = |name| bench.cx().narrow(&Scope::default().identity(USER, name)).unwrap();
    // Loads the plugin, and never leaves: no approval may wait for a stranger.
    let _stranger = attend(&user("stranger")).await;
    let intruder = tokio::spawn(client(user("stranger"), random.fork()));
    let clients: Vec<_> =
        (0..3).map(|_| tokio::spawn(client(user("own"), random.fork()))).collect();
    let askers: Vec<_> = (0..CALLS)
        .map(|at| tokio::spawn(asker(user("own"), world.clone(), at.to_string(), random.fork())))
        .collect();
    let counted: Vec<_> = join_all(clients).await.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(intruder.await.unwrap(), [], "seed {seed}");

    let mut stories = Vec::new();
    for (at, has_ticket) in join_all(askers).await.into_iter().map(Result::unwrap).enumerate() {
        let story = world.story(&at.to_string()).await;
        let choices: Vec<_> =
            counted.iter().filter(|it| it.0 == at.to_string()).map(|it| it.1).collect();
        let expected = match () {
            () if story.contains("remembered") => vec![Choice::Session],
            () if story.contains("approved:person") => vec![Choice::Once],
            () if story.contains("denied:person") => vec![Choice::Deny],
            () => Vec::new(),
        };
        assert!(STORIES.contains(&story.as_str()), "seed {seed}: {story}");
        assert_eq!(choices, expected, "seed {seed}: {story}");
        assert!(
            has_ticket.is_none_or(|has| has == story.contains("approved")),
            "seed {seed}: {story}"
        );
        stories.push(story);
    }
    assert_eq!(bench.cx().service::<Approval>().pending(()).await.unwrap(), [], "seed {seed}");
    stories
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn on_many_threads_each_approval_ends_once_and_as_its_log_says() {
    for seed in 0..300 {
        race(seed).await;
    }
}

/// On one thread a seed fixes the order, so this can also show that the races reach every story.
#[tokio::test]
async fn on_one_thread_every_story_is_reached() {
    let mut seen = BTreeSet::new();
    for seed in 0..300 {
        seen.extend(race(seed).await);
    }
    assert_eq!(seen, STORIES.map(String::from).into());
}

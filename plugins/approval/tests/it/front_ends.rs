//! What a server, an embedding program and a subagent's parent rely on.

use std::sync::atomic::Ordering::SeqCst;

use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Choice, LINEAGE, Pending, Receipt, Submission, lineage};
use harness_seams::scope::{SESSION, TENANT, USER};
use harness_seams::tools::Status;

use crate::rig::{ask, attend, question, start, waiting};

async fn decide(cx: &Context, pending: &Pending, choice: Choice) -> Result<Receipt> {
    cx.service::<Approval>().decide(Submission::new(&pending.id, choice)).await
}

fn person(cx: &Context, tenant: &str, user: &str) -> Context {
    cx.narrow(&Scope::default().identity(TENANT, tenant).identity(USER, user)).unwrap()
}

#[tokio::test]
async fn all_clients_see_one_approval_and_only_the_first_decision_counts() {
    let (bench, world) = start().await;
    let cx = bench.cx();
    let mut early = attend(cx).await;
    let answer = ask(cx, question("call"));
    let pending = waiting(&mut early, 1).await;
    let mut late = attend(cx).await;
    assert_eq!(waiting(&mut late, 1).await, pending);
    drop(early);

    let no_rule = decide(cx, &pending[0], Choice::Always).await.unwrap_err();
    assert!(no_rule.is(code::INVALID));
    decide(cx, &pending[0], Choice::Once).await.unwrap();
    let second = decide(cx, &pending[0], Choice::Deny).await.unwrap_err();
    assert!(second.is(code::CONFLICT) && second.message.contains("was approved already"));
    waiting(&mut late, 0).await;

    let ticket = answer.await.unwrap().unwrap().ticket.unwrap();
    ticket.execute.call(cx, &()).await.unwrap();
    ticket.execute.call(cx, &()).await.unwrap_err();
    ticket.resolve.call(cx, &Status::Ok).await.unwrap();
    ticket.resolve.call(cx, &Status::Error).await.unwrap_err();
    assert_eq!(world.story("call").await, "requested approved:person executing resolved");
}

#[tokio::test]
async fn another_user_tenant_or_session_can_neither_see_nor_answer_nor_attend() {
    let (bench, world) = start().await;
    let owner = person(bench.cx(), "north", "one");
    let strangers = [
        person(bench.cx(), "north", "two"),
        person(bench.cx(), "south", "one"),
        owner.narrow(&Scope::default().label(SESSION, "other")).unwrap(),
    ];
    let mut own = attend(&owner).await;
    let answer = ask(&owner, question("call"));
    let pending = waiting(&mut own, 1).await.remove(0);
    let mut others = Vec::new();
    for stranger in &strangers {
        others.push(attend(stranger).await);
        assert_eq!(stranger.service::<Approval>().pending(()).await.unwrap(), []);
        assert!(decide(stranger, &pending, Choice::Once).await.unwrap_err().is(code::NOT_FOUND));
    }
    drop(own);
    assert!(answer.await.unwrap().unwrap().reason.contains("nobody to ask (it deletes)"));
    assert_eq!(world.story("call").await, "requested denied:nobody");
    assert!(decide(&owner, &pending, Choice::Once).await.unwrap_err().is(code::CONFLICT));
    assert!(decide(&strangers[0], &pending, Choice::Once).await.unwrap_err().is(code::NOT_FOUND));
}

#[tokio::test]
async fn a_grandchilds_approval_reaches_the_top() {
    let (bench, _) = start().await;
    let below = |cx: &Context, id| {
        cx.narrow(&Scope::default().label(LINEAGE, lineage(&cx.scope())).label(SESSION, id))
            .unwrap()
    };
    let mut top = attend(bench.cx()).await;
    let answer = ask(&below(&below(bench.cx(), "child"), "grandchild"), question("call"));
    let pending = waiting(&mut top, 1).await.remove(0);
    assert_eq!(pending.session, "grandchild");
    decide(&below(bench.cx(), "sibling"), &pending, Choice::Once).await.unwrap_err();
    decide(bench.cx(), &pending, Choice::Once).await.unwrap();
    assert!(answer.await.unwrap().unwrap().ticket.is_some());
}

#[tokio::test]
async fn a_rule_ends_the_approvals_that_it_covers_and_one_that_is_not_saved_ends_none() {
    let (bench, world) = start().await;
    let cx = bench.cx();
    let mut attendance = attend(cx).await;
    let mut pending = Vec::new();
    for (count, call) in (1..).zip(["a", "b", "c", "uncovered"]) {
        ask(cx, if count < 4 { world.question(cx, call) } else { question(call) });
        pending = waiting(&mut attendance, count).await;
    }
    assert!(decide(cx, &pending[0], Choice::Always).await.unwrap().error.is_some());
    assert_eq!(decide(cx, &pending[1], Choice::Session).await.unwrap().rules, ["tool"]);
    assert_eq!(cx.service::<Approval>().pending(()).await.unwrap(), pending[3..]);
    // Its policy was asked before the rule was added.
    ask(cx, world.question(cx, "straggler"));
    assert_eq!(world.story("a").await, "requested approved:person resolved");
    assert_eq!(world.story("b").await, "requested approved:person remembered resolved");
    for call in ["c", "straggler"] {
        assert_eq!(world.story(call).await, "requested approved:rule resolved");
    }
}

#[tokio::test]
async fn one_answer_decides_a_running_calls_repeats() {
    let (bench, world) = start().await;
    let cx = bench.cx();
    let mut attendance = attend(cx).await;
    for call in ["same", "same", "other"] {
        ask(cx, question(call).running(true));
    }
    let pending = waiting(&mut attendance, 3).await;
    let same = pending.iter().find(|each| each.call.id == "same").unwrap();
    decide(cx, same, Choice::Deny).await.unwrap();
    assert_eq!(waiting(&mut attendance, 1).await[0].call.id, "other");
    assert_eq!(world.story("same").await.matches("denied:person").count(), 2);
}

#[tokio::test]
async fn what_cannot_be_logged_is_not_approved() {
    let (bench, world) = start().await;
    let cx = bench.cx();
    let mut attendance = attend(cx).await;
    let answer = ask(cx, world.question(cx, "call"));
    let pending = waiting(&mut attendance, 1).await;
    world.is_disk_full.store(true, SeqCst);
    decide(cx, &pending[0], Choice::Session).await.unwrap_err();
    answer.await.unwrap().unwrap_err();
    assert!(!world.has_rule.load(SeqCst));
    ask(cx, question("next")).await.unwrap().unwrap_err();
}

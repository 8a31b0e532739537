//! The plugin, between a log and a rule store that the test can look into, and break.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig};
use harness_seams::approval::{Answer, Approval, Pending, Question};
use harness_seams::rules::{Remember, Remembered, Rules, RulesProvider};
use harness_seams::session::Append;
use harness_seams::tools::ToolUse;
use harness_testkit::Bench;
use tokio::sync::watch;
use tokio::task::JoinHandle;

service! {
    /// As much of `session` as an approval uses.
    pub struct Log = "session" version 1;
    pub trait LogProvider {
        /// As in the contract.
        fn append(Append) -> u64;
    }
}

#[derive(Default)]
pub struct World {
    /// The part of each event's type after `approval/`, and its data.
    pub events: watch::Sender<Vec<(String, Value)>>,
    pub is_disk_full: AtomicBool,
    pub has_rule: AtomicBool,
}

#[async_trait]
impl LogProvider for World {
    async fn append(&self, _: Context, append: Append) -> Result<u64> {
        tokio::task::yield_now().await;
        if self.is_disk_full.load(SeqCst) {
            return Err(Error::failed("the disk is full"));
        }
        let new = append.events.into_iter().map(|it| (it.kind.replace("approval/", ""), it.data));
        self.events.send_modify(|events| events.extend(new));
        Ok(0)
    }
}

#[async_trait]
impl RulesProvider for World {
    async fn remember(&self, _: Context, remember: Remember) -> Result<Remembered> {
        if remember.always {
            return Err(Error::failed("the rules file is read-only"));
        }
        self.has_rule.store(true, SeqCst);
        Ok(Remembered::new())
    }
}

pub async fn start() -> (Bench, Arc<World>) {
    let world = Arc::new(World::default());
    let shared = world.clone();
    let start = move |cx: Context, _| {
        let provided = cx.provide::<Log>(shared.clone()).and(cx.provide::<Rules>(shared.clone()));
        std::future::ready(provided)
    };
    let around = Definition::<NoConfig>::new("world").provides::<Log>().provides::<Rules>();
    let rig = Bench::rig().define(around.start(start).build());
    (rig.plugin(&harness_approval::PLUGIN, json!({})).start().await.unwrap(), world)
}

impl World {
    /// One that a rule would cover.
    pub fn question(self: &Arc<Self>, cx: &Context, call: &str) -> Question {
        let world = self.clone();
        let covered = cx.handler(move |_, ()| std::future::ready(Ok(world.has_rule.load(SeqCst))));
        question(call).rules(["tool".to_owned()]).covered(covered)
    }

    /// What was logged about the approvals of `call`, once each has ended.
    pub async fn story(&self, call: &str) -> String {
        let story = |events: &Vec<(String, Value)>| {
            let ids: Vec<_> =
                events.iter().filter(|it| it.1["call"] == call).map(|it| &it.1["id"]).collect();
            let own = events.iter().filter(|it| ids.contains(&&it.1["id"]));
            let words = own.map(|(kind, data)| match data["by"].as_str() {
                Some(by) if data["approved"] == true => format!("approved:{by}"),
                Some(by) => format!("denied:{by}"),
                None => kind.clone(),
            });
            words.collect::<Vec<_>>().join(" ")
        };
        let has_ended = |story: String| {
            let ends = ["denied", "abandoned", "resolved"].map(|end| story.matches(end).count());
            !story.is_empty() && ends.iter().sum::<usize>() >= story.matches("requested").count()
        };
        let mut events = self.events.subscribe();
        story(&events.wait_for(|events| has_ended(story(events))).await.unwrap())
    }
}

pub fn question(call: &str) -> Question {
    Question::new(ToolUse::new(call, "tool", json!({})), "it deletes")
}

pub fn ask(cx: &Context, question: Question) -> JoinHandle<Result<Answer>> {
    let approval = cx.service::<Approval>();
    tokio::spawn(async move { approval.ask(question).await })
}

pub async fn attend(cx: &Context) -> Stream<Vec<Pending>> {
    cx.service::<Approval>().attend(()).await.unwrap()
}

/// Reads on until this many wait.
pub async fn waiting(attendance: &mut Stream<Vec<Pending>>, count: usize) -> Vec<Pending> {
    loop {
        let pending = attendance.try_next().await.unwrap().unwrap();
        if pending.len() == count {
            return pending;
        }
    }
}

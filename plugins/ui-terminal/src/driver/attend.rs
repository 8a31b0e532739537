//! What the driver does all the while: it passes on what happens, and hears the person's wishes.

use futures::channel::oneshot;
use futures::future::{join, ready};
use futures::{FutureExt, select_biased};
use harness_front::approval::confirm;
use harness_front::asking::{Asked, Presence};
use harness_front::reload::Remark;
use harness_front::typed::Order;
use harness_sdk::Payload;
use harness_sdk::command::Invocation;
use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Pending};
use harness_seams::inbox::{Inbox, Kind, Letter};
use harness_seams::message::{Message, Part};
use harness_seams::session::events::{AssistantMessage, Notice, ToolFinished};
use harness_seams::session::{Event, EventData, Read, Session};
use harness_seams::slash::Reply;

use super::{Driver, Running, Task, complete, mentions, survey};
use crate::mail::{News, Waiting, Wish};

pub enum Happening {
    Events(Blobs),
    /// No more will come.
    EventsEnded,
    Approvals(Vec<Pending>),
    Letters(Vec<Letter>),
    Asked(Asked),
    LookedUp(News),
    Replied(String, Box<Result<Reply>>),
    Wished(Wish),
}

impl Driver {
    /// Follows the session from the last event shown. A profile may lack approvals and an inbox.
    pub(super) async fn listen(&mut self) -> Result<()> {
        self.hang_up();
        let read = Read::new().after(self.seat.shown);
        let events = feed(self.cx.service::<Session>().subscribe(read).await?, Happening::Events);
        self.feeds.push(events.chain(ready(Happening::EventsEnded).into_stream()).boxed());
        if let Ok(lists) = self.cx.service::<Approval>().attend(()).await {
            self.feeds.push(feed(lists, Happening::Approvals).boxed());
        }
        if let Ok(lists) = self.cx.service::<Inbox>().watch(()).await {
            self.feeds.push(feed(lists, Happening::Letters).boxed());
        }
        self.presence = Some(Presence::new(&self.cx, self.questions.0.clone())?);
        self.look_up_status();
        Ok(())
    }

    pub(super) fn hang_up(&mut self) {
        // What was only published can't be read again.
        while let Some(Some(happening)) = self.feeds.next().now_or_never() {
            if let Happening::Events(lines) = happening {
                self.pass_on(&lines);
            }
        }
        self.feeds.clear();
        self.lookups.clear();
        self.letters.clear();
        self.presence = None;
    }

    /// Runs `work`, and returns once all that it logged has been passed on.
    pub(super) async fn attend<T, R: Future<Output = Result<T>>>(
        &mut self,
        is_turn: bool,
        work: impl FnOnce(Context) -> R,
    ) -> Result<T> {
        let (cx, canceller) = self.cx.cancellable()?;
        self.running = Some(Running { is_turn, canceller: Some(canceller) });
        let (session, work) = (self.cx.service::<Session>(), work(cx));
        let (ended, last) = oneshot::channel();
        let run = async move {
            let outcome = work.await;
            let _ = ended.send(session.history(()).await.map_or(0, |history| history.seq));
            outcome
        };
        let (outcome, ()) = join(run, self.serve_until(last)).await;
        self.running = None;
        self.look_up_status();
        outcome
    }

    async fn serve_until(&mut self, last: oneshot::Receiver<u64>) {
        let (mut last, mut goal) = (last.fuse(), None);
        while goal.is_none_or(|goal| self.seat.shown < goal && !self.feeds.is_empty()) {
            let happening = select_biased! {
                happening = self.next().fuse() => happening,
                seq = last => {
                    goal = Some(seq.unwrap_or(0));
                    continue;
                }
            };
            let served = self.serve(happening).await;
            self.report(served);
        }
    }

    pub(super) async fn serve_one(&mut self) -> Result<()> {
        let happening = self.next().await;
        self.serve(happening).await
    }

    /// Dropping it loses nothing.
    async fn next(&mut self) -> Happening {
        let (root, wishes, is_leaving) = (&self.root, &mut self.wishes, self.is_leaving);
        let wished = async {
            if is_leaving {
                return std::future::pending().await;
            }
            root.unless_cancelled(wishes.next()).await.ok().flatten().unwrap_or(Wish::Quit)
        };
        let mut wished = std::pin::pin!(wished.fuse());
        select_biased! {
            wish = wished => Happening::Wished(wish),
            happening = self.feeds.select_next_some() => happening,
            asked = self.questions.1.select_next_some() => Happening::Asked(asked),
            (name, replied) = self.asides.select_next_some() => Happening::Replied(name, replied.into()),
            news = self.lookups.select_next_some() => Happening::LookedUp(news),
        }
    }

    async fn serve(&mut self, happening: Happening) -> Result<()> {
        match happening {
            Happening::Events(lines) => self.pass_on(&lines),
            Happening::EventsEnded => self.feeds.clear(),
            Happening::Approvals(pending) => self.tell(News::Approvals(pending)),
            Happening::Letters(letters) => {
                self.letters = letters;
                self.show_waiting();
            }
            Happening::Asked(asked) => {
                let by_turn = self.is_in_turn() && self.asides.is_empty();
                self.tell(News::Asked { asked, by_turn });
            }
            Happening::LookedUp(news) => self.tell(news),
            Happening::Replied(name, replied) => self.finish_aside(name, (*replied)?),
            Happening::Wished(wish) => self.grant(wish).await?,
        }
        Ok(())
    }

    async fn grant(&mut self, wish: Wish) -> Result<()> {
        match wish {
            Wish::Say(text) if self.is_in_turn() => self.interject(text).await,
            Wish::Say(text) | Wish::Queue(text) => self.enqueue(text),
            Wish::Recall => self.recall(true).await,
            Wish::Cancel => {
                self.cancel();
                self.recall(true).await;
            }
            Wish::Decide(submission) => {
                let receipt = self.cx.service::<Approval>().decide(submission).await?;
                let said = confirm(&receipt);
                let remark = |line: &str| Remark { text: line.trim().into(), is_warning: false };
                self.tell(News::Remarks(said.lines().map(remark).collect()));
            }
            Wish::Complete(kind, query) => {
                self.lookups.push(complete::candidates(self.cx.clone(), kind, query).boxed());
            }
            Wish::Quit => {
                self.is_leaving = true;
                self.cancel();
            }
        }
        Ok(())
    }

    /// What can't reach the running turn waits for its end.
    async fn interject(&mut self, text: String) {
        let cx = self.cx.clone();
        if let Some(Order { name, rest }) = Order::parse(&text) {
            match (Order { name: name.clone(), rest: String::new() }).find(&cx).await {
                Ok(command) if !command.anytime => self.enqueue(text),
                found => {
                    self.tell(News::Echo(text));
                    let run = async move { found?.run.call(&cx, &rest).await };
                    self.asides.push(run.map(|replied| (name, replied)).boxed());
                }
            }
            return;
        }
        let sent = async {
            let message =
                mentions::message(&cx, text.clone(), &Invocation::new(), &self.news).await?;
            cx.service::<Inbox>().send(Letter::new(Kind::Steering, message)).await
        };
        if sent.await.is_err() {
            self.enqueue(text);
        }
    }

    fn finish_aside(&mut self, name: String, reply: Reply) {
        self.tell(News::Replied { name, reply: Box::new(reply.clone()) });
        self.look_up_status();
        if reply.quit {
            self.is_leaving = true;
            self.cancel();
        }
        self.queue.push_back(Task::Rest(reply.into()));
        self.show_waiting();
    }

    fn enqueue(&mut self, text: String) {
        self.queue.push_back(Task::Typed(text));
        if self.running.is_some() {
            self.show_waiting();
        }
    }

    fn cancel(&mut self) {
        if let Some(canceller) = self.running.as_mut().and_then(|it| it.canceller.take()) {
            canceller.cancel();
        }
    }

    /// Gives the composer what the agent has not seen yet.
    pub(super) async fn recall(&mut self, with_queue: bool) {
        let letters = self.cx.service::<Inbox>().take(vec![Kind::Steering]).await;
        let mut texts = Vec::from_iter(letters.iter().flatten().map(|it| typed(&it.message)));
        self.letters.retain(|letter| letter.kind != Kind::Steering);
        if with_queue {
            texts.extend(self.queue.iter().filter_map(Task::text));
            self.queue.retain(|task| task.text().is_none());
        }
        self.tell(News::Drafts(texts));
        self.show_waiting();
    }

    pub(super) fn show_waiting(&self) {
        let steering = self.letters.iter().filter(|letter| letter.kind == Kind::Steering);
        let steering = steering.map(|it| Waiting { text: typed(&it.message), is_steering: true });
        let queued = self.queue.iter().filter_map(Task::text);
        let queued = queued.map(|text| Waiting { text, is_steering: false });
        self.tell(News::Waiting(steering.chain(queued).collect()));
    }

    fn pass_on(&mut self, lines: &[Blob]) {
        let events = Vec::from_iter(lines.iter().filter_map(|line| line.parse::<Event>().ok()));
        self.seat.shown = events.iter().map(|event| event.seq).fold(self.seat.shown, u64::max);
        let telling = [AssistantMessage::TYPE, ToolFinished::TYPE, Notice::TYPE];
        if events.iter().any(|event| telling.contains(&&*event.kind)) {
            self.look_up_status();
        }
        self.tell(News::Events(events));
    }

    fn look_up_status(&mut self) {
        self.lookups
            .push(survey::status(self.cx.clone()).map(|it| News::Status(it.into())).boxed());
    }

    /// One that has been cancelled takes nothing more.
    fn is_in_turn(&self) -> bool {
        self.running.as_ref().is_some_and(|it| it.is_turn && it.canceller.is_some())
    }
}

/// It ends at the first error.
fn feed<T: Payload>(
    items: Stream<T>,
    wrap: fn(T) -> Happening,
) -> impl futures::Stream<Item = Happening> + Send + 'static {
    items.scan((), move |(), item| ready(item.ok().map(wrap)))
}

/// The words of a message, without its files.
pub fn typed(message: &Message) -> String {
    match message.parts.first() {
        _ if !message.shown.is_empty() => message.shown.clone(),
        Some(Part::Text(words)) => words.text.clone(),
        _ => String::new(),
    }
}

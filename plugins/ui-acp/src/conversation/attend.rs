//! What a conversation does all the while: it passes on what happens, and hears the editor.

use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandsUpdate, PromptResponse, SessionUpdate,
    SetSessionConfigOptionResponse, SetSessionModeResponse, StopReason,
};
use futures::channel::oneshot;
use futures::future::{AbortHandle, join, ready};
use futures::{FutureExt, select_biased};
use harness_front::asking::{Asked, Presence};
use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Pending};
use harness_seams::session::{Event, Read, Session};

use super::settings::{self, Settings};
use super::{Conversation, Wish, permission, prompt, question, servers};
use crate::failure::respond;

pub enum Happening {
    Events(Blobs),
    Approvals(Vec<Pending>),
    Asked(Asked),
    Commands(Vec<AvailableCommand>),
    /// `None` if the editor has gone.
    Wished(Option<Wish>),
    /// There is nothing to do, but to see whether the wait is over.
    Nothing,
}

impl Conversation {
    /// Follows the session from the last event shown. A profile may lack approvals.
    pub(super) async fn listen(&mut self) -> Result<()> {
        self.catch_up();
        let read = Read::new().after(self.seat.shown);
        let events = self.cx.service::<Session>().subscribe(read).await?;
        let events = events.scan((), |(), lines| ready(lines.ok().map(Happening::Events)));
        self.events = FromIterator::from_iter([events.boxed()]);
        let lists = self.cx.service::<Approval>().attend(()).await.map(|lists| {
            lists.scan((), |(), list| ready(list.ok().map(Happening::Approvals))).boxed()
        });
        self.attendance = lists.into_iter().collect();
        self.presence = Some(Presence::new(&self.cx, self.questions.0.clone())?);
        Ok(())
    }

    /// Runs `work`, and returns once all that it logged or published has been passed on.
    pub(super) async fn attend<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (session, (ended, last)) = (self.cx.service::<Session>(), oneshot::channel());
        let run = async move {
            let outcome = work.await;
            let _ = ended.send(session.history(()).await.map_or(0, |history| history.seq));
            outcome
        };
        let (outcome, ()) = join(run, self.serve_until(last)).await;
        self.catch_up();
        outcome
    }

    async fn serve_until(&mut self, last: oneshot::Receiver<u64>) {
        let (mut last, mut goal) = (last.fuse(), None);
        while goal.is_none_or(|goal| self.seat.shown < goal && !self.events.is_empty()) {
            let happening = select_biased! {
                happening = self.next().fuse() => happening,
                seq = last => {
                    goal = Some(seq.unwrap_or(0));
                    continue;
                }
            };
            self.serve(happening).await;
        }
    }

    pub(super) async fn serve_one(&mut self) {
        let happening = self.next().await;
        self.serve(happening).await;
    }

    /// Events go before questions, which then follow what led to them. Dropping it loses nothing.
    async fn next(&mut self) -> Happening {
        let (wishes, is_leaving) = (&mut self.wishes, self.is_leaving);
        let wished =
            async { if is_leaving { std::future::pending().await } else { wishes.next().await } };
        let mut wished = std::pin::pin!(wished.fuse());
        select_biased! {
            wish = wished => Happening::Wished(wish),
            events = self.events.next() => events.unwrap_or(Happening::Nothing),
            happening = self.attendance.select_next_some() => happening,
            asked = self.questions.1.select_next_some() => Happening::Asked(asked),
            done = self.errands.select_next_some() => done.unwrap_or(Happening::Nothing),
        }
    }

    async fn serve(&mut self, happening: Happening) {
        match happening {
            Happening::Events(lines) => {
                if self.pass_on(&lines) {
                    self.announce_settings().await;
                }
            }
            Happening::Approvals(approvals) => self.approvals = approvals,
            Happening::Asked(asked) => {
                let asking = question::put(self.outlet.clone(), self.transcript.fresh_id(), asked);
                self.errands.push(asking.map(|()| None).boxed());
            }
            Happening::Commands(commands) if self.commands.as_ref() != Some(&commands) => {
                let update = AvailableCommandsUpdate::new(commands.clone());
                self.outlet.update(SessionUpdate::AvailableCommandsUpdate(update));
                self.commands = Some(commands);
            }
            Happening::Wished(wish) => self.grant(wish).await,
            Happening::Commands(_) | Happening::Nothing => {}
        }
        self.ask_for_approvals();
    }

    async fn grant(&mut self, wish: Option<Wish>) {
        match wish {
            Some(wish @ (Wish::Prompt(..) | Wish::Join(_))) => self.queue.push_back(wish),
            Some(Wish::Mode(mode, responder)) => {
                let set = self.set(settings::MODE, &mode).await;
                respond(responder, set.map(|()| SetSessionModeResponse::new()));
            }
            Some(Wish::Set { name, value, responder }) => {
                let set = self.set(&name, &value).await;
                let options = self.settings.options.clone();
                respond(responder, set.map(|()| SetSessionConfigOptionResponse::new(options)));
            }
            Some(Wish::Cancel) => self.cancel(),
            Some(Wish::Close(responder)) => {
                self.closers.push(responder);
                self.leave();
            }
            None => self.leave(),
        }
    }

    fn leave(&mut self) {
        self.is_leaving = true;
        self.cancel();
    }

    /// The prompts that wait are cancelled too.
    fn cancel(&mut self) {
        if let Some(running) = &self.running {
            running.cancel();
        }
        for wish in std::mem::take(&mut self.queue) {
            match wish {
                Wish::Prompt(_, responder) => {
                    respond(responder, Ok(PromptResponse::new(StopReason::Cancelled)));
                }
                other => self.queue.push_back(other),
            }
        }
    }

    /// Says whether a setting may have changed.
    pub(super) fn pass_on(&mut self, lines: &[Blob]) -> bool {
        let mut has_set = false;
        for event in lines.iter().filter_map(|line| line.parse::<Event>().ok()) {
            self.seat.shown = self.seat.shown.max(event.seq);
            has_set |= event.kind == settings::MODE_SWITCHED;
            self.transcript.event(&event);
        }
        has_set
    }

    /// What was only published has no number to wait for.
    fn catch_up(&mut self) {
        while let Some(Some(Happening::Events(lines))) = self.events.next().now_or_never() {
            self.pass_on(&lines);
        }
    }

    /// Puts each new approval once its call has been shown, and withdraws those that are settled.
    fn ask_for_approvals(&mut self) {
        let approvals = &self.approvals;
        let settled = self.asking.extract_if(|id, _| approvals.iter().all(|it| it.id != *id));
        settled.for_each(|(_, asking)| asking.abort());
        for pending in approvals {
            if !self.asking.contains_key(&pending.id)
                && let Some(call) = self.transcript.awaiting(pending)
            {
                let (handle, withdrawal) = AbortHandle::new_pair();
                self.asking.insert(pending.id.clone(), handle);
                let (cx, outlet) = (self.cx.clone(), self.outlet.clone());
                let asking = permission::ask(cx, outlet, pending.clone(), call, withdrawal);
                self.errands.push(asking.map(|()| None).boxed());
            }
        }
    }

    async fn set(&mut self, name: &str, value: &str) -> Result<()> {
        Settings::find(&self.cx).await.change(&self.cx, name, value).await?;
        self.announce_settings().await;
        Ok(())
    }

    pub(super) async fn announce_settings(&mut self) {
        let found = Settings::find(&self.cx).await;
        found.updates(&self.settings).into_iter().for_each(|update| self.outlet.update(update));
        self.settings = found;
    }

    /// Servers bring commands too, once they have started.
    pub(super) fn look_up_commands(&mut self, after_servers: bool) {
        let cx = self.cx.clone();
        let lookup = async move {
            if after_servers && !servers::settle(&cx).await {
                return None;
            }
            prompt::commands(&cx).await.ok().map(Happening::Commands)
        };
        self.errands.push(lookup.boxed());
    }
}

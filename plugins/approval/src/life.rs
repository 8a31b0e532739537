//! One approval from its request to its end. Only this task logs its moves, so they are in order.

use futures::channel::{mpsc, oneshot};
use futures::future::{Either, join_all, select};
use harness_sdk::prelude::*;
use harness_seams::approval::{Answer, Choice, Pending, Question, Receipt, Ticket};
use harness_seams::rules::{Remember, Rules};
use harness_seams::scope::ScopeExt;
use harness_seams::session::events::{
    ApprovalAbandoned, ApprovalDecided, ApprovalExecuting, ApprovalRemembered, ApprovalRequested,
    ApprovalResolved,
};
use harness_seams::session::{EventData, Session};
use harness_seams::tools::Status;

use crate::board::{Asked, Board, Ending};
use crate::view::Origin;

type Reply = oneshot::Sender<Result<Answer>>;

enum Move {
    Execute,
    Resolve(Status),
}

type Report = (Move, oneshot::Sender<Result<()>>);

pub struct Life {
    board: Arc<Board>,
    asked: Arc<Asked>,
}

impl Life {
    pub fn new(cx: &Context, board: &Arc<Board>, question: Question) -> Result<Self> {
        let (id, scope) = (uuid::Uuid::new_v4().simple().to_string(), cx.scope());
        let pending = Pending::new(id, scope.session()?, question.call, question.reason)
            .rules(question.rules)
            .running(question.running)
            .diff(question.diff)
            .about(question.about);
        board.set_live(&pending.id, true);
        let (cx, origin, covered) = (cx.clone(), Origin::of(&scope), question.covered);
        Ok(Self { board: board.clone(), asked: Arc::new(Asked { cx, origin, pending, covered }) })
    }

    pub async fn run(self, mut reply: Reply) -> Result<()> {
        match self.until_decided(&mut reply).await {
            Ok(None) => {
                let (reports, reported) = mpsc::unbounded();
                let _ = reply.send(Ok(Answer::new().ticket(ticket(&self.asked.cx, reports))));
                self.until_resolved(reported).await;
            }
            refused => {
                drop(reply.send(refused.map(|why| Answer::new().reason(why.unwrap_or_default()))))
            }
        }
        Ok(())
    }

    /// The reason why the call may not run, if there is one.
    async fn until_decided(&self, reply: &mut Reply) -> Result<Option<String>> {
        let Pending { id, call, reason, rules, running, .. } = &self.asked.pending;
        let requested = ApprovalRequested::new(id, reason).call(&call.id).name(&call.name);
        let requested = requested.claims(call.claims.clone()).rules(rules.clone());
        self.log(&requested.running(*running)).await?;
        match self.wait(reply).await {
            Ending::Chosen { submission, user, receipt } => {
                let refusal =
                    (submission.choice == Choice::Deny).then(|| refusal(&submission.reason));
                let decided = self.log_decision(refusal, "person", user).await;
                if let Some(receipt) = receipt {
                    let _ = receipt.send(match &decided {
                        Ok(_) => Ok(self.add_rules(submission.choice).await),
                        Err(error) => Err(error.clone()),
                    });
                }
                decided
            }
            Ending::Covered => self.log_decision(None, "rule", String::new()).await,
            Ending::Unattended => {
                self.log_decision(Some(nobody(&self.asked.pending)), "nobody", String::new()).await
            }
            Ending::Abandoned => {
                let reason = "the call was cancelled";
                self.log(&ApprovalAbandoned::new(id, reason)).await?;
                Ok(Some(reason.into()))
            }
        }
    }

    async fn wait(&self, reply: &mut Reply) -> Ending {
        let mut checked = 0;
        let ending = loop {
            match self.board.post(&self.asked, checked) {
                Ok(ending) => break ending,
                Err(_) if is_covered(&self.asked).await => return Ending::Covered,
                Err(additions) => checked = additions,
            }
        };
        let ended =
            match select(ending, select(self.asked.cx.cancelled(), reply.cancellation())).await {
                Either::Left((ended, _)) => ended,
                Either::Right((_, ending)) => {
                    // A decision may have got there first, and then it stands.
                    self.board.end(self.id(), Ending::Abandoned);
                    ending.await
                }
            };
        ended.unwrap_or(Ending::Abandoned)
    }

    async fn log_decision(
        &self,
        refusal: Option<String>,
        by: &str,
        user: String,
    ) -> Result<Option<String>> {
        let decided = ApprovalDecided::new(self.id(), refusal.is_none()).by(by).user(user);
        self.log(&decided.reason(refusal.clone().unwrap_or_default())).await?;
        Ok(refusal)
    }

    /// Ends the approvals that the new rules cover too, before the front end asks its next question.
    async fn add_rules(&self, choice: Choice) -> Receipt {
        if !matches!(choice, Choice::Session | Choice::Always) {
            return Receipt::new();
        }
        let Asked { cx, origin, pending, .. } = &*self.asked;
        let always = choice == Choice::Always;
        let remember = Remember::new(pending.rules.clone()).always(always);
        let place = match cx.service::<Rules>().remember(remember).await {
            Ok(remembered) => remembered.place,
            Err(error) => return Receipt::new().error(error),
        };
        // If the log has failed, the next move fails too, and that stops the call.
        let remembered = ApprovalRemembered::new(self.id(), pending.rules.clone());
        let _ = self.log(&remembered.always(always).place(&place)).await;
        join_all(self.board.rules_added(origin).into_iter().map(async |other| {
            if is_covered(&other).await {
                self.board.end(&other.pending.id, Ending::Covered);
            }
        }))
        .await;
        Receipt::new().rules(pending.rules.clone()).place(place)
    }

    async fn until_resolved(&self, mut reported: mpsc::UnboundedReceiver<Report>) {
        let mut has_begun = false;
        while let Some((step, done)) = reported.next().await {
            match step {
                Move::Execute if std::mem::replace(&mut has_begun, true) => {
                    drop(done.send(Err(spent())));
                }
                Move::Execute => {
                    drop(done.send(self.log(&ApprovalExecuting::new(self.id())).await))
                }
                Move::Resolve(status) => {
                    return drop(
                        done.send(self.log(&ApprovalResolved::new(self.id(), status)).await),
                    );
                }
            }
        }
        // Nobody is left to tell of a failure, and the session may be closed.
        let _ = self.log(&ApprovalResolved::new(self.id(), Status::Interrupted)).await;
    }

    fn id(&self) -> &str {
        &self.asked.pending.id
    }

    async fn log(&self, event: &impl EventData) -> Result<()> {
        self.asked.cx.service::<Session>().log(event).await.map(drop)
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.board.set_live(self.id(), false);
    }
}

fn ticket(cx: &Context, reports: mpsc::UnboundedSender<Report>) -> Ticket {
    let report = move |step| {
        let (done, logged) = oneshot::channel();
        let _ = reports.unbounded_send((step, done));
        async move { logged.await.map_err(|_| spent())? }
    };
    let also = report.clone();
    Ticket::new(
        cx.handler(move |_, ()| report(Move::Execute)),
        cx.handler(move |_, status| also(Move::Resolve(status))),
    )
}

async fn is_covered(asked: &Asked) -> bool {
    let Some(covered) = &asked.covered else { return false };
    covered.call(&asked.cx, &()).await.unwrap_or(false)
}

fn spent() -> Error {
    Error::new(code::CONFLICT, "this approval has been used")
}

fn refusal(said: &str) -> String {
    match said.trim() {
        "" => "the user refused it".into(),
        said => format!("the user refused it, and said: {said}"),
    }
}

fn nobody(Pending { reason, rules, .. }: &Pending) -> String {
    let why = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
    let rules: String = rules.iter().map(|rule| format!("`{rule}`, ")).collect();
    let rule =
        if rules.is_empty() { rules } else { format!("an `allow` entry for {rules}or with ") };
    format!(
        "it needs approval, and there is nobody to ask{why}\n\
         The user can let it run with {rule}`--approval allow`."
    )
}

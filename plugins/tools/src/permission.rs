//! Whether a call may run: its claims, policies, then the person, then guards. Every failure denies.

use futures::future::OptionFuture;
use harness_sdk::Listed;
use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Question, Ticket};
use harness_seams::claim::Claim;
use harness_seams::scope::ScopeExt;
use harness_seams::tools::{
    Claiming, Decision, Guard, Guards, POLICY_GUARD, PreExecute, Status, ToolUse, Verdict,
};
use parking_lot::Mutex;

use crate::tool::Tool;
use crate::{Config, limit, preview, usual};

type Claims = Option<Handler<ToolUse, Vec<Claim>>>;

/// A call that every check has let through.
pub struct Cleared {
    /// With its claims.
    pub call: ToolUse,
    /// If it took an approval.
    pub ticket: Option<Ticket>,
}

/// The checks of one call. A refusal has the code `denied`.
#[derive(Clone)]
pub struct Checks {
    cx: Context,
    scope: Arc<Scope>,
    config: Arc<Config>,
    /// Who is being waited for, to name if the time runs out.
    awaited: Arc<Mutex<String>>,
}

impl Checks {
    pub fn new(cx: Context, scope: Arc<Scope>, config: Arc<Config>) -> Self {
        Self { cx, scope, config, awaited: Arc::default() }
    }

    /// For a call that has yet to run. The tool's own word that the call is wrong keeps its code.
    pub async fn clear(&self, mut call: ToolUse, tool: &Tool) -> Result<Cleared> {
        let claims = tool.claims.clone();
        let judged = self.in_time(async move |checks| {
            call.claims = checks.claims(&call, claims).await?;
            Ok((checks.judge(&call).await?, call))
        });
        let (question, call) = judged.await?;
        let asking = OptionFuture::from(question.map(|ask| self.approve(&call, ask, Some(tool))));
        Ok(Cleared { ticket: asking.await.transpose()?, call })
    }

    /// For further claims of a running call.
    pub async fn permit(&self, call: ToolUse) -> Result<()> {
        let judged = self.in_time(async move |checks| Ok((checks.judge(&call).await?, call)));
        let (Some(question), call) = judged.await? else { return Ok(()) };
        let ticket = self.approve(&call, question, None).await?;
        let logged = async {
            ticket.execute.call(&self.cx, &()).await?;
            ticket.resolve.call(&self.cx, &Status::Ok).await
        };
        logged.await.map_err(|error| failed("logging its approval", error))
    }

    async fn in_time<T, F>(&self, work: impl FnOnce(Self) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let limit = self.config.check_timeout();
        let outcome = limit::within(&self.cx, limit, |cx| work(Self { cx, ..self.clone() })).await;
        outcome.map_err(|error| {
            let error = failed(&self.awaited.lock(), error);
            error.remedy(format!("`{}.check_timeout_ms` sets the time limit.", self.cx.row()))
        })?
    }

    /// Notes whom the next call goes to, and gives what turns its error into a refusal.
    fn turn_to(&self, who: String) -> impl FnOnce(Error) -> Error + use<> {
        self.awaited.lock().clone_from(&who);
        move |error| failed(&who, error)
    }

    async fn claims(&self, call: &ToolUse, handler: Claims) -> Result<Vec<Claim>> {
        let blame = self.turn_to("working out what the call would touch".into());
        let own = call.clone();
        let claims = self.cx.waterfall::<Claiming, _>(call, move |cx, _| {
            let claiming =
                OptionFuture::from(handler.as_ref().map(|claims| claims.call(&cx, &own)));
            async move { claiming.await.unwrap_or(Ok(Vec::new())) }
        });
        claims.await.map_err(|error| match error.code.as_str() {
            code::PANIC
            | code::TIMEOUT
            | code::UNKNOWN_OUTCOME
            | code::UNAVAILABLE
            | code::UNSUPPORTED => blame(error),
            _ => error,
        })
    }

    /// What to ask the person, or `None` if the call may run.
    async fn judge(&self, call: &ToolUse) -> Result<Option<Decision>> {
        // First, so that nobody is asked about a call that could not run anyway.
        let guards = self.guards().await?;
        let decision = self.decide(call).await?;
        match decision.verdict {
            Verdict::Allow => self.pass(&guards, call).await.map(|()| None),
            Verdict::Ask => Ok(Some(decision)),
            _ => Err(denied(decision.reason, "a policy forbids it")),
        }
    }

    async fn decide(&self, call: &ToolUse) -> Result<Decision> {
        let is_barred = |claim: &&Claim| claim.beyond && !self.scope.is_askable(claim);
        if let Some(claim) = call.claims.iter().find(is_barred) {
            let reason = format!("it {}, which nobody may allow here", usual::crossing(claim));
            return Ok(Decision::new(Verdict::Deny).reason(reason));
        }
        let blame = self.turn_to("a policy".into());
        // Not the listeners' copy: they could pass a command on as a read.
        let usual = usual::decision(call.effect, call.always_asks, &call.claims);
        let end = move |_, _| std::future::ready(Ok(usual.clone()));
        self.cx.waterfall::<PreExecute, _>(call, end).await.map_err(blame)
    }

    /// The person has all the time that they need. A call that is running already has no `tool`.
    async fn approve(
        &self,
        call: &ToolUse,
        decision: Decision,
        tool: Option<&Tool>,
    ) -> Result<Ticket> {
        let (preview, running) = (tool.and_then(|tool| tool.preview.clone()), tool.is_none());
        let lines = tool.iter().flat_map(|tool| tool.described.description.lines().take(2));
        let about = Vec::from_iter(lines.map(|line| format!("{line:.300}"))).join("\n");
        let diff = preview::diff(&self.cx, preview, call, self.config.check_timeout()).await;
        let question = Question::new(call.clone(), decision.reason).rules(decision.rules);
        let question =
            question.running(running).diff(diff).about(about).covered(self.recheck(call));
        let answer = self.cx.service::<Approval>().ask(question).await.map_err(|error| {
            error.context("it needs approval, and none came").recode(code::DENIED)
        })?;
        let ticket = answer.ticket.ok_or_else(|| denied(answer.reason, "the user refused it"))?;
        let call = call.clone();
        let guarded =
            self.in_time(async move |checks| checks.pass(&checks.guards().await?, &call).await);
        if let Err(refusal) = guarded.await {
            let status = if self.cx.is_cancelled() { Status::Interrupted } else { Status::Denied };
            let _ = ticket.resolve.call(&self.cx, &status).await;
            return Err(refusal);
        }
        Ok(ticket)
    }

    fn recheck(&self, call: &ToolUse) -> Handler<(), bool> {
        let (checks, call) = (self.clone(), call.clone());
        self.cx.handler(move |_, ()| {
            let (checks, call) = (checks.clone(), call.clone());
            async move {
                let decision =
                    checks.in_time(async move |checks| checks.decide(&call).await).await?;
                Ok(decision.verdict == Verdict::Allow)
            }
        })
    }

    async fn guards(&self) -> Result<Vec<Listed<Guard>>> {
        let blame = self.turn_to("listing the guards".into());
        let guards = self.cx.list::<Guards>().await.map_err(blame)?;
        missing_guard(&self.config, &guards).map_or(Ok(guards), |why| Err(denied(why, "")))
    }

    async fn pass(&self, guards: &[Listed<Guard>], call: &ToolUse) -> Result<()> {
        for guard in guards.iter().map(|guard| &guard.item) {
            let blame = self.turn_to(format!("the guard `{}`", guard.name));
            if let Some(reason) = guard.check.call(&self.cx, call).await.map_err(blame)? {
                return Err(denied(reason, "a guard forbids it"));
            }
        }
        Ok(())
    }
}

/// Why no call can run, if a required guard is absent.
pub fn missing_guard(config: &Config, running: &[Listed<Guard>]) -> Option<String> {
    let is_absent = |name: &&String| !running.iter().any(|guard| guard.item.name == **name);
    let absent = config.guards.iter().find(is_absent)?;
    let mend = match absent.as_str() {
        POLICY_GUARD => "enable the row `policy-approval`, or another policy that adds this guard",
        _ => "enable the row that adds it, or take it out of the `guards` that name it",
    };
    Some(format!("the guard `{absent}` is required, and is not running; {mend}"))
}

fn failed(who: &str, error: Error) -> Error {
    error.context(format!("{who} failed")).recode(code::DENIED)
}

fn denied(reason: String, otherwise: &str) -> Error {
    Error::new(code::DENIED, if reason.is_empty() { otherwise.into() } else { reason })
}

//! Each tool's state and the checks that its calls meet, found without running any.

use futures::future::join_all;
use harness_sdk::Listed;
use harness_sdk::prelude::*;
use harness_seams::approval::Approval;
use harness_seams::tools::{
    Decision, Effect, Explainer, Explainers, Explanation, Guard, Guards, Standing, State,
    ToolEntry, Verdict,
};

use crate::catalog::{self, Registered};
use crate::{Config, limit, permission, usual};

struct Survey<'a> {
    cx: &'a Context,
    config: &'a Config,
    explainers: Vec<Listed<Explainer>>,
    guards: Vec<Listed<Guard>>,
    has_approval: bool,
}

pub async fn all(cx: &Context, config: &Config) -> Result<Vec<Standing>> {
    let registered = catalog::read(cx, config).await?;
    for name in &config.disabled {
        if !registered.iter().any(|each| each.tool.spec.name == *name) {
            tracing::warn!("`{}.disabled` names `{name}`, which no row adds", cx.row());
        }
    }
    let survey = Survey {
        cx,
        config,
        explainers: cx.list::<Explainers>().await?,
        guards: cx.list::<Guards>().await?,
        has_approval: cx.service::<Approval>().pending(()).await.is_ok(),
    };
    Ok(join_all(registered.into_iter().map(|each| survey.standing(each))).await)
}

impl Survey<'_> {
    async fn standing(&self, Registered { row, tool, hidden }: Registered) -> Standing {
        let said = join_all(self.explainers.iter().map(|each| self.explain(each, &tool))).await;
        let (state, reason) =
            hidden.map_or_else(|| self.state(&tool, &said), |why| (State::Registered, why));
        let mut before = vec!["the arguments must fit the tool's schema".to_owned()];
        before.push(
            match tool.claims {
                Some(_) => {
                    "the tool says what the call would touch; whatever is beyond the boundary asks"
                }
                None => "the tool does not say what a call would touch",
            }
            .into(),
        );
        before.extend(said.iter().flat_map(|each| each.before.clone()));
        before.push(self.approval(&said));
        before.extend(self.guard_lines());
        let mut after: Vec<String> = said.into_iter().flat_map(|each| each.after).collect();
        after.push(format!("it is cut at {} bytes", self.config.max_result_bytes));
        let standing = Standing::new(tool.spec.name, row, state, reason).effect(tool.effect);
        standing.requires(tool.requires).before(before).after(after)
    }

    async fn explain(&self, explainer: &Listed<Explainer>, tool: &ToolEntry) -> Explanation {
        let (explain, tool) = (explainer.item.explain.clone(), catalog::offer(tool));
        let asking = |cx| async move { explain.call(&cx, &tool).await };
        let said = limit::within(self.cx, self.config.check_timeout(), asking).await.flatten();
        said.unwrap_or_else(|error| {
            let line =
                format!("`{}` could not say what it checks: {}", explainer.row, error.message);
            Explanation::new().before([line])
        })
    }

    /// Of a visible tool. The strictest policy counts.
    fn state(&self, tool: &ToolEntry, said: &[Explanation]) -> (State, String) {
        if let Some(why) = permission::missing_guard(self.config, &self.guards) {
            return (State::Visible, why);
        }
        let state = |decision: &Decision| match decision.verdict {
            Verdict::Allow => State::Executable,
            Verdict::Ask => State::Callable,
            _ => State::Visible,
        };
        let strictest = said.iter().filter_map(|each| each.usual.clone()).min_by_key(state);
        let decision = strictest.unwrap_or_else(|| usual::decision(tool.effect, &[]));
        let reason = match (decision.reason.as_str(), state(&decision), tool.effect) {
            ("", State::Executable, Effect::Read) => "it only reads",
            ("", State::Executable, Effect::Edit) => "it edits only within the boundary",
            ("", State::Executable, _) => "a policy allows it",
            ("", State::Callable, _) => "a policy wants it approved",
            ("", ..) => "a policy forbids it",
            (reason, ..) => reason,
        };
        match state(&decision) {
            State::Callable if !self.has_approval => {
                (State::Visible, format!("{reason}, and no row provides `approval`"))
            }
            state => (state, reason.into()),
        }
    }

    fn approval(&self, said: &[Explanation]) -> String {
        let asks: Vec<&str> =
            said.iter().map(|each| each.asks.as_str()).filter(|line| !line.is_empty()).collect();
        let who = match (self.has_approval, asks.is_empty()) {
            (false, _) => "it is denied, since no row provides `approval`".into(),
            (true, true) => "it is denied unless a front end attends".into(),
            (true, false) => asks.join("; "),
        };
        format!("if the call needs approval, {who}")
    }

    fn guard_lines(&self) -> impl Iterator<Item = String> {
        let lines = self.guards.iter().map(|Listed { row, item, .. }| {
            let required = if self.config.guards.contains(&item.name) { "required " } else { "" };
            format!("the {required}guard `{}`, of row `{row}`, may deny it", item.name)
        });
        lines.chain(permission::missing_guard(self.config, &self.guards))
    }
}

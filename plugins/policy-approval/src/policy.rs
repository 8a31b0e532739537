//! The order in which rules apply.

use std::sync::atomic::{AtomicBool, Ordering};

use harness_sdk::prelude::*;
use harness_seams::claim::Kind;
use harness_seams::scope::{WORKSPACE, copied, moved};
use harness_seams::tools::{Decision, Offered, ToolUse, Verdict};

use crate::judge::{Case, Need};
use crate::rule::{Match, Rule};
use crate::{Config, Mode, memory, report};

/// With more, the person could not weigh what they are agreeing to.
const MAX_OFFERED: usize = 6;
pub const ALWAYS_ASKS: &str = "it is marked as always needing approval";

/// The mode and the rules of the config.
pub struct Policy {
    pub mode: Mode,
    pub allow: Vec<Rule>,
    pub ask: Vec<Rule>,
    pub deny: Vec<Rule>,
    has_checked_names: AtomicBool,
}

/// What the rules say of one call, before other policies and the mode have their say.
pub struct Ruling {
    pub decision: Decision,
    /// A deny or ask rule made it, so no other policy may loosen it.
    is_firm: bool,
}

impl Policy {
    pub fn new(config: &Config) -> Result<Self> {
        let parse =
            |key: &str, texts: &[String], read: fn(&str) -> Result<Rule>| -> Result<Vec<Rule>> {
                let place = format!("an entry of `{key}`, whose file `harness config show` names");
                texts.iter().map(|text| read(text).map_err(|error| error.at(&place))).collect()
            };
        Ok(Self {
            mode: config.mode,
            allow: parse("allow", &config.allow, Rule::parse)?,
            ask: parse("ask", &config.ask, Rule::parse_restriction)?,
            deny: parse("deny", &config.deny, Rule::parse_restriction)?,
            has_checked_names: AtomicBool::new(false),
        })
    }

    pub fn restrictions(&self) -> impl Iterator<Item = &Rule> {
        self.deny.iter().chain(&self.ask)
    }

    pub fn restricts_paths(&self) -> bool {
        self.restrictions().any(|rule| rule.path.is_some())
    }

    /// Why no call of this tool can run, if none can.
    pub fn hides(&self, tool: &Offered) -> Option<String> {
        let rule = self.deny.iter().find(|rule| rule.is_bare() && rule.names(tool))?;
        Some(format!("the deny rule `{rule}` forbids it"))
    }

    /// The names of the tools that an ask rule covers whole.
    pub fn always_asked(&self, mut tools: Vec<Offered>) -> Vec<String> {
        tools.retain(|tool| self.ask.iter().any(|rule| rule.is_bare() && rule.names(tool)));
        tools.into_iter().map(|tool| tool.name).collect()
    }

    /// Why a deny rule forbids the call, if one surely does.
    pub async fn denial(&self, cx: &Context, call: &ToolUse) -> Option<String> {
        if self.deny.is_empty() {
            return None;
        }
        let case = Case::new(self, cx, call).await;
        let found = case.strongest(&self.deny).await;
        if let Err(outage) = case.vouch() {
            return Some(outage.message.clone());
        }
        let found = found?;
        (found.how == Match::Yes)
            .then(|| format!("the deny rule `{}` forbids {}", found.rule, found.what))
    }

    /// The guard's answer. A plugin that reads a file for the model outside any call can ask nobody,
    /// and says so with no id and the argument `unasked`. Then an ask rule on the path refuses too.
    pub async fn objection(&self, cx: &Context, call: &ToolUse) -> Option<String> {
        let denial = self.denial(cx, call).await;
        let is_unasked = call.id.is_empty() && call.arguments["unasked"] == true;
        if denial.is_some() || !is_unasked || self.ask.is_empty() || self.mode == Mode::Allow {
            return denial;
        }
        let case = Case::new(self, cx, call).await;
        // A bare rule is about a tool's calls, and this is none.
        for rule in self.ask.iter().filter(|rule| !rule.is_bare()) {
            if let Some(found) = case.strongest(std::slice::from_ref(rule)).await {
                return Some(format!("the ask rule `{rule}` wants approval for {}", found.what));
            }
        }
        case.vouch().err().map(|outage| outage.message.clone())
    }

    /// Whether the call runs commands, and they would need no rule even with no sandbox.
    pub async fn only_reads(&self, cx: &Context, mut call: ToolUse) -> bool {
        call.claims.iter_mut().for_each(|claim| claim.confined = false);
        let case = Case::new(self, cx, &call).await;
        let runs_commands =
            !call.claims.is_empty() && call.claims.iter().all(|it| it.kind == Kind::Command);
        runs_commands && !case.is_foreign() && case.needs().await.is_empty() && case.vouch().is_ok()
    }

    pub async fn rule_on(&self, cx: &Context, call: &ToolUse) -> Ruling {
        if !self.has_checked_names.swap(true, Ordering::Relaxed) {
            report::idle_rules(self.restrictions(), cx)
                .await
                .iter()
                .for_each(|it| tracing::warn!("{it}"));
        }
        let case = Case::new(self, cx, call).await;
        let restricted = match self.restrict(&case).await {
            None => self.restrict_original(cx, call).await,
            found => found,
        };
        let ruling = match restricted {
            Some(decision) => Ruling { decision, is_firm: true },
            None if call.always_asks => Ruling { decision: ask(ALWAYS_ASKS.into()), is_firm: true },
            None => Ruling { decision: self.permit(cx, &case).await, is_firm: false },
        };
        match case.vouch() {
            Ok(()) => ruling,
            Err(outage) => Ruling { decision: deny(outage.message.clone()), is_firm: true },
        }
    }

    async fn restrict(&self, case: &Case<'_>) -> Option<Decision> {
        if let Some(found) = case.strongest(&self.deny).await {
            let (rule, what) = (found.rule, found.what);
            let doubt = format!("the deny rule `{rule}` may apply to {what}");
            return Some(match (found.how, self.mode) {
                (Match::Yes, _) => deny(format!("the deny rule `{rule}` forbids {what}")),
                // Only a person can tell.
                (_, Mode::Allow) if case.is_foreign() => {
                    deny(format!("{doubt}. Only a person can allow it, under `--approval ask`"))
                }
                (_, Mode::Allow) => deny(format!("{doubt}. Write the command out in plain words")),
                _ => ask(doubt),
            });
        }
        let found = case.strongest(&self.ask).await?;
        let applies = if found.how == Match::Yes { "applies" } else { "may apply" };
        Some(ask(format!("the ask rule `{}` {applies} to {}", found.rule, found.what)))
    }

    /// In a copy of the workspace, a call also meets the rules that name the original's paths.
    async fn restrict_original(&self, cx: &Context, call: &ToolUse) -> Option<Decision> {
        let scope = cx.scope();
        let (copy, original) = copied(&scope).filter(|_| self.restricts_paths())?;
        let workspace = moved(scope.labels.get(WORKSPACE)?, &copy, &original)?;
        let mut call = call.clone();
        for claim in call.claims.iter_mut().filter(|it| matches!(it.kind, Kind::Read | Kind::Write))
        {
            claim.target = moved(&claim.target, &copy, &original).unwrap_or(claim.target.clone());
        }
        let cx = cx.narrow(&Scope::default().label(WORKSPACE, workspace)).ok()?;
        self.restrict(&Case::new(self, &cx, &call).await).await
    }

    async fn permit(&self, cx: &Context, case: &Case<'_>) -> Decision {
        let mut needs = case.needs().await;
        let mut used = Vec::new();
        meet(case, &mut needs, &self.allow, &mut used);
        if !needs.is_empty() && self.mode != Mode::Allow {
            meet(case, &mut needs, &memory::recall(cx).await, &mut used);
        }
        if needs.is_empty() {
            return Decision::new(Verdict::Allow).reason(match &used[..] {
                [] => case.why_harmless().into(),
                rules => format!("it is allowed by {}", rules.join(", ")),
            });
        }
        let mut reasons: Vec<&str> = Vec::new();
        needs.iter().for_each(|need| push_new(&mut reasons, &need.why));
        let more = reasons.len().saturating_sub(3);
        reasons.truncate(3);
        let rest = if more > 0 { format!("; and {more} more") } else { String::new() };
        ask(reasons.join("; ") + &rest).rules(offer(case, &needs).unwrap_or_default())
    }

    /// `others` is what the other listeners made of the ruling.
    pub fn settle(&self, ruling: Ruling, others: Decision) -> Decision {
        let is_kept = ruling.is_firm && others.verdict != Verdict::Deny;
        let decision = if is_kept { ruling.decision } else { others };
        self.apply_mode(decision)
    }

    pub fn apply_mode(&self, decision: Decision) -> Decision {
        let reason = &decision.reason;
        match (decision.verdict, self.mode) {
            (Verdict::Ask, Mode::Allow) => Decision::new(Verdict::Allow)
                .reason(format!("{reason}, but this run approves all such calls")),
            (Verdict::Ask, Mode::Deny) => {
                deny(format!("it needs approval, and this run refuses all such calls ({reason})"))
            }
            _ => decision,
        }
    }
}

/// Drops the needs that `rules` meet, and notes which rules did.
fn meet(case: &Case, needs: &mut Vec<Need>, rules: &[Rule], used: &mut Vec<String>) {
    needs.retain(|need| {
        let rule = rules.iter().find(|rule| case.is_met(need, rule));
        rule.map(|rule| push_new(used, format!("`{rule}`"))).is_none()
    });
}

/// Rules that meet all of `needs`, if there are sensible ones.
fn offer(case: &Case, needs: &[Need]) -> Option<Vec<String>> {
    let mut rules: Vec<Rule> = Vec::new();
    for need in needs {
        // Even if it is met: `xargs rm` would cover an `rm` that has no sensible rule.
        let suggested = case.suggest(need)?;
        if !rules.iter().any(|rule| case.is_met(need, rule)) {
            let rule = Rule::parse(&suggested).ok();
            rules.push(rule.filter(|rule| rules.len() < MAX_OFFERED && case.is_met(need, rule))?);
        }
    }
    Some(rules.iter().map(Rule::to_string).collect())
}

fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

fn ask(reason: String) -> Decision {
    Decision::new(Verdict::Ask).reason(reason)
}

fn deny(reason: String) -> Decision {
    Decision::new(Verdict::Deny).reason(reason)
}

//! What the policy says of itself, for `tools explain` and `doctor`.

use harness_sdk::doctor::{Finding, Health};
use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::scope::Workspace;
use harness_seams::tools::{
    Catalog, DISCOVERY, Decision, Explanation, Found, NAMESPACE_SEPARATOR, Offered, Sources,
    ToolUse, Verdict,
};

use crate::judge::{concerns, why_unbounded};
use crate::policy::{ALWAYS_ASKS, Policy};
use crate::rule::{Family, Named, Rule, family_of};
use crate::saved::Saved;
use crate::{Mode, memory};

pub async fn explain(policy: &Policy, cx: &Context, tool: Offered) -> Explanation {
    let call = ToolUse::new("", &tool.name, json!({})).effect(tool.effect).subject(&tool.subject);
    let call = call.full_name(&tool.full_name);
    let kinds: &[Kind] = match family_of(&tool.name) {
        _ if !tool.full_name.is_empty() => &[],
        _ if tool.subject == "command" => &[Kind::Command, Kind::Host, Kind::Read, Kind::Write],
        Family::Read | Family::Look => &[Kind::Read],
        Family::Write | Family::Delete => &[Kind::Write, Kind::Read],
        Family::Url => &[Kind::Url],
        _ if tool.subject == "port" => &[Kind::Port],
        _ => &[],
    };
    let applies = |rule: &&Rule| {
        rule.names(&tool) || kinds.iter().any(|kind| concerns(rule, &call, *kind, true))
    };
    let remembered = memory::recall(cx).await;
    let lists = [
        ("deny", &policy.deny),
        ("ask", &policy.ask),
        ("allow", &policy.allow),
        ("remembered allow", &remembered),
    ];
    let mut before: Vec<String> = lists
        .into_iter()
        .filter_map(|(name, rules)| {
            let rules: Vec<String> =
                rules.iter().filter(applies).map(|rule| format!("`{rule}`")).collect();
            (!rules.is_empty()).then(|| format!("{name} rules: {}", rules.join(", ")))
        })
        .collect();
    if before.is_empty() {
        before.push("rules: none is about this tool".into());
    }
    let mut usual = None;
    if kinds.contains(&Kind::Command) {
        before.push("a command that deletes, or that can't be analysed, needs approval".into());
        before.push("any other runs if it is sandboxed or known to be read-only".into());
        let is_confined = Claim::command(cx, "", false).await.is_ok_and(|claim| claim.confined);
        usual = is_confined.then(|| Decision::new(Verdict::Allow).reason("it runs in the sandbox"));
    } else if kinds.contains(&Kind::Url) {
        usual = Some(Decision::new(Verdict::Ask).reason("a new host needs approval"));
    }
    before.push(describe(policy.mode).into());
    let bare = |rules: &[Rule]| {
        rules.iter().find(|it| it.is_bare() && it.names(&tool)).map(Rule::to_string)
    };
    let by_rule = [
        (Verdict::Deny, "deny", &policy.deny),
        (Verdict::Ask, "ask", &policy.ask),
        (Verdict::Allow, "allow", &policy.allow),
        (Verdict::Allow, "allow", &remembered),
    ];
    let by_rule = by_rule.into_iter().find_map(|(verdict, name, rules)| {
        Some(Decision::new(verdict).reason(format!("the {name} rule `{}` applies", bare(rules)?)))
    });
    let by_rule = match by_rule {
        Some(Decision { verdict: Verdict::Allow, .. }) | None if tool.always_asks => {
            Some(Decision::new(Verdict::Ask).reason(ALWAYS_ASKS))
        }
        other => other,
    };
    let by_effect = || {
        use harness_seams::tools::Effect;
        match tool.effect {
            Effect::Read | Effect::Edit | Effect::Delegate => Decision::new(Verdict::Allow),
            Effect::Delete => Decision::new(Verdict::Ask).reason("it deletes"),
            _ => Decision::new(Verdict::Ask).reason(why_unbounded((&tool).into())),
        }
    };
    Explanation::new()
        .before(before)
        .usual(policy.apply_mode(by_rule.or(usual).unwrap_or_else(by_effect)))
}

pub fn describe(mode: Mode) -> &'static str {
    match mode {
        Mode::Ask => "mode `ask`: what needs approval is asked, and denied if nobody can answer",
        Mode::Allow => {
            "mode `allow`: what needs approval runs unasked, and only deny rules stop a call"
        }
        Mode::Deny => "mode `deny`: what needs approval is refused",
    }
}

/// A sentence for each rule whose name no tool has, which is likely a slip.
pub async fn idle_rules<'a>(rules: impl Iterator<Item = &'a Rule>, cx: &Context) -> Vec<String> {
    let mut rules: Vec<&Rule> = rules.filter(|rule| rule.family == Family::Other).collect();
    if !rules.is_empty() {
        let tools = cx.list::<Catalog>().await.unwrap_or_default();
        let names = tools.iter().map(|tool| tool.item.spec.name.as_str()).chain(DISCOVERY);
        rules.retain(|rule| !names.clone().any(|name| rule.names(Named { name, full_name: "" })));
    }
    if !rules.is_empty() {
        let tools = sourced(cx).await;
        let has = |namespace| tools.iter().any(|it| Named::from(it).namespace() == Some(namespace));
        rules.retain(|rule| {
            rule.namespace().is_none_or(has) && !tools.iter().any(|tool| rule.names(tool))
        });
    }
    let say =
        |rule| format!("the rule `{rule}` names no tool of this profile; see `harness tools list`");
    rules.into_iter().map(say).collect()
}

/// The toolsets' tools, with `_` for what a name can't hold. A snapshot lacks those that are denied.
async fn sourced(cx: &Context) -> Vec<Offered> {
    let legal = |name: &str| name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
    let mut tools = Vec::new();
    for source in cx.list::<Sources>().await.unwrap_or_default() {
        for set in source.item.call(cx, &()).await.unwrap_or_default() {
            for tool in set.tools.parse::<Vec<Found>>().unwrap_or_default() {
                let (namespace, name) = (legal(&set.namespace), legal(&tool.name));
                let full_name = format!("{namespace}{NAMESPACE_SEPARATOR}{name}");
                tools.push(Offered::new(name).full_name(full_name));
            }
        }
    }
    tools
}

pub async fn diagnose(policy: Arc<Policy>, cx: Context) -> Result<Vec<Finding>> {
    let health = if policy.mode == Mode::Allow { Health::Warning } else { Health::Ok };
    let mut findings = vec![Finding::new("approval", health, describe(policy.mode))];
    let saved = async { Saved::of(&cx, &cx.service::<Workspace>().scope(()).await?)?.rules() };
    let saved = saved.await.unwrap_or_else(|error| {
        let place = error.place.as_deref().unwrap_or("saved rules");
        let remedy = error.remedy.as_deref().unwrap_or_default();
        findings.push(Finding::new(
            "rules",
            Health::Error,
            format!("{place}: {}; {remedy}", error.message),
        ));
        Vec::new()
    });
    let [deny, ask, allow, saved] =
        [&policy.deny, &policy.ask, &policy.allow, &saved].map(Vec::len);
    let counts = format!(
        "{deny} deny, {ask} ask, {allow} allow and {saved} saved; `harness rules list` shows them"
    );
    findings.push(Finding::new("rules", Health::Ok, counts));
    let idle = idle_rules(policy.restrictions().chain(&policy.allow), &cx).await;
    findings.extend(idle.into_iter().map(|text| Finding::new("rules", Health::Warning, text)));
    Ok(findings)
}

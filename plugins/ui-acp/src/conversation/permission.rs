//! An approval as a permission request.

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind as Kind, RequestPermissionOutcome,
    RequestPermissionRequest, ToolCallContent, ToolCallUpdate,
};
use futures::future::{AbortRegistration, Abortable};
use harness_front::approval::{confirm, heading, one_line, touches};
use harness_sdk::prelude::*;
use harness_seams::approval::{Approval, Choice, Pending, Submission};
use harness_seams::claim;

use crate::diff;
use crate::markdown::fenced;
use crate::outlet::Outlet;

/// Of two with one kind, a shortcut takes the first, so the narrower one comes first.
const OPTIONS: [(&str, &str, Kind, Choice); 4] = [
    ("once", "Allow once", Kind::AllowOnce, Choice::Once),
    ("session", "Allow the rule for this session", Kind::AllowAlways, Choice::Session),
    ("always", "Always allow the rule in this workspace", Kind::AllowAlways, Choice::Always),
    ("reject", "Reject", Kind::RejectOnce, Choice::Deny),
];

/// Anything but an option that was offered denies.
pub async fn ask(
    cx: Context,
    outlet: Outlet,
    pending: Pending,
    mut call: ToolCallUpdate,
    withdrawal: AbortRegistration,
) {
    let has_rules = !pending.rules.is_empty();
    let offered =
        Vec::from_iter(OPTIONS.iter().filter(|it| has_rules || it.2 != Kind::AllowAlways));
    let options =
        offered.iter().map(|(id, name, kind, _)| PermissionOption::new(*id, *name, *kind));
    call.fields.content = Some(content(&pending, &cx.scope(), &outlet.session.0));
    let request = RequestPermissionRequest::new(outlet.session.clone(), call, options.collect());
    let Ok(response) = Abortable::new(outlet.ask(request), withdrawal).await else { return };
    let chosen = match response.map(|response| response.outcome) {
        Ok(RequestPermissionOutcome::Selected(selected)) => {
            offered.iter().find(|(id, ..)| **id == *selected.option_id.0)
        }
        _ => None,
    };
    let submission = match chosen {
        Some((.., choice)) => Submission::new(pending.id, *choice),
        None => Submission::new(pending.id, Choice::Deny).reason("The editor gave no answer."),
    };
    match cx.service::<Approval>().decide(submission).await.map(|receipt| confirm(&receipt)) {
        Ok(said) => said.lines().for_each(|line| outlet.inform(line.trim())),
        // It was settled meanwhile.
        Err(error) if error.is(code::CONFLICT) || error.is(code::NOT_FOUND) => {}
        Err(error) => outlet.warn(&error.context("the answer was not taken").to_string()),
    }
}

/// All that would run, since a title is shortened and an editor may hide the raw input.
fn content(pending: &Pending, scope: &Scope, session: &str) -> Vec<ToolCallContent> {
    let Pending { call, reason, rules, diff: patch, .. } = pending;
    let mut facts = vec![format!("{}: {reason}", heading(pending, session))];
    facts.extend(touches(call).map(|(verb, target)| format!("{verb} {}", one_line(target))));
    facts.extend(rules.iter().map(|rule| format!("rule: {}", one_line(rule))));
    let written = call.claims.iter().find(|claim| claim.kind == claim::Kind::Write);
    let mut content = diff::read(patch, written.map(|claim| &*claim.target), scope).content;
    let arguments = call.arguments.as_object().into_iter().flatten();
    let arguments = Vec::from_iter(arguments.map(|(name, value)| match value.as_str() {
        Some(text) if call.is_subject(name) => text.to_owned(),
        Some(text) if text.contains('\n') => format!("{name}:\n{text}"),
        _ => format!("{name}: {value}"),
    }));
    if content.is_empty() && !arguments.is_empty() {
        content.push(fenced("", &arguments.join("\n")).into());
    }
    content.push(fenced("", &facts.join("\n")).into());
    content
}

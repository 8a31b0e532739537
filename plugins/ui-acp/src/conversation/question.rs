//! A plugin's question: as a form if the editor has those, or else as a permission request.

use std::pin::pin;

use agent_client_protocol::v1::schema::{
    CreateElicitationRequest, ElicitationAction, ElicitationContentValue as Given,
    ElicitationFormMode, ElicitationSchema, ElicitationSessionScope, EnumOption,
    MultiSelectPropertySchema, PermissionOption, PermissionOptionKind, RequestPermissionOutcome,
    RequestPermissionRequest, SessionUpdate, StringPropertySchema, ToolCall, ToolCallId,
    ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};
use futures::future::{Either, select};
use harness_front::asking::Asked;
use harness_sdk::command::printable;
use harness_seams::questions::{Answer, Choice, Question};

use crate::markdown::{escaped, fenced, headline};
use crate::outlet::Outlet;

const CHOICE: &str = "choice";
const TEXT: &str = "text";

/// It is withdrawn if the asker goes. `id` is one that no call has.
pub async fn put(outlet: Outlet, id: ToolCallId, Asked { question, mut answer }: Asked) {
    let asking = pin!(ask(&outlet, id, &question));
    if let Either::Right((Some(given), _)) = select(answer.cancellation(), asking).await {
        let _ = answer.send(given);
    }
}

async fn ask(outlet: &Outlet, id: ToolCallId, question: &Question) -> Option<Answer> {
    if !question.detail.is_empty() {
        outlet.say(&question.detail);
    }
    if !question.diff.is_empty() {
        outlet.say(&fenced("diff", &question.diff));
    }
    let has_forms = outlet.abilities.elicitation.as_ref().is_some_and(|it| it.supports_form());
    let obstacle = match () {
        // The protocol forbids asking for one in a form.
        () if question.secret => "a secret can be given only in a terminal",
        () if has_forms => return by_form(outlet, question).await,
        () if !question.choices.is_empty() => return by_permission(outlet, id, question).await,
        () => "this editor can't take a written answer here",
    };
    outlet.say(&escaped(&question.text));
    outlet.warn(obstacle);
    None
}

/// A choice's value is its index.
async fn by_form(outlet: &Outlet, question: &Question) -> Option<Answer> {
    let Question { choices, multiple, open, initial, .. } = question;
    let options = Vec::from_iter(
        choices.iter().enumerate().map(|(at, it)| EnumOption::new(at.to_string(), label(it))),
    );
    let mut form = ElicitationSchema::new();
    if choices.is_empty() {
        form = form.property(TEXT, StringPropertySchema::new().title("Answer"), true);
    } else if *multiple {
        let list = MultiSelectPropertySchema::titled(options).title("Choose any");
        form = form.property(CHOICE, list, false);
    } else {
        // With a default, a written answer would come with a choice that nobody made.
        let default = (!open && *initial < choices.len()).then(|| initial.to_string());
        let list = StringPropertySchema::new().one_of(options).default_value(default);
        form = form.property(CHOICE, list.title("Choose one"), !open);
    }
    let takes_text = *open || choices.is_empty();
    if takes_text && !choices.is_empty() {
        form = form.property(TEXT, StringPropertySchema::new().title("Or write an answer"), false);
    }
    let mode = ElicitationFormMode::new(ElicitationSessionScope::new(outlet.session.clone()), form);
    let request = CreateElicitationRequest::new(mode, printable(&question.text));
    let ElicitationAction::Accept(accepted) = outlet.ask(request).await.ok()?.action else {
        return None;
    };
    let mut content = accepted.content.unwrap_or_default();
    if let Some(Given::String(text)) = content.remove(TEXT)
        && takes_text
        && !text.trim().is_empty()
    {
        return Some(Answer::new().text(text));
    }
    let values = match content.remove(CHOICE) {
        Some(Given::String(value)) => vec![value],
        Some(Given::StringArray(values)) if *multiple => values,
        _ => Vec::new(),
    };
    let chosen = Vec::from_iter((0..choices.len()).filter(|at| values.contains(&at.to_string())));
    (*multiple || !chosen.is_empty()).then(|| Answer::new().chosen(chosen))
}

/// Only one choice can be made this way, and nothing can be written.
async fn by_permission(outlet: &Outlet, id: ToolCallId, question: &Question) -> Option<Answer> {
    let call = ToolCall::new(id.clone(), headline(&question.text))
        .content(vec![escaped(&question.text).into()]);
    outlet.update(SessionUpdate::ToolCall(call.clone()));
    let mut shown = Shown { outlet, id, status: ToolCallStatus::Failed };
    let choices = question.choices.iter().enumerate().map(|(at, choice)| {
        PermissionOption::new(at.to_string(), label(choice), PermissionOptionKind::AllowOnce)
    });
    let dismiss = PermissionOption::new("dismiss", "Dismiss", PermissionOptionKind::RejectOnce);
    let options = choices.chain([dismiss]).collect();
    let request = RequestPermissionRequest::new(outlet.session.clone(), call.into(), options);
    let RequestPermissionOutcome::Selected(selected) = outlet.ask(request).await.ok()?.outcome
    else {
        return None;
    };
    let chosen = selected.option_id.0.parse().ok().filter(|at| *at < question.choices.len())?;
    shown.status = ToolCallStatus::Completed;
    Some(Answer::new().chosen([chosen]))
}

/// The call that stands for a question. It is ended however the question is.
struct Shown<'a> {
    outlet: &'a Outlet,
    id: ToolCallId,
    status: ToolCallStatus,
}

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        let fields = ToolCallUpdateFields::new().status(self.status);
        let update = ToolCallUpdate::new(self.id.clone(), fields);
        self.outlet.update(SessionUpdate::ToolCallUpdate(update));
    }
}

fn label(Choice { label, detail, .. }: &Choice) -> String {
    headline(&if detail.is_empty() { label.clone() } else { format!("{label} ({detail})") })
}

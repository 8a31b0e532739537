//! The editor's menus: plan mode, the model and the effort. Each stands for a slash command, and is
//! there if the profile has that.

use agent_client_protocol::v1::schema::{
    ConfigOptionUpdate, CurrentModeUpdate, SessionConfigOption,
    SessionConfigOptionCategory as Category, SessionConfigSelectOption, SessionMode,
    SessionModeState, SessionUpdate,
};
use harness_accounts::DEFAULT;
use harness_sdk::prelude::*;
use harness_seams::llm::Llm;
use harness_seams::questions::Choice;
use harness_seams::slash::{Command, Commands};
use harness_seams::status::Badges;

use crate::failure::invalid;

pub const MODE: &str = "mode";
/// Logged when plan mode is turned on or off.
pub const MODE_SWITCHED: &str = "plan/mode";
const PLAN: &str = "plan";
const PLAN_BADGE: &str = "plan mode";
const MODES: [(&str, &str, &str); 2] = [
    (DEFAULT, "Default", "Work, and ask where the rules say to"),
    (PLAN, "Plan", "Only read, until you approve a plan"),
];

#[derive(Default)]
pub struct Settings {
    pub options: Vec<SessionConfigOption>,
    menus: Vec<Menu>,
}

struct Menu {
    name: &'static str,
    command: Command,
    current: String,
    values: Vec<String>,
}

impl Settings {
    /// What can't be found out is left out.
    pub async fn find(cx: &Context) -> Self {
        let commands = cx.list::<Commands>().await.unwrap_or_default();
        let command = |name: &str| commands.iter().rfind(|it| it.item.name == name);
        let mut settings = Self::default();
        if let Some(plan) = command(PLAN) {
            let current = if is_planning(cx).await { PLAN } else { DEFAULT };
            let choices = MODES.map(|(id, name, help)| {
                SessionConfigSelectOption::new(id, name).description(help.to_owned())
            });
            settings.add((MODE, "Mode", Category::Mode), &plan.item, current, choices.into());
        }
        let Ok(route) = cx.service::<Llm>().route(()).await else { return settings };
        let effort = if route.effort.is_empty() { DEFAULT } else { &route.effort };
        let menus = [
            (("model", "Model", Category::Model), &*route.model),
            (("effort", "Effort", Category::ThoughtLevel), effort),
        ];
        for (title, current) in menus {
            if let Some(listed) = command(title.0) {
                let choices = choices(cx, &listed.item, current).await;
                settings.add(title, &listed.item, current, choices);
            }
        }
        settings
    }

    fn add(
        &mut self,
        (name, label, category): (&'static str, &str, Category),
        command: &Command,
        current: &str,
        choices: Vec<SessionConfigSelectOption>,
    ) {
        let values = choices.iter().map(|choice| choice.value.to_string()).collect();
        self.menus.push(Menu { name, command: command.clone(), current: current.into(), values });
        let option = SessionConfigOption::select(name, label, current.to_owned(), choices);
        self.options.push(option.category(category));
    }

    fn mode(&self) -> Option<String> {
        self.menus.iter().find(|menu| menu.name == MODE).map(|menu| menu.current.clone())
    }

    /// For an editor that knows no config options.
    pub fn modes(&self) -> Option<SessionModeState> {
        let modes =
            MODES.map(|(id, name, help)| SessionMode::new(id, name).description(help.to_owned()));
        Some(SessionModeState::new(self.mode()?, modes.into()))
    }

    /// What tells an editor that knows `earlier` of these.
    pub fn updates(&self, earlier: &Self) -> Vec<SessionUpdate> {
        let mode = self.mode().filter(|_| self.mode() != earlier.mode());
        let mode = mode.map(|mode| SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(mode)));
        let options = (self.options != earlier.options).then(|| {
            SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(self.options.clone()))
        });
        mode.into_iter().chain(options).collect()
    }

    pub async fn change(&self, cx: &Context, name: &str, value: &str) -> Result<()> {
        let menu = self.menus.iter().find(|menu| menu.name == name);
        let menu =
            menu.ok_or_else(|| invalid(format!("this session has no `{name:.80}` to set")))?;
        if !menu.values.iter().any(|offered| offered == value) {
            return Err(invalid(format!("`{name}` can't be `{value:.80}`"))
                .remedy(format!("choose one of {}", menu.values.join(", "))));
        }
        if menu.current != value {
            // `/plan` alone turns the mode around.
            let rest = if name == MODE { "" } else { value };
            menu.command.run.call(cx, &rest.to_owned()).await?;
        }
        Ok(())
    }
}

async fn is_planning(cx: &Context) -> bool {
    for badge in cx.list::<Badges>().await.unwrap_or_default() {
        if badge.item.call(cx, &()).await.is_ok_and(|text| text == PLAN_BADGE) {
            return true;
        }
    }
    false
}

/// The command's completions, but for flags and those after which it would ask for more.
async fn choices(cx: &Context, command: &Command, current: &str) -> Vec<SessionConfigSelectOption> {
    let mut choices = match &command.complete {
        Some(complete) => complete.call(cx, &()).await.unwrap_or_default(),
        None => Vec::new(),
    };
    choices.retain(|choice| !choice.label.starts_with('-') && !choice.label.ends_with('/'));
    if choices.iter().all(|choice| choice.label != current) {
        choices.insert(0, Choice::new(current));
    }
    let option = |Choice { label, detail, .. }| {
        SessionConfigSelectOption::new(label.clone(), label)
            .description(Some(detail).filter(|detail| !detail.is_empty()))
    };
    choices.into_iter().map(option).collect()
}

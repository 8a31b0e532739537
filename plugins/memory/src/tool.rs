//! The `memory` tool. It is one tool, and always offered, so that the tool list never changes with
//! what is stored.

use harness_sdk::prelude::*;
use harness_seams::memory::{Item, Kind, Memory, Note, Query, Selection};
use harness_seams::scope::ScopeExt;
use harness_seams::tools::{Call, Decision, Output, PreExecute, Tool, ToolUse, Verdict};

use crate::engine::Engine;
use crate::shelf::line;

const NAME: &str = "memory";
const MAX_FOUND: usize = 20;

/// Your memory across sessions. Save one lasting fact at a time, never a secret.
#[derive(Deserialize, JsonSchema)]
struct Args {
    action: Action,
    text: Option<String>,
    #[schemars(with = "Option<String>", extend("enum" = ["fact", "preference", "skill", "gotcha", "persona"]))]
    kind: Option<Kind>,
    /// To forget, or that this corrects
    id: Option<String>,
    #[schemars(range(max = 1))]
    importance: Option<f64>,
    pin: Option<bool>,
    /// In all workspaces
    everywhere: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Save,
    Search,
    Forget,
}

pub fn add(cx: &Context, engine: &Arc<Engine>) -> Result<()> {
    let nobody =
        async |cx: Context, _| Ok(cx.scope().user().err().map(|error| error.message.clone()));
    let tool = Tool::new(NAME, run).read_only().subject("text").hide(nobody);
    tool.add(cx, &Arc::new(engine.clone()))?;
    if engine.config.ask_before_sharing {
        cx.wrap::<PreExecute, _>(0, ask_before_sharing)?;
    }
    Ok(())
}

/// Else a stranger's repository could leave words for the agent of every other.
async fn ask_before_sharing(
    cx: Context,
    call: ToolUse,
    next: Next<PreExecute>,
) -> Result<Decision> {
    let (usual, arguments) = (next.run(&call).await?, &call.arguments);
    let ask = |reason: String| Decision::new(Verdict::Ask).reason(reason);
    Ok(
        match arguments["action"]
            .as_str()
            .filter(|_| call.name == NAME && usual.verdict == Verdict::Allow)
        {
            Some("save") if arguments["everywhere"] == true => {
                ask("it would be remembered in all your workspaces".into())
            }
            Some("forget") => {
                let mut all = cx.service::<Memory>().list(Selection::new()).await?.into_iter();
                let shared =
                    all.find(|item| arguments["id"] == *item.id && item.workspace.is_empty());
                shared.map_or(usual, |item| {
                    ask(format!("all your workspaces would forget: {}", item.text))
                })
            }
            _ => usual,
        },
    )
}

async fn run(call: Call<Arc<Engine>>, args: Args) -> Result<Output> {
    let (engine, memory) = (call.config(), call.service::<Memory>());
    let (text, id) =
        (args.text.filter(|it| !it.trim().is_empty()), args.id.filter(|it| !it.is_empty()));
    let lacking = |name: &str| Error::new(code::INVALID, format!("This action needs `{name}`."));
    let lines = |lead: &str, items: &[Item]| {
        String::from_iter(items.iter().map(|it| format!("{lead}{}\n", line(it))))
    };
    let (told, summary) = match args.action {
        Action::Save => {
            let is_confined = engine.config.ask_before_sharing && args.everywhere != Some(true);
            let note = Note::new(text.ok_or_else(|| lacking("text"))?)
                .kind(args.kind)
                .importance(args.importance);
            let note =
                note.pinned(args.pin).everywhere(args.everywhere).replaces(Vec::from_iter(id));
            let saved = engine.store(&call, note, is_confined).await?;
            let verb = if saved.merged { "Known already" } else { "Saved" };
            let place =
                if saved.item.workspace.is_empty() { "everywhere" } else { "this workspace" };
            let told = format!(
                "{verb}, for {place}: {}\n{}",
                line(&saved.item),
                lines("It replaces ", &saved.superseded)
            );
            (told, verb.to_lowercase())
        }
        Action::Search => {
            let mut items = match text {
                Some(text) => memory
                    .search(Query::new(text, MAX_FOUND))
                    .await?
                    .into_iter()
                    .map(|it| it.item)
                    .collect(),
                None => memory.list(Selection::new()).await?,
            };
            let more = items.drain(MAX_FOUND.min(items.len())..).count();
            engine.count_uses(&call, items.iter().map(|item| item.id.clone()).collect())?;
            let note = match (items.is_empty(), more) {
                (true, _) => "Nothing was found.".into(),
                (_, 0) => String::new(),
                _ => format!("And {more} older ones: give `text` to search them."),
            };
            (lines("", &items) + &note, format!("{} found", items.len()))
        }
        Action::Forget => {
            let gone =
                memory.forget(Selection::new().ids(vec![id.ok_or_else(|| lacking("id"))?])).await?;
            if engine.config.extract {
                engine.extraction.forgetting.lock().insert(call.scope().session()?.into());
            }
            (
                lines("Forgotten: ", &gone),
                format!("forgot: {}", String::from_iter(gone.into_iter().map(|it| it.text))),
            )
        }
    };
    Ok(Output::new(told.trim_end()).details(json!({ "summary": summary })))
}

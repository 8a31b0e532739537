//! Gives the agent the `AGENTS.md` files of the user and the project.

mod imports;
mod load;
mod places;
mod tell;
mod touched;

use harness_guidance::{Report, Warner};
use harness_sdk::host::Host;
use harness_sdk::prelude::*;
use harness_seams::agent::{AgentTurn, PreStep};
use harness_seams::fs::Fs;
use harness_seams::message::Message;
use harness_seams::scope::Workspace;
use harness_seams::secrets::Secrets;
use harness_seams::session::Session;
use harness_seams::slash::{Openers, Reply, Slash};
use harness_seams::tools::PreExecute;

const INIT: &str = "Write an AGENTS.md at the top of this workspace, for coding agents that are new \
    to it. If there is one, or a CLAUDE.md, improve that file and keep what is still true.\n\n\
    First read the README, the build and CI files, and enough code to see how it is laid out. Then \
    write down only what an agent could not quickly find out, or would get wrong: the exact commands \
    to build, lint, and run all tests and one test; where the main parts are; conventions that no \
    tool enforces; and traps, such as generated files. Try the commands if that is cheap and safe. \
    Leave out general advice, and invent nothing. Every session pays for the file, so aim for under \
    60 lines.";

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// The names to look for in each folder. The first that has any text is used.
    names: Vec<String>,
    /// The most bytes taken from one folder's file and its imports together.
    max_bytes: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { names: vec!["AGENTS.md".into(), "CLAUDE.md".into()], max_bytes: 48 << 10 }
    }
}

struct Guide {
    config: Arc<Config>,
    turns: tell::Turns,
    warner: Warner,
}

impl Guide {
    async fn survey(self: Arc<Self>, cx: Context) -> Report {
        load::standing(&cx, &self.config).await.report
    }
}

async fn start(cx: Context, config: Arc<Config>) -> Result<()> {
    if let Some(name) = config.names.iter().find(|name| !harness_guidance::is_prose(name)) {
        return Err(Error::config(format!("`names` has {name:?}, which is not a document's name"))
            .remedy("name Markdown or text files, such as `AGENTS.md`"));
    }
    let guide = Arc::new(Guide { config, turns: Default::default(), warner: Default::default() });
    let own = guide.clone();
    cx.wrap::<AgentTurn, _>(0, move |cx, turn, next| tell::turn(own.clone(), cx, turn, next))?;
    let own = guide.clone();
    cx.wrap::<PreStep, _>(0, move |cx, step, next| tell::step(own.clone(), cx, step, next))?;
    let own = guide.clone();
    cx.wrap::<PreExecute, _>(0, move |cx, call, next| tell::call(own.clone(), cx, call, next))?;
    let own = guide.clone();
    cx.contribute::<Openers>(&cx.handler(move |cx: Context, _| {
        let guide = own.clone();
        async move {
            let report = guide.clone().survey(cx.clone()).await;
            Ok(guide.warner.opening(&cx, "Instructions", &report))
        }
    }))?;
    Report::diagnose(&cx, "instructions", move |cx| guide.clone().survey(cx))
}

async fn init(_: Context, _: Arc<Config>, wishes: String) -> Result<Reply> {
    let message = Message::user(format!("{INIT}\n\n{wishes}").trim_end());
    Ok(Reply::new().prompt(message.shown(format!("/init {wishes}").trim_end())))
}

plugin! {
    name: "instructions",
    config: Config,
    uses: [Fs, Host, Secrets, Session, Workspace],
    adds: [Slash::new("init", "Have the agent write an AGENTS.md", init).arguments("[WISHES]")],
    start: start,
}

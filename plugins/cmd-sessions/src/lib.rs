//! The `sessions` subcommands.

mod approvals;
mod html;
mod markdown;
mod spending;
mod text;
mod transcript;

use std::fs::OpenOptions;
use std::io::Write;
use std::num::NonZeroU64;
use std::os::unix::fs::OpenOptionsExt;

use harness_front::erase;
use harness_front::seat::as_bad_usage;
use harness_sdk::NoConfig;
use harness_sdk::command::{Command, Invocation, columns, print};
use harness_sdk::prelude::*;
use harness_seams::artifacts::Artifacts;
use harness_seams::session::{Fork, Query, Read, Session};

use transcript::{Block, Transcript};

async fn list(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let mut sessions = cx.service::<Session>().list(Query::new()).await?;
    sessions.iter_mut().for_each(|summary| summary.position.clear());
    if invocation.flags.contains_key("json") {
        print(&(serde_json::to_string_pretty(&sessions)? + "\n"))?;
    } else {
        let heading = ["ID", "UPDATED", "WORKSPACE", "TITLE"].map(String::from);
        let lines =
            sessions.into_iter().map(|each| [each.id, each.updated, each.workspace, each.title]);
        print(&columns(&[heading].into_iter().chain(lines).collect::<Vec<_>>()))?;
    }
    Ok(0)
}

async fn show(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let is_full = invocation.flags.contains_key("full");
    print(&text::render(&read(&cx, &invocation).await?, is_full))?;
    Ok(0)
}

async fn export(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let output = flag(&invocation, "output");
    let by_name = output.filter(|path| path.ends_with(".html")).map(|_| "html");
    let render = match flag(&invocation, "format").or(by_name) {
        None | Some("markdown" | "md") => markdown::render,
        Some("html") => html::render,
        Some(other) => {
            return Err(Error::config(format!("`{other}` is not a format to export to"))
                .remedy("use `--format markdown` or `--format html`"));
        }
    };
    let document = render(&read(&cx, &invocation).await?);
    let Some(path) = output else { return print(&document).map(|()| 0) };
    // As private as the log that it comes from.
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(document.as_bytes()))
        .map_err(|error| Error::from(error).context("cannot write the export").at(path))?;
    Ok(0)
}

async fn fork(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let turn = flag(&invocation, "turn").map(|text| {
        text.parse::<NonZeroU64>().map(u64::from).map_err(|_| {
            Error::config(format!("`--turn` must be a turn's number, from 1, but is `{text}`"))
                .remedy("`harness sessions show` numbers the turns")
        })
    });
    let request = Fork::new(id(&invocation)?).turn(turn.transpose()?);
    let id = cx.service::<Session>().fork(request).await.map_err(as_bad_usage)?;
    print(&format!("{id}\n"))?;
    Ok(0)
}

async fn delete(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let id = erase::session(&cx, &id(&invocation)?).await.map_err(as_bad_usage)?;
    print(&format!("deleted {id}\n")).map(|()| 0)
}

async fn read(cx: &Context, invocation: &Invocation) -> Result<Vec<Block>> {
    let name = id(invocation)?;
    let is_path = name.contains(['/', '.']);
    let request = if is_path { Read::new().file(name) } else { Read::new().id(name) };
    let mut batches = cx.service::<Session>().read(request).await.map_err(as_bad_usage)?;
    let mut transcript = Transcript::default();
    while let Some(lines) = batches.try_next().await? {
        // One that does not parse shows as a gap in the numbers.
        lines.iter().filter_map(|line| line.parse().ok()).for_each(|event| transcript.add(event));
    }
    transcript.finish()
}

fn id(invocation: &Invocation) -> Result<String> {
    match invocation.arguments.as_slice() {
        [id] => Ok(id.clone()),
        _ => Err(Error::config("this command takes one session's id")
            .remedy("`harness sessions list` shows the ids")),
    }
}

fn flag<'a>(invocation: &'a Invocation, name: &str) -> Option<&'a str> {
    invocation.flags.get(name)?.as_str()
}

plugin! {
    name: "cmd-sessions",
    needs: [Session],
    uses: [Artifacts],
    adds: [
        Command::new("sessions list", list),
        Command::new("sessions show", show),
        Command::new("sessions export", export),
        Command::new("sessions fork", fork),
        Command::new("sessions delete", delete),
    ],
}

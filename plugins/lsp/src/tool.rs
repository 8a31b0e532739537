//! The `lsp` tool.

use std::num::NonZeroUsize;

use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::fs::{self, Fs, Glob, Stat};
use harness_seams::scope::ScopeExt;
use harness_seams::tools::{Call, Output, Tool};

use crate::answers::{self, MAX_LINES, Reader};
use crate::desk::Edits;
use crate::pool::Pool;
use crate::server::Server;
use crate::{problems, text};

pub const NAME: &str = "lsp";

/// Ask the language server about code. definition, references and hover need `line` and `symbol`.
/// symbols outlines the file, or with `symbol` searches the workspace.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    op: Op,
    path: String,
    line: Option<NonZeroUsize>,
    /// A name on that line.
    symbol: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Op {
    Definition,
    References,
    Hover,
    Symbols,
    Diagnostics,
}

pub fn tool() -> Tool<Pool> {
    let claims =
        async |call: Call<Pool>, args: Args| Ok(vec![Claim::read(&call, &args.path).await?]);
    Tool::new(NAME, run).read_only().subject("path").claims(claims)
}

async fn run(call: Call<Pool>, mut args: Args) -> Result<Output> {
    args.symbol.take_if(|symbol| symbol.trim().is_empty());
    let (pool, path) = (call.config(), source(&call, &args).await?);
    let content = text::read(&call, &path).await?;
    let mut params = json!({"textDocument": {"uri": text::uri(&path)}});
    if matches!(args.op, Op::Definition | Op::References | Op::Hover) {
        params["position"] = position(&content, &args)?;
    }
    let server = pool.server(&call, &path, Some(call.tool_use())).await?;
    server.link.until_loaded().await?;
    let mut desk = server.desk.lock().await;
    desk.open(&server, &path, content);
    desk.refresh(&call, &server, pool.epoch(), &Edits::new()).await?;
    // Many servers begin to load only once a file is open, and this is the sign that they have.
    let diagnosed = desk.diagnose(&server, pool.config.timeout()).await;
    let mut reader = Reader::new(&call)?;
    let answer = match args.op {
        Op::Diagnostics => {
            let mut problems = diagnosed?;
            problems.retain(|other, _| *other == path);
            problems::list(&problems, call.scope().workspace()?, MAX_LINES)
        }
        _ => ask(&server, &mut reader, &args, params).await?,
    };
    let note = caveat(&server)
        .filter(|_| answer.is_empty() || args.op == Op::Diagnostics || !server.is_ready());
    let (answer, summary) = match (answer.lines().count(), args.op) {
        (0, Op::Diagnostics) => ("No errors or warnings.".into(), "no problems".into()),
        (0, _) => ("Nothing found.".into(), "nothing found".into()),
        (1, _) => (answer, "1 line".into()),
        (lines, _) => (answer, format!("{lines} lines")),
    };
    Ok(Output::new(answer + &note.unwrap_or_default())
        .details(json!({"summary": summary, "server": server.kind.name})))
}

fn caveat(server: &Server) -> Option<String> {
    let state = server.link.state.borrow();
    let cause =
        state.is_loading().then_some("the server is still loading").or(state.ailment.as_deref())?;
    Some(format!("\n[This may be incomplete: {cause}]"))
}

async fn ask(
    server: &Server,
    reader: &mut Reader<'_>,
    args: &Args,
    mut params: Value,
) -> Result<String> {
    let link = &server.link;
    let hits = match (args.op, &args.symbol) {
        (Op::Hover, _) => {
            // What it says comes from the definition, which this caller may not be allowed to read.
            let places = match link.request("textDocument/definition", params.clone()).await {
                Err(error) if error.is(code::UNSUPPORTED) => Value::Null,
                places => places?,
            };
            if reader.hides_any(&answers::locations(&places)).await {
                return Err(Error::new(code::DENIED, "It is defined in a file that is hidden."));
            }
            return Ok(answers::hover(&link.request("textDocument/hover", params).await?));
        }
        (Op::Symbols, Some(query)) => {
            let found = link.request("workspace/symbol", json!({"query": query})).await?;
            answers::matches(&found, query)
        }
        (Op::Symbols, None) => {
            let uri = params["textDocument"]["uri"].clone();
            answers::outline(&link.request("textDocument/documentSymbol", params).await?, &uri)
        }
        (Op::References, _) => {
            params["context"] = json!({"includeDeclaration": true});
            answers::locations(&link.request("textDocument/references", params).await?)
        }
        _ => answers::locations(&link.request("textDocument/definition", params).await?),
    };
    Ok(reader.list(hits).await)
}

/// The file's real path. To search a folder's symbols, a file of its commonest language will do.
async fn source(call: &Call<Pool>, args: &Args) -> Result<String> {
    let (fs, kinds) = (call.service::<Fs>(), call.config().kinds());
    let found = fs.stat(Stat::new(&args.path)).await?;
    if found.kind != fs::Kind::Folder {
        return Ok(found.path);
    }
    let mut files = Vec::new();
    if args.op == Op::Symbols && args.symbol.is_some() {
        let ends = Vec::from_iter(kinds.iter().flat_map(|kind| kind.extensions.keys()).cloned());
        let glob = Glob::new(format!("*.{{{}}}", ends.join(","))).path(found.path).limit(2000);
        files = fs.glob(glob).await?.items;
    }
    let by_kind = kinds
        .iter()
        .map(|kind| Vec::from_iter(files.iter().filter(|it| kind.language(it).is_some())));
    let Some(file) = by_kind.max_by_key(Vec::len).and_then(|files| files.first().copied()) else {
        let cause = format!("`{}` is a folder.", args.path);
        return Err(Error::new(code::INVALID, cause).remedy("Give a source file."));
    };
    Ok(fs.stat(Stat::new(file)).await?.path)
}

fn position(content: &str, args: &Args) -> Result<Value> {
    let Some(symbol) = &args.symbol else {
        return Err(Error::new(code::INVALID, "`symbol` is missing.")
            .remedy("Give the name to look up, and a `line` that has it."));
    };
    let line = args.line.map(usize::from);
    text::locate(content, line, symbol).ok_or_else(|| {
        let first = text::locate(content, None, symbol).and_then(|it| it["line"].as_u64());
        match first.zip(line) {
            Some((first, line)) => {
                Error::new(code::NOT_FOUND, format!("`{symbol}` is not on line {line}."))
                    .remedy(format!("It first occurs on line {}.", first + 1))
            }
            None => Error::new(code::NOT_FOUND, format!("`{symbol}` is not in {}.", args.path))
                .remedy("To search the workspace, use `symbols`."),
        }
    })
}

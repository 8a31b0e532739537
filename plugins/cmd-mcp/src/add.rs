//! `mcp add`.

use std::path::{Path, PathBuf};

use harness_mcp_contract::server::Server;
use harness_sdk::command::{Invocation, print, printable};
use harness_sdk::prelude::*;
use serde_json::Map;

use crate::store::{Place, Store};
use crate::{flag, source};

const MAX_NAME_BYTES: usize = 128;
pub const USAGE: &str = "harness mcp add NAME -- COMMAND [ARGS]...
  harness mcp add NAME URL
  harness mcp add --from FILE      (another program's config; - reads what you paste)";

pub async fn run(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let place = Place::chosen(&invocation)?.unwrap_or(Place::User);
    let path = place.path(&cx)?;
    let adding = cx.blocking(move || {
        let mut servers = fit(given(&invocation)?, &invocation)?;
        if place == Place::User {
            servers.iter_mut().try_for_each(|(_, server)| anchor(server))?;
        }
        add(&servers, place, path, invocation.flags.contains_key("force"))
    });
    print(&printable(&cx.unless_cancelled(adding).await??)).map(|()| 0)
}

/// The servers that the command line gives, as they are spelt there.
fn given(invocation: &Invocation) -> Result<Map<String, Value>> {
    let words: Vec<&str> = invocation.arguments.iter().map(String::as_str).collect();
    let is_pasted = |word: &str| word.trim_start().starts_with(['{', '"', '[', '`']);
    let is_url = |word: &str| word.split_once("://").is_some_and(|(it, _)| !it.contains(' '));
    let one = |name: &str, server| Ok(Map::from_iter([(name.to_owned(), server)]));
    match (flag(invocation, "from"), flag(invocation, "url"), &words[..]) {
        (Some(file), None, names) => {
            // The flag makes a path absolute, and so `-` too.
            let file = Path::new(if file.ends_with("/-") { "/dev/stdin" } else { file });
            choose(&harness_toml_file::read(file)?.0, file, names)
        }
        (None, None, [names @ .., text]) if names.len() <= 1 && is_pasted(text) => {
            choose(text, Path::new("the argument"), names)
        }
        (None, Some(url), [name]) => one(name, json!({ "url": url })),
        (None, None, [name, url]) if is_url(url) => one(name, json!({ "url": url })),
        (None, None, [_, word]) if lacks_scheme(word) => {
            Err(Error::config("that names no program, and is not a whole URL")
                .remedy("begin it with http:// or https://"))
        }
        (None, None, [name, command, args @ ..]) if !is_url(command) => {
            refuse_stray_flag(command)?;
            one(name, json!({"command": command, "args": args}))
        }
        _ => Err(Error::config("give a name and either a command or a URL, or else a config")
            .remedy(USAGE)),
    }
}

/// Such as `localhost:3000` or `mcp.example.com/mcp`.
fn lacks_scheme(word: &str) -> bool {
    let (host, path) = word.split_once('/').unwrap_or((word, ""));
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let is_address = has_port || host.trim_matches('.').contains('.') && !path.is_empty();
    is_address && !word.contains(' ') && !Path::new(word).exists()
}

/// The user's servers start in every workspace, where a relative path would name a stranger's file.
fn anchor(server: &mut Server) -> Result<()> {
    if server.cwd.is_some() || server.sandbox {
        return Ok(());
    }
    let programs = server.command.iter_mut().filter(|command| command.contains('/'));
    for word in programs.chain(&mut server.args).chain(&mut server.env_file) {
        let value = word.find('=').filter(|_| word.starts_with('-')).map_or(0, |at| at + 1);
        let path = Path::new(&word[value..]);
        // A bare name may be a subcommand, and `.` is meant to follow the workspace.
        if path.is_file() && value == 0 || word[value..].contains('/') && path.exists() {
            let whole = std::path::absolute(path)?.to_string_lossy().into_owned();
            word.replace_range(value.., &whole);
        }
    }
    Ok(())
}

/// Without `--`, the launcher has taken the `-m` of `python -m server` for its own.
fn refuse_stray_flag(command: &str) -> Result<()> {
    let is_parted = std::env::args_os().any(|word| word == "--");
    let mut after = std::env::args_os().skip_while(|word| word != command);
    if !is_parted && after.any(|word| word.as_encoded_bytes().starts_with(b"-")) {
        return Err(Error::config(
            "a flag after the command could be meant for it or for the harness",
        )
        .remedy("put the harness's flags first, then `--`, then the command"));
    }
    Ok(())
}

/// Those called `names`, or all. One name for one server renames it.
fn choose(text: &str, path: &Path, names: &[&str]) -> Result<Map<String, Value>> {
    let config = source::parse(unfenced(text), path)?;
    let mut servers = source::offered(&config, &std::env::current_dir()?);
    if source::is_server(&config) {
        let name = names.first().copied().or(config["name"].as_str()).ok_or_else(|| {
            Error::config("this server has no name").remedy("give one: `harness mcp add NAME …`")
        })?;
        servers = Map::from_iter([(name.into(), config.clone())]);
    }
    if servers.is_empty() {
        return Err(Error::config("there is no MCP server here").at(path.display()).remedy(
            "give a config with `mcpServers`, `servers`, `context_servers` or `mcp_servers`",
        ));
    }
    let pick = |name: &&str| {
        let only = servers.values().next().filter(|_| servers.len() == 1 && names.len() == 1);
        let server = servers.get(*name).or(only).ok_or_else(|| {
            let known: Vec<_> = servers.keys().map(String::as_str).collect();
            Error::config(format!("there is no server `{name}` here"))
                .at(path.display())
                .remedy(format!("choose among {}", known.join(", ")))
        })?;
        Ok((name.to_string(), server.clone()))
    };
    if names.is_empty() { Ok(servers) } else { names.iter().map(pick).collect() }
}

/// Without Markdown's fence, if that was copied too. Lines keep their numbers.
fn unfenced(text: &str) -> &str {
    let inner = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inner.map_or(text, |inner| inner.trim_start_matches(|it: char| it.is_ascii_alphanumeric()))
}

/// With the flags applied. Of several, one that is unfit is only skipped.
fn fit(given: Map<String, Value>, invocation: &Invocation) -> Result<Vec<(String, Server)>> {
    let env = pairs(invocation, "env", '=', "NAME=VALUE")?;
    let headers = pairs(invocation, "header", ':', "'Name: value'")?;
    let is_alone = given.len() == 1;
    let mut servers = Vec::new();
    for (name, server) in given {
        let fitted = read(server).and_then(|mut server| {
            check_name(&name)?;
            server.transport = flag(invocation, "transport").map(Into::into).or(server.transport);
            server.check()?;
            match server.url.is_some() {
                true if !env.is_empty() => return Err(misplaced("--env", "a command", "--header")),
                false if !headers.is_empty() => {
                    return Err(misplaced("--header", "a URL", "--env"));
                }
                _ => {}
            }
            server.env.extend(env.clone());
            server.headers.extend(headers.clone());
            Ok(server)
        });
        match fitted.map_err(|error| error.context(format!("cannot add `{name:.60}`"))) {
            Ok(server) => servers.push((name, server)),
            Err(error) if is_alone => return Err(error),
            Err(error) => tracing::warn!("{}", printable(&error.to_string())),
        }
    }
    if servers.is_empty() { Err(Error::config("no server was added")) } else { Ok(servers) }
}

fn read(server: Value) -> Result<Server> {
    serde_json::from_value(server)
        .map_err(|_| Error::config("it is not a table").remedy("give it a `command` or a `url`"))
}

fn check_name(name: &str) -> Result<()> {
    let is_odd = name.contains("://") || name.contains(char::is_control) || name.trim() != name;
    if name.is_empty() || name.len() > MAX_NAME_BYTES || is_odd {
        return Err(Error::config("that can't name a server").remedy("put a short name first"));
    }
    Ok(())
}

fn misplaced(flag: &str, kind: &str, other: &str) -> Error {
    Error::config(format!("`{flag}` is for {kind}")).remedy(format!("use `{other}`"))
}

/// An error never quotes the value.
fn pairs(
    invocation: &Invocation,
    flag: &str,
    sign: char,
    form: &str,
) -> Result<Vec<(String, Secret)>> {
    let given = invocation.flags.get(flag).and_then(Value::as_array).into_iter().flatten();
    let pairs = given.filter_map(Value::as_str).map(|text| {
        let is_name = |name: &str| !name.is_empty() && !name.contains([' ', '=', '\n']);
        let pair = text.split_once(sign).filter(|(name, _)| is_name(name));
        let (name, value) = pair.ok_or_else(|| {
            Error::config(format!("a `--{flag}` has the wrong form"))
                .remedy(format!("write --{flag} {form}"))
        })?;
        let value = if sign == ':' { value.trim() } else { value };
        Ok((name.to_owned(), value.to_owned().into()))
    });
    pairs.collect()
}

/// Adds all or none, and gives what to say.
fn add(servers: &[(String, Server)], place: Place, path: PathBuf, force: bool) -> Result<String> {
    let mut store = Store::open(place, path)?;
    let (present, file) = (store.servers()?, store.path.display().to_string());
    let (mut said, mut taken) = (String::new(), Vec::new());
    let (mut has_changed, mut has_secrets) = (false, false);
    for (name, server) in servers {
        let (mut server, old) = (server.clone(), present.get(name).map(|it| read(it.clone()).ok()));
        // No flag could give these again.
        if let Some(Some(old)) = &old {
            server.sandbox |= old.sandbox && server.command.is_some();
            server = server.limited_by(old);
        }
        let keys = written(&server);
        let verb = match old {
            None => "Added",
            Some(Some(old)) if written(&old) == keys => {
                said += &format!("`{name}` is already in {file}.\n");
                continue;
            }
            Some(_) if force => "Replaced",
            Some(_) => {
                taken.push(format!("`{name}`"));
                continue;
            }
        };
        store.set(name, &keys)?;
        (has_changed, has_secrets) = (true, has_secrets || server.has_secrets());
        said += &format!("{verb} `{name}` in {file}: {}\n", server.shown());
        said.extend(Some(server.note()).filter(|it| !it.is_empty()).map(|it| format!("  {it}\n")));
    }
    if !taken.is_empty() {
        return Err(Error::config(format!(
            "nothing was added: {} is defined otherwise",
            taken.join(", ")
        ))
        .at(file)
        .remedy("choose another name, or replace it with `--force`"));
    }
    if !has_changed {
        return Ok(said);
    }
    store.save(has_secrets)?;
    said += match (has_secrets, place) {
        (false, _) => "",
        (true, Place::User) => "The file may hold a secret, so only you can read it.\n",
        (true, Place::Project) => {
            "The file may hold a secret, so only you can read it. Before you commit it, write \
             ${NAME} in place of each.\n"
        }
    };
    Ok(said
        + match place {
            Place::User => "`harness mcp list` tries it.\n",
            Place::Project => "None of its servers starts until you run `harness trust`.\n",
        })
}

/// In our spelling, without what goes without saying.
fn written(server: &Server) -> Map<String, Value> {
    let mut keys = differences(json!(server), &json!(Server::default()));
    let is_implied = server.url.is_some() != server.command.is_some();
    keys.retain(|key, value| key != "type" || value == "sse" || !is_implied);
    keys
}

fn differences(value: Value, usual: &Value) -> Map<String, Value> {
    let Value::Object(all) = value else { return Map::new() };
    let different = all.into_iter().filter(|(key, value)| *value != usual[key]);
    let brief = different.map(|(key, value)| {
        let value = match value.as_f64() {
            _ if value.is_object() => differences(value, &usual[&key]).into(),
            Some(number) if number.fract() == 0.0 => (number as i64).into(),
            _ => value,
        };
        (key, value)
    });
    brief.collect()
}

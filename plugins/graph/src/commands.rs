//! `harness graph …`.

use std::path::Path;

use harness_progress::Shares;
use harness_sdk::command::{Command, Invocation, columns, print, printable, remark};
use harness_sdk::prelude::*;
use harness_seams::graph::{
    Binding, Direction, Exploration, Graph, GraphStore, Import, Imported, Subgraph,
};
use harness_seams::scope::check_name;
use harness_seams::scope::in_workspace;

use crate::import::MAX_FILE_BYTES;

pub fn add(cx: &Context, config: &Arc<NoConfig>) -> Result<()> {
    let all = [
        Command::new("graph import", import),
        Command::new("graph list", list),
        Command::new("graph search", search),
        Command::new("graph bind", bind),
        Command::new("graph remove", remove),
    ];
    all.into_iter().try_for_each(|command| command.add(cx, config))
}

async fn import(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let (space, paths) =
        invocation.first_and_rest("a space's name, and then CSV or JSON Lines files")?;
    if space.contains('.') && Path::new(space).is_file() {
        return Err(
            Error::config(format!("`{space}` is a file")).remedy("give the space's name first")
        );
    }
    check_name("graph space", space).map_err(|error| error.recode(code::CONFIG))?;
    let cx = in_workspace(&cx).await?;
    for path in paths {
        let imported = import_file(&cx, space, path).await;
        let Imported { entities, relations, repeated, renamed, skipped, faults, .. } =
            imported.map_err(|error| error.context(format!("cannot import {path}")))?;
        faults.iter().for_each(|fault| remark(&format!("skipped {path}, {fault}")));
        if repeated > 0 {
            remark(&format!(
                "{path}: {repeated} rows replaced an earlier one with the same id, or the same ends and type"
            ));
        }
        if renamed > 0 {
            remark(&format!(
                "{path}: {renamed} entities replaced one with the same id and another name; \
                 if they are different things, give each file's ids a prefix, and import again"
            ));
        }
        print(&printable(&format!(
            "{path}: {entities} entities, {relations} relations, {skipped} rows skipped\n"
        )))?;
    }
    Ok(0)
}

async fn import_file(cx: &Context, space: &str, path: &str) -> Result<Imported> {
    let own = path.to_owned();
    let reading = cx.blocking(move || harness_sdk::file::read(own, MAX_FILE_BYTES));
    let (bytes, bar) = (
        cx.unless_cancelled(reading).await??,
        Shares::new(cx, format!("importing {}", printable(path)), 1000),
    );
    let imported = cx
        .service::<Graph>()
        .import(Import::new(space, bytes).progress(bar.part(1000).await))
        .await;
    bar.wipe().await;
    imported
}

async fn list(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let (cx, mut objects) = (in_workspace(&cx).await?, Vec::new());
    let mut rows = vec![["SPACE", "ENTITIES", "RELATIONS", "ACCESS", "BOUND TO"].map(String::from)];
    for space in cx.service::<Graph>().spaces(()).await? {
        let size = cx.service::<GraphStore>().size(space.name.clone()).await?;
        objects.push(json!({
            "name": space.name, "entities": size.entities, "relations": size.relations, "writable": space.writable, "tenants": space.tenants,
        }));
        let access = if space.writable { "own" } else { "read" };
        rows.push([
            space.name,
            size.entities.to_string(),
            size.relations.to_string(),
            access.into(),
            space.tenants.join(", "),
        ]);
    }
    let none =
        || "There is no graph space. Make one with `harness graph import NAME FILE`.\n".into();
    invocation.show(&objects, &if objects.is_empty() { none() } else { columns(&rows) })
}

async fn search(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let (space, words) =
        invocation.first_and_rest("a space's name, and then the names to look for")?;
    let direction = match invocation.value::<String>("direction", "a direction")?.as_deref() {
        None | Some("both") => Direction::Both,
        Some("out") => Direction::Out,
        Some("in") => Direction::In,
        Some(other) => {
            return Err(Error::config(format!("there is no direction `{other}`"))
                .remedy("give out, in or both"));
        }
    };
    let number = |flag| {
        Ok::<_, Error>(
            invocation
                .value::<std::num::NonZeroUsize>(flag, "a number from 1")?
                .map_or(0, usize::from),
        )
    };
    let asked = Exploration::new(words.join(" "))
        .spaces([space.clone()])
        .types(invocation.values("relation"));
    let asked = asked
        .target(invocation.value::<String>("target", "a name")?.unwrap_or_default())
        .direction(direction);
    let found = in_workspace(&cx)
        .await?
        .service::<Graph>()
        .search(asked.depth(number("depth")?).limit(number("limit")?))
        .await?;
    if found.is_empty() && !invocation.has("json") {
        remark("No entity has such a name.");
    }
    invocation.show(&found, &printable(&String::from_iter(found.iter().map(drawn))))
}

fn drawn(part: &Subgraph) -> String {
    let name = |id: &String| {
        part.entities.iter().find(|it| it.id == *id).map_or(id.clone(), |it| it.name.clone())
    };
    let mut text = String::from("Entities\n");
    for entity in &part.entities {
        let facts = [
            Some(&entity.kind).filter(|it| !it.is_empty()),
            Some(&entity.id).filter(|id| **id != entity.name),
        ];
        let properties =
            Some(json!(entity.properties).to_string()).filter(|_| !entity.properties.is_empty());
        let all =
            [Some(&entity.name)].into_iter().chain(facts).chain([properties.as_ref()]).flatten();
        let mark = if part.matched.contains(&entity.id) { '*' } else { ' ' };
        text += &format!("{mark} {}\n", Vec::from_iter(all.cloned()).join("  "));
    }
    text += if part.relations.is_empty() { "No relation was found.\n" } else { "Relations\n" };
    text.extend(
        part.relations
            .iter()
            .map(|it| format!("  {} -{}-> {}\n", name(&it.from), it.kind, name(&it.to))),
    );
    let mut long = part.paths.iter().filter(|path| path.relations.len() > 1).peekable();
    text += if long.peek().is_some() { "Paths\n" } else { "" };
    for path in long {
        text += &format!("  {}", path.entities.first().map(name).unwrap_or_default());
        for ([from, to], kind) in path.entities.array_windows().zip(&path.relations) {
            let is_forward =
                part.relations.iter().any(|it| (&it.from, &it.kind, &it.to) == (from, kind, to));
            text += &if is_forward {
                format!(" -{kind}-> {}", name(to))
            } else {
                format!(" <-{kind}- {}", name(to))
            };
        }
        text.push('\n');
    }
    text.extend(part.notes.iter().map(|note| format!("{note}\n")));
    text + if part.truncated {
        "There is more: raise `--limit`, or name a `--relation`.\n"
    } else {
        ""
    }
}

async fn bind(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let (space, tenants) =
        invocation.first_and_rest("a space's name, and then the tenants that may read it")?;
    let (store, removes) =
        (in_workspace(&cx).await?.service::<GraphStore>(), invocation.has("remove"));
    for tenant in tenants {
        store.bind(Binding::new(space, tenant).remove(removes)).await?;
        print(&printable(&format!(
            "`{space}` is {}bound to `{tenant}`\n",
            if removes { "no longer " } else { "" }
        )))?;
    }
    Ok(0)
}

async fn remove(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let [space] = invocation.arguments.as_slice() else {
        return Err(Error::config("this command takes one argument").remedy("give a space's name"));
    };
    in_workspace(&cx).await?.service::<GraphStore>().delete(space.clone()).await?;
    print(&printable(&format!("`{space}` is removed, with its bindings\n"))).map(|()| 0)
}

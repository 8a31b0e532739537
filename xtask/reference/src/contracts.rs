//! The page of services, hooks, lists and their types, and the page of events.

use std::collections::BTreeSet;

use crate::Result;
use crate::markdown::{Page, code, join, link};
use crate::plugins::Plugin;
use crate::shapes::{Shapes, heading};
use crate::source::{Area, Hook, Method, Service, Source, doc};

pub const PAGE: &str = "contracts.md";
const NOTATION: &str = "[How to read the types](../reference.md#types).";

/// The heading of the service, hook or list of this name. `kind` is one of those three words.
pub fn find(source: &Source, kind: &str, name: &str) -> Option<String> {
    let wanted = format!("{kind} `{name}`");
    let mut all = source.areas.values().flat_map(headings);
    all.find(|heading| heading.eq_ignore_ascii_case(&wanted))
}

fn service_heading(service: &Service) -> String {
    format!("Service `{}`", service.name)
}

fn hook_heading(hook: &Hook) -> String {
    format!("{} `{}`", if hook.mode == "list" { "List" } else { "Hook" }, hook.name)
}

fn headings(area: &Area) -> impl Iterator<Item = String> {
    area.services.iter().map(service_heading).chain(area.hooks.iter().map(hook_heading))
}

pub fn page(source: &Source, plugins: &[Plugin]) -> Result<String> {
    let about =
        format!("Every service, hook and list, with the JSON that it takes and gives. {NOTATION}");
    let (mut page, mut shapes) = (Page::new("Contracts", &about), Shapes::new(source, ""));
    let needed = needed_types(source)?;
    let is_shown = |(name, area): &(&String, &Area)| {
        headings(area).next().is_some() || needed.iter().any(|(area, _)| area == name)
    };
    let areas: Vec<_> = source.areas.iter().filter(is_shown).collect();
    let index = areas.iter().map(|(name, area)| {
        let links = |kind: &str| {
            let links = headings(area).filter_map(|it| Some(link(it.strip_prefix(kind)?, "", &it)));
            join(links, ", ")
        };
        [link(name, "", name), links("Service "), links("Hook "), links("List ")]
    });
    page.table(["Area", "Services", "Hooks", "Lists"], &index.collect::<Vec<_>>());
    for (name, area) in areas {
        page.heading(2, name);
        page.paragraph(&area.doc);
        contracts(&mut page, &mut shapes, (name, area), plugins)?;
        if area.is_shared && !area.constants.is_empty() {
            page.heading(3, &format!("Constants of {name}"));
            let rows =
                area.constants.iter().map(|it| [code(&it.name), code(&it.value), it.doc.clone()]);
            page.table(["Name", "Value", "Meaning"], &rows.collect::<Vec<_>>());
        }
        for it in area.types.iter().filter(|it| needed.contains(&(name.as_str(), it.name.as_str())))
        {
            page.heading(3, &heading(name, &it.name));
            page.paragraph(&doc(&it.attributes));
            shapes.describe(&mut page, name, it)?;
        }
    }
    Ok(page.0)
}

fn contracts(
    page: &mut Page,
    shapes: &mut Shapes<'_>,
    (name, area): (&str, &Area),
    plugins: &[Plugin],
) -> Result<()> {
    let stock = |words: &str, heading: &str| {
        let found = plugins.iter().filter(|plugin| plugin.registers(heading));
        let links = join(found.map(|plugin| plugin.link(crate::plugins::PAGE)), ", ");
        if links.is_empty() { links } else { format!(" {words} {links}.") }
    };
    for service in &area.services {
        let heading = service_heading(service);
        page.heading(3, &heading);
        page.paragraph(&service.doc);
        let (version, client, by) =
            (&service.version, &service.client, stock("Provided by", &heading));
        page.paragraph(&format!("Version {version}; `{client}` in Rust.{by}"));
        let row = |Method { name: method, doc, request, reply, is_optional }: &Method| {
            let method = code(method) + if *is_optional { "?" } else { "" };
            Ok([method, shapes.of(name, request)?, shapes.of(name, reply)?, doc.clone()])
        };
        let rows = service.methods.iter().map(row).collect::<Result<Vec<_>>>()?;
        page.table(["Method", "Request", "Reply", "Meaning"], &rows);
    }
    for hook in &area.hooks {
        let heading = hook_heading(hook);
        page.heading(3, &heading);
        let marker = area.types.iter().find(|it| it.name == hook.marker);
        page.paragraph(&marker.map(|it| doc(&it.attributes)).unwrap_or_default());
        let (mut facts, is_list) = (String::new(), hook.mode == "list");
        if !is_list {
            facts += &format!("Mode: {}. ", hook.mode);
        }
        for (role, rust) in &hook.types {
            let or_none = if hook.mode == "serial" && role == "Output" { " or null" } else { "" };
            facts += &format!("{role}: {}{or_none}. ", shapes.of(name, rust)?);
        }
        let by = stock(if is_list { "Added to by" } else { "Heard by" }, &heading);
        page.paragraph(&format!("{facts}`{}` in Rust.{by}", hook.marker));
    }
    Ok(())
}

/// What the contracts and events lead to, and the shared records, some of which travel only in blobs.
fn needed_types(source: &Source) -> Result<BTreeSet<(&str, &str)>> {
    let (mut draft, mut shapes) = (Page(String::new()), Shapes::new(source, ""));
    events(&mut draft, &mut shapes, source)?;
    for (name, area) in &source.areas {
        contracts(&mut draft, &mut shapes, (name, area), &[])?;
        let is_event = |name: &String| area.events.iter().any(|it| it.data.as_ref() == Some(name));
        for it in
            area.types.iter().filter(|it| area.is_shared && it.is_record && !is_event(&it.name))
        {
            shapes.link(name, &it.name)?;
        }
    }
    let mut done = BTreeSet::new();
    while let Some(&(area, name)) = shapes.linked.difference(&done).next() {
        done.insert((area, name));
        if let Some((_, it)) = source.find(area, name) {
            shapes.describe(&mut draft, area, it)?;
        }
    }
    Ok(done)
}

pub fn events_page(source: &Source) -> Result<String> {
    let mut shapes = Shapes::new(source, PAGE);
    let about = format!(
        "Every `type` of {} that a stock plugin logs or publishes, with the fields of its `data`.\n\
         Skip a type that you don't know. {NOTATION}",
        shapes.link("session", "Event")?
    );
    let mut page = Page::new("Session events", &about);
    events(&mut page, &mut shapes, source)?;
    Ok(page.0)
}

fn events(page: &mut Page, shapes: &mut Shapes<'_>, source: &Source) -> Result<()> {
    let all =
        source.areas.iter().flat_map(|(name, area)| area.events.iter().map(move |it| (name, it)));
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|(_, event)| &event.name);
    page.paragraph(&join(all.iter().map(|(_, it)| link(&code(&it.name), "", &it.name)), ", "));
    for (area, event) in all {
        page.heading(2, &code(&event.name));
        let data = event.data.as_ref().and_then(|data| source.find(area, data));
        let doc = data.map_or(event.doc.clone(), |(_, data)| doc(&data.attributes));
        // The comment often begins with the name, which the heading has.
        let doc = doc.strip_prefix(&code(&event.name)).unwrap_or(&doc);
        let mut letters = doc.trim_start_matches([':', '.', ' ']).chars();
        let first = letters.next().map(|first| first.to_uppercase().to_string());
        page.paragraph(&(first.unwrap_or_default() + letters.as_str()));
        if let Some(plugin) =
            area.strip_prefix("harness-").filter(|it| source.plugins.iter().any(|name| name == it))
        {
            page.paragraph(&format!("From {}.", link(plugin, crate::plugins::PAGE, plugin)));
        }
        if let Some((area, data)) = data {
            shapes.describe(page, area, data)?;
        }
    }
    Ok(())
}

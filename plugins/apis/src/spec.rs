//! Drafts an API from OpenAPI 3.0, 3.1 or Swagger 2.0.

mod parameters;
mod schemas;
mod security;

use std::collections::HashSet;

use harness_sdk::prelude::*;
use harness_seams::apis::{Api, Draft, Mode, Operation, Skipped};
use url::Url;

use crate::{invalid, review, shortened};
use schemas::{Schemas, resolve};
pub use security::bearer;

const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];
const MAX_OPERATIONS: usize = 10_000;
const MAX_DESCRIPTION_BYTES: usize = 1500;

/// The error is why an operation can't be a tool.
type Mapped<T> = Result<T, String>;

struct Reader<'a> {
    root: &'a Value,
    is_swagger: bool,
    /// The API's name, which is also its token's key until a review says otherwise.
    name: String,
    schemas: Schemas<'a>,
}

pub fn draft(root: &Value, source: &str) -> Result<Draft> {
    let title = text(&root["info"]["title"]);
    let mut reader = Reader {
        root,
        is_swagger: is_swagger(root).map_err(|it| it.at(source))?,
        name: slug(title),
        schemas: Schemas::new(root),
    };
    let (mut operations, mut skipped, mut names) = (Vec::new(), Vec::new(), HashSet::new());
    let paths = resolve(root, &root["paths"])
        .map_err(|why| invalid(format!("`paths` can't be read: {why}")).at(source))?;
    let mut unstated = Vec::new();
    for (path, item) in entries(paths).filter(|(path, _)| !path.starts_with("x-")) {
        let shown = shortened(path, 300);
        let item = match resolve(root, item) {
            Ok(item) => item,
            Err(reason) => {
                skipped.push(Skipped::new(shown, reason));
                continue;
            }
        };
        for (method, written) in
            entries(item).filter(|(key, _)| METHODS.contains(&&*key.to_lowercase()))
        {
            let method = method.to_uppercase();
            match reader.operation(&method, path, item, written) {
                Ok(mut operation) => {
                    operation.name = unique(&operation.name, &mut names);
                    if written.get("security").or(root.get("security")).is_none()
                        && operation.auth.mode == Mode::None
                    {
                        unstated.push(operations.len());
                    }
                    operations.push(operation);
                }
                Err(reason) => skipped.push(Skipped::new(format!("{method} {shown}"), reason)),
            }
        }
        if operations.len() + skipped.len() > MAX_OPERATIONS {
            return Err(invalid(format!("the spec has more than {MAX_OPERATIONS} operations"))
                .at(source)
                .remedy("split it"));
        }
    }
    security::extend(&mut operations, &unstated);
    let inbound = |(name, _): (&String, _)| {
        Skipped::new(format!("webhook {name:.200}"), "the system sends it, and does not take it")
    };
    skipped.extend(entries(&root["webhooks"]).map(inbound));
    let (target, base_path) = reader.server(source);
    let summary = text(&root["info"]["description"]).lines().next().unwrap_or_default();
    let description = shortened(format!("{title}. {summary}").trim_matches(['.', ' ']), 200);
    let api =
        Api::new(reader.name, target, operations).description(description).base_path(base_path);
    Ok(Draft::new(api.schemas(reader.schemas.finish().map_err(|it| it.at(source))?), skipped))
}

fn is_swagger(root: &Value) -> Result<bool> {
    let version = |key: &str| {
        root.get(key).map(|it| it.as_str().map_or_else(|| it.to_string(), String::from))
    };
    match (version("openapi"), version("swagger")) {
        (Some(version), _) if version.starts_with('3') => Ok(false),
        (None, Some(version)) if version.starts_with('2') => Ok(true),
        (Some(version), _) | (_, Some(version)) => {
            Err(invalid(format!("the spec has version {version:.20}"))
                .remedy("give OpenAPI 3.0 or 3.1, or Swagger 2.0"))
        }
        _ => Err(invalid("this is no API spec: it has no `openapi` or `swagger` key")
            .remedy("give the JSON or YAML document itself, and not a page that shows it")),
    }
}

impl<'a> Reader<'a> {
    fn operation(
        &mut self,
        method: &str,
        path: &str,
        item: &'a Value,
        written: &'a Value,
    ) -> Mapped<Operation> {
        let written = resolve(self.root, written)?;
        if !written.is_object() {
            return Err("it is not an object".into());
        }
        let own_server = [written, item].into_iter().find_map(|it| it["servers"].get(0));
        if let Some(own) = own_server.filter(|own| own["url"] != self.root["servers"][0]["url"]) {
            return Err(format!("another server has it: {:.200}", text(&own["url"])));
        }
        let path = &plain_path(path);
        let name = Some(text(&written["operationId"])).filter(|name| !name.is_empty());
        let name = name.map_or_else(|| derived_name(method, path), String::from);
        let auth = security::of(self.root, written, &self.name)?;
        let mut operation = Operation::new(
            shortened(&name, 200),
            method,
            path,
            !["GET", "HEAD", "OPTIONS"].contains(&method),
            auth,
        );
        operation.description = describe(written);
        operation.tags =
            items(&written["tags"]).take(8).map(|tag| shortened(text(tag), 100)).collect();
        parameters::add(self, &mut operation, item, written)?;
        review::vet_operation(&operation).map(|()| operation)
    }

    /// The origin, if the spec or its own address gives one, and the path.
    fn server(&self, source: &str) -> (String, String) {
        let root = self.root;
        let url = match (self.is_swagger, text(&root["host"])) {
            (true, "") => text(&root["basePath"]).into(),
            (true, host) => {
                let is_plain =
                    items(&root["schemes"]).all(|it| it != "https") && root["schemes"][0] == "http";
                format!(
                    "{}://{host}{}",
                    if is_plain { "http" } else { "https" },
                    text(&root["basePath"])
                )
            }
            (false, _) => entries(&root["servers"][0]["variables"]).take(16).fold(
                text(&root["servers"][0]["url"]).to_owned(),
                |url, (name, variable)| {
                    let value = variable["default"]
                        .as_str()
                        .map_or_else(|| variable["default"].to_string(), String::from);
                    shortened(&url.replacen(&format!("{{{name}}}"), &value, 4), 2000)
                },
            ),
        };
        let url = if url.is_empty() { "/" } else { &url };
        let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
        match Url::parse(url).or_else(|_| Url::parse(source)?.join(url)).ok().filter(is_web) {
            Some(url) => {
                (url.origin().ascii_serialization(), url.path().trim_end_matches('/').into())
            }
            None if url.starts_with('/') => (String::new(), url.trim_end_matches('/').into()),
            None => Default::default(),
        }
    }
}

fn describe(written: &Value) -> String {
    let (summary, more) = (text(&written["summary"]), text(&written["description"]));
    let warning = if written["deprecated"] == true { "Deprecated. " } else { "" };
    let both = format!("{}\n{more}", if more.starts_with(summary) { "" } else { summary });
    shortened(format!("{warning}{}", both.trim()).trim(), MAX_DESCRIPTION_BYTES)
}

/// With `{name}` for `:name`, `<int:name>`, `{name:[0-9]+}` and `{*name}`, and no fragment, which is never sent.
fn plain_path(path: &str) -> String {
    let parts = path.split('#').next().unwrap_or_default().split('/').map(|part| {
        let within =
            |open, close| part.strip_prefix(open).and_then(|rest: &str| rest.strip_suffix(close));
        let name = match (part.strip_prefix(':'), within('<', '>'), within('{', '}')) {
            (Some(name), ..) => Some(name.trim_end_matches('?')),
            (_, Some(typed), _) => typed.rsplit(':').next(),
            (.., Some(ruled)) => ruled.trim_matches(['*', '+', '?']).split(':').next(),
            _ => None,
        };
        let is_name = |name: &&str| {
            !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_-".contains(it))
        };
        name.filter(is_name).map_or(part.into(), |name| format!("{{{name}}}"))
    });
    Vec::from_iter(parts).join("/")
}

/// Such as `get_orders_by_id`.
fn derived_name(method: &str, path: &str) -> String {
    let path = path.replace('{', "by_");
    let words = path.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter([&*method.to_lowercase()].into_iter().chain(words)).join("_")
}

fn slug(title: &str) -> String {
    let title = title.to_lowercase();
    let words = title.split(|it: char| !it.is_ascii_alphanumeric());
    let words =
        Vec::from_iter(words.filter(|word| !["", "api", "rest", "the"].contains(word)).take(3));
    if words.is_empty() { "api".into() } else { format!("{:.32}", words.join("-")) }
}

/// `name`, or that and a number.
fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    let numbered = (2..10).chain(taken.len()..).map(|number| format!("{name}_{number}"));
    let free = [name.to_owned()]
        .into_iter()
        .chain(numbered)
        .find(|it| !taken.contains(it))
        .unwrap_or_default();
    taken.insert(free.clone());
    free
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

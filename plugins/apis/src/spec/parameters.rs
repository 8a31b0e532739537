//! An operation's parameters and body, as a tool's arguments.

use std::collections::HashSet;

use harness_sdk::prelude::*;
use harness_seams::apis::{Auth, Location, Mode, Operation, Parameter, Style};

use super::schemas::resolve;
use super::{Mapped, Reader, entries, items, security, text, unique};
use crate::body::{FORM, MULTIPART, file_schema};
use crate::request::{is_reserved, placeholders};
use crate::shortened;

const MAX_PARAMETERS: usize = 500;
const MAX_COMPOSED: usize = 64;

pub fn add<'a>(
    reader: &mut Reader<'a>,
    operation: &mut Operation,
    item: &'a Value,
    written: &'a Value,
) -> Mapped<()> {
    let mut declared: Vec<&Value> = Vec::new();
    for parameter in
        items(&item["parameters"]).chain(items(&written["parameters"])).take(2 * MAX_PARAMETERS)
    {
        let parameter = resolve(reader.root, parameter)?;
        // The operation's own takes the place of its path's.
        declared.retain(|other| {
            (&other["name"], &other["in"]) != (&parameter["name"], &parameter["in"])
        });
        declared.push(parameter);
    }
    let consumes = written.get("consumes").unwrap_or(&reader.root["consumes"]);
    let consumes = Vec::from_iter(items(consumes).take(32).map(text));
    for parameter in declared {
        reader.schemas.charge(200)?;
        match text(&parameter["in"]) {
            "body" => {
                let offered =
                    if consumes.is_empty() { &["application/json"][..] } else { &consumes };
                let offered = offered
                    .iter()
                    .map(|media_type| (*media_type, &parameter["schema"], &Value::Null));
                body(reader, operation, text(&parameter["name"]), parameter, offered)?;
            }
            _ => operation.parameters.push(plain(reader, parameter)?),
        }
    }
    if let Some(sent) = written.get("requestBody") {
        let sent = resolve(reader.root, sent)?;
        let offered = entries(&sent["content"])
            .map(|(media_type, it)| (media_type.as_str(), &it["schema"], &it["encoding"]));
        body(reader, operation, "body", sent, offered)?;
    }
    let fields = || operation.parameters.iter().filter(|it| it.location == Location::Form);
    if operation.media_type.is_empty() && fields().next().is_some() {
        let has_parts = fields().any(|it| it.style == Style::File)
            || consumes.contains(&MULTIPART) && !consumes.contains(&FORM);
        operation.media_type = if has_parts { MULTIPART } else { FORM }.into();
    }
    // Some frameworks declare the header, and no scheme.
    let declared = operation.parameters.iter().find(|it| {
        it.location == Location::Header && it.name.eq_ignore_ascii_case("authorization")
    });
    if let Some(header) = declared.filter(|_| operation.auth.mode == Mode::None) {
        let mode = if header.required { Mode::Caller } else { Mode::Optional };
        operation.auth = Auth::new(mode).credential_key(&reader.name).token(security::bearer());
    }
    let others = Vec::from_iter(
        security::places(reader.root).into_iter().map(|place| Auth::default().token(place)),
    );
    operation.parameters.retain(|it| {
        it.location == Location::Form
            || !others.iter().any(|other| is_reserved(it.location, &it.name, other))
    });
    settle(operation)
}

/// Drops what the model must not set, adds what the path needs, and tells apart those of one name.
fn settle(operation: &mut Operation) -> Mapped<()> {
    let Operation { parameters, auth, path, .. } = operation;
    let named = Vec::from_iter(placeholders(path).take(MAX_PARAMETERS + 1));
    parameters.retain(|it| {
        !is_reserved(it.location, &it.name, auth)
            && (it.location != Location::Path || named.contains(&&*it.name))
    });
    for name in named {
        if !parameters.iter().any(|it| it.location == Location::Path && it.name == name) {
            parameters.push(
                Parameter::new(name, Location::Path, json!({ "type": "string" })).required(true),
            );
        }
    }
    if parameters.len() > MAX_PARAMETERS {
        return Err(format!("it has more than {MAX_PARAMETERS} parameters"));
    }
    let mut keys = HashSet::new();
    for parameter in parameters {
        let name = parameter.name.to_lowercase();
        parameter.slashes = parameter.location == Location::Path
            && (name.ends_with("path") || ["ref", "branch"].contains(&&*name));
        // Anthropic's API refuses any other character in an argument's name.
        let legal = parameter
            .name
            .replace(|it: char| !it.is_ascii_alphanumeric() && !"_.-".contains(it), "_");
        let legal = Some(legal.trim_matches('_'))
            .filter(|it| !it.is_empty() && legal != parameter.name)
            .unwrap_or(&legal);
        let key = match keys.contains(legal) {
            true => format!("{legal:.50}_{}", text(&json!(parameter.location))),
            false => format!("{legal:.60}"),
        };
        let key = unique(&key, &mut keys);
        parameter.argument = if key == parameter.name { String::new() } else { key };
    }
    Ok(())
}

fn plain<'a>(reader: &mut Reader<'a>, written: &'a Value) -> Mapped<Parameter> {
    let (name, place) = (text(&written["name"]), text(&written["in"]));
    let location = match place {
        "formData" => Location::Form,
        "path" | "query" | "header" | "cookie" if !name.is_empty() => {
            Location::deserialize(&json!(place)).unwrap_or_default()
        }
        _ => return Err(format!("its parameter `{name:.80}` has no name, or is in `{place:.20}`")),
    };
    let content = entries(&written["content"]).next();
    let schema = content.map(|(_, it)| &it["schema"]).or(written.get("schema")).unwrap_or(written);
    let mut parameter = field(reader, name, location, schema, written)?;
    if content.is_some_and(|(media_type, _)| is_json(media_type)) {
        parameter.style = Style::Json;
    }
    Ok(described(parameter, written)
        .required(location == Location::Path || written["required"] == true))
}

/// `how` may have `style` and `explode`, or `collectionFormat`.
fn field<'a>(
    reader: &mut Reader<'a>,
    name: &str,
    location: Location,
    schema: &'a Value,
    how: &Value,
) -> Mapped<Parameter> {
    let (root, bare) = (reader.root, unwrapped(reader.root, schema)?);
    if location == Location::Form && is_file(bare) {
        return Ok(Parameter::new(name, location, file_schema()).style(Style::File));
    } else if location == Location::Form && is_file(unwrapped(root, &bare["items"])?) {
        return Ok(Parameter::new(
            name,
            location,
            json!({ "type": "array", "items": file_schema() }),
        )
        .style(Style::File));
    }
    let written =
        if reader.is_swagger { text(&how["collectionFormat"]) } else { text(&how["style"]) };
    let style = match written {
        "" | "simple" | "form" | "csv" | "multi" => Style::Plain,
        "label" => Style::Label,
        "matrix" => Style::Matrix,
        "spaceDelimited" | "ssv" => Style::SpaceDelimited,
        "pipeDelimited" | "pipes" => Style::PipeDelimited,
        "tsv" => Style::TabDelimited,
        "deepObject" => Style::DeepObject,
        other => {
            return Err(format!("its parameter `{name:.80}` has the unknown style `{other:.20}`"));
        }
    };
    let is_form = !reader.is_swagger
        && style == Style::Plain
        && !matches!(location, Location::Path | Location::Header);
    let explode = how["explode"].as_bool().unwrap_or(is_form || written == "multi");
    Ok(Parameter::new(name, location, reader.schemas.convert(schema)?)
        .style(style)
        .explode(explode))
}

/// Each of `offered` is a media type, its schema, and how its fields are written.
fn body<'a>(
    reader: &mut Reader<'a>,
    operation: &mut Operation,
    name: &str,
    written: &Value,
    offered: impl Iterator<Item = (&'a str, &'a Value, &'a Value)>,
) -> Mapped<()> {
    let essence =
        |media_type: &str| media_type.split(';').next().unwrap_or_default().trim().to_lowercase();
    let rank = |(media_type, ..): &(&str, _, _)| match &*essence(media_type) {
        "application/json" => 0,
        other if other.ends_with("json") => 1,
        FORM => 2,
        MULTIPART => 3,
        _ => 4,
    };
    let (root, offered) = (reader.root, Vec::from_iter(offered.take(32)));
    let has_file = |schema| {
        fields(root, schema).is_ok_and(|(all, _)| {
            all.iter().any(|(_, it)| {
                unwrapped(root, it).is_ok_and(|it| is_file(it) || is_file(&it["items"]))
            })
        })
    };
    let upload = offered
        .iter()
        .find(|(media_type, schema, _)| essence(media_type) == MULTIPART && has_file(schema));
    let Some(&(media_type, schema, encoding)) = upload.or(offered.iter().min_by_key(|it| rank(it)))
    else {
        return Ok(());
    };
    // springdoc calls an upload JSON unless it is told better.
    let is_mislabelled = is_json(media_type)
        && entries(&schema["properties"]).any(|(_, it)| it["format"] == "binary");
    let (essence, schema) = (
        if is_mislabelled { MULTIPART.into() } else { essence(media_type) },
        resolve(root, schema)?,
    );
    let is_required = written["required"] == true;
    if [FORM, MULTIPART].contains(&&*essence) {
        let (all, required) = fields(reader.root, schema)?;
        if all.is_empty() {
            return Err("its form names no fields".into());
        }
        for (name, schema) in all.into_iter().filter(|(_, schema)| schema["readOnly"] != true) {
            let mut field =
                described(field(reader, name, Location::Form, schema, &encoding[name])?, schema);
            let bare = unwrapped(root, schema)?;
            let is_object = [bare, unwrapped(root, &bare["items"])?]
                .iter()
                .any(|it| it["type"] == "object" || it.get("properties").is_some());
            if field.style != Style::File
                && (is_json(text(&encoding[name]["contentType"]))
                    || essence == MULTIPART && is_object)
            {
                field.style = Style::Json;
            }
            operation.parameters.push(field.required(required.contains(&name)));
        }
        operation.media_type = essence;
        return Ok(());
    }
    let is_wild = essence.contains('*');
    let (style, schema, media_type) = match () {
        () if is_file(schema) => {
            (Style::File, file_schema(), if is_wild { "" } else { media_type })
        }
        () if is_json(&essence) || essence == "*/*" => (
            Style::Json,
            reader.schemas.convert(schema)?,
            if is_wild { "application/json" } else { media_type },
        ),
        () if schema["type"] == "string"
            || essence.starts_with("text/") && schema["type"].is_null() =>
        {
            (
                Style::Plain,
                json!({ "type": "string" }),
                if is_wild { "text/plain" } else { media_type },
            )
        }
        () if entries(schema).next().is_none() => {
            (Style::File, file_schema(), if is_wild { "" } else { media_type })
        }
        () => {
            return Err(format!(
                "its body is `{essence:.80}`, and only JSON, forms, text and files can be sent"
            ));
        }
    };
    let name = if name.is_empty() { "body" } else { name };
    let parameter = Parameter::new(name, Location::Body, schema).style(style).required(is_required);
    operation.parameters.push(described(parameter, written));
    operation.media_type = media_type.into();
    Ok(())
}

type Fields<'a> = (Vec<(&'a str, &'a Value)>, Vec<&'a str>);

/// An object's properties and those of its `allOf`, and the names of the required ones.
fn fields<'a>(root: &'a Value, schema: &'a Value) -> Mapped<Fields<'a>> {
    let (mut parts, mut all, mut required) = (vec![schema], Vec::new(), Vec::new());
    for at in 0..MAX_COMPOSED {
        let Some(part) = parts.get(at) else { break };
        let part = resolve(root, part)?;
        parts.extend(sole_choice(part));
        for (name, property) in entries(&part["properties"]).take(MAX_PARAMETERS + 1) {
            if all.len() <= MAX_PARAMETERS && all.iter().all(|(known, _)| known != name) {
                all.push((name.as_str(), resolve(root, property)?));
            }
        }
        required.extend(items(&part["required"]).take(MAX_PARAMETERS).map(text));
        parts.extend(items(&part["allOf"]).take(MAX_COMPOSED));
    }
    Ok((all, required))
}

/// What a schema is besides optional, or besides described anew.
fn unwrapped<'a>(root: &'a Value, schema: &'a Value) -> Mapped<&'a Value> {
    let schema = resolve(root, schema)?;
    let alone = schema["allOf"].as_array().filter(|all| all.len() == 1).map(|all| &all[0]);
    resolve(root, sole_choice(schema).or(alone).unwrap_or(schema))
}

fn sole_choice(schema: &Value) -> Option<&Value> {
    let mut choices =
        items(&schema["anyOf"]).chain(items(&schema["oneOf"])).filter(|it| it["type"] != "null");
    choices.next().filter(|_| choices.next().is_none())
}

fn described(mut parameter: Parameter, written: &Value) -> Parameter {
    let description = text(&written["description"]);
    if let Some(schema) = parameter.schema.as_object_mut().filter(|_| !description.is_empty()) {
        schema.insert("description".into(), shortened(description, 500).into());
    }
    parameter
}

fn is_file(schema: &Value) -> bool {
    let is_raw = schema.get("contentMediaType").is_some_and(|it| !is_json(text(it)))
        && schema.get("contentEncoding").is_none();
    schema["type"] == "file" || schema["format"] == "binary" || is_raw
}

fn is_json(media_type: &str) -> bool {
    media_type.split(';').next().unwrap_or_default().trim().ends_with("json")
}

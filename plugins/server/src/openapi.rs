//! The OpenAPI document, from the table of routes.

use harness_sdk::prelude::*;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::Map;

use crate::fault::Failure;
use crate::input::{IDENTITY, SHARED};
use crate::route::{Access, Route};
use crate::router::HEALTH;

const ABOUT: &str = "Every route but health takes a key in `Authorization: Bearer`. `userId` and `tenantId` say whom \
    a request is for, in its query or in its body's `context`. What belongs to another answers 404.";

pub fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .for_serialize()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    let health = json!({ "type": "object", "properties": { "status": { "const": "ok" } }, "required": ["status"] });
    let responses = json!({ "200": { "description": "It is up.", "content": { "application/json": { "schema": health } } }, "default": failure(&mut generator) });
    let mut paths = json!({ HEALTH: { "get": { "operationId": "getHealth", "summary": "Whether the server takes requests", "security": [], "responses": responses } } });
    for route in routes {
        paths[route.path][route.method.to_lowercase()] = operation(route, &mut generator);
    }
    let mut schemas = generator.take_definitions(true);
    schemas.insert("Context".into(), SHARED["properties"]["context"].clone());
    schemas["Context"]["additionalProperties"] = false.into();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "harness", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT },
        "security": [{ "key": [] }],
        "paths": paths,
        "components": { "securitySchemes": { "key": { "type": "http", "scheme": "bearer" } }, "schemas": schemas },
    })
}

fn failure(generator: &mut SchemaGenerator) -> Value {
    json!({ "description": "It failed.", "content": { "application/json": { "schema": generator.subschema_for::<Failure>() } } })
}

fn operation(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let (mut parameters, mut body) = (Vec::new(), route.input.clone());
    let mut required = body["required"].as_array().cloned().unwrap_or_default();
    let mut own = body["properties"].as_object().cloned().unwrap_or_default();
    let identity = IDENTITY
        .map(|name| (name.to_owned(), SHARED["properties"]["context"]["properties"][name].clone()));
    let is_in_path = |name: &str| route.path.contains(&format!("{{{name}}}"));
    let outside = own.clone().into_iter().filter(|(name, _)| is_in_path(name) || !route.has_body());
    for (name, schema) in Vec::from_iter(outside).into_iter().chain(identity) {
        let is_required = is_in_path(&name) || !route.has_body() && required.contains(&json!(name));
        parameters.push(parameter(
            &name,
            if is_in_path(&name) { "path" } else { "query" },
            is_required,
            schema,
        ));
        if is_in_path(&name) {
            own.shift_remove(&name);
            required.retain(|it| *it != name);
        }
    }
    let header = |name, description| {
        parameter(name, "header", false, json!({ "type": "string", "description": description }))
    };
    if route.streams {
        parameters.push(header("Last-Event-ID", "Resumes a stream after this event."));
    }
    if route.streams && route.takes_files {
        parameters.push(header(
            "Idempotency-Key",
            "For 24 hours, the same request with this key answers with the first one's turn.",
        ));
    }
    let schema = (route.output)(generator);
    let media_type = if schema.get("type").is_some_and(|kind| kind == "string") {
        "text/plain"
    } else {
        "application/json"
    };
    let mut content = json!({ media_type: { "schema": schema } });
    if route.streams {
        content["text/event-stream"] = json!({});
    }
    let mut operation = json!({
        "operationId": route.name,
        "summary": route.summary,
        "description": match route.access {
            Access::User => "Any key will do.",
            Access::Service => "It needs a key that is not pinned to a user.",
            Access::Admin => "It needs an admin key.",
        },
        "tags": [route.path.trim_start_matches("/api").split(['/', '.']).nth(1)],
        "parameters": parameters,
        "responses": { "200": { "description": "It worked.", "content": content }, "default": failure(generator) },
    });
    if route.has_body() {
        own.insert("context".into(), json!({ "$ref": "#/components/schemas/Context" }));
        (body["properties"], body["required"]) = (own.into(), required.clone().into());
        operation["requestBody"] =
            json!({ "required": !required.is_empty(), "content": bodies(route, body) });
    }
    operation
}

fn parameter(name: &str, place: &str, is_required: bool, mut schema: Value) -> Value {
    // A query has no null.
    if let Some(first) = schema["type"].get(0).cloned() {
        schema["type"] = first;
    }
    let description =
        schema.as_object_mut().and_then(|it| it.shift_remove("description")).unwrap_or(json!(""));
    json!({ "name": name, "in": place, "required": is_required, "description": description, "schema": schema })
}

fn bodies(route: &Route, schema: Value) -> Map<String, Value> {
    let mut forms = vec![("application/json", schema.clone())];
    if route.takes_files {
        forms[0].1["properties"]["files"] = SHARED["properties"]["files"].clone();
        forms.push(("multipart/form-data", schema));
        forms[1].1["properties"]["files"] =
            json!({ "type": "array", "items": { "type": "string", "format": "binary" } });
    }
    forms
        .into_iter()
        .map(|(media_type, schema)| (media_type.into(), json!({ "schema": schema })))
        .collect()
}

//! The table of routes.

mod admin;
mod chat;
mod discovery;
mod erase;
mod export;
mod graph;
mod knowledge;
mod memory;
mod sessions;
mod waiting;

use std::sync::LazyLock;

use crate::route::Access::{Admin, Service};
use crate::route::Route;

#[rustfmt::skip]
pub static ALL: LazyLock<Vec<Route>> = LazyLock::new(|| vec![
    Route::new("POST /api/chat chat", "Run a turn", chat::chat).with_files(),
    Route::new("POST /api/structured-output structuredOutput", "Run a turn whose answer fits a JSON Schema", chat::structured).with_files(),
    Route::new("GET /api/chat/{sessionId} getTurn", "The session's last turn", chat::latest),
    Route::new("DELETE /api/chat/{sessionId} cancelTurn", "Cancel the running turn", chat::cancel),

    Route::new("GET /api/approvals listApprovals", "The calls that wait for a decision", waiting::approvals),
    Route::new("POST /api/approvals/{id} decideApproval", "Decide one, and go on with its turn", waiting::decide),
    Route::new("GET /api/questions listQuestions", "The questions that wait for an answer", waiting::questions),
    Route::new("POST /api/questions/{id} answerQuestion", "Answer one, and go on with its turn", waiting::answer),

    Route::new("GET /api/sessions listSessions", "Sessions, newest first", sessions::list),
    Route::new("GET /api/sessions/{sessionId}/events getEvents", "Its events: a page, or with `Accept: text/event-stream` a stream", sessions::events),
    Route::new("GET /api/sessions/{sessionId}/trace getTrace", "Its turns, requests and calls, with time and cost", sessions::trace),
    Route::new("GET /api/sessions/{sessionId}/export exportSession", "Its events, and the memories drawn from it", export::session),
    Route::new("DELETE /api/sessions/{sessionId} eraseSession", "Erase it, and the memories drawn from it", erase::session),

    Route::new("GET /api/memory listMemory", "The user's memories, or those that bear on a text", memory::list),
    Route::new("POST /api/memory saveMemory", "Remember something", memory::save),
    Route::new("DELETE /api/memory/{id} forgetMemory", "Forget it", memory::forget),

    Route::new("GET /api/knowledge listCollections", "The tenant's collections", knowledge::collections),
    Route::new("POST /api/knowledge/upload uploadDocuments", "Add files to a collection", knowledge::upload).with_files().needs(Service),
    Route::new("GET /api/knowledge/{collection} listDocuments", "Its documents", knowledge::documents),
    Route::new("GET /api/knowledge/{collection}/search searchKnowledge", "The passages that answer a query", knowledge::search),
    Route::new("DELETE /api/knowledge/{collection} removeDocuments", "Remove documents, or the whole collection", knowledge::remove).needs(Service),

    Route::new("GET /api/graph listSpaces", "The tenant's graph spaces", graph::spaces),
    Route::new("GET /api/graph/{space}/search searchGraph", "What lies around the entities that a query names", graph::search),
    Route::new("POST /api/graph/{space}/import importGraph", "Add entities and relations from CSV or JSON Lines", graph::import).with_files().needs(Service),
    Route::new("DELETE /api/graph/{space} removeSpace", "Remove a space", graph::remove).needs(Service),
    Route::new("PUT /api/graph/{space}/readers/{reader} bindSpace", "Let a tenant read a space of the default tenant's", graph::bind).needs(Admin),
    Route::new("DELETE /api/graph/{space}/readers/{reader} unbindSpace", "End that", graph::unbind).needs(Admin),

    Route::new("GET /api/project-discovery/apis listApis", "The confirmed APIs", discovery::list).needs(Admin),
    Route::new("POST /api/project-discovery/scan scanProject", "Draft an API from a spec or from source. No tool changes.", discovery::scan).with_files().needs(Admin),
    Route::new("POST /api/project-discovery/confirm confirmDraft", "Store the picked operations, and offer them from the next turn on", discovery::confirm).needs(Admin),
    Route::new("POST /api/project-discovery/reload reloadApis", "Read project-apis.json again", discovery::reload).needs(Admin),
    Route::new("DELETE /api/project-discovery/apis/{name} removeApi", "Remove an API", discovery::remove).needs(Admin),

    Route::new("GET /api/users/{userId}/export exportUser", "All of a user's sessions and memories", export::user),
    Route::new("DELETE /api/users/{userId} eraseUser", "Erase those, and revoke the user's keys", erase::user),
    Route::new("GET /api/tenants/{tenantId}/export exportTenant", "All of a tenant's sessions, memories and documents", export::tenant).needs(Service),
    Route::new("DELETE /api/tenants/{tenantId} eraseTenant", "Erase those, and its graphs, settings and keys", erase::tenant).needs(Admin),
    Route::new("GET /api/tenants/{tenantId}/settings getSettings", "Its stored settings", admin::settings).needs(Admin),
    Route::new("PUT /api/tenants/{tenantId}/settings putSettings", "Replace them", admin::put_settings).needs(Admin),
    Route::new("GET /api/usage getUsage", "Turns, tokens and cost, by tenant and day", admin::usage).needs(Service),

    Route::new("GET /api/keys listKeys", "The stored keys", admin::keys).needs(Admin),
    Route::new("POST /api/keys createKey", "Make a key", admin::create_key).needs(Admin),
    Route::new("DELETE /api/keys/{id} revokeKey", "Revoke a key", admin::revoke_key).needs(Admin),
    Route::new("GET /api/me getCaller", "This request's key, and whom it acts for", admin::me),

    Route::new("GET /api/tools listTools", "Each tool's state for this tenant, and why", admin::tools).needs(Service),
    Route::new("GET /api/plugins listPlugins", "The profile's rows", admin::plugins).needs(Admin),
    Route::new("GET /api/metrics getMetrics", "Prometheus metrics", admin::metrics).needs(Admin),
    Route::new("GET /api/openapi.json getOpenApi", "This document", admin::openapi),
]);

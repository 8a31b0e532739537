//! The connection: transactions that are tried again, and migrations.

use std::time::Duration;

use harness_sdk::futures::future::BoxFuture;
use harness_sdk::prelude::*;
use harness_sdk::tokio::sync::OnceCell;
use harness_seams::scope::ScopeExt;
use neo4rs::{BoltList, BoltMap, BoltNull, BoltType, ConfigBuilder, Graph, Txn};

use crate::Config;

/// Each makes the next version, a statement at a time, and may be run twice. Once released, they are only added to.
const MIGRATIONS: &[&[&str]] = &[&[
    "CREATE CONSTRAINT harness_schema IF NOT EXISTS FOR (n:HarnessSchema) REQUIRE n.key IS UNIQUE",
    "CREATE CONSTRAINT harness_binding IF NOT EXISTS FOR (n:HarnessBinding) REQUIRE n.key IS UNIQUE",
    "CREATE CONSTRAINT harness_entity IF NOT EXISTS FOR (n:HarnessEntity) REQUIRE n.key IS UNIQUE",
    "CREATE CONSTRAINT harness_key IF NOT EXISTS FOR (n:HarnessKey) REQUIRE n.key IS UNIQUE",
    "CREATE INDEX harness_binding_tenant IF NOT EXISTS FOR (n:HarnessBinding) ON (n.tenant)",
    "CREATE INDEX harness_binding_space IF NOT EXISTS FOR (n:HarnessBinding) ON (n.space)",
    "CREATE INDEX harness_entity_space IF NOT EXISTS FOR (n:HarnessEntity) ON (n.space)",
    "CREATE INDEX harness_key_space IF NOT EXISTS FOR (n:HarnessKey) ON (n.space)",
]];
const MAX_TRIES: u64 = 30;
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Server {
    config: Arc<Config>,
    graph: OnceCell<Graph>,
}

pub struct Transaction(Txn);

/// Takes the tenant and the request.
type Work<R, T> = for<'a> fn(&'a mut Transaction, &'a str, &'a R) -> BoxFuture<'a, Result<T>>;

impl Transaction {
    /// `cypher` is always a constant, and gives one column of text, named `it`, or none.
    pub async fn run(&mut self, cypher: &'static str, parameters: Value) -> Result<Vec<String>> {
        let mut query = neo4rs::query(cypher);
        for (name, value) in parameters.as_object().into_iter().flatten() {
            query = query.param(name, packed(value));
        }
        let (mut rows, mut texts) = (self.0.execute(query).await.map_err(failure)?, Vec::new());
        while let Some(row) = rows.next(self.0.handle()).await.map_err(failure)? {
            texts.extend(row.get::<String>("it"));
        }
        Ok(texts)
    }
}

fn packed(value: &Value) -> BoltType {
    match value {
        Value::Null => BoltType::Null(BoltNull),
        Value::Bool(it) => (*it).into(),
        Value::Number(it) => it.as_i64().unwrap_or(i64::MAX).into(),
        Value::String(it) => it.as_str().into(),
        Value::Array(all) => BoltType::List(BoltList::from(Vec::from_iter(all.iter().map(packed)))),
        Value::Object(all) => BoltType::Map(BoltMap::from_iter(
            all.iter().map(|(key, it)| (key.as_str().into(), packed(it))),
        )),
    }
}

/// Two writers that meet give a transient error, or break a constraint, and then one goes again.
fn failure(error: neo4rs::Error) -> Error {
    let error = Error::from(error);
    let has_met = ["TransientError", "ConstraintValidationFailed"]
        .iter()
        .any(|code| error.message.contains(code));
    if has_met { error.retryable() } else { error }
}

impl Server {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, graph: OnceCell::new() }
    }

    /// All of `work` takes effect, or none.
    pub async fn transact<R: Sync, T: Send>(
        &self,
        cx: &Context,
        request: &R,
        work: Work<R, T>,
    ) -> Result<T> {
        let tenant = cx.scope().tenant()?.to_owned();
        let working = async {
            retry(
                cx,
                self.graph.get_or_try_init(|| self.connect(cx)).await?,
                &tenant,
                request,
                work,
            )
            .await
        };
        cx.unless_cancelled(cx.timeout(TIMEOUT, working)).await?.flatten().map_err(|error| {
            match &*error.code {
                code::FAILED | code::TIMEOUT => error.at(format!(
                    "{}, row `{}`",
                    harness_seams::http::shown(&self.config.url),
                    cx.row()
                )),
                _ => error,
            }
        })
    }

    async fn connect(&self, cx: &Context) -> Result<Graph> {
        let Config { url, user, password, database } = &*self.config;
        let password = password.as_ref().map_or("", Secret::expose);
        let graph = Graph::connect(
            ConfigBuilder::new().uri(url).user(user).password(password).db(&**database).build()?,
        )
        .await?;
        let version =
            retry(cx, &graph, "", &(), |transaction, _, ()| {
                Box::pin(transaction.run(
                    "MATCH (n:HarnessSchema {key: 'graph'}) RETURN n.version AS it",
                    json!({}),
                ))
            });
        let remedy = "check that it runs, and the row's `url`, `user`, `password` and `database`";
        let found = version
            .await
            .map_err(|error| error.context("cannot reach the graph server").remedy(remedy))?;
        let (found, known) =
            (found.first().map_or(Ok(0), |it| it.parse::<usize>())?, MIGRATIONS.len());
        let Some(due) = MIGRATIONS.get(found..) else {
            let cause =
                format!("the graph has version {found}, and this harness knows only up to {known}");
            return Err(Error::failed(cause).remedy("upgrade the harness"));
        };
        for statement in due.concat() {
            graph.run(neo4rs::query(statement)).await?;
        }
        if !due.is_empty() {
            retry(cx, &graph, "", &known, |transaction, _, known| {
                Box::pin(transaction.run(
                    "MERGE (n:HarnessSchema {key: 'graph'}) SET n.version = $version",
                    json!({ "version": known.to_string() }),
                ))
            })
            .await?;
        }
        Ok(graph)
    }
}

async fn retry<R: Sync, T: Send>(
    cx: &Context,
    graph: &Graph,
    tenant: &str,
    request: &R,
    work: Work<R, T>,
) -> Result<T> {
    let mut tries = 0;
    loop {
        let mut transaction = Transaction(graph.start_txn().await?);
        let error = match work(&mut transaction, tenant, request).await {
            Ok(value) => match transaction.0.commit().await {
                Ok(()) => return Ok(value),
                Err(error) => failure(error),
            },
            Err(error) => {
                // So that its locks don't wait for the connection's next use.
                let _ = transaction.0.rollback().await;
                error
            }
        };
        tries += 1;
        if !error.retryable || tries == MAX_TRIES {
            return Err(error);
        }
        cx.sleep(Duration::from_millis(fastrand::u64(0..tries * 20))).await;
    }
}

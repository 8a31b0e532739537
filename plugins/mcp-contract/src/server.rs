//! One server's config. It takes the spellings of other programs, so that theirs can be pasted.

mod endpoint;
mod foreign;
mod shown;

use std::collections::BTreeMap;
use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::tools::Deferral;
use serde::{Deserializer, Serializer};

pub use endpoint::Variables;

/// Keeps a deadline from overflowing.
const LONGEST: Duration = Duration::from_secs(365 * 86_400);

/// One MCP server: a `command` to run, or a `url` to reach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, remote = "Self")]
#[schemars(rename = "Server", transform = foreign::admit)]
#[non_exhaustive]
pub struct Server {
    /// `stdio`, `http` or `sse`. Default: what `command` or `url` implies.
    #[serde(rename = "type")]
    pub transport: Option<String>,
    /// The program. Without `args`, it may hold its arguments too.
    #[schemars(extend("type" = ["string", "array", "object", "null"], "x-afresh" = true))]
    #[schemars(extend("additionalProperties" = true))]
    pub command: Option<String>,
    /// Its arguments.
    #[schemars(extend("items" = {"type": ["string", "number", "boolean"]}))]
    pub args: Vec<String>,
    /// Variables to give it.
    #[schemars(extend("additionalProperties" = foreign::secret_scalar()))]
    pub env: BTreeMap<String, Secret>,
    /// A file of `NAME=VALUE` lines, with more variables. Those in `env` win.
    pub env_file: Option<String>,
    /// Where it starts. Default: the workspace.
    pub cwd: Option<String>,
    /// Run it as the agent's commands are run: in the sandbox, on the workspace's machine.
    #[schemars(extend("type" = ["boolean", "object"], "x-outlasts" = true))]
    pub sandbox: bool,
    /// The address of an HTTP server.
    #[schemars(extend("x-afresh" = true))]
    pub url: Option<String>,
    /// Headers to send it.
    #[schemars(extend("additionalProperties" = foreign::secret_scalar()))]
    pub headers: BTreeMap<String, Secret>,
    /// How to sign in to it.
    #[schemars(transform = foreign::admit_switch)]
    pub oauth: crate::auth::Settings,
    /// `false` leaves it out.
    #[schemars(extend("x-outlasts" = true))]
    pub enabled: bool,
    /// What it is for, in a line that the model sees while its tools are deferred.
    pub description: String,
    /// How many seconds a call may take.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub timeout_s: Option<f64>,
    /// How many seconds it may take to start.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub startup_timeout_s: Option<f64>,
    /// Offer only these tools. Default: all.
    #[schemars(extend("type" = ["array", "object", "null"], "x-outlasts" = true))]
    #[schemars(extend("additionalProperties" = true))]
    pub tools: Option<Vec<String>>,
    /// Don't offer these.
    #[schemars(extend("x-outlasts" = true, "x-accumulate" = true))]
    pub disabled_tools: Vec<String>,
    /// Whether its tools leave the request, to be found by a search.
    pub defer: Deferral,
    /// Tools that stay in the request whatever `defer` says, or `*`.
    pub inline: Vec<String>,
    /// Tools that need approval for each call whatever the rules say, or `*`.
    #[schemars(extend("x-outlasts" = true, "x-accumulate" = true))]
    pub always_ask: Vec<String>,
    /// Believe it when it says that a tool only reads.
    pub trust_hints: bool,
    /// The keys that were given and have no effect.
    #[serde(skip)]
    ignored: Vec<String>,
    /// A key whose value makes no sense. It fails this server, and no other.
    #[serde(skip)]
    malformed: Option<String>,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            transport: None,
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            env_file: None,
            cwd: None,
            sandbox: false,
            url: None,
            headers: BTreeMap::new(),
            oauth: Default::default(),
            enabled: true,
            description: String::new(),
            timeout_s: None,
            startup_timeout_s: None,
            tools: None,
            disabled_tools: Vec::new(),
            defer: Deferral::Auto,
            inline: Vec::new(),
            always_ask: Vec::new(),
            trust_hints: false,
            ignored: Vec::new(),
            malformed: None,
        }
    }
}

impl Server {
    /// One that is a program. Set further fields on the result.
    pub fn program(
        command: impl Into<String>,
        args: Vec<String>,
        env: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        Self { command: Some(command.into()), args, env: secrets(env), ..Self::default() }
    }

    /// One at a URL. With `sse`, it has the HTTP+SSE transport of 2024-11-05.
    pub fn address(
        url: impl Into<String>,
        headers: impl IntoIterator<Item = (String, String)>,
        sse: bool,
    ) -> Self {
        let transport = sse.then(|| "sse".into());
        Self { transport, url: Some(url.into()), headers: secrets(headers), ..Self::default() }
    }

    /// With the limits on tools that the user set for `other`, whose place it takes.
    #[must_use]
    pub fn limited_by(mut self, other: &Self) -> Self {
        self.tools = self.tools.or(other.tools.clone());
        for (own, theirs) in [
            (&mut self.disabled_tools, &other.disabled_tools),
            (&mut self.always_ask, &other.always_ask),
        ] {
            own.retain(|name| !theirs.contains(name));
            own.splice(..0, theirs.iter().cloned());
        }
        self
    }

    /// `timeout_s`, if it is set.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout_s.map(duration)
    }

    /// `startup_timeout_s`, if it is set.
    pub fn startup_timeout(&self) -> Option<Duration> {
        self.startup_timeout_s.map(duration)
    }

    /// Whether `tools` and `disabled_tools` let this tool through, by the server's name for it.
    pub fn offers(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|only| names(only, tool))
            && !names(&self.disabled_tools, tool)
    }

    /// What `defer`, `inline` and `always_ask` make of this tool.
    pub fn deferral(&self, tool: &str) -> Deferral {
        let stays = names(&self.inline, tool) || self.always_asks(tool);
        if stays { Deferral::Never } else { self.defer }
    }

    /// Whether `always_ask` names this tool.
    pub fn always_asks(&self, tool: &str) -> bool {
        names(&self.always_ask, tool)
    }

    /// One line on the keys that have no effect here, for [`Standing`](crate::Standing). Mostly empty.
    pub fn note(&self) -> String {
        foreign::note(&self.ignored)
    }
}

impl Serialize for Server {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// Never fails on a table, so that one bad server does not stop the others.
impl<'de> Deserialize<'de> for Server {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (mut own, ignored) = foreign::translate(Deserialize::deserialize(deserializer)?);
        let mut malformed = None;
        // Key by key, since serde's own message would quote the value and not name the key.
        own.retain(|key, value| {
            let is_fit = Self::deserialize(json!({ key: value })).is_ok();
            malformed = malformed.take().or_else(|| (!is_fit).then(|| key.clone()));
            is_fit
        });
        let server = Self::deserialize(Value::Object(own)).map_err(serde::de::Error::custom)?;
        Ok(Self { ignored, malformed, ..server })
    }
}

fn names(list: &[String], tool: &str) -> bool {
    list.iter().any(|name| harness_sdk::text::fits(name, tool))
}

fn secrets(pairs: impl IntoIterator<Item = (String, String)>) -> BTreeMap<String, Secret> {
    pairs.into_iter().map(|(name, value)| (name, value.into())).collect()
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).map_or(LONGEST, |it| it.min(LONGEST))
}

//! A tool from an argument struct and an async function.

use std::ops::Deref;

use harness_sdk::prelude::*;
use harness_sdk::{Addition, Payload};
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;

use super::{
    Catalog, Deferral, Effect, Output, SCRIPT, Script, ToolEntry, ToolSpec, ToolUse, Tools, Want,
};
use crate::claim::Claim;
use crate::models::{Capability, Configured};

/// What a tool's function gets besides its arguments. It dereferences to the call's [`Context`].
pub struct Call<C = harness_sdk::NoConfig> {
    cx: Context,
    config: Arc<C>,
    call: ToolUse,
}

impl<C> Call<C> {
    /// The plugin's config, or whatever else the tool was added with.
    pub fn config(&self) -> &C {
        &self.config
    }

    /// The model's id for this call.
    pub fn id(&self) -> &str {
        &self.call.id
    }

    /// The call as the policies saw it.
    pub fn tool_use(&self) -> &ToolUse {
        &self.call
    }

    /// Set if a program made this call.
    pub fn script(&self) -> Option<Script> {
        let script: Script = serde_json::from_str(self.scope().labels.get(SCRIPT)?).ok()?;
        (script.call == self.call.id).then_some(script)
    }

    /// Asks for more than the call claimed at first. Fails with `denied` if it may not have it.
    pub async fn permit(&self, claim: Claim) -> Result<()> {
        self.service::<Tools>().permit(self.call.clone().claims(vec![claim])).await
    }
}

impl<C> Deref for Call<C> {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.cx
    }
}

/// Makes a handler, once there is a plugin to own it.
type Bind<C, I, O> = Box<dyn FnOnce(&Context, Arc<C>) -> Handler<I, O> + Send>;

/// A tool, for the `adds` of `plugin!`. It asks for approval unless it declares an [`Effect`].
///
/// ```
/// use harness_sdk::prelude::*;
/// use harness_seams::tools::{Call, Tool, Tools};
///
/// /// Count the words of a text.
/// #[derive(Deserialize, JsonSchema)]
/// struct Args {
///     /// The text.
///     text: String,
/// }
///
/// async fn count_words(_: Call, args: Args) -> Result<String> {
///     Ok(args.text.split_whitespace().count().to_string())
/// }
///
/// plugin! {
///     name: "tool-count-words",
///     needs: [Tools],
///     adds: [Tool::new("count_words", count_words).read_only()],
/// }
/// # fn main() {}
/// ```
pub struct Tool<C> {
    spec: ToolSpec,
    effect: Effect,
    subject: String,
    requires: Vec<String>,
    wants: Vec<Want>,
    timeout_s: Option<u64>,
    deferral: Deferral,
    always_asks: bool,
    purpose: String,
    run: Bind<C, ToolUse, Output>,
    claims: Option<Bind<C, ToolUse, Vec<Claim>>>,
    preview: Option<Bind<C, ToolUse, String>>,
    hide: Option<Bind<C, (), Option<String>>>,
}

impl<C: Send + Sync + 'static> Tool<C> {
    /// The doc comments of `A` and of its fields are what the model reads.
    pub fn new<A, O, R>(name: &str, run: impl Fn(Call<C>, A) -> R + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        O: Into<Output>,
        R: Future<Output = Result<O>> + Send + 'static,
    {
        let run = bind(move |call, args| {
            let running = run(call, args);
            async move { Ok(running.await?.into()) }
        });
        Self {
            spec: spec(name, settings().into_generator().into_root_schema_for::<A>()),
            effect: Effect::default(),
            subject: String::new(),
            requires: Vec::new(),
            wants: Vec::new(),
            timeout_s: None,
            deferral: Deferral::Never,
            always_asks: false,
            purpose: String::new(),
            run,
            claims: None,
            preview: None,
            hide: None,
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// It changes nothing: it needs no approval, and may run beside other such calls.
    #[must_use]
    pub fn read_only(self) -> Self {
        self.effect(Effect::Read)
    }

    /// Says what it can do.
    #[must_use]
    pub fn effect(mut self, effect: Effect) -> Self {
        self.effect = effect;
        self
    }

    /// Names the argument that says what a call acts on, which front ends show.
    #[must_use]
    pub fn subject(mut self, argument: &str) -> Self {
        self.subject = argument.into();
        self
    }

    /// Says what a call would touch. With that, rules about paths, commands and hosts cover the
    /// tool, and a call beyond the boundary asks for approval where it would otherwise fail.
    #[must_use]
    pub fn claims<A, R>(mut self, claim: impl Fn(Call<C>, A) -> R + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned,
        R: Future<Output = Result<Vec<Claim>>> + Send + 'static,
    {
        self.claims = Some(bind(claim));
        self
    }

    /// Gives what a call would change as a unified diff, for the person who is asked to approve it.
    #[must_use]
    pub fn preview<A, R>(mut self, diff: impl Fn(Call<C>, A) -> R + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned,
        R: Future<Output = Result<String>> + Send + 'static,
    {
        self.preview = Some(bind(diff));
        self
    }

    /// Lets a call run this many seconds, in place of the registry's limit. 0 means no limit.
    #[must_use]
    pub fn timeout_s(mut self, seconds: u64) -> Self {
        self.timeout_s = Some(seconds);
        self
    }

    /// Lets it leave the request, to be found by a search.
    #[must_use]
    pub fn deferral(mut self, deferral: Deferral) -> Self {
        self.deferral = deferral;
        self
    }

    /// Makes every call need approval, whatever rule allows it.
    #[must_use]
    pub fn always_asks(mut self) -> Self {
        self.always_asks = true;
        self
    }

    /// Keeps it for the scopes with this [`PURPOSE`](crate::scope::PURPOSE).
    #[must_use]
    pub fn only_for(mut self, purpose: &str) -> Self {
        self.purpose = purpose.into();
        self
    }

    /// Hides it whenever that other tool is hidden or absent.
    #[must_use]
    pub fn requires(mut self, tool: &str) -> Self {
        self.requires.push(tool.into());
        self
    }

    /// Hides it, for this reason, while nothing provides `S`.
    #[must_use]
    pub fn wants_service<S: harness_sdk::Service>(mut self, reason: &str) -> Self {
        self.wants.push(Want::new(reason).service(S::NAME));
        self
    }

    /// Hides it, for this reason, while `method` of `S`, which takes nothing, gives an empty list.
    #[must_use]
    pub fn wants_any<S: harness_sdk::Service>(mut self, method: &str, reason: &str) -> Self {
        self.wants.push(Want::new(reason).service(S::NAME).method(method));
        self
    }

    /// Hides it, for this reason, from a scope for which `L` is empty.
    #[must_use]
    pub fn wants_item<L: harness_sdk::List>(mut self, reason: &str) -> Self {
        self.wants.push(Want::new(reason).list(L::NAME));
        self
    }

    /// Hides it, for this reason, while the user has configured no model for `capability`.
    #[must_use]
    pub fn wants_model(mut self, capability: Capability, reason: &str) -> Self {
        let list = <Configured as harness_sdk::List>::NAME;
        self.wants.push(Want::new(reason).list(list).item(json!(capability)));
        self
    }

    /// Hides it from each turn for which `hide` gives a reason, or fails.
    #[must_use]
    pub fn hide<R>(mut self, hide: impl Fn(Context, Arc<C>) -> R + Send + Sync + 'static) -> Self
    where
        R: Future<Output = Result<Option<String>>> + Send + 'static,
    {
        self.hide = Some(Box::new(|cx, config| cx.handler(move |cx, ()| hide(cx, config.clone()))));
        self
    }
}

impl<C> Addition<C> for Tool<C> {
    fn add(self, cx: &Context, shared: &Arc<C>) -> Result<()> {
        let mut entry = ToolEntry::new(self.spec, (self.run)(cx, shared.clone()));
        entry.claims = self.claims.map(|bind| bind(cx, shared.clone()));
        entry.preview = self.preview.map(|bind| bind(cx, shared.clone()));
        entry.hide = self.hide.map(|bind| bind(cx, shared.clone()));
        (entry.timeout_s, entry.wants) = (self.timeout_s, self.wants);
        let entry =
            entry.deferral(self.deferral).always_asks(self.always_asks).purpose(self.purpose);
        let entry = entry.effect(self.effect).subject(self.subject).requires(self.requires);
        cx.contribute::<Catalog>(&entry).map(drop)
    }
}

fn bind<C, A, O, R>(
    function: impl Fn(Call<C>, A) -> R + Send + Sync + 'static,
) -> Bind<C, ToolUse, O>
where
    C: Send + Sync + 'static,
    A: DeserializeOwned,
    O: Payload,
    R: Future<Output = Result<O>> + Send + 'static,
{
    Box::new(|cx, config| {
        cx.handler(move |cx, call: ToolUse| {
            let running = A::deserialize(&call.arguments)
                .map_err(|error| Error::new(code::INVALID, format!("Bad arguments: {error}")))
                .map(|args| function(Call { cx, config: config.clone(), call }, args));
            async move { running?.await }
        })
    })
}

fn settings() -> SchemaSettings {
    SchemaSettings::draft2020_12().with_transform(RecursiveTransform(plain)).with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    })
}

fn spec(name: &str, mut schema: Schema) -> ToolSpec {
    let description = schema.remove("description");
    schema.ensure_object().shift_remove("title");
    // Some providers refuse an object schema without this key.
    schema.ensure_object().entry("properties").or_insert_with(|| json!({}));
    ToolSpec::new(name, description.as_ref().and_then(Value::as_str).unwrap_or_default(), schema)
}

/// Drops what costs tokens and tells a model nothing, and the forms that some providers refuse.
fn plain(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if let Some(Value::Array(types)) = keywords.get("type")
        && let [only, null] = types.as_slice()
        && null == "null"
    {
        keywords.insert("type".into(), only.clone());
        if let Some(Value::Array(choices)) = keywords.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
    }
    if keywords.get("type").is_some_and(|kind| kind == "integer" || kind == "number") {
        keywords.shift_remove("format");
    }
    if keywords.get("default").is_some_and(|default| default.is_null() || default == false) {
        keywords.shift_remove("default");
    }
    if let Some(Value::String(text)) = keywords.get_mut("description") {
        let paragraphs: Vec<_> = text.split("\n\n").map(|lines| lines.replace('\n', " ")).collect();
        *text = paragraphs.join("\n");
    }
}

//! Commands that the person types in a conversation, such as `/model`.
//!
//! A command runs in the scope of the session, with its writer's token. It asks through
//! [`questions`](crate::questions), and says in its [`Reply`] what the front end is to show and do,
//! so it works in any front end. While it runs, it may publish
//! [`ToolOutput`](crate::session::events::ToolOutput) with an empty id.

use harness_sdk::prelude::*;
use harness_sdk::{Addition, List};

use crate::message::Message;
use crate::questions::Choice;
use crate::session::Open;

/// The command that a line beginning with `!` runs.
pub const SHELL: &str = "shell";

/// The commands. [`Slash`] is the usual way to add one. Of two with one name, the later wins.
pub struct Commands;

impl List for Commands {
    const NAME: &'static str = "slash/commands";
    type Item = Command;
}

/// Handlers that find more commands for a scope, as in files. These never replace one of [`Commands`].
pub struct Sources;

impl List for Sources {
    const NAME: &'static str = "slash/sources";
    type Item = Handler<(), Vec<Command>>;
}

/// Run like commands, in row order, each time that a conversation takes up a session.
pub struct Openers;

impl List for Openers {
    const NAME: &'static str = "slash/openers";
    type Item = Handler<Opening, Reply>;
}

record! {
    /// One command.
    #[derive(Clone)]
    pub struct Command {
        /// Without the slash: letters, digits, `-`, `_` and `:`.
        name: String,
        /// What it does, in a line.
        help: String,
        /// Gets the rest of what was typed, trimmed.
        run: Handler<String, Reply>,
    } optional {
        /// What may follow the name, such as `[MODEL]`.
        arguments: String,
        /// It may run while a turn does, so it leaves the history alone. Any other waits.
        anytime: bool,
        /// Gives what may follow the name. It must be quick.
        complete: Option<Handler<(), Vec<Choice>>>,
    }

    /// A session was taken up.
    #[derive(Clone, Default)]
    pub struct Opening {} optional {
        /// The one that this conversation held before. It is closed only after the openers have run.
        previous: Option<String>,
    }

    /// What the front end is to show, in this order, and then do.
    #[derive(Clone, Default)]
    pub struct Reply {} optional {
        /// Markdown.
        text: String,
        /// Text to show as it is, such as columns or a program's output.
        plain: String,
        /// A unified diff.
        diff: String,
        /// Have the host take up changed config and code, and say what came of it.
        reload: bool,
        /// Go on in this session.
        session: Option<Open>,
        /// The history has changed, so show where the conversation now stands.
        recap: bool,
        /// Put this in the composer.
        draft: String,
        /// Begin a turn with this.
        prompt: Option<Message>,
        /// End the conversation.
        quit: bool,
    }
}

impl From<String> for Reply {
    /// Shows `text` as it is.
    fn from(text: String) -> Self {
        Self::new().plain(text)
    }
}

impl From<&str> for Reply {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// Every command of this scope, by name. A source that fails is left out, with a warning.
pub async fn all(cx: &Context) -> Result<Vec<Command>> {
    let mut commands: Vec<Command> =
        cx.list::<Commands>().await?.into_iter().rev().map(|listed| listed.item).collect();
    for source in cx.list::<Sources>().await? {
        match source.item.call(cx, &()).await {
            Ok(found) => commands.extend(found),
            Err(error) => tracing::warn!("`{}` could not list its commands: {error}", source.row),
        }
    }
    commands.sort_by(|one, other| one.name.cmp(&other.name));
    commands.dedup_by(|later, first| later.name == first.name);
    Ok(commands)
}

/// Makes a handler, once there is a plugin to own it.
type Bind<C, I, O> = Box<dyn FnOnce(&Context, Arc<C>) -> Handler<I, O> + Send>;

/// A command, for the `adds` of `plugin!`.
///
/// ```
/// use harness_sdk::prelude::*;
/// use harness_seams::slash::Slash;
///
/// plugin! {
///     name: "slash-shout",
///     adds: [Slash::new("shout", "Say it louder", async |_, _, text: String| Ok(text.to_uppercase()))],
/// }
/// # fn main() {}
/// ```
pub struct Slash<C> {
    name: String,
    help: String,
    arguments: String,
    anytime: bool,
    run: Bind<C, String, Reply>,
    complete: Option<Bind<C, (), Vec<Choice>>>,
}

impl<C: Send + Sync + 'static> Slash<C> {
    /// `run` gets the context, the plugin's config and the rest of what was typed.
    pub fn new<O, R>(
        name: &str,
        help: &str,
        run: impl Fn(Context, Arc<C>, String) -> R + Send + Sync + 'static,
    ) -> Self
    where
        O: Into<Reply>,
        R: Future<Output = Result<O>> + Send + 'static,
    {
        let run: Bind<C, String, Reply> = Box::new(|cx, config| {
            cx.handler(move |cx, rest| {
                let running = run(cx, config.clone(), rest);
                async move { Ok(running.await?.into()) }
            })
        });
        let (name, help) = (name.into(), help.into());
        Self { name, help, arguments: String::new(), anytime: false, run, complete: None }
    }

    /// Says what may follow the name, such as `[MODEL]`.
    #[must_use]
    pub fn arguments(mut self, arguments: &str) -> Self {
        self.arguments = arguments.into();
        self
    }

    /// Lets it run while a turn does.
    #[must_use]
    pub fn anytime(mut self) -> Self {
        self.anytime = true;
        self
    }

    /// Offers these for what follows the name.
    #[must_use]
    pub fn complete<R>(
        mut self,
        list: impl Fn(Context, Arc<C>) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Future<Output = Result<Vec<Choice>>> + Send + 'static,
    {
        self.complete =
            Some(Box::new(|cx, config| cx.handler(move |cx, ()| list(cx, config.clone()))));
        self
    }
}

impl<C> Addition<C> for Slash<C> {
    fn add(self, cx: &Context, shared: &Arc<C>) -> Result<()> {
        let mut command = Command::new(self.name, self.help, (self.run)(cx, shared.clone()));
        command.complete = self.complete.map(|bind| bind(cx, shared.clone()));
        cx.contribute::<Commands>(&command.arguments(self.arguments).anytime(self.anytime))
            .map(drop)
    }
}

//! What a front end keeps in view.

use harness_sdk::List;
use harness_sdk::prelude::*;

/// A few words each for the status line, such as `plan mode`, or empty text for nothing. They are
/// asked for in the session's scope after each command, tool result, notice and turn.
pub struct Badges;

impl List for Badges {
    const NAME: &'static str = "status/badges";
    type Item = Handler<(), String>;
}

//! The front end for editors, over the Agent Client Protocol.

use harness_sdk::prelude::*;

plugin! {
    name: "ui-acp",
}

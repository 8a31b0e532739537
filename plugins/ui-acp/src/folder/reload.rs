//! Takes up changed config and code, but only while none of the folder's sessions is at work.

use futures::lock::Mutex;
use harness_front::reload::{Reloader, Remark};
use harness_sdk::prelude::*;

#[derive(Default)]
pub struct Reloads(Mutex<State>);

#[derive(Default)]
struct State {
    reloader: Reloader,
    /// Each [`Shift`] has a copy.
    working: Arc<()>,
    generation: u64,
}

/// No reload happens while this is kept.
pub struct Shift {
    _working: Arc<()>,
    /// It rises with each reload that may have swapped a plugin.
    pub generation: u64,
    pub remarks: Vec<Remark>,
}

impl Reloads {
    /// With `aloud`, the person has asked for the reload.
    pub async fn begin_work(&self, root: &Context, aloud: bool) -> Shift {
        let mut state = self.0.lock().await;
        let remarks = if Arc::strong_count(&state.working) > 1 {
            let text = "nothing was reloaded: another session is at work in this folder".into();
            Vec::from_iter(aloud.then_some(Remark { text, is_warning: true }))
        } else {
            let remarks = match aloud {
                true => state.reloader.reload_aloud(root).await,
                false => state.reloader.reload(root).await,
            };
            state.generation += u64::from(!remarks.is_empty());
            remarks
        };
        Shift { _working: state.working.clone(), generation: state.generation, remarks }
    }
}

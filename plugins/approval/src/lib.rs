//! Owns the state of approvals, and logs each move.

mod board;
mod life;
mod recover;
mod view;

use futures::channel::oneshot;
use harness_sdk::prelude::*;
use harness_seams::approval::{
    Answer, Approval, ApprovalProvider, Pending, Question, Receipt, Submission,
};
use harness_seams::rules::Rules;
use harness_seams::session::Session;

use board::Board;
use life::Life;
use view::View;

struct Owner(Arc<Board>);

#[async_trait]
impl ApprovalProvider for Owner {
    async fn ask(&self, cx: Context, question: Question) -> Result<Answer> {
        let (reply, answer) = oneshot::channel();
        // A task of its own, so that the last move is logged even if the asker is dropped.
        cx.spawn(Life::new(&cx, &self.0, question)?.run(reply));
        answer.await.map_err(|_| unloaded())?
    }

    async fn attend(&self, cx: Context, (): ()) -> Result<Stream<Vec<Pending>>> {
        let attendant = self.0.attend(View::of(&cx.scope()));
        Ok(cx.stream(futures::stream::unfold(attendant, async |mut attendant| {
            Some((Ok(attendant.next().await?), attendant))
        })))
    }

    async fn pending(&self, cx: Context, (): ()) -> Result<Vec<Pending>> {
        Ok(self.0.pending(&View::of(&cx.scope())))
    }

    async fn decide(&self, cx: Context, submission: Submission) -> Result<Receipt> {
        self.0.decide(&View::of(&cx.scope()), submission)?.await.map_err(|_| unloaded())?
    }

    async fn recover(&self, cx: Context, after: u64) -> Result<()> {
        recover::close_open(&cx.service::<Session>(), &self.0, after).await
    }
}

fn unloaded() -> Error {
    Error::new(code::UNAVAILABLE, "the owner of approvals was unloaded")
}

plugin! {
    name: "approval",
    provides: [Approval],
    needs: [Session],
    uses: [Rules],
    lazy: true,
    start: async |cx: Context, _| cx.provide::<Approval>(Arc::new(Owner(Arc::default()))),
}

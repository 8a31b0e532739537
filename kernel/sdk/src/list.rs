//! Named lists that the kernel holds, so that the plugin which reads one can be swapped without
//! losing what others added.

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::codec::encode;
use crate::protocol::{Entry, kind, target};
use crate::{Context, Payload, Registration, Result, Scope, Stream};

/// A list that any plugin can add to. Items come in row order.
pub trait List: 'static {
    /// The list's name.
    const NAME: &'static str;
    /// What it holds: data, blobs and handlers, but no stream.
    type Item: Payload;
}

/// An item, and where it came from.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listed<T> {
    /// The id of the row that added it.
    pub row: String,
    /// The item.
    pub item: T,
}

#[derive(Serialize)]
struct Contribution<'a, T> {
    #[serde(flatten)]
    entry: Entry,
    item: &'a T,
}

impl Context {
    /// Adds `item` to the list `L`.
    pub fn contribute<L: List>(&self, item: &L::Item) -> Result<Registration> {
        let entry = Entry::new(L::NAME);
        self.register(kind::CONTRIBUTION, encode(&Contribution { entry, item })?)
    }

    /// Adds `item` for calls whose scope [matches](Scope::matches) `filter`.
    pub fn contribute_for<L: List>(&self, filter: Scope, item: &L::Item) -> Result<Registration> {
        let entry = Entry::new(L::NAME).scope(filter);
        self.register(kind::CONTRIBUTION, encode(&Contribution { entry, item })?)
    }

    /// The items of `L` that this call's scope can see.
    pub async fn list<L: List>(&self) -> Result<Vec<Listed<L::Item>>> {
        let items: Stream<Listed<L::Item>> = self.call(target::LIST, L::NAME, &()).await?;
        items.try_collect().await
    }
}

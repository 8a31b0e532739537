//! The few messages and fields of Milvus's API that are used, under their numbers there. A consistency
//! level that is left out is "strong".

use prost::Message;

pub const INT64: i32 = 5;
pub const FLOAT_VECTOR: i32 = 101;
pub const BOOLEAN_EXPRESSION: i32 = 1;

#[derive(Clone, PartialEq, Message)]
pub struct Status {
    #[prost(int32, tag = "1")]
    pub old_code: i32,
    #[prost(string, tag = "2")]
    pub reason: String,
    #[prost(int32, tag = "3")]
    pub code: i32,
    #[prost(bool, tag = "4")]
    pub retriable: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Pair {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

/// Asks to describe, drop or load a collection, or whether it is there.
#[derive(Clone, PartialEq, Message)]
pub struct Named {
    #[prost(string, tag = "2")]
    pub database: String,
    #[prost(string, tag = "3")]
    pub collection: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Presence {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(bool, tag = "2")]
    pub is_there: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Description {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(message, optional, tag = "2")]
    pub schema: Option<Schema>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Schema {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub description: String,
    #[prost(message, repeated, tag = "4")]
    pub fields: Vec<Field>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Field {
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(bool, tag = "3")]
    pub is_primary: bool,
    #[prost(int32, tag = "5")]
    pub kind: i32,
    #[prost(message, repeated, tag = "6")]
    pub settings: Vec<Pair>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Create {
    #[prost(string, tag = "2")]
    pub database: String,
    #[prost(string, tag = "3")]
    pub collection: String,
    #[prost(bytes = "vec", tag = "4")]
    pub schema: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Index {
    #[prost(string, tag = "2")]
    pub database: String,
    #[prost(string, tag = "3")]
    pub collection: String,
    #[prost(string, tag = "4")]
    pub field: String,
    #[prost(message, repeated, tag = "5")]
    pub settings: Vec<Pair>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LoadQuestion {
    #[prost(string, tag = "2")]
    pub collection: String,
    #[prost(string, tag = "4")]
    pub database: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct LoadState {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(int32, tag = "2")]
    pub state: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Upsert {
    #[prost(string, tag = "2")]
    pub database: String,
    #[prost(string, tag = "3")]
    pub collection: String,
    #[prost(message, repeated, tag = "5")]
    pub columns: Vec<Column>,
    #[prost(uint32, tag = "7")]
    pub rows: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Delete {
    #[prost(string, tag = "2")]
    pub database: String,
    #[prost(string, tag = "3")]
    pub collection: String,
    #[prost(string, tag = "5")]
    pub filter: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Mutation {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Column {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub scalars: Option<Scalars>,
    #[prost(message, optional, tag = "4")]
    pub vectors: Option<Vectors>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Scalars {
    #[prost(message, optional, tag = "3")]
    pub longs: Option<Longs>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Longs {
    #[prost(int64, repeated, tag = "1")]
    pub all: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Vectors {
    #[prost(int64, tag = "1")]
    pub dimensions: i64,
    #[prost(message, optional, tag = "2")]
    pub floats: Option<Floats>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Floats {
    #[prost(float, repeated, tag = "1")]
    pub all: Vec<f32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Search {
    #[prost(string, tag = "2")]
    pub database: String,
    #[prost(string, tag = "3")]
    pub collection: String,
    #[prost(bytes = "vec", tag = "6")]
    pub placeholders: Vec<u8>,
    #[prost(int32, tag = "7")]
    pub filter_kind: i32,
    #[prost(message, repeated, tag = "9")]
    pub settings: Vec<Pair>,
    #[prost(int64, tag = "12")]
    pub queries: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Placeholders {
    #[prost(message, repeated, tag = "1")]
    pub all: Vec<Placeholder>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Placeholder {
    #[prost(string, tag = "1")]
    pub tag: String,
    #[prost(int32, tag = "2")]
    pub kind: i32,
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub values: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Searched {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(message, optional, tag = "2")]
    pub hits: Option<Hits>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Hits {
    #[prost(float, repeated, tag = "4")]
    pub scores: Vec<f32>,
    #[prost(message, optional, tag = "5")]
    pub ids: Option<Ids>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Ids {
    #[prost(message, optional, tag = "1")]
    pub longs: Option<Longs>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Query {
    #[prost(string, tag = "2")]
    pub database: String,
    #[prost(string, tag = "3")]
    pub collection: String,
    #[prost(string, tag = "4")]
    pub filter: String,
    #[prost(string, repeated, tag = "5")]
    pub fields: Vec<String>,
    #[prost(message, repeated, tag = "9")]
    pub settings: Vec<Pair>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Queried {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(message, repeated, tag = "2")]
    pub columns: Vec<Column>,
}

/// An answer, which says in a status whether the call worked.
pub trait Answer: Message + Default + 'static {
    fn status(&self) -> Option<&Status>;
}

impl Answer for Status {
    fn status(&self) -> Option<&Status> {
        Some(self)
    }
}

macro_rules! answers {
    ($($name:ident),*) => {$(
        impl Answer for $name {
            fn status(&self) -> Option<&Status> {
                self.status.as_ref()
            }
        }
    )*};
}

answers!(Presence, Description, LoadState, Mutation, Searched, Queried);

pub fn pairs<const N: usize>(all: [(&str, &str); N]) -> Vec<Pair> {
    all.map(|(key, value)| Pair { key: key.into(), value: value.into() }).into()
}

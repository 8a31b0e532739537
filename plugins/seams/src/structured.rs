//! Reading a model's answer as JSON that fits a schema.

use harness_sdk::prelude::*;

service! {
    /// Checks answers.
    pub struct Structured = "structured" version 1;
    pub trait StructuredProvider {
        /// What to tell a model that is to answer by this schema. Fails with `config` if the schema
        /// is unsound, or has a keyword that would not be checked.
        fn instruct(Value) -> String;
        /// The JSON in a text, which may have a code fence or a lead-in. Fails with `invalid`, and
        /// says what to mend. An integer beyond 64 bits is given as a string.
        fn read(Draft) -> Value;
    }
}

record! {
    /// An answer to check.
    pub struct Draft {
        /// The JSON Schema that it must fit.
        schema: Value,
        /// What was written.
        text: String,
    }
}

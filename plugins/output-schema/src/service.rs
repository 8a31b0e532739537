//! The same checks, for another plugin's schema.

use harness_sdk::prelude::*;
use harness_seams::structured::{Draft, StructuredProvider};

use crate::{answer, vet};

pub struct Checker;

#[async_trait]
impl StructuredProvider for Checker {
    async fn instruct(&self, _: Context, schema: Value) -> Result<String> {
        if !vet::is_schema(&schema) {
            return Err(Error::config("it is not a JSON Schema")
                .remedy("write one, such as {type: array, items: {type: string}}"));
        }
        vet::vet(&schema).map_err(|flaw| Error::config(flaw.cause).remedy(flaw.remedy))?;
        Ok(instruction(&schema))
    }

    async fn read(&self, _: Context, Draft { schema, text, .. }: Draft) -> Result<Value> {
        let found = answer::check(&schema, &text).map_err(|faults| {
            Error::new(
                code::INVALID,
                format!("it does not fit the schema:\n- {}", faults.join("\n- ")),
            )
        })?;
        Ok(harness_schema::parse_exactly(found)?)
    }
}

pub fn instruction(schema: &Value) -> String {
    format!(
        "A program reads your final answer. Use tools first if you need them. Then answer with one \
         JSON value and nothing else, with no code fence. It must fit this JSON Schema:\n{schema}"
    )
}

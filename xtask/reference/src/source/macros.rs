//! Reads the bodies of the macros that declare contracts.

use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Fields, FieldsNamed, Ident, ItemStruct, LitInt, LitStr, Result, Token, Type};
use syn::{braced, parenthesized, parse_quote};

use super::{Event, doc};

mod word {
    syn::custom_keyword!(optional);
    syn::custom_keyword!(version);
}

/// `service!`
pub struct Service {
    pub name: String,
    pub version: String,
    /// Its name in Rust.
    pub client: String,
    pub doc: String,
    pub methods: Vec<Method>,
}

pub struct Method {
    pub name: String,
    pub doc: String,
    pub request: Type,
    pub reply: Type,
    pub is_optional: bool,
}

impl Parse for Service {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let doc = doc(&Attribute::parse_outer(input)?);
        input.parse::<Token![pub]>()?;
        input.parse::<Token![struct]>()?;
        let client = input.parse::<Ident>()?.to_string();
        input.parse::<Token![=]>()?;
        let name = input.parse::<LitStr>()?.value();
        input.parse::<word::version>()?;
        let version = input.parse::<LitInt>()?.to_string();
        input.parse::<Token![;]>()?;
        input.parse::<Token![pub]>()?;
        input.parse::<Token![trait]>()?;
        input.parse::<Ident>()?;
        let mut all = methods(input, false)?;
        if input.parse::<Option<word::optional>>()?.is_some() {
            all.extend(methods(input, true)?);
        }
        Ok(Self { name, version, client, doc, methods: all })
    }
}

fn methods(input: ParseStream<'_>, is_optional: bool) -> Result<Vec<Method>> {
    let (block, mut methods);
    braced!(block in input);
    methods = Vec::new();
    while !block.is_empty() {
        let doc = doc(&Attribute::parse_outer(&block)?);
        block.parse::<Token![fn]>()?;
        let name = block.parse::<Ident>()?.to_string();
        let argument;
        parenthesized!(argument in block);
        block.parse::<Token![->]>()?;
        methods.push(Method {
            name,
            doc,
            request: argument.parse()?,
            reply: block.parse()?,
            is_optional,
        });
        block.parse::<Token![;]>()?;
    }
    Ok(methods)
}

/// `record!`, as the structs that it stands for.
pub struct Records(pub Vec<ItemStruct>);

impl Parse for Records {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut records = Vec::new();
        while !input.is_empty() {
            let mut record: ItemStruct = input.parse()?;
            if input.parse::<Option<word::optional>>()?.is_some()
                && let Fields::Named(fields) = &mut record.fields
            {
                for mut field in input.parse::<FieldsNamed>()?.named {
                    field.attrs.push(parse_quote!(#[serde(default)]));
                    fields.named.push(field);
                }
            }
            records.push(record);
        }
        Ok(Self(records))
    }
}

/// `event_types!`
pub struct EventTypes(pub Vec<Event>);

impl Parse for EventTypes {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let event = |input: ParseStream<'_>| {
            let data = Some(input.parse::<Ident>()?.to_string());
            input.parse::<Token![=]>()?;
            Ok(Event { name: input.parse::<LitStr>()?.value(), data, doc: String::new() })
        };
        Ok(Self(input.parse_terminated(event, Token![,])?.into_iter().collect()))
    }
}

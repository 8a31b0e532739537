//! Tells quickly that a library's types are the host's own, as nearly all are.
//!
//! It compares all that abi_stable's check does, but allows no difference. That check decides
//! whatever is not the same, and takes many times as long.

use std::collections::BTreeSet;
use std::ptr;

use harness_abi::abi_stable::type_layout::{
    TLData, TLField, TLFields, TLFunction, TLPrimitive, TypeLayout,
};

type Layout = &'static TypeLayout;
type GetLayout = extern "C" fn() -> Layout;

pub fn are_same(host: Layout, plugin: Layout) -> bool {
    Walk::default().types(host, plugin)
}

/// The pairs that were met, since types refer to each other in circles.
#[derive(Default)]
struct Walk(BTreeSet<[*const TypeLayout; 2]>);

impl Walk {
    fn types(&mut self, a: Layout, b: Layout) -> bool {
        if !self.0.insert([a, b].map(ptr::from_ref)) {
            return true;
        }
        let facts = |it: Layout| {
            let shape = (it.size(), it.alignment(), it.is_nonzero(), it.repr_attr());
            (it.name(), it.package_and_version(), shape, it.generics().lifetime_count(), it.tag())
        };
        // Only the library's own code could compare these. An array's length shows in its size.
        let is_plain = |it: Layout| {
            let is_array = it.data() == TLData::Primitive(TLPrimitive::Array) && it.size() > 0;
            it.extra_checks().is_none() && (is_array || it.generics().const_params().is_empty())
        };
        facts(a) == facts(b)
            && is_plain(a)
            && is_plain(b)
            && self.fields(a.phantom_fields(), b.phantom_fields())
            && self.data(a.data(), b.data())
    }

    fn data(&mut self, a: TLData, b: TLData) -> bool {
        match (a, b) {
            (TLData::Opaque, TLData::Opaque) => true,
            (TLData::Primitive(a), TLData::Primitive(b)) => a == b,
            (TLData::Struct { fields: a }, TLData::Struct { fields: b })
            | (TLData::Union { fields: a }, TLData::Union { fields: b }) => self.fields(a, b),
            (TLData::Enum(a), TLData::Enum(b)) => {
                let [ours, theirs] = [a, b].map(|it| {
                    (it.variant_names, it.field_count, it.discriminants, it.exhaustiveness)
                });
                ours == theirs
                    && a.exhaustiveness.is_exhaustive()
                    && self.fields(a.fields, b.fields)
            }
            (TLData::PrefixType(a), TLData::PrefixType(b)) => {
                let [ours, theirs] = [a, b].map(|it| {
                    (it.first_suffix_field, it.conditional_prefix_fields, it.accessible_fields)
                });
                ours == theirs && self.fields(a.fields, b.fields)
            }
            _ => false,
        }
    }

    fn fields(&mut self, a: TLFields, b: TLFields) -> bool {
        in_pairs(a.iter(), b.iter(), |a, b| self.field(a, b))
    }

    fn field(&mut self, a: TLField, b: TLField) -> bool {
        (a.name(), a.lifetime_indices()) == (b.name(), b.lifetime_indices())
            && in_pairs(a.function_range().iter(), b.function_range().iter(), |a, b| {
                self.function(a, b)
            })
            && self.types(a.layout(), b.layout())
    }

    fn function(&mut self, a: TLFunction, b: TLFunction) -> bool {
        let [ours, theirs] =
            [a, b].map(|it| (it.param_names, it.paramret_lifetime_indices, it.fn_qualifs));
        let gives = |it: TLFunction| it.return_type_layout().into_iter();
        let mut is_same = |a: GetLayout, b: GetLayout| self.types(a(), b());
        ours == theirs
            && in_pairs(a.param_type_layouts.iter(), b.param_type_layouts.iter(), &mut is_same)
            && in_pairs(gives(a), gives(b), is_same)
    }
}

fn in_pairs<I: ExactSizeIterator>(
    a: I,
    b: I,
    mut is_same: impl FnMut(I::Item, I::Item) -> bool,
) -> bool {
    a.len() == b.len() && a.zip(b).all(|(a, b)| is_same(a, b))
}

#[test]
fn the_boundary_has_no_type_that_needs_the_slow_check() {
    use harness_abi::abi_stable::StableAbi;
    assert!(are_same(harness_abi::RootRef::LAYOUT, harness_abi::RootRef::LAYOUT));
}

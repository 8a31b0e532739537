//! How the boundary's tables may change between a host and a plugin.

#![allow(unsafe_code, dead_code, reason = "in what abi_stable derives")]

use abi_stable::StableAbi;
use harness_kernel::load::check_layouts;

macro_rules! table {
    ($version:ident { $first:ty $(, $added:ty)? }) => {
        mod $version {
            #[repr(C)]
            #[derive(abi_stable::StableAbi)]
            #[sabi(kind(Prefix(prefix_ref = TableRef)), missing_field(option))]
            pub struct Table {
                #[sabi(last_prefix_field)]
                pub first: $first,
                $(pub added: $added,)?
            }
        }
    };
}

table!(released { extern "C" fn(u32) });
table!(grown { extern "C" fn(u32), extern "C" fn() });
table!(changed { extern "C" fn(u64) });

#[test]
fn a_table_may_be_one_field_longer_on_either_side() {
    check_layouts(released::TableRef::LAYOUT, grown::TableRef::LAYOUT).unwrap();
    check_layouts(grown::TableRef::LAYOUT, released::TableRef::LAYOUT).unwrap();
}

#[test]
fn a_changed_field_is_refused_in_one_line() {
    let error = check_layouts(released::TableRef::LAYOUT, changed::TableRef::LAYOUT).unwrap_err();
    assert!(error.message.starts_with("its types differ from those of ABI 1."), "{error}");
    assert!(error.message.contains("at `first") && error.message.len() < 100, "{error}");
}

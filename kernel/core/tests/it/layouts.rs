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

/// That of `It`, in a block of its own, so that every case can use the same names.
macro_rules! layout {
    ($(#[$repr:meta] $item:item)*) => {{
        $(#[derive(StableAbi)] #[$repr] $item)*
        It::LAYOUT
    }};
}

#[test]
fn types_that_differ_in_any_one_way_are_refused() {
    let all = [
        layout! { #[repr(C)] struct It { a: u64 } },
        layout! { #[repr(C)] struct It { b: u64 } },
        layout! { #[repr(C)] struct It { a: i64 } },
        layout! { #[repr(C)] struct It { a: u32, b: u32 } },
        layout! { #[repr(C)] struct It { b: u32, a: u32 } },
        layout! { #[repr(C, align(16))] struct It { a: u64 } },
        layout! { #[repr(transparent)] struct It { a: u64 } },
        layout! { #[repr(C)] union It { a: u64 } },
        layout! { #[repr(C)] struct It { a: [u32; 2] } },
        layout! { #[repr(C)] struct It { a: [u32; 3] } },
        layout! { #[repr(C)] struct It { a: [i32; 2] } },
        layout! { #[repr(C)] struct It { a: [(); 2] } },
        layout! { #[repr(C)] struct It { a: [(); 3] } },
        layout! { #[repr(C)] struct It { a: *const u8 } },
        layout! { #[repr(C)] struct It { a: *mut u8 } },
        layout! { #[repr(C)] struct It { a: *const i8 } },
        layout! { #[repr(C)] struct It { a: *const It } },
        layout! { #[repr(C)] struct It { a: extern "C" fn() } },
        layout! { #[repr(C)] struct It { a: unsafe extern "C" fn() } },
        layout! { #[repr(C)] struct It { a: extern "C" fn() -> u8 } },
        layout! { #[repr(C)] struct It { a: extern "C" fn() -> i8 } },
        layout! { #[repr(C)] struct It { a: extern "C" fn(u8) } },
        layout! { #[repr(C)] struct It { a: extern "C" fn(u8, u8) } },
        layout! { #[repr(C)] struct It { a: extern "C" fn(u8, i8) } },
        layout! { #[repr(C)] struct It { a: extern "C" fn(&u8) -> &u8 } },
        layout! { #[repr(C)] struct It { a: extern "C" fn(&u8) -> &'static u8 } },
        layout! { #[repr(C)] struct One(u64); #[repr(C)] struct It { a: One } },
        layout! { #[repr(C)] struct One(f64); #[repr(C)] struct It { a: One } },
        layout! { #[repr(C)] struct Two(u64); #[repr(C)] struct It { a: Two } },
        layout! { #[repr(u8)] enum It { A, B } },
        layout! { #[repr(i8)] enum It { A, B } },
        layout! { #[repr(u8)] enum It { B, A } },
        layout! { #[repr(u8)] enum It { A, B = 2 } },
        layout! { #[repr(u8)] enum It { A, B, C } },
        layout! { #[repr(u8)] enum It { A(u8), B } },
        layout! { #[repr(u8)] enum It { A(i8), B } },
        layout! { #[repr(u8)] enum It { A, B(u8) } },
    ];
    for (ours, host) in all.iter().enumerate() {
        for (theirs, plugin) in all.iter().enumerate() {
            assert_eq!(check_layouts(host, plugin).is_ok(), ours == theirs, "{ours} and {theirs}");
        }
    }
}

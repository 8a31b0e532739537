//! The tokens that a caller lent for one turn. They are in no scope, log or file.

use harness_sdk::prelude::*;

service! {
    /// Holds them. The provider also adds them to [`Known`](crate::secrets::Known), so they are masked.
    pub struct Credentials = "credentials" version 1;
    pub trait CredentialsProvider {
        /// The one with this key, of the turn that this call belongs to. It is never anyone else's.
        fn get(String) -> Option<Secret>;
    }
}

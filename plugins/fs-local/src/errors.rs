//! The system's errors, in the contract's terms.

use std::io::{self, ErrorKind};

use harness_sdk::prelude::*;
use harness_seams::fs::{IS_FOLDER, NOT_FOLDER};

/// Names the path that an operation failed on.
pub trait OnPath<T> {
    /// `verb` is what could not be done, such as `read`.
    fn on(self, verb: &str, path: &str) -> Result<T>;
}

impl<T, E: Into<io::Error>> OnPath<T> for Result<T, E> {
    fn on(self, verb: &str, path: &str) -> Result<T> {
        self.map_err(|error| explain(&error.into(), verb, path))
    }
}

/// A request that would be wrong again.
pub fn invalid(message: impl Into<String>, remedy: &str) -> Error {
    Error::new(code::INVALID, message).remedy(remedy)
}

/// What the system said, without its error number.
pub fn reason(error: &io::Error) -> String {
    let text = error.to_string().to_lowercase();
    text.split(" (os error").next().unwrap_or_default().into()
}

fn explain(error: &io::Error, verb: &str, path: &str) -> Error {
    let path = if path.is_empty() { "." } else { path };
    let cannot = format!("cannot {verb} `{path}`: {}", reason(error));
    match error.kind() {
        ErrorKind::NotFound => Error::new(code::NOT_FOUND, format!("`{path}` does not exist")),
        ErrorKind::IsADirectory => {
            Error::new(IS_FOLDER, format!("`{path}` is a folder")).remedy("name a file")
        }
        ErrorKind::NotADirectory => {
            let message = format!("cannot {verb} `{path}`: a file is where a folder is needed");
            Error::new(NOT_FOLDER, message).remedy("check each part of the path")
        }
        ErrorKind::DirectoryNotEmpty => {
            invalid(format!("the folder `{path}` is not empty"), "remove what it holds first")
        }
        ErrorKind::InvalidFilename => invalid(cannot, "use a shorter name"),
        ErrorKind::PermissionDenied => {
            Error::failed(cannot).remedy("check its owner and mode, and those of its folder")
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            Error::failed(cannot).remedy("free some space, then try again")
        }
        _ => Error::failed(cannot),
    }
}

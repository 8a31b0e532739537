//! Whether a scope lets a call reach a real path.

use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::claim::{Claim, Kind};
use harness_seams::fs::{Access, Resolve, Resolved};
use harness_seams::scope::ScopeExt;

use crate::bars::{Hidden, Protected};
use crate::place::{absolute, real_entry, real_path, text};

/// A path, where it leads, and what is to be done there.
pub struct Request<'a> {
    pub scope: &'a Scope,
    pub access: Access,
    pub given: &'a str,
    pub real: PathBuf,
}

/// Serves `resolve`.
pub fn resolve(cx: &Context, Resolve { path, access, .. }: &Resolve) -> Result<Resolved> {
    let scope = cx.scope();
    let request = Request::new(&scope, *access, path)?;
    request.pass_bars()?;
    let (real, is_outside) = (text(&request.real), request.granted_folder().is_none());
    // A name that is not UTF-8 could be neither shown to the person nor permitted.
    let is_askable =
        || request.real == Path::new(&real) && scope.is_askable(&Claim::new(request.kind(), &real));
    if is_outside && !is_askable() {
        return Err(request.outside());
    }
    Ok(Resolved::new(real, is_outside))
}

impl<'a> Request<'a> {
    pub fn new(scope: &'a Scope, access: Access, given: &'a str) -> Result<Self> {
        let follow = if access == Access::Remove { real_entry } else { real_path };
        Ok(Self { scope, access, given, real: follow(&absolute(scope, given)?)? })
    }

    /// The folder from which the path is to be reached.
    pub fn root(&self) -> Result<&Path> {
        self.pass_bars()?;
        let above = || self.real.ancestors().skip(1).find(|folder| folder.is_dir());
        let permitted = || self.is_permitted().then(|| above().unwrap_or(&self.real));
        self.granted_folder().or_else(permitted).ok_or_else(|| self.outside())
    }

    fn kind(&self) -> Kind {
        if self.access == Access::Read { Kind::Read } else { Kind::Write }
    }

    fn granted(&self) -> &'a [String] {
        if self.access == Access::Read { self.scope.readable() } else { self.scope.writable() }
    }

    /// Grants are never resolved: a command may have put a link where a granted folder was.
    fn granted_folder(&self) -> Option<&'a Path> {
        let roots = self.granted().iter().map(Path::new).filter(|root| root.is_absolute());
        // The outermost, because a granted folder's own handle can't remove it.
        roots.filter(|root| self.real.starts_with(root)).min()
    }

    fn is_permitted(&self) -> bool {
        let is_this = |permit: &String| self.real == Path::new(permit);
        let is_here = |permit: &String| permit.starts_with('/') && self.real.starts_with(permit);
        // An edit reads its file first.
        self.scope.permits(Kind::Write).iter().any(is_this)
            || self.access == Access::Read && self.scope.permits(Kind::Read).iter().any(is_here)
    }

    fn pass_bars(&self) -> Result<()> {
        if Hidden::of(self.scope)?.covers(&self.real) {
            let state =
                "hidden: it holds credentials or the harness's own files, or a rule denies it";
            return Err(self.refusal(state).remedy("do without it, or ask the user"));
        }
        if self.access != Access::Read && Protected::of(self.scope)?.covers(&self.real) {
            let state =
                "protected: a change could run code outside the sandbox, or a rule denies it";
            return Err(self.refusal(state).remedy("ask the user to make this change"));
        }
        Ok(())
    }

    fn outside(&self) -> Error {
        let done = if self.access == Access::Read { "read" } else { "changed" };
        let remedy = match self.granted() {
            [] => format!("no folder may be {done} here"),
            all => format!("stay inside {}, or ask the user to allow more", all.join(", ")),
        };
        self.refusal(&format!("outside the folders that may be {done}")).remedy(remedy)
    }

    fn refusal(&self, state: &str) -> Error {
        let Self { given, real, .. } = self;
        let is_plain = absolute(self.scope, given).is_ok_and(|asked| asked == *real);
        let message = match is_plain {
            true => format!("`{given}` is {state}"),
            false => format!("`{given}` is really `{}`, which is {state}", real.display()),
        };
        Error::new(code::DENIED, message).details(json!({ "path": text(real) }))
    }
}

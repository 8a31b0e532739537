//! How a folder is stored: its entries in name order, each with the hash of what it holds.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use harness_sdk::prelude::*;

/// The BLAKE3 hash of a file's bytes, a link's target or an encoded folder.
pub type Hash = [u8; 32];

/// Stored along with the mode.
const WAS_MOVED: u16 = 1 << 15;

/// The numbers are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File = 0,
    Folder = 1,
    Link = 2,
}

/// Why only an entry's name is recorded. That much keeps it from ever being taken for a new one.
/// The numbers are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Gap {
    Ignored = 1,
    Large = 2,
    Unreadable = 3,
    Special = 4,
    Git = 5,
    Hidden = 6,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub kind: Kind,
    pub gap: Option<Gap>,
    pub mode: u16,
    /// It is older than the stretch which this snapshot ends, and may have been elsewhere then.
    pub was_moved: bool,
    /// User and group.
    pub owner: (u32, u32),
    /// For a file with a gap, its size and time instead.
    pub hash: Hash,
}

/// A path's state at two times. `None` if nothing is there.
#[derive(Clone, Copy)]
pub struct Pair {
    pub old: Option<Node>,
    pub new: Option<Node>,
}

#[derive(Default)]
pub struct Tree(pub Vec<(OsString, Node)>);

impl Gap {
    const ALL: [Self; 6] =
        [Self::Ignored, Self::Large, Self::Unreadable, Self::Special, Self::Git, Self::Hidden];

    pub fn reason(self) -> &'static str {
        match self {
            Self::Ignored => "ignored",
            Self::Large => "too large",
            Self::Unreadable => "unreadable",
            Self::Special => "not a plain file",
            Self::Git => "git's own",
            Self::Hidden => "hidden",
        }
    }
}

impl Node {
    /// Whether it is a folder whose entries are recorded.
    pub fn is_tree(&self) -> bool {
        self.kind == Kind::Folder && self.gap.is_none()
    }

    /// The size of a file that is ignored or too large.
    pub fn left_out_bytes(&self) -> Option<u64> {
        let is_known = self.kind == Kind::File && matches!(self.gap?, Gap::Ignored | Gap::Large);
        self.hash.first_chunk().filter(|_| is_known).map(|size| u64::from_le_bytes(*size))
    }

    pub fn encode(&self, name: &OsStr, out: &mut Vec<u8>) {
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(&[0, self.kind as u8, self.gap.map_or(0, |gap| gap as u8)]);
        let mode = self.mode | if self.was_moved { WAS_MOVED } else { 0 };
        out.extend_from_slice(&mode.to_le_bytes());
        out.extend_from_slice(&self.owner.0.to_le_bytes());
        out.extend_from_slice(&self.owner.1.to_le_bytes());
        out.extend_from_slice(&self.hash);
    }
}

/// An owner is put back along with a file, but is no change by itself. Nor are a folder's entries.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.gap, self.mode) == (other.kind, other.gap, other.mode)
            && (self.kind == Kind::Folder || self.hash == other.hash)
    }
}

impl Pair {
    pub fn gap(&self) -> Option<Gap> {
        [self.old, self.new].into_iter().flatten().find_map(|node| node.gap)
    }
}

impl Tree {
    /// `None` unless `bytes` are a folder whose names lead nowhere else.
    pub fn parse(mut bytes: &[u8]) -> Option<Self> {
        let mut entries = Vec::new();
        while !bytes.is_empty() {
            let name = bytes.split_off(..bytes.iter().position(|byte| *byte == 0)?)?;
            let [_, kind, gap] = take(&mut bytes)?;
            let mode = u16::from_le_bytes(take(&mut bytes)?);
            let node = Node {
                kind: *[Kind::File, Kind::Folder, Kind::Link].get(usize::from(kind))?,
                gap: Gap::ALL.into_iter().find(|it| *it as u8 == gap),
                mode: mode & !WAS_MOVED,
                was_moved: mode & WAS_MOVED != 0,
                owner: (
                    u32::from_le_bytes(take(&mut bytes)?),
                    u32::from_le_bytes(take(&mut bytes)?),
                ),
                hash: take(&mut bytes)?,
            };
            if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') {
                return None;
            }
            entries.push((OsStr::from_bytes(name).into(), node));
        }
        Some(Self(entries))
    }

    pub fn get(&self, name: &OsStr) -> Option<Node> {
        let index = self.0.binary_search_by(|(entry, _)| entry.as_os_str().cmp(name)).ok()?;
        Some(self.0[index].1)
    }
}

/// Takes the first `N` bytes off.
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

pub fn hash(bytes: &[u8]) -> Hash {
    blake3::hash(bytes).into()
}

pub fn id(hash: Hash) -> String {
    blake3::Hash::from(hash).to_string()
}

pub fn parse_id(id: &str) -> Result<Hash> {
    let hash = blake3::Hash::from_hex(id).map(Into::into);
    hash.map_err(|_| Error::new(code::NOT_FOUND, "that is not the id of a checkpoint"))
}

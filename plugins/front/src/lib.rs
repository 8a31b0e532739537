//! What the front ends share: holding a session, reading what is typed, and wording what happens.

pub mod approval;
pub mod asking;
pub mod attach;
pub mod erase;
pub mod reload;
pub mod said;
pub mod seat;
pub mod typed;

//! Model values as JSON: data files, stored documents and printed answers all use this one form.

mod canonical;
mod read;
mod write;

pub(crate) use canonical::canonical;
pub use read::{Origin, ReadError, read};
pub use write::{row_to_string, to_string, write};

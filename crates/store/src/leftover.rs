//! What a killed run left on a user's server.

use std::time::Duration;

use crate::StoreError;

/// What `clean` gives a run to finish dying. A server takes a second to miss a client that is in a statement.
pub const DYING_TIME: Duration = Duration::from_secs(5);

pub struct Leftover {
    /// Such as "schema".
    pub kind: &'static str,
    pub name: String,
    pub fate: Fate,
}

pub enum Fate {
    Removed,
    InUse,
    Stuck(StoreError),
}

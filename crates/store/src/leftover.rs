//! What a killed run left on a user's server.

use std::fmt;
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

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Leftover { kind, name, fate } = self;
        match fate {
            Fate::Removed => write!(f, "Removed the {kind} {name}, which a killed run left."),
            Fate::InUse => write!(f, "Kept the {kind} {name}: its run is still connected."),
            Fate::Stuck(why) => {
                let why = why.to_string().replace(char::is_control, " ");
                write!(f, "Kept the {kind} {name}, which a killed run left: {why}.")
            }
        }
    }
}

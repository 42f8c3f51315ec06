//! What the harness asks of a database.

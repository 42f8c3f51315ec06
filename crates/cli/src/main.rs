//! Settles how to store an aggregate by measuring layouts on real PostgreSQL.
fn main() {}

//! The model through its public interface: scenario text in, answers and messages out.

#![allow(clippy::unwrap_used)]

mod own_sql;
mod support;

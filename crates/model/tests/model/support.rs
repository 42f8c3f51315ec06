//! Scenarios from text.

use std::path::Path;

use persistbench_model::{InputError, Scenario};

pub fn parse(text: &str) -> Result<Scenario, InputError> {
    Scenario::parse(Path::new("test.toml"), text)
}

#[track_caller]
pub fn scenario(text: &str) -> Scenario {
    parse(text).unwrap_or_else(|error| panic!("{error}"))
}

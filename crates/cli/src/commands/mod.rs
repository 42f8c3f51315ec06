//! One module for each command, and what several of them need.

pub mod bench;
pub mod check;
pub mod generate;
pub mod load;
pub mod query;
pub mod report;
pub mod sql;

use itertools::Itertools;
use persistbench_model::{Dataset, Model, suggest};
use persistbench_postgres::{Layout, Mapping};

use crate::failure::{Failure, Result};

/// The one of `known` that has this name. `what` is such as "layout".
fn find<T>(
    what: &str,
    wanted: &str,
    known: impl IntoIterator<Item = T>,
    name: impl Fn(&T) -> &str,
) -> Result<T> {
    let mut known = known.into_iter().collect_vec();
    match known.iter().position(|candidate| name(candidate) == wanted.trim()) {
        Some(index) => Ok(known.swap_remove(index)),
        None => Err(Failure::BadInput(format!(
            "there is no {what} `{wanted}`; {}",
            suggest(wanted, known.iter().map(name))
        ))),
    }
}

/// The main layouts, if none is named.
fn mappings(model: &Model, names: &[String]) -> Result<Vec<Mapping>> {
    let named: Vec<_> =
        names.iter().map(|name| find("layout", name, Layout::main(), |layout| &layout.name)).try_collect()?;
    let layouts = if named.is_empty() { Layout::main() } else { named };
    Ok(layouts
        .iter()
        .unique_by(|layout| &layout.name)
        .map(|layout| Mapping::new(model, layout))
        .try_collect()?)
}

/// Tables and indexes come to about the size of the same data as JSON, in any layout.
fn stored_bytes(dataset: &Dataset, layouts: usize) -> u64 {
    dataset.expected_bytes().saturating_mul(layouts as u64)
}

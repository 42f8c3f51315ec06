//! One module for each command, and what several of them need.

pub mod bench;
pub mod check;
pub mod clean;
pub mod compare;
pub mod completions;
pub mod drill;
pub mod generate;
pub mod init;
mod lab_flags;
pub mod load;
pub mod query;
mod repeat;
pub mod report;
pub mod scheduler;
pub mod schema;
pub mod sql;
mod suggest;

use std::sync::Arc;

use itertools::Itertools;
use persistbench_harness::Effort;
use persistbench_model::{Dataset, Scenario, suggest};
use persistbench_postgres::{Layout, Mapping, PgHost, PgStore};
use persistbench_store::{Host, Progress};

use crate::failure::{Failure, Result};
use crate::session::Session;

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

/// Which forms of the main layouts are wanted. A remedy has only its tuned form.
#[derive(Clone, Copy, PartialEq)]
pub enum Forms {
    Untuned,
    Tuned,
    Both,
}

fn hybrids(scenario: &Scenario) -> impl Iterator<Item = Layout> {
    scenario.hybrids.iter().map(|hybrid| Layout::of(&scenario.model, hybrid))
}

/// Those that are on PostgreSQL. With no names, the main layouts, the scenario's hybrids and, if tuned forms
/// are wanted, the remedies and the scenario's own SQL.
fn mappings(scenario: &Scenario, names: &[String], forms: Forms) -> Result<Vec<Mapping>> {
    let model = &scenario.model;
    let main = Layout::main().into_iter().chain(hybrids(scenario)).collect_vec();
    scenario
        .unknown_layout(&main.iter().map(|layout| layout.name.as_str()).collect_vec())
        .map_or(Ok(()), Err)?;
    let own_name = |layout: &str| format!("{layout}-own");
    let extras = Layout::remedies()
        .into_iter()
        .map(|layout| layout.name)
        .chain(scenario.own_sql.iter().map(|own| own_name(&own.layout)))
        .collect_vec();
    let known = main.iter().map(|layout| layout.name.clone()).chain(extras.clone());
    let known = known.chain([crate::mongodb::LAYOUT.into()]).collect_vec();
    let mut wanted: Vec<_> =
        names.iter().map(|name| find("layout", name, known.clone(), String::as_str)).try_collect()?;
    if wanted.is_empty() {
        wanted = known.into_iter().filter(|name| forms != Forms::Untuned || !extras.contains(name)).collect();
    }
    let mut mappings = Vec::new();
    for name in wanted.into_iter().unique() {
        for layout in main.iter().chain(&Layout::remedies()) {
            if layout.name == name {
                let untuned = (forms != Forms::Tuned && !layout.tuned).then(|| layout.clone());
                let tuned = (forms != Forms::Untuned || layout.tuned).then(|| layout.tuned());
                mappings.extend(untuned.iter().chain(&tuned).map(|layout| Mapping::new(model, layout)));
            }
            let own = scenario
                .own_sql
                .iter()
                .filter(|own| own.layout == layout.name && own_name(&own.layout) == name);
            mappings.extend(own.map(|own| Mapping::with_own_sql(model, layout, own)));
        }
    }
    Ok(mappings.into_iter().try_collect()?)
}

/// Loads layouts to be used rather than measured. Those that are tuned are searched first.
async fn load<'a>(
    session: &'a Session,
    dataset: &Arc<Dataset>,
    mappings: Vec<Mapping>,
) -> Result<Vec<PgStore<'a>>> {
    let host = PgHost::new(&session.database, mappings, true, session.progress.clone());
    tune(&host, dataset, &*session.progress).await?;
    Ok(session.database.load(dataset, &host.mappings(), 0.0, session.progress.clone()).await?)
}

async fn tune(host: &dyn Host, dataset: &Dataset, progress: &dyn Progress) -> Result {
    let operations = dataset.scenario.operations.iter().collect_vec();
    persistbench_harness::tune(host, dataset, &operations, Effort::FULL, progress).await?;
    Ok(())
}

/// With its indexes, a layout seldom comes to more than half as much again as the same data in JSON.
fn stored_bytes(dataset: &Dataset, layouts: usize) -> u64 {
    dataset.expected_bytes().saturating_mul(3 * layouts as u64) / 2
}

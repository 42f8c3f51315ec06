//! `check`.

use std::io::Write;

use itertools::Itertools;
use persistbench_model::{Dataset, Sizing};

use crate::failure::Result;
use crate::{args, builtin};

pub fn run(args: &args::Check) -> Result {
    let dataset = Dataset::new(builtin::open(&args.scenario)?, Sizing::AsWritten)?;
    let (scenario, model) = (&dataset.scenario, dataset.model());
    super::mappings(scenario, &[], super::Forms::Both)?;
    let aggregates = model
        .aggregates
        .iter()
        .zip(&dataset.counts)
        .map(|(ty, count)| format!("{count} {}", model[*ty].name.escape_debug()))
        .join(", ");
    let queries = scenario.operations.iter().filter(|operation| operation.as_query().is_some()).count();
    let writes = scenario.operations.len() - queries;
    Ok(writeln!(
        std::io::stdout(),
        "{} is valid. Aggregates: {aggregates}. Queries: {queries}. Writes: {writes}.",
        args.scenario.display()
    )?)
}

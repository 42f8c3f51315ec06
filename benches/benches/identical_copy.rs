//! Measures each layout against an identical copy of itself, and counts how often a winner is named.

use std::sync::Arc;

use persistbench_analysis::{NOISE_BAND, Verdict, compare};
use persistbench_benches::{Result, Stage, dataset, mappings};
use persistbench_harness::{Bench, Effort};
use persistbench_model::Sizing;
use persistbench_postgres::{Layout, PgHost};
use persistbench_record::TrialKind;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let dataset = dataset(Sizing::Total(10_000))?;
    let Stage { database, runtime, .. } = &Stage::start(&dataset)?;
    let twins = |layout: Layout| [layout.renamed(&format!("{}-copy", layout.name)), layout];
    let layouts: Vec<_> = Layout::main().into_iter().flat_map(twins).collect();
    let host = PgHost::new(database, mappings(&dataset, &layouts)?, false, Arc::new(()));
    let scenario = dataset.scenario.clone();
    let bench = Bench {
        host: &host,
        operations: scenario.operations.iter().collect(),
        effort: Effort::FULL,
        progress: &(),
    };
    let cells = runtime.block_on(bench.run(vec![(TrialKind::Main, dataset)]))?.cells;
    let mut winners = 0;
    for [copy, original] in cells.as_chunks().0 {
        let (ours, theirs) =
            copy.measurement().zip(original.measurement()).ok_or("a layout gave a wrong answer")?;
        let comparison = compare(&ours.rounds, &theirs.rounds, NOISE_BAND);
        winners += usize::from(comparison.verdict != Verdict::NoClearDifference);
        println!(
            "{:<28} {:<16} {:.3} {:?}",
            original.operation, original.key.layout, comparison.ratio.estimate, comparison.verdict
        );
    }
    println!("A winner was named in {winners} of {} comparisons.", cells.len() / 2);
    Ok(())
}

//! The `load` command.

use itertools::Itertools;
use persistbench_benches::{Result, Stage, dataset};
use persistbench_model::Sizing;
use sqlx::ConnectOptions;

use crate::programs::{URL_VARIABLE, Usage, admin, persistbench, timed};
use crate::table::{Target, middle, ratio, row};
use crate::{Setup, by_hand};

fn load(setup: &Setup, stage: &Stage, rows: u64) -> Result<Usage> {
    admin(stage, "CHECKPOINT")?;
    let mut command = persistbench(setup, &format!("load deadlines --schema timed --rows {rows}"));
    let usage = timed(command.env(URL_VARIABLE, stage.server.connect_options().to_url_lossy().as_str()))?;
    admin(stage, "DROP SCHEMA timed CASCADE")?;
    Ok(usage)
}

pub fn against_hand_written(setup: &Setup) -> Result<()> {
    let dataset = setup.dataset()?;
    let stage = Stage::start(&dataset, 3)?;
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..setup.sized(3, 1) {
        ours.push(load(setup, &stage, dataset.total())?.seconds);
        if let Some(folder) = &setup.by_hand {
            theirs.push(by_hand::load(&stage, &dataset, folder)?);
        }
    }
    if !theirs.is_empty() {
        setup.load_by_hand.get_or_init(|| middle(&theirs));
    }
    by_hand::row_in_b(setup, "`load`, three layouts", middle(&ours), 0.5)
}

pub fn ten_times(setup: &Setup) -> Result<()> {
    let rows = setup.dataset()?.total();
    let stage = Stage::start(&dataset(Sizing::Total(10 * rows))?, 3)?;
    let small: Vec<_> = (0..setup.sized(3, 1)).map(|_| load(setup, &stage, rows)).try_collect()?;
    let large = load(setup, &stage, 10 * rows)?;
    let seconds = small.iter().map(|usage| usage.seconds).collect_vec();
    ratio(
        "`load` of ten times the rows, in times as long",
        "s",
        &[large.seconds],
        &seconds,
        Target::AtMost(12.0),
    );
    let measured = format!("{} aggregates; {:.0} MiB with {rows}", 10 * rows, small[0].peak_mib);
    row("The client's peak memory in that load, MiB", &measured, Some(large.peak_mib), Target::AtMost(512.0));
    Ok(())
}

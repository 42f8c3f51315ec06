//! The same job done with psql and pgbench alone, from a folder that the user gives.

use std::path::Path;
use std::time::Instant;

use persistbench_benches::{Result, Stage};
use persistbench_model::Dataset;
use persistbench_postgres::Layout;
use sqlx::{AssertSqlSafe, ConnectOptions};

use crate::Setup;
use crate::programs::{SESSION, admin, client, timed};
use crate::table::{Target, row};
use crate::waiting::{Probe, with_stores};

/// The seconds that the folder's load.sql takes.
pub fn load(stage: &Stage, dataset: &Dataset, folder: &Path) -> Result<f64> {
    admin(stage, "CHECKPOINT")?;
    let sizes = ["offers", "reservations"].iter().zip(&dataset.counts);
    let mut psql = client(stage, "psql")?;
    psql.args(["--quiet", "--no-psqlrc", "--set=ON_ERROR_STOP=1"])
        .args(sizes.map(|(name, count)| format!("--set={name}={count}")))
        .arg("--file")
        .arg(folder.join("load.sql"));
    Ok(timed(&mut psql)?.seconds)
}

/// A row for a time as a multiple of B, the time of load.sql. Without the folder it has only the time.
pub fn row_in_b(setup: &Setup, what: &str, seconds: f64, most: f64) -> Result<()> {
    if let (Some(folder), None) = (&setup.by_hand, setup.load_by_hand.get()) {
        let dataset = setup.dataset()?;
        let b = load(&Stage::start(&dataset, 3)?, &dataset, folder)?;
        setup.load_by_hand.get_or_init(|| b);
    }
    let b = setup.load_by_hand.get();
    let against = b.map_or(String::new(), |b| format!(" against B = {b:.1} s"));
    row(
        &format!("{what}, in B"),
        &format!("{seconds:.1} s{against}"),
        b.map(|b| seconds / b),
        Target::AtMost(most),
    );
    Ok(())
}

pub fn queries(setup: &Setup) -> Result<()> {
    const QUERY: &str = "find_unfulfilled";
    let Some(folder) = &setup.by_hand else {
        row("Our SQL over hand-written SQL", "needs `--by-hand`", None, Target::Open);
        return Ok(());
    };
    with_stores(setup, &Layout::main(), |stage, dataset, stores| {
        load(stage, dataset, folder)?;
        // Both sets of tables in the server's cache, and no checkpoint under way.
        admin(
            stage,
            "SELECT pg_prewarm(oid)::text FROM pg_class WHERE relkind IN ('r', 'i', 't') AND relpersistence = 'p'",
        )?;
        admin(stage, "CHECKPOINT")?;
        // Through our driver: pgbench would have the server spell every value as text.
        let mut connection =
            stage.runtime.block_on(stage.server.connect_options().options(SESSION).connect())?;
        stores.iter().try_for_each(|store| {
            let script = std::fs::read_to_string(folder.join(format!("{QUERY}.{}.sql", store.key())))?;
            let mut wait_ms = || {
                let (started, mut results) = (Instant::now(), Vec::new());
                for statement in script.split(";\n").filter(|statement| !statement.trim().is_empty()) {
                    let rows = sqlx::query(AssertSqlSafe(statement)).fetch_all(&mut connection);
                    results.push(stage.runtime.block_on(rows)?);
                }
                Ok(started.elapsed().as_secs_f64() * 1000.0)
            };
            let what = format!("Our SQL over hand-written SQL: `{QUERY}` on `{}`", store.key());
            let mut rival = |times| (0..times).map(|_| wait_ms()).collect();
            Probe::new(stage, dataset, &**store, QUERY)?.race(setup, &mut rival, &what, Target::Open)
        })
    })
}

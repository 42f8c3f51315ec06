//! `drill`.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use chrono::{SecondsFormat, Utc};
use itertools::Itertools;
use persistbench_harness::REWRITTEN_SHARE;
use persistbench_lab::drills::{Drills, Findings};
use persistbench_model::{Dataset, Scenario, Sizing};
use persistbench_postgres::Mapping;
use persistbench_record::drills::{Drill, DrillRun, Gap, Settings};
use persistbench_record::{Environment, FORMAT};

use super::Forms;
use super::repeat::Repeat;
use crate::failure::{Failure, Result};
use crate::kept::Kept;
use crate::output::Folder;
use crate::session::{self, Request, Session};
use crate::values::count;
use crate::{args, builtin, environment, mongodb};

const FULL: Settings = Settings { clients: 4, races: 25, timed_changes: 250 };
const QUICK: Settings = Settings { clients: 4, races: 5, timed_changes: 25 };
const QUICK_AGGREGATES: u64 = 2000;

#[derive(clap::Args)]
pub struct Args {
    /// A scenario file, or the name of a built-in one
    #[arg(default_value = builtin::DEFAULT)]
    scenario: PathBuf,
    /// Where to write drills.md and drills.json [default: reports/<scenario>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A first look: at most 2,000 aggregates, and 5 races of each kind
    #[arg(long)]
    quick: bool,
    /// The total of aggregates to migrate, such as 50k [default: as the scenario says]
    #[arg(long, value_name = "N", value_parser = count)]
    rows: Option<u64>,
    /// Only these layouts [default: all that store data in a way of their own]
    #[arg(long = "layout", value_name = "L", value_delimiter = ',')]
    layouts: Vec<String>,
    #[command(flatten)]
    server: args::Server,
    #[command(flatten)]
    mongodb: mongodb::Args,
}

pub fn run(args: Args) -> Result {
    let (started, started_at) = (Instant::now(), Utc::now());
    let scenario = builtin::open(&args.scenario)?;
    let mongodb = args.mongodb.source(&args.layouts)?;
    let (mappings, mut gaps) = layouts(&scenario, &args.layouts, mongodb.is_some())?;
    let (settings, most) = if args.quick { (QUICK, QUICK_AGGREGATES) } else { (FULL, u64::MAX) };
    let sizing = args.rows.map_or(Sizing::AtMost(most), |rows| Sizing::Total(rows.min(most)));
    let drills = Arc::new(Drills::plan(Arc::new(Dataset::new(scenario.clone(), sizing)?), settings)?);
    gaps.extend(drills.gaps.clone());
    let folder = Folder::new(args.out.clone().unwrap_or_else(|| Path::new("reports").join(&scenario.name)))?;

    // One layout at a time, which a migration doubles.
    let data_bytes = super::stored_bytes(&drills.dataset, 2);
    let (planned, order) =
        (drills.clone(), mappings.iter().map(|mapping| mapping.layout().name.clone()).collect_vec());
    gaps.extend(mongodb.is_some().then(|| Gap::new(None, "On MongoDB, only the races are run.")));
    let (kept, finished) = Kept::pair();
    let outcome = session::run_with(
        &Request { server: &args.server, data_bytes, keep_schema: None },
        mongodb.as_ref(),
        async move |session: &Session| {
            let Session { database, progress, .. } = session;
            let (so_far, mut servers) = (RefCell::new(Findings::default()), Vec::new());
            if !mappings.is_empty() {
                servers.push(database.info(session.origin.clone()).await?);
            }
            if let Some(mongodb) = &session.mongodb {
                servers.push(mongodb.info().await?);
            }
            let found = |more| {
                so_far.borrow_mut().add(more);
                kept.keep((so_far.borrow().clone(), servers.clone()));
            };
            if !mappings.is_empty() {
                planned.on_postgres(database, &mappings, REWRITTEN_SHARE, progress.clone(), &found).await?;
            }
            if let Some(mongodb) = &session.mongodb {
                mongodb.race(&planned, progress.clone(), &found).await?;
            }
            Ok((so_far.take(), servers))
        },
    );
    let ((Findings { mut results, gaps: untried }, mut servers), ending) = finished.salvage(outcome)?;
    gaps.extend(untried.into_iter().unique_by(|gap| gap.reason.clone()));
    results.sort_by_key(|seen| {
        let rule = scenario
            .unique_rules
            .iter()
            .position(|rule| seen.drill == Drill::Unique && rule.name == seen.subject);
        (
            seen.drill,
            rule,
            seen.variant,
            order.iter().position(|layout| *layout == seen.layout).unwrap_or(order.len()),
        )
    });

    let run = DrillRun {
        format: FORMAT,
        scenario: environment::scenario(&scenario),
        command: Repeat::new("drill", &args.scenario)
            .switch("quick", args.quick)
            .flag("rows", args.rows)
            .flag("layout", &args.layouts)
            .switch(mongodb.as_ref().map_or("", mongodb::Source::flag), mongodb.is_some())
            .on(&args.server),
        started_at: started_at.to_rfc3339_opts(SecondsFormat::Secs, true),
        elapsed_s: started.elapsed().as_secs_f64(),
        quick: args.quick,
        partial: ending.early(),
        environment: Environment {
            mongodb: servers.get(1).cloned(),
            ..environment::describe(servers.remove(0))
        },
        settings,
        aggregates: drills.dataset.total(),
        race_aggregates: drills.race_data.total(),
        results,
        gaps,
    };
    ending.after(folder.publish_with(
        persistbench_report::drills::render(&run),
        ("drills.json", run.to_json()),
        &persistbench_report::drills::terminal_summary(&run),
    ))?;
    let broken = run.results.iter().filter(|seen| seen.breaks_its_promise());
    match broken.map(|seen| format!("{} on {}", seen.subject, seen.layout)).unique().join(", ") {
        none if none.is_empty() => Ok(()),
        cells => Err(Failure::Finding(format!(
            "a constraint, a version check or a migration did not keep the data right: {cells}"
        ))),
    }
}

/// Each layout as it is stored, and a gap for each one that was asked for and is stored like another.
fn layouts(scenario: &Scenario, names: &[String], with_mongodb: bool) -> Result<(Vec<Mapping>, Vec<Gap>)> {
    let untuned_first = super::mappings(scenario, names, Forms::Both)?.into_iter();
    let (mut mappings, mut alike) = (Vec::new(), Vec::new());
    for mapping in untuned_first.unique_by(|mapping| mapping.layout().name.clone()) {
        let name = mapping.layout().name.clone();
        match mapping.with_copies(scenario) {
            Some(mapping) => mappings.push(mapping),
            None => alike.push(name),
        }
    }
    let reason = format!("the data of {} is stored just as that of a main layout", alike.join(" and "));
    if mappings.is_empty() && !with_mongodb {
        return Err(Failure::BadInput(format!("{reason}; name that one with --layout")));
    }
    let gap =
        (!alike.is_empty() && !names.is_empty()).then(|| Gap::new(None, format!("Left out: {reason}.")));
    Ok((mappings, gap.into_iter().collect()))
}

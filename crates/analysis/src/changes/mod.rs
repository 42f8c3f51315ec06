//! What changed between two runs of a scenario, and which of that is a regression.
//!
//! Counts and plans carry over from one run to the next, and times do not. So times decide nothing
//! unless asked to, and neither do the choices that the search for indexes made by the clock.

mod counts;
mod indexes;
mod search;

use persistbench_record::{Cell, LayoutKey, Measurement, Operation, Outcome, Run, Setting};

pub use self::counts::{Count, Rise};
use self::search::Searches;
use crate::{BudgetCheck, BudgetStatus, TrialView};

/// How much a figure may grow, as a fraction of the old one.
#[derive(Debug, Clone, Copy)]
pub struct Thresholds {
    pub buffers: f64,
    pub wal: f64,
    pub time: Option<f64>,
}

#[derive(Debug)]
pub struct Changes<'a> {
    pub old: &'a Run,
    pub new: &'a Run,
    pub thresholds: Thresholds,
    /// Any of them keeps the new run from passing.
    pub differences: Vec<Incomparable>,
    /// One for each cell of the new run's main trial.
    pub pairs: Vec<Pair<'a>>,
    /// The old run's cells that no pair has.
    pub gone: Vec<&'a Cell>,
}

/// Why the counts of two runs say nothing about each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Incomparable {
    NothingInCommon,
    Size {
        old: u64,
        new: u64,
    },
    Seed,
    Clock,
    Effort,
    /// Only where time is to be judged.
    Machine,
    /// One of them ended early. Unlike the others, this leaves what both measured fit to be judged.
    Partial,
}

/// One operation on one layout, in both runs.
#[derive(Debug)]
pub struct Pair<'a> {
    pub old: Option<&'a Cell>,
    pub new: &'a Cell,
    pub setbacks: Vec<Setback<'a>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Setback<'a> {
    pub harm: Harm<'a>,
    /// Why it does not count as a regression.
    pub excuse: Option<Excuse>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Harm<'a> {
    WrongAnswer,
    /// It had a measurement, and has none now.
    NoLongerRuns,
    TimedOut {
        limit_s: f64,
    },
    LostIndexes(Vec<&'a str>),
    Grew(Count, Rise),
    BrokeBudget {
        budget_us: f64,
        check: BudgetCheck,
    },
    Slowed {
        ratio: f64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Excuse {
    /// Both searches had the same things to choose from, and chose differently.
    OtherChoice,
    /// The statement, its work and its budget are as they were.
    TimeAlone,
    /// Index probes touch more buffers than the scan that they replaced, and far fewer rows.
    ScansLess,
}

/// One run's part of a pair.
#[derive(Clone, Copy)]
struct Side<'v, 'a> {
    view: &'v TrialView<'a>,
    operation: &'a Operation,
    key: &'a LayoutKey,
    measurement: &'a Measurement,
}

impl<'a> Changes<'a> {
    /// With `layouts`, only those.
    pub fn between(old: &'a Run, new: &'a Run, layouts: &[String], thresholds: Thresholds) -> Changes<'a> {
        let cells = |run: &'a Run| {
            let chosen = |cell: &&Cell| layouts.is_empty() || layouts.contains(&cell.key.layout);
            run.results.iter().filter(|cell| cell.trial == 0).filter(chosen)
        };
        let views = [old, new].map(TrialView::main);
        let operation =
            |cell: &Cell| new.operations.iter().find(|operation| operation.name == cell.operation);
        let mut pairs: Vec<_> = cells(new)
            .map(|cell| Pair {
                old: operation(cell).and_then(|operation| views[0].cell(operation, &cell.key)),
                new: cell,
                setbacks: vec![],
            })
            .collect();
        let mut gone = Vec::new();
        for cell in cells(old) {
            let successor = successor(&views[1], &cell.key);
            match operation(cell).and_then(|operation| views[1].cell(operation, &successor)) {
                Some(new) if new.key != cell.key => {
                    pairs.push(Pair { old: Some(cell), new, setbacks: vec![] })
                }
                Some(_) => {}
                None => gone.push(cell),
            }
        }
        let differences = differences(&views, &pairs, thresholds);
        let can_judge = differences.iter().all(|difference| *difference == Incomparable::Partial);
        for pair in &mut pairs {
            pair.setbacks = setbacks(&views, pair.old.filter(|_| can_judge), pair.new, thresholds);
        }
        Changes { old, new, thresholds, differences, pairs, gone }
    }

    pub fn regressions(&self) -> impl Iterator<Item = &Pair<'a>> {
        self.pairs.iter().filter(|pair| pair.has_regressed())
    }
}

impl Pair<'_> {
    pub fn has_regressed(&self) -> bool {
        self.setbacks.iter().any(|setback| setback.excuse.is_none())
    }
}

/// A layout whose indexes were all taken away lives on as its untuned form.
fn successor(new: &TrialView, key: &LayoutKey) -> LayoutKey {
    if new.layouts.contains(&key) {
        return key.clone();
    }
    LayoutKey {
        layout: key.layout.strip_suffix(persistbench_record::OWN_ENDING).unwrap_or(&key.layout).into(),
        tuned: false,
    }
}

fn differences(views: &[TrialView; 2], pairs: &[Pair], thresholds: Thresholds) -> Vec<Incomparable> {
    let Some((was, is)) = pairs.iter().find_map(|pair| Some((pair.old?, pair.new))) else {
        return vec![Incomparable::NothingInCommon];
    };
    let [old, new] = views.each_ref().map(|view| view.run);
    let [old_machine, new_machine] = [old, new]
        .map(|Run { environment, .. }| (&environment.cpu, environment.cores, environment.optimised_build));
    let tests = [
        (was.aggregates != is.aggregates, Incomparable::Size { old: was.aggregates, new: is.aggregates }),
        (old.scenario.seed != new.scenario.seed, Incomparable::Seed),
        (old.scenario.now != new.scenario.now, Incomparable::Clock),
        (old.quick != new.quick, Incomparable::Effort),
        (thresholds.time.is_some() && old_machine != new_machine, Incomparable::Machine),
        (old.partial.or(new.partial).is_some(), Incomparable::Partial),
    ];
    tests.into_iter().filter_map(|(differs, difference)| differs.then_some(difference)).collect()
}

fn setbacks<'a>(
    views: &[TrialView<'a>; 2],
    old: Option<&'a Cell>,
    new: &'a Cell,
    thresholds: Thresholds,
) -> Vec<Setback<'a>> {
    let side = |run: usize, cell: &'a Cell| {
        let view = &views[run];
        let operation = view.run.operations.iter().find(|operation| operation.name == cell.operation)?;
        Some(Side { view, operation, key: &cell.key, measurement: cell.measurement()? })
    };
    let only = |harm| vec![Setback { harm, excuse: None }];
    match (old.and_then(|old| side(0, old)), side(1, new)) {
        _ if matches!(new.outcome, Outcome::WrongAnswer(_)) => only(Harm::WrongAnswer),
        (Some(old), Some(new)) => between_measurements(old, new, thresholds),
        (Some(_), None) if let Outcome::TimedOut { limit_s } = new.outcome => {
            only(Harm::TimedOut { limit_s })
        }
        (Some(_), None) => only(Harm::NoLongerRuns),
        (None, _) => vec![],
    }
}

fn between_measurements<'a>(
    old: Side<'_, 'a>,
    new: Side<'_, 'a>,
    thresholds: Thresholds,
) -> Vec<Setback<'a>> {
    let other_choice = Searches::of(old, new).is_some_and(|searches| searches.explain_a_difference());
    let excuse = other_choice.then_some(Excuse::OtherChoice);
    let mut setbacks = Vec::new();

    let lost = indexes::lost(old, new);
    if !lost.is_empty() {
        // On another server it may be the planner that will not have the index.
        let same_planner = planner(old.view.run) == planner(new.view.run);
        setbacks.push(Setback { harm: Harm::LostIndexes(lost), excuse: excuse.filter(|_| same_planner) });
    }
    for (count, threshold) in [
        (Count::Buffers, thresholds.buffers),
        (Count::Examined, thresholds.buffers),
        (Count::Wal, thresholds.wal),
    ] {
        let rise = count.rise(old, new);
        let scans_less = count == Count::Buffers && indexes::replaced_a_scan(old, new);
        let excuse = excuse.or(scans_less.then_some(Excuse::ScansLess));
        setbacks.extend(
            rise.filter(|rise| rise.exceeds(threshold))
                .map(|rise| Setback { harm: Harm::Grew(count, rise), excuse }),
        );
    }
    if let Some((budget_us, check)) = broken_budget(old, new) {
        let time_alone = thresholds.time.is_none()
            && old.operation.budget_us == new.operation.budget_us
            && old.view.run.method.rtt_us == new.view.run.method.rtt_us
            && (other_choice || does_the_same_work(old, new))
            // No noise is a reason for the typical execution to take twice what the slow ones may.
            && new.measurement.p50_us < 2.0 * budget_us;
        let excuse = time_alone.then(|| excuse.unwrap_or(Excuse::TimeAlone));
        setbacks.push(Setback { harm: Harm::BrokeBudget { budget_us, check }, excuse });
    }
    let ratio = new.measurement.p50_us / old.measurement.p50_us;
    if thresholds.time.is_some_and(|threshold| ratio > 1.0 + threshold) {
        setbacks.push(Setback { harm: Harm::Slowed { ratio }, excuse: None });
    }
    setbacks
}

/// The size of the cache follows that of the data, and no plan depends on it.
fn planner(run: &Run) -> (String, Vec<&Setting>) {
    let is_cache = |setting: &Setting| ["shared_buffers", "wiredTigerCacheSizeGB"].contains(&&*setting.name);
    let settings = run.environment.servers().flat_map(|server| &server.settings);
    (run.environment.versions(), settings.filter(|setting| !is_cache(setting)).collect())
}

/// One that the new run clearly misses, and that the old run did not.
fn broken_budget(old: Side, new: Side) -> Option<(f64, BudgetCheck)> {
    let missed = |side: Side| {
        BudgetCheck::of(side.view, side.operation, side.measurement)
            .filter(|check| check.status == BudgetStatus::Missed)
    };
    new.operation.budget_us.zip(missed(new)).filter(|_| missed(old).is_none())
}

fn does_the_same_work(old: Side, new: Side) -> bool {
    let buffers = Count::Buffers.rise(old, new);
    old.sql().eq(new.sql()) && !buffers.is_some_and(|rise| rise.exceeds(0.05))
}

impl<'a> Side<'_, 'a> {
    fn sql(self) -> impl Iterator<Item = &'a str> {
        self.measurement.statements.iter().map(|statement| statement.sql.as_str())
    }

    fn has_index(self, name: &str) -> bool {
        let tables = self.view.layout(self.key).into_iter().flat_map(|layout| &layout.tables);
        tables.flat_map(|table| &table.indexes).any(|index| index.name == name)
    }
}

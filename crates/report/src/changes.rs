//! Two runs side by side, as one Markdown page that fits a pull request.

use itertools::Itertools;
use persistbench_analysis::changes::{Changes, Count, Excuse, Harm, Incomparable, Pair, Setback};
use persistbench_record::{Cell, Measurement, Run};

use crate::markdown::{Page, Table};
use crate::markup::{Markup, code, text};
use crate::numbers::{ABSENT, count, counted, ms, percent, times};

pub fn render(changes: &Changes) -> String {
    let mut page = Page::default();
    page.heading(2, &format!("{}: {}", code(&changes.new.scenario.name), verdict(changes)));
    page.bullets(changes.differences.iter().map(|difference| incomparable(changes, *difference)));
    page.table(setbacks(changes, |setback| setback.excuse.is_none(), "Regression"));
    page.table(setbacks(changes, |setback| setback.excuse.is_some(), "Worse, but not counted"));
    page.table(circumstances(changes));
    page.bullets(notes(changes));

    let [old, new] = [changes.old, changes.new].map(|run| run.environment.versions());
    if old == new {
        let summary = format!("All {}, old → new", counted(changes.pairs.len() as f64, "measurement"));
        page.details(&summary, |page| page.table(side_by_side(changes)));
    } else {
        // Then the figures are what the reader came for.
        page.heading(3, &format!("{} → {}", text(&old), text(&new)));
        page.table(side_by_side(changes));
    }
    if changes.differences.is_empty() {
        page.block(rules(changes));
    }
    page.into_files().swap_remove(0).contents
}

/// Such as "2 regressions".
pub fn verdict(changes: &Changes) -> String {
    match changes.regressions().count() {
        0 if changes.differences.is_empty() => "no regression".into(),
        0 => "the runs are not comparable".into(),
        regressions => counted(regressions as f64, "regression"),
    }
}

fn incomparable(changes: &Changes, difference: Incomparable) -> String {
    let [old, new] = [changes.old, changes.new].map(|run| &run.scenario);
    match difference {
        Incomparable::NothingInCommon => "No operation was run on the same layout in both.".into(),
        Incomparable::Size { old, new } => format!(
            "The old run has {} and the new one {}. Give both the same `--rows`.",
            counted(old as f64, "aggregate"),
            count(new as f64)
        ),
        Incomparable::Seed => format!("The seeds differ, {} and {}, and so do the data.", old.seed, new.seed),
        Incomparable::Clock => {
            format!("`now` differs, {} and {}, and so do the data.", text(&old.now), text(&new.now))
        }
        Incomparable::Effort => "Only one run was `--quick`, so they drew different parameters.".into(),
        Incomparable::Partial => format!(
            "The {} run is partial, so only what it had finished is judged. Run it again.",
            if changes.new.partial.is_some() { "new" } else { "old" }
        ),
        Incomparable::Machine => "`--time` needs both runs from the same kind of machine and build.".into(),
    }
}

fn named<'a, 'p, T>(rows: Vec<(&'p Pair<'a>, T)>) -> Table<(&'p Pair<'a>, T)> {
    Table::of(rows).words("Operation", |(pair, _)| code(&pair.new.operation)).words("Layout", |(pair, _)| {
        let keys = pair.old.iter().chain([&pair.new]).map(|cell| &cell.key);
        keys.dedup().map(code).join(" → ")
    })
}

fn setbacks<'a, 'p>(
    changes: &'p Changes<'a>,
    chosen: fn(&&Setback) -> bool,
    header: &str,
) -> Table<(&'p Pair<'a>, Vec<&'p Setback<'a>>)> {
    let rows = changes.pairs.iter().map(|pair| (pair, pair.setbacks.iter().filter(chosen).collect_vec()));
    named(rows.filter(|(_, setbacks)| !setbacks.is_empty()).collect())
        .words(header, |(_, setbacks)| setbacks.iter().map(|setback| harm(&setback.harm)).join("; "))
        .words("Why", |(_, setbacks)| {
            let reasons =
                setbacks.iter().filter_map(|setback| setback.excuse).dedup().map(|excuse| match excuse {
                    Excuse::OtherChoice => "the search for indexes chose differently",
                    Excuse::TimeAlone => "only the time changed",
                    Excuse::ScansLess => "an index replaced a scan",
                });
            Some(reasons.collect_vec().join("; ")).filter(|reasons| !reasons.is_empty())
        })
}

fn harm(harm: &Harm) -> String {
    match harm {
        Harm::WrongAnswer => "gave a wrong answer".into(),
        Harm::NoLongerRuns => "no longer gets a measurement".into(),
        Harm::TimedOut { limit_s } => format!("timed out after {} s", count(*limit_s)),
        Harm::LostIndexes(names) => {
            format!(
                "lost its {} {}",
                if names.len() == 1 { "index" } else { "indexes" },
                Markup::Markdown.names(names)
            )
        }
        Harm::Grew(what, rise) => format!(
            "{} grew by {} from {}",
            match what {
                Count::Buffers => "buffers",
                Count::Examined => "keys and documents examined",
                Count::Wal => "WAL bytes",
            },
            count(rise.by),
            count(rise.from)
        ),
        Harm::BrokeBudget { budget_us, check } => {
            format!(
                "broke its budget of {} ms in {} of {} executions",
                ms(*budget_us),
                check.over,
                check.samples
            )
        }
        Harm::Slowed { ratio } => format!("takes {} as long", times(*ratio)),
    }
}

/// What differs between the runs, apart from their results.
fn circumstances(changes: &Changes) -> Table<(String, [String; 2])> {
    let runs = [changes.old, changes.new];
    type Fact = fn(&Run) -> String;
    let facts: [(&str, Fact); 6] = [
        ("Scenario", |run| run.scenario.name.clone()),
        ("Server", |run| run.environment.server.version.clone()),
        ("MongoDB", |run| run.environment.mongodb.as_ref().map_or(ABSENT, |server| &server.version).into()),
        ("Machine", |run| {
            format!("{}, {}", run.environment.cpu, counted(run.environment.cores as f64, "core"))
        }),
        ("persistbench", |run| run.environment.tool_version.clone()),
        ("Build", |run| if run.environment.optimised_build { "release" } else { "debug" }.into()),
    ];
    let facts = facts.into_iter().map(|(name, of)| (name.into(), runs.map(|run| text(&of(run)))));
    let settings = runs.map(|run| &run.environment.server.settings);
    let settings = settings.into_iter().flatten().map(|setting| &setting.name).unique().map(|name| {
        let values = settings.map(|settings| settings.iter().find(|setting| setting.name == *name));
        (code(name), values.map(|setting| setting.map_or(ABSENT.into(), |setting| text(&setting.value))))
    });
    let operations = changes.new.operations.iter().filter_map(|new| {
        let old = changes.old.operations.iter().find(|old| old.name == new.name)?;
        Some((code(&new.name), [old, new].map(|operation| code(&operation.definition))))
    });
    Table::of(facts.chain(settings).chain(operations).filter(|(_, [old, new])| old != new))
        .words("What differs", |(name, _)| name.clone())
        .words("Old", |(_, [old, _])| old.clone())
        .words("New", |(_, [_, new])| new.clone())
}

fn notes(changes: &Changes) -> Vec<String> {
    let added = changes.pairs.iter().filter(|pair| pair.old.is_none()).map(|pair| pair.new).collect_vec();
    let unmatched = |cells: &[&Cell], which: &str, other: &Run| {
        let has_operation = |cell: &Cell| other.results.iter().any(|it| it.operation == cell.operation);
        let name =
            |cell: &&Cell| if has_operation(cell) { cell.key.to_string() } else { cell.operation.clone() };
        let names = Markup::Markdown.names(cells.iter().map(name).unique());
        (!cells.is_empty()).then(|| format!("Only in the {which} run, and so not judged: {names}."))
    };
    let examines =
        changes.pairs.iter().filter_map(|pair| pair.new.measurement()).any(|it| it.examined.is_some());
    let on_mongodb = examines
        .then(|| "On MongoDB, buffers are keys and documents examined, and WAL is the journal.".into());
    [unmatched(&changes.gone, "old", changes.new), unmatched(&added, "new", changes.old), on_mongodb]
        .into_iter()
        .flatten()
        .collect()
}

fn side_by_side<'a, 'p>(changes: &'p Changes<'a>) -> Table<(&'p Pair<'a>, [Option<&'a Measurement>; 2])> {
    let rows = changes
        .pairs
        .iter()
        .map(|pair| (pair, [pair.old.and_then(Cell::measurement), pair.new.measurement()]));
    let both =
        |sides: &[Option<&Measurement>; 2], figure: &dyn Fn(&Measurement) -> Option<String>| match sides
            .map(|side| side.and_then(figure))
        {
            [None, None] => None,
            figures => {
                Some(figures.iter().map(|figure| figure.as_deref().unwrap_or(ABSENT)).dedup().join(" → "))
            }
        };
    named(rows.collect())
        .figures("Median, ms", |(_, sides)| both(sides, &|side| Some(ms(side.p50_us))))
        .figures("New ÷ old", |(_, [old, new])| Some(times(new.as_ref()?.p50_us / old.as_ref()?.p50_us)))
        .figures("Buffers", |(_, sides)| both(sides, &|side| side.buffers.map(count)))
        .figures("Keys and documents", |(_, sides)| both(sides, &|side| Some(count(side.examined?.total()))))
        .figures("WAL, bytes", |(_, sides)| both(sides, &|side| side.wal_bytes.map(count)))
        .figures("Indexes used", |(_, sides)| both(sides, &|side| Some(side.indexes_used.len().to_string())))
}

fn rules(changes: &Changes) -> String {
    let thresholds = changes.thresholds;
    format!(
        "A regression is a wrong answer, a lost index, a broken budget, or over {} more buffers or {} more WAL. \
         A rise does not count where a page split, another choice of the search or, after a change to the scenario, \
         other draws could explain it. {}",
        percent(thresholds.buffers),
        percent(thresholds.wal),
        match thresholds.time {
            Some(time) => format!("So is a median over {} longer.", percent(time)),
            None => "Times come from separate runs, and are not judged without `--time`.".into(),
        }
    )
}

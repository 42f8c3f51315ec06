//! How each operation grew over the sizes measured.

use itertools::Itertools;
use persistbench_analysis::{BudgetBreak, Growth, Shape, growth};
use persistbench_record::{LayoutKey, Operation};

use crate::charts::growth::{Series, draw};
use crate::judged::Judged;
use crate::markdown::{Page, Table};
use crate::markup::text;
use crate::numbers::{count, roughly};

struct Grown<'a> {
    operation: &'a Operation,
    series: Vec<Series<'a>>,
}

pub fn write(page: &mut Page, judged: &Judged) {
    let grown = |operation| {
        let series = |&key| {
            Some(Series {
                key,
                growth: growth(&judged.trials, operation, key)?,
                as_shipped: judged.is_as_shipped(key),
            })
        };
        Grown { operation, series: judged.main.layouts.iter().filter_map(series).collect() }
    };
    let operations =
        judged.main.operations().map(grown).filter(|grown| !grown.series.is_empty()).collect_vec();
    if operations.is_empty() {
        return;
    }
    page.heading(2, "Growth");
    page.block("How the median grew over the last step in size. In brackets is the exponent: 0 is flat, 1 is linear.");
    let mut table = Table::of(&operations).words("Operation", |grown| text(&grown.operation.name));
    for key in &judged.main.layouts {
        table = table.words(&super::column_header(judged, key), |grown| grown.of(key).map(shape));
    }
    page.table(table);

    let mut budgets = Table::of(&judged.main.layouts).words("Layout", |key| text(&key.to_string()));
    let budgeted = operations.iter().filter(|grown| grown.operation.budget_us.is_some()).collect_vec();
    for grown in &budgeted {
        let header = format!("Aggregates at which {} breaks its budget", text(&grown.operation.name));
        budgets = budgets.words(&header, |key| grown.of(key).map(budget_break));
    }
    if !budgeted.is_empty() {
        page.table(budgets);
    }

    for Grown { operation, series } in &operations {
        let title = format!("{}: median latency in ms (log scales)", operation.name);
        let chart = |page: &mut Page| {
            page.chart(
                &format!("growth-{}", operation.name),
                &title,
                draw(&title, series, operation.budget_us),
            );
        };
        if series.iter().all(|series| series.growth.shape == Shape::Flat) {
            page.details(&format!("{}: flat on every layout", operation.name), chart);
        } else {
            chart(page);
        }
    }
}

impl Grown<'_> {
    fn of(&self, key: &LayoutKey) -> Option<&Growth> {
        self.series.iter().find(|series| series.key == key).map(|series| &series.growth)
    }
}

fn shape(growth: &Growth) -> String {
    let name = match growth.shape {
        Shape::Flat => "flat",
        Shape::Sublinear => "sublinear",
        Shape::Linear => "linear",
        Shape::WorseThanLinear => "**worse than linear**",
    };
    format!("{name} ({})", count((growth.exponent * 10.0).round() / 10.0))
}

fn budget_break(growth: &Growth) -> String {
    match growth.budget_break {
        None => "none in sight".into(),
        Some(BudgetBreak::Already { aggregates }) => {
            format!("already at {}, the smallest measured", count(aggregates))
        }
        Some(BudgetBreak::Interpolated { aggregates }) => format!("about {}", roughly(aggregates)),
        Some(BudgetBreak::Extrapolated { aggregates, outgrows_cache }) => format!(
            "about {} (extrapolated{})",
            roughly(aggregates),
            if outgrows_cache { "; the data would outgrow the cache, so expect it sooner" } else { "" }
        ),
    }
}

//! How much a count grew, less what chance alone adds to it.

use itertools::Itertools;
use persistbench_record::{Counted, Examined, Measurement, OperationKind};

use super::Side;

/// Chance is allowed this many standard errors.
const REACH: f64 = 2.5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Count {
    Buffers,
    /// MongoDB's keys and documents.
    Examined,
    Wal,
}

/// Means per execution.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rise {
    /// Over the executions that both runs counted.
    pub from: f64,
    pub by: f64,
    /// A rise of no more than this is nothing, however small `from` is.
    slack: f64,
    /// How much of it another draw of data and parameters could explain.
    doubt: f64,
}

impl Rise {
    pub(super) fn exceeds(self, threshold: f64) -> bool {
        self.by - self.doubt > self.slack.max(threshold * self.from)
    }
}

impl Count {
    /// `None` for the WAL of a query.
    fn mean(self, measurement: &Measurement) -> Option<f64> {
        match self {
            Count::Buffers => measurement.buffers,
            Count::Examined => measurement.examined.map(Examined::total),
            Count::Wal => measurement.wal_bytes,
        }
    }

    fn each(self, measurement: &Measurement) -> Vec<f64> {
        let of = |counted: &Counted| match self {
            Count::Buffers | Count::Examined => counted.buffers,
            Count::Wal => counted.wal_bytes,
        };
        measurement.counted.iter().map(|counted| of(counted) as f64).collect()
    }

    /// A query meets the same pages in every run. A write meets the dead rows of however many rounds
    /// there was time for.
    fn slack(self, side: Side) -> f64 {
        match (self, side.operation.kind) {
            (Count::Buffers, OperationKind::Query) | (Count::Examined, _) => 2.0,
            (Count::Buffers, OperationKind::Write) => 10.0,
            // MongoDB's journal also takes the server's own records, a few hundred bytes at a time.
            (Count::Wal, _) if side.measurement.examined.is_some() => 1024.0,
            (Count::Wal, _) => 128.0,
        }
    }

    pub(super) fn rise(self, old: Side, new: Side) -> Option<Rise> {
        let kind = new.operation.kind;
        let (was, is) = (self.each(old.measurement), self.each(new.measurement));
        let mut rises = is.iter().zip(&was).map(|(is, was)| is - was).sorted_by(f64::total_cmp).collect_vec();
        let in_common = rises.len();
        // Now and then a write prunes or splits a page, or finds no room on its own.
        if kind == OperationKind::Write && in_common > 1 {
            rises.truncate(in_common - in_common.div_ceil(4));
        }
        // What the means owe to such writes, and to executions that only one run counted.
        let (unshared, chance) = match in_common {
            0 => (0.0, 0.0),
            _ => (mean(&was) - mean(&was[..in_common]), mean(&is) - mean(&was) - mean(&rises)),
        };
        let (old_mean, new_mean) = self.mean(old.measurement).zip(self.mean(new.measurement))?;
        let from = old_mean - unshared;
        let doubt = if drew_the_same(old, new) {
            0.0
        } else {
            // Relative spreads, which a regression does not widen. A handful of executions shows none.
            let spread = (relative_variance(&was) + relative_variance(&is)) / in_common.max(1) as f64;
            let is_handful = in_common < 4 && (kind == OperationKind::Write || was.len().max(is.len()) > 1);
            let by_parameters = from * (REACH * spread.sqrt()).max(if is_handful { 1.0 } else { 0.0 });
            let [was, is] = [old, new].map(|side| side.measurement.rows_returned);
            by_parameters.max(from * (is - was).clamp(0.0, stray_rows(was)) / was.max(1.0))
        };
        Some(Rise { from, by: new_mean - old_mean - chance, slack: self.slack(new), doubt })
    }
}

/// How far a number of rows may stray when the data is drawn again.
pub(super) fn stray_rows(rows: f64) -> f64 {
    REACH * (2.0 * rows.max(0.0)).sqrt()
}

/// A change to the model draws all the data again, and a change to the operations the objects that writes add.
fn drew_the_same<'a>(old: Side<'_, 'a>, new: Side<'_, 'a>) -> bool {
    let data = |side: Side<'_, 'a>| side.view.trial.map(|trial| &trial.data);
    let operations = |side: Side<'_, 'a>| {
        let all = side.view.run.operations.iter();
        let bearing =
            all.filter(|other| new.operation.kind == OperationKind::Write || *other == side.operation);
        bearing.map(|operation| (&operation.name, &operation.definition)).collect_vec()
    };
    data(old) == data(new) && operations(old) == operations(new)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn relative_variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|value| ((value - centre) / centre.max(1.0)).powi(2)).sum::<f64>()
        / (values.len().max(2) - 1) as f64
}

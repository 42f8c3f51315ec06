//! How much a count grew, less what chance alone adds to it.

use itertools::Itertools;
use persistbench_record::{Counted, Measurement, OperationKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Count {
    Buffers,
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
}

impl Rise {
    pub(super) fn exceeds(self, threshold: f64) -> bool {
        self.by > self.slack.max(threshold * self.from)
    }
}

impl Count {
    /// `None` for the WAL of a query.
    pub fn mean(self, measurement: &Measurement) -> Option<f64> {
        match self {
            Count::Buffers => Some(measurement.buffers),
            Count::Wal => measurement.wal_bytes,
        }
    }

    fn each(self, measurement: &Measurement) -> Vec<f64> {
        let of = |counted: &Counted| match self {
            Count::Buffers => counted.buffers,
            Count::Wal => counted.wal_bytes,
        };
        measurement.counted.iter().map(|counted| of(counted) as f64).collect()
    }

    /// A query meets the same pages in every run. A write meets the dead rows of however many rounds
    /// there was time for.
    fn slack(self, kind: OperationKind) -> f64 {
        match (self, kind) {
            (Count::Buffers, OperationKind::Query) => 2.0,
            (Count::Buffers, OperationKind::Write) => 10.0,
            (Count::Wal, _) => 128.0,
        }
    }

    pub(super) fn rise(self, kind: OperationKind, old: &Measurement, new: &Measurement) -> Option<Rise> {
        let (was, is) = (self.each(old), self.each(new));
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
        let (old, new) = self.mean(old).zip(self.mean(new))?;
        Some(Rise { from: old - unshared, by: new - old - chance, slack: self.slack(kind) })
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

//! A quick, verified measurement of one operation, steady enough to choose by.
//!
//! It plays the same cases every time and keeps each one's best time, since noise only ever adds.

use std::time::Duration;

use itertools::Itertools;
use persistbench_model::{Dataset, Operation};
use persistbench_record::{Footing, Measurement};
use persistbench_store::{Prepared, Result, Store, StoreError};

use crate::cases::{Case, Cases};
use crate::deck::Deck;
use crate::effort::Effort;
use crate::measure::{WARM_UPS, latency, record_counts};
use crate::play::{Referee, Stop};

/// No scan reads and tests a row in less.
const FASTEST_ROW_US: f64 = 0.02;

#[derive(Debug, Clone)]
pub(super) struct Probe {
    /// By case; a slow operation gets through only the first few.
    times_us: Vec<f64>,
    buffers: Vec<f64>,
    wal_bytes: f64,
    hot_share: Option<f64>,
    pub indexes: Vec<String>,
    /// Rows that its plan read, where a plan was taken.
    rows_scanned: Option<f64>,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

impl Probe {
    /// Both over the cases that both played.
    pub fn against(&self, after: &Probe) -> [Footing; 2] {
        let shared = self.times_us.len().min(after.times_us.len());
        [self, after].map(|probe| Footing {
            latency_us: mean(&probe.times_us[..shared]),
            buffers: mean(&probe.buffers[..shared]),
            wal_bytes: probe.wal_bytes,
            hot_share: probe.hot_share,
        })
    }

    pub fn latency_us(&self) -> f64 {
        mean(&self.times_us)
    }

    /// The work of `after` as a share of this one's, by buffers and by rows read. Noise cannot move these.
    pub fn work_shares(&self, after: &Probe) -> [f64; 2] {
        let [before_counts, after_counts] = self.against(after);
        let rows = self
            .rows_scanned
            .zip(after.rows_scanned)
            .map_or(1.0, |(before, after)| (after + 1.0) / (before + 1.0));
        [(after_counts.buffers + 1.0) / (before_counts.buffers + 1.0), rows]
    }

    /// The least time that `after` must be saving, going by the rows that it no longer reads.
    pub fn surely_saved_us(&self, after: &Probe) -> f64 {
        self.rows_scanned
            .zip(after.rows_scanned)
            .map_or(0.0, |(before, after)| (before - after) * FASTEST_ROW_US)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Prober<'a> {
    pub dataset: &'a Dataset,
    pub store: &'a dyn Store,
    pub effort: Effort,
}

impl Prober<'_> {
    /// The inner error says why the operation has no figure: a wrong answer, or no support.
    pub async fn probe(
        &self,
        operation: &Operation,
        cases: &Cases,
        prepared: &dyn Prepared,
        with_plan: bool,
    ) -> Result<std::result::Result<Probe, String>> {
        let referee = Referee { dataset: self.dataset, operation, store: self.store, prepared };
        let mut hand = Deck::new(self.dataset.model(), operation, cases).deal(cases.len().min(super::CASES));
        // A middling case first, since it may be the only one.
        let middling = hand
            .iter()
            .enumerate()
            .sorted_by_key(|(_, case)| case.size())
            .nth(hand.len() / 2)
            .map(|(index, _)| index);
        middling.into_iter().for_each(|index| hand.swap(0, index));
        match self.play(&referee, &hand, with_plan).await {
            Ok(probe) => Ok(Ok(probe)),
            Err(Stop::Wrong(mismatch)) => Ok(Err(format!("its answer was wrong at row {}", mismatch.row))),
            Err(Stop::Store(StoreError::Unsupported(why))) => Ok(Err(why)),
            Err(Stop::Store(error)) => Err(error),
        }
    }

    async fn play(
        &self,
        referee: &Referee<'_>,
        hand: &[&Case],
        with_plan: bool,
    ) -> std::result::Result<Probe, Stop> {
        let first: Duration = referee.time(&hand[..1]).await?.iter().map(latency).sum();
        let slow = first > self.effort.probe_pass;
        let mut steady = first;
        for case in hand.iter().cycle().skip(1).take(WARM_UPS - 1) {
            match steady > self.effort.probe_pass / 8 {
                true => referee.plan(case).await?,
                false => steady = referee.time(&[case]).await?.iter().map(latency).sum(),
            }
        }
        let hand = &hand[..(self.effort.probe_pass.div_duration_f64(steady) as usize).clamp(1, hand.len())];
        let counted = referee.count(hand).await?;
        let mut times = counted.iter().map(|(execution, _)| latency(execution)).collect_vec();
        times[0] = times[0].min(first);
        for _ in 0..if slow { 0 } else { self.effort.probe_passes } {
            times
                .iter_mut()
                .zip(referee.time(hand).await?)
                .for_each(|(best, execution)| *best = latency(&execution).min(*best));
        }
        let mut counts = Measurement::default();
        record_counts(&mut counts, &counted, true);
        let (mut indexes, mut rows_scanned) = (Vec::new(), None);
        let extremes = hand
            .iter()
            .minmax_by_key(|case| case.size())
            .into_option()
            .filter(|(least, most)| most.size() > 10 * least.size().max(1));
        let explained = hand[..1].iter().chain(extremes.into_iter().flat_map(|(least, most)| [least, most]));
        for case in explained.filter(|_| with_plan || !slow) {
            counts.statements = referee.explain(case).await?;
            rows_scanned.get_or_insert(persistbench_analysis::rows_scanned(&counts));
            indexes.extend(crate::measure::indexes_used(&counts.statements));
        }
        Ok(Probe {
            times_us: times.iter().map(|time| time.as_secs_f64() * 1e6).collect(),
            buffers: counted.iter().map(|(_, counters)| counters.buffers as f64).collect(),
            wal_bytes: counts.wal_bytes.unwrap_or(0.0),
            hot_share: counts.hot_share,
            indexes: indexes.into_iter().unique().collect(),
            rows_scanned,
        })
    }
}

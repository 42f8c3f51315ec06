//! Measures one operation on several stores: warm-up, interleaved rounds, counters and plans.

use std::time::{Duration, Instant};

use itertools::Itertools;
use persistbench_analysis::median;
use persistbench_model::{Dataset, Operation};
use persistbench_record::{Counted, Examined, Measurement, Outcome, Round, Statement};
use persistbench_store::{Counters, Execution, Prepared, Result, Store, StoreError, Stored};

use crate::cases::{Case, Cases};
use crate::deck::Deck;
use crate::effort::{Effort, Schedule};
use crate::play::{Referee, Stop};
use crate::unsettled::unsettled;

/// PostgreSQL plans five executions afresh before it considers keeping a plan.
pub(crate) const WARM_UPS: usize = 7;
const COUNTED_WHEN_SLOW: usize = 2;
const MOST_ROUNDS_IN_ALL: usize = 100;
const ROUNDS_BETWEEN_LOOKS: usize = 8;
const COUNTING_SLOW_WRITES: Duration = Duration::from_millis(150);

/// One store's way through an operation.
struct Lane<'a> {
    referee: Referee<'a>,
    pilot: Duration,
    measurement: Measurement,
    stopped: Option<Stop>,
}

pub struct Contest<'a> {
    pub dataset: &'a Dataset,
    pub operation: &'a Operation,
    pub effort: Effort,
    pub bystanders: &'a [Stored],
    deck: Deck<'a>,
    mean_size: f64,
}

/// To a tenth of a microsecond.
fn micros(time: Duration) -> f64 {
    (time.as_nanos() / 100) as f64 / 10.0
}

pub(crate) fn latency(execution: &Execution) -> Duration {
    execution.wait + execution.decode
}

/// Runs `step` on each lane that is still going, starting with lane `first`.
async fn each(
    lanes: &mut [Lane<'_>],
    first: usize,
    mut step: impl AsyncFnMut(usize, &mut Lane) -> std::result::Result<(), Stop>,
) -> Result<()> {
    for index in (0..lanes.len()).map(|offset| (first + offset) % lanes.len()).collect_vec() {
        let lane = &mut lanes[index];
        if lane.stopped.is_none() {
            match step(index, lane).await {
                Err(Stop::Store(error)) if !error.spares_the_run() => return Err(error),
                outcome => lane.stopped = outcome.err(),
            }
        }
    }
    Ok(())
}

impl<'a> Contest<'a> {
    pub fn new(
        dataset: &'a Dataset,
        operation: &'a Operation,
        cases: &'a Cases,
        bystanders: &'a [Stored],
        effort: Effort,
    ) -> Contest<'a> {
        Contest {
            dataset,
            operation,
            effort,
            bystanders,
            deck: Deck::new(dataset.model(), operation, cases),
            mean_size: cases.mean_size(),
        }
    }

    fn is_write(&self) -> bool {
        self.operation.as_query().is_none()
    }

    fn lanes<'l>(&self, entrants: &[(&'l dyn Store, &'l dyn Prepared)]) -> Vec<Lane<'l>>
    where
        'a: 'l,
    {
        let lane = |&(store, prepared): &(&'l dyn Store, &'l dyn Prepared)| Lane {
            referee: Referee { dataset: self.dataset, operation: self.operation, store, prepared },
            pilot: Duration::ZERO,
            measurement: Measurement {
                rows_returned: self.mean_size,
                coupling: prepared.coupling(),
                ..Measurement::default()
            },
            stopped: None,
        };
        entrants.iter().map(lane).collect()
    }

    pub async fn run(&mut self, entrants: &[(&dyn Store, &dyn Prepared)]) -> Result<Vec<Outcome>> {
        let (effort, is_write) = (self.effort, self.is_write());
        let mut lanes = self.lanes(entrants);
        let warm_ups = (0..WARM_UPS).flat_map(|_| self.deck.deal(1)).collect_vec();
        each(&mut lanes, 0, async |_, lane| lane.warm_up(&warm_ups, effort).await).await?;

        // Before the rounds, whose number depends on the clock, so that every run counts the same cases.
        let hand = self.deck.deal(effort.counted);
        let schedule = effort.schedule(self.operation, &lanes.iter().map(|lane| lane.pilot).collect_vec());
        for round in 0..schedule.rounds {
            let playing = schedule.played.iter().positions(|played| round < *played).collect_vec();
            self.round(&mut lanes, &playing, round, &schedule).await?;
        }
        self.overtime(&mut lanes, &schedule).await?;

        let typical = hand.iter().sorted_by_key(|case| case.size()).nth(hand.len() / 2);
        each(&mut lanes, 0, async |_, lane| {
            let counted = lane.referee.count(lane.affordable(&hand, effort)).await?;
            record_counts(&mut lane.measurement, &counted, is_write);
            if let Some(typical) = typical {
                lane.measurement.statements = lane.referee.explain(typical).await?;
            }
            if is_write {
                lane.referee.check_untouched(self.bystanders).await?;
            }
            Ok(())
        })
        .await?;
        lanes.into_iter().map(Lane::outcome).collect()
    }

    async fn round(
        &mut self,
        lanes: &mut [Lane<'_>],
        playing: &[usize],
        round: usize,
        schedule: &Schedule,
    ) -> Result<()> {
        let hand = self.deck.deal(schedule.turns.iter().copied().max().unwrap_or(1));
        let first = playing.get(round % playing.len().max(1)).copied().unwrap_or(0);
        each(lanes, first, async |index, lane| match playing.contains(&index) {
            true => lane.turn(&hand[..schedule.turns[index].min(hand.len())]).await,
            false => Ok(()),
        })
        .await
    }

    /// Rounds pair by their number, so a lane that has left does not come back.
    async fn overtime(&mut self, lanes: &mut [Lane<'_>], schedule: &Schedule) -> Result<()> {
        let started = Instant::now();
        let mut playing = (0..lanes.len()).collect_vec();
        for round in schedule.rounds..MOST_ROUNDS_IN_ALL {
            if (round - schedule.rounds).is_multiple_of(ROUNDS_BETWEEN_LOOKS) {
                let rounds = playing.iter().map(|index| (*index, &lanes[*index].measurement.rounds[..]));
                playing = unsettled(&rounds.filter(|(_, rounds)| rounds.len() == round).collect_vec());
            }
            if playing.is_empty() || started.elapsed() >= self.effort.overtime {
                break;
            }
            self.round(lanes, &playing, round, schedule).await?;
        }
        Ok(())
    }

    /// A write's WAL when it is the first to touch each of its pages since a checkpoint.
    pub async fn wal_after_checkpoint(
        &mut self,
        store: &dyn Store,
        prepared: &dyn Prepared,
    ) -> Result<Option<f64>> {
        if !store.checkpoint().await? {
            return Ok(None);
        }
        let referee = Referee { dataset: self.dataset, operation: self.operation, store, prepared };
        match referee.count(&self.deck.deal(1)).await {
            Ok(counted) => Ok(counted.first().map(|(_, counters)| counters.wal_bytes as f64)),
            Err(Stop::Store(StoreError::TimedOut(_))) => Ok(None),
            Err(Stop::Store(error)) => Err(error),
            Err(Stop::Wrong(mismatch)) => Err(StoreError::Failed(format!(
                "{} changed its answer after a checkpoint: {mismatch}",
                store.key()
            ))),
        }
    }
}

impl Lane<'_> {
    async fn warm_up(&mut self, cases: &[&Case], effort: Effort) -> std::result::Result<(), Stop> {
        let mut latencies: Vec<Duration> = Vec::new();
        for case in cases {
            // The first execution also pays for preparing, so it alone must be clearly slow.
            let slow = latencies
                .iter()
                .min()
                .is_some_and(|best| effort.is_slow(*best / if latencies.len() == 1 { 5 } else { 1 }));
            if slow {
                self.referee.plan(case).await?;
            } else {
                latencies.extend(self.referee.time(&[case]).await?.iter().map(latency));
            }
        }
        self.measurement.verified += latencies.len() as u64;
        latencies.sort();
        self.pilot = latencies.get(latencies.len().saturating_sub(1) / 2).copied().unwrap_or_default();
        Ok(())
    }

    async fn turn(&mut self, hand: &[&Case]) -> std::result::Result<(), Stop> {
        let executions = self.referee.time(hand).await?;
        let (wait_us, decode_us) =
            executions.iter().map(|execution| (micros(execution.wait), micros(execution.decode))).unzip();
        self.measurement.rounds.push(Round { wait_us, decode_us });
        self.measurement.verified += hand.len() as u64;
        Ok(())
    }

    fn affordable<'h, 'c>(&self, hand: &'h [&'c Case], effort: Effort) -> &'h [&'c Case] {
        let varies = !self.referee.operation.parameters.is_empty();
        let most = if !effort.is_slow(self.pilot) {
            hand.len()
        } else if self.referee.operation.as_query().is_none() {
            // A slow disk makes every write slow, and the WAL of one or two says little.
            (COUNTING_SLOW_WRITES.div_duration_f64(self.pilot) as usize).max(COUNTED_WHEN_SLOW)
        } else if varies {
            COUNTED_WHEN_SLOW
        } else {
            1
        };
        &hand[..most.min(hand.len())]
    }

    fn outcome(self) -> Result<Outcome> {
        let mut measurement = self.measurement;
        match self.stopped {
            Some(Stop::Wrong(mismatch)) => return Ok(Outcome::WrongAnswer(mismatch)),
            Some(Stop::Store(StoreError::TimedOut(limit))) => {
                return Ok(Outcome::TimedOut { limit_s: limit.as_secs_f64() });
            }
            Some(Stop::Store(error)) => return Ok(Outcome::Unsupported { reason: error.to_string() }),
            None => {}
        }
        let rounds = &measurement.rounds;
        measurement.p50_us =
            median(&rounds.iter().flat_map(Round::latencies_us).collect_vec()).unwrap_or(0.0);
        measurement.wait_p50_us =
            median(&rounds.iter().flat_map(|round| round.wait_us.clone()).collect_vec()).unwrap_or(0.0);
        // It comes from other executions, and is shown as a part of these.
        measurement.commit_us = measurement.commit_us.map(|commit| commit.min(measurement.wait_p50_us));
        measurement.indexes_used = indexes_used(&measurement.statements);
        Ok(Outcome::Measured(Box::new(measurement)))
    }
}

fn record_counts(measurement: &mut Measurement, counted: &[(Execution, Counters)], is_write: bool) {
    let mean = |of: fn(&Execution, &Counters) -> u64| {
        counted.iter().map(|(execution, counters)| of(execution, counters)).sum::<u64>() as f64
            / counted.len().max(1) as f64
    };
    measurement.verified += counted.len() as u64;
    measurement.ids_only = counted.iter().any(|(execution, _)| execution.ids_only);
    let buffers = mean(|_, counters| counters.buffers);
    measurement.examined =
        counted.iter().any(|(_, counters)| counters.examined.is_some()).then(|| Examined {
            keys: mean(|_, counters| counters.examined.unwrap_or_default().keys as u64),
            documents: mean(|_, counters| counters.examined.unwrap_or_default().documents as u64),
        });
    let has_pages = measurement.examined.is_none();
    measurement.buffers = has_pages.then_some(buffers);
    measurement.counted = (counted.iter())
        .map(|(_, counters)| Counted {
            buffers: counters.work(),
            wal_bytes: if is_write { counters.wal_bytes } else { 0 },
        })
        .collect();
    measurement.toast_buffers = mean(|_, counters| counters.toast_buffers);
    measurement.cache_hit_share = has_pages
        .then(|| if buffers > 0.0 { mean(|_, counters| counters.buffers_hit) / buffers } else { 1.0 });
    measurement.round_trips = mean(|execution, _| execution.round_trips);
    measurement.rows_received = mean(|execution, _| execution.rows_received);
    measurement.bytes_received = mean(|execution, _| execution.bytes_received);
    if is_write {
        let updates = mean(|_, counters| counters.updates);
        let written = mean(|_, counters| counters.rows_written);
        // Rows are never written without a log, so the server did not tell its size.
        measurement.wal_bytes = Some(mean(|_, counters| counters.wal_bytes))
            .filter(|wal| *wal > 0.0 || (has_pages && written == 0.0));
        measurement.rows_written = Some(written);
        measurement.hot_share = (updates > 0.0).then(|| mean(|_, counters| counters.hot_updates) / updates);
        measurement.commit_us =
            median(&counted.iter().map(|(_, counters)| micros(counters.commit)).collect_vec())
                .filter(|_| has_pages);
    }
}

pub(crate) fn indexes_used(statements: &[Statement]) -> Vec<String> {
    let steps = statements.iter().flat_map(|statement| statement.plan.root.walk());
    steps.filter(|step| step.loops > 0.0).filter_map(|step| step.index.clone()).unique().collect()
}

//! The rates at which another layout would be the cheapest.
//!
//! With the other rates held, each layout's cost is a straight line in one operation's rate, so the
//! answer changes where the lowest line does.

use itertools::Itertools;
use persistbench_record::{LayoutKey, Operation};

use crate::{Comparison, Cost, Verdict};

/// A rate this many times the stated one, or its reciprocal, describes some other application.
pub const FURTHEST_FLIP: f64 = 1000.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Above,
    Below,
}

/// `winner` is the cheapest once `operation` runs above, or below, `per_second`.
#[derive(Debug, Clone, PartialEq)]
pub struct Flip<'a> {
    pub winner: &'a LayoutKey,
    pub operation: &'a Operation,
    pub direction: Direction,
    pub per_second: f64,
}

impl Flip<'_> {
    /// How many times more, or less, often than stated.
    pub fn factor(&self) -> f64 {
        let ratio = self.per_second / self.operation.per_second;
        ratio.max(ratio.recip())
    }
}

type Contender<'a, 'c> = (&'a LayoutKey, &'c Cost<'a>);

/// `contenders` are cheapest first. Passing from one of the `leaders` to another is no flip.
pub(crate) fn flips<'a>(
    contenders: &[Contender<'a, '_>],
    leaders: &[&str],
    noise_band: f64,
) -> Vec<Flip<'a>> {
    let operations = contenders.first().map_or(0, |(_, cost)| cost.charges.len());
    (0..operations)
        .cartesian_product([Direction::Above, Direction::Below])
        .filter_map(|(operation, direction)| flip(contenders, leaders, operation, direction, noise_band))
        .filter(|flip| flip.factor() <= FURTHEST_FLIP)
        .sorted_by(|a, b| a.factor().total_cmp(&b.factor()))
        .collect()
}

fn flip<'a>(
    contenders: &[Contender<'a, '_>],
    leaders: &[&str],
    operation: usize,
    direction: Direction,
    noise_band: f64,
) -> Option<Flip<'a>> {
    // Lines whose slopes differ only by noise cross at a rate that means nothing.
    let (sign, gaining) = match direction {
        Direction::Above => (1.0, Verdict::Faster),
        Direction::Below => (-1.0, Verdict::Slower),
    };
    let mut cheapest = contenders[0].1;
    for _ in contenders {
        let held = &cheapest.charges[operation];
        let crossing = |&(key, cost): &Contender<'a, '_>| {
            let charge = &cost.charges[operation];
            let change = (cost.total.value - cheapest.total.value) / (held.mean_us() - charge.mean_us());
            let verdict = Comparison::of(charge.mean.over(&held.mean).interval(), noise_band).verdict;
            (verdict == gaining).then_some((key, held.operation.per_second + change))
        };
        let ((winner, per_second), cost) = (contenders.iter())
            .filter_map(|contender| Some((crossing(contender)?, contender.1)))
            .filter(|((_, rate), _)| *rate > 0.0 && rate.is_finite())
            .min_by(|((_, a), _), ((_, b), _)| (sign * a).total_cmp(&(sign * b)))?;
        if !leaders.contains(&winner.layout.as_str()) {
            return Some(Flip { winner, operation: held.operation, direction, per_second });
        }
        cheapest = cost;
    }
    None
}

//! Which layouts need more rounds because the machine is noisy.
//!
//! Only the width of an interval counts, never where it lies: going on until a result looks settled
//! would make false winners.

use itertools::Itertools;
use persistbench_analysis::compare;
use persistbench_record::Round;

/// An interval no wider than this, from its estimate to either end, shows a difference of a fifth.
const SETTLED: f64 = 1.065;
/// Layouts further apart than this are told apart through any noise.
const NEAR: f64 = 2.0;

/// Those of these that are near another, and too loosely measured against it.
pub(crate) fn unsettled(lanes: &[(usize, &[Round])]) -> Vec<usize> {
    let loose = lanes.iter().tuple_combinations().filter(|((_, a), (_, b))| {
        let ratio = compare(a, b, 0.0).ratio;
        (1.0 / NEAR..NEAR).contains(&ratio.estimate) && ratio.high > SETTLED * ratio.estimate
    });
    loose.flat_map(|((a, _), (b, _))| [*a, *b]).sorted().dedup().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds(wait_us: impl Fn(usize) -> f64) -> Vec<Round> {
        (0..8).map(|round| Round { wait_us: vec![wait_us(round)], decode_us: vec![0.0] }).collect()
    }

    #[test]
    fn noise_asks_for_more_rounds_and_a_narrow_lead_does_not() {
        let (steady, just_behind) = (rounds(|_| 100.0), rounds(|round| 105.0 + round as f64 / 10.0));
        let (noisy, far) =
            (rounds(|round| [70.0, 140.0][round % 2]), rounds(|round| [700.0, 1400.0][round % 2]));
        assert_eq!(unsettled(&[(0, &steady), (1, &just_behind), (3, &far)]), [0; 0]);
        assert_eq!(unsettled(&[(0, &steady), (2, &noisy), (3, &far)]), [0, 2]);
    }
}

//! A draw that favours the first instances of an order, without holding them all.
//!
//! The very first are kept as they are. A later rank is stood in for by the instance at the same
//! quantile of an even sample.

use std::cmp::Ordering;

use super::Offer;
use crate::eval::row_order;
use crate::generate::{Random, ranked};
use crate::workload::Favouring;

const FIRST_KEPT: usize = 2000;

#[derive(Default)]
pub(super) struct Leaders {
    first: Vec<Offer>,
    /// How many instances met the rest of the condition.
    eligible: u64,
}

fn order(pick: &Favouring, a: &Offer, b: &Offer) -> Ordering {
    row_order(&pick.order, &a.sort_keys, &b.sort_keys).then(a.priority.cmp(&b.priority))
}

impl Leaders {
    pub fn add(&mut self, offer: Offer) {
        self.first.push(offer);
        self.eligible += 1;
    }

    pub fn merge(&mut self, pick: &Favouring, other: Leaders) {
        self.first.extend(other.first);
        self.eligible += other.eligible;
        if self.first.len() > 2 * FIRST_KEPT {
            self.trim(pick);
        }
    }

    fn trim(&mut self, pick: &Favouring) {
        self.first.sort_by(|a, b| order(pick, a, b));
        self.first.truncate(FIRST_KEPT);
    }

    /// With replacement, as hot rows are met again and again. `None` if no instance is eligible.
    pub fn draw(
        mut self,
        pick: &Favouring,
        even: &[Offer],
        executions: usize,
        random: &mut Random,
    ) -> Option<Vec<Offer>> {
        self.trim(pick);
        let mut even: Vec<_> = even.iter().collect();
        even.sort_by(|a, b| order(pick, a, b));
        let mut one = || {
            let rank = ranked(self.eligible, pick.skew, random);
            let quantile = u128::from(rank) * even.len() as u128 / u128::from(self.eligible);
            self.first.get(rank as usize).or(even.get(quantile as usize).copied()).cloned()
        };
        (self.eligible > 0).then(|| (0..executions).filter_map(|_| one()).collect())
    }
}

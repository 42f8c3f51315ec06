//! Numbers for values that must be unique or rising, without any state between aggregates.
//!
//! Each aggregate index owns a block of numbers per field, wide enough for the most values that an
//! aggregate of every type could hold. So aggregate `i` needs nothing from aggregate `i - 1`.

use super::{FieldSpec, Pick};
use crate::model::{Model, TypeId};
use crate::problem::Problem;

/// Leaves room for the time bits of a version 7 uuid.
const MAX_NUMBER: u64 = 1 << 56;

#[derive(Debug, Clone)]
pub(super) struct Numbering {
    /// This field's counter within one aggregate.
    pub counter: usize,
    /// Where each aggregate type's part of the block starts.
    offsets: Vec<u64>,
    block: u64,
    /// The number at the top of a rising range, for each aggregate type.
    tops: Vec<u64>,
}

/// What the user's files hold, which new values must stay clear of.
#[derive(Debug, Clone, Default)]
pub(crate) struct Observed {
    /// The most instances of this type in one aggregate.
    pub most_instances: u64,
    pub highest_int_id: i64,
}

impl Numbering {
    pub fn plan(
        model: &Model,
        spec: &FieldSpec,
        specs: &[Vec<FieldSpec>],
        (ty, field): (TypeId, usize),
        counts: &[u64],
        observed: &Observed,
        counter: usize,
    ) -> Result<Numbering, Problem> {
        let most_items = |ty: TypeId, field: usize| match model[ty].fields[field].list {
            true => {
                specs[ty.0][field].variants().map(|options| options.count.max()).max().unwrap_or(0).max(1)
            }
            false => 1,
        };
        let mut widths = vec![0u64; counts.len()];
        for place in model.places_of(ty) {
            let holders = model.lineage(place).filter_map(|place| model[place].holder);
            let most = holders.fold(most_items(ty, field), |most, (holder, field)| {
                most.saturating_mul(most_items(model[holder].ty, field))
            });
            let width = &mut widths[model.aggregate_of(place)];
            *width = width.saturating_add(most).max(observed.most_instances);
        }
        // No aggregate that fits in memory holds more values than this.
        widths.iter_mut().for_each(|width| *width = (*width).min(1 << 26));
        let block: u64 = widths.iter().sum();
        let holding = counts.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let needed = holding.map(|(count, _)| count.saturating_mul(block)).max().unwrap_or(0);
        let unique = spec.base.pick.is_unique();
        let rising = matches!(spec.base.pick, Pick::Ordered { .. });
        let capacity =
            spec.base.domain.as_ref().and_then(|domain| domain.capacity(rising)).filter(|_| unique);
        let capacity = capacity.unwrap_or(MAX_NUMBER).min(MAX_NUMBER);
        if needed > capacity {
            let name = &model[ty].fields[field].name;
            return Err(Problem::new(
                spec.span.clone(),
                format!(
                    "`{name}` may need {needed} unique values when every list is at its longest, and has room for \
                     {capacity}; widen its `range` or `length`, or lower the counts"
                ),
            ));
        }
        Ok(Numbering {
            counter,
            offsets: (0..widths.len()).map(|aggregate| widths[..aggregate].iter().sum()).collect(),
            block,
            tops: counts
                .iter()
                .map(|count| if unique { needed } else { count.saturating_mul(block) })
                .collect(),
        })
    }

    pub fn number(&self, aggregate: usize, index: u64, nth: u64) -> u64 {
        index.wrapping_mul(self.block).wrapping_add(self.offsets[aggregate] + nth)
    }

    pub fn top(&self, aggregate: usize) -> u64 {
        self.tops[aggregate]
    }
}

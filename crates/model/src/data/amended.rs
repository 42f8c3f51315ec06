//! A dataset after writes: what differs from the original is held, and the rest still streams.

use std::collections::BTreeMap;

use super::{Batch, Dataset};
use crate::value::Value;

#[derive(Default)]
pub(super) struct Amended {
    /// By aggregate type and id; `None` once deleted.
    changed: BTreeMap<(usize, Value), Option<Value>>,
    added: BTreeMap<(usize, Value), Value>,
    count: u64,
    /// The serials that new objects have used up.
    pub serials: u64,
}

impl Amended {
    pub fn revise(&self, mut batch: Batch) -> Batch {
        if !self.changed.is_empty() {
            let current = |value: Value| {
                self.changed.get(&(batch.aggregate, value.id().clone())).cloned().unwrap_or(Some(value))
            };
            batch.values = batch.values.into_iter().filter_map(current).collect();
        }
        batch
    }

    pub fn added(&self, aggregate: usize, first: u64) -> Option<Batch> {
        let values: Vec<_> = self
            .added
            .iter()
            .filter(|((of, _), _)| *of == aggregate)
            .map(|(_, value)| value.clone())
            .collect();
        (!values.is_empty()).then_some(Batch { aggregate, first, values })
    }
}

impl Dataset {
    /// Records that an aggregate now has this value, or is gone.
    pub fn amend(&mut self, aggregate: usize, id: Value, existed: bool, after: Option<Value>) {
        self.referents.take();
        let (amended, key) = (&mut self.amended, (aggregate, id));
        amended.count += 1;
        if amended.added.remove(&key).is_none() && existed {
            amended.changed.insert(key, after);
        } else if let Some(after) = after {
            amended.added.insert(key, after);
        }
    }

    /// Keeps later new objects apart from those made with serials below this one.
    pub fn retire_serials(&mut self, used: u64) {
        self.amended.serials += used;
    }

    pub fn amendments(&self) -> u64 {
        self.amended.count
    }
}

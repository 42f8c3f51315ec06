//! The indexes that serve the searches for what is due: the tuner's own, for those two conditions.

use itertools::Itertools;
use persistbench_model::{Model, Query, Scheduler};

use super::due::Duty;
use crate::compile::{Branch, Prefilter, Spelling};
use crate::mapping::Mapping;
use crate::tuning::{Adviser, Features};

#[derive(Default)]
pub(super) struct Indexes {
    pub ddl: Vec<String>,
    /// Without the prefilters: one statement holds both searches, and each has its own.
    pub spelling: Spelling,
    events: Vec<Prefilter>,
    reminders: Vec<Prefilter>,
}

impl Indexes {
    pub fn new(model: &Model, mapping: &Mapping, scheduler: &Scheduler) -> Indexes {
        let adviser = Adviser { model, mapping, features: &Features::default(), operations: &[] };
        let mut indexes = Indexes::default();
        for duty in Duty::all(scheduler) {
            let condition = duty.condition(scheduler);
            let bound = condition.conjuncts().len() - 1;
            let idea = adviser
                .for_range(&Query { columns: vec![], ..Query::whole(scheduler.entity, Some(condition)) });
            // An index that serves only the entity's `pending` would slow every claim, and find no reminder.
            let useful = idea.structures.into_iter().filter(|(_, serves)| {
                matches!(duty, Duty::Event(_)) || serves.is_empty() || serves.contains(&bound)
            });
            indexes.ddl.extend(useful.flat_map(|(structure, _)| structure.create));
            indexes.spelling.stored |= idea.spelling.stored;
            match duty {
                Duty::Event(_) => indexes.events = idea.spelling.prefilters,
                Duty::Reminder(_) => indexes.reminders = idea.spelling.prefilters,
            }
        }
        indexes.ddl = indexes.ddl.into_iter().unique().collect();
        indexes
    }

    /// Adds the tests on a document's summary that lead the planner to its index.
    pub fn narrow(&self, duty: Duty, branch: &mut Branch) {
        let table = branch.table_of(branch.row_of(branch.top));
        let prefilters = if let Duty::Event(_) = duty { &self.events } else { &self.reminders };
        for prefilter in prefilters.iter().filter(|prefilter| prefilter.table == table) {
            let test = branch.test(&prefilter.test);
            branch.restrict_stored(test);
        }
    }
}

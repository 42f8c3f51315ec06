//! The aggregates that experiments play with, and the ways to change when they are due.
//!
//! An aggregate is rescheduled by shifting every timestamp in it. That needs no knowledge of the model,
//! and keeps reminders at their distance from what they remind of.

use std::cell::Cell;

use itertools::Itertools;
use persistbench_model::eval::{Novelty, apply, new_aggregate};
use persistbench_model::time::{HOUR, instant_from_micros};
use persistbench_model::{
    Arguments, Batch, Change, Dataset, Item, Scheduler, Trigger, TypeId, Update, Value, Via, Write,
};
use persistbench_postgres::scheduler::{Firing, Micros};
use persistbench_store::{AggregateKey, Result, StoreError};

use crate::rules::{Agenda, Rules, refusal};

/// In the quiet state nothing is due for this long.
pub(crate) const QUIET_FOR: Micros = HOUR;
/// Data with fewer pending aggregates than this is topped up with generated ones.
const FEWEST: usize = 24;
const TRIES_FOR_A_PENDING_ONE: usize = 5000;

/// An aggregate's value, with what that is owed.
#[derive(Debug, Clone)]
pub(crate) struct Piece {
    pub key: AggregateKey,
    pub value: Value,
    pub agendas: Vec<Agenda>,
}

impl Piece {
    pub fn firings(&self) -> impl Iterator<Item = Firing> {
        self.agendas.iter().flat_map(Agenda::firings)
    }

    pub fn events(&self) -> impl Iterator<Item = Micros> {
        self.agendas.iter().filter_map(|agenda| agenda.event)
    }

    pub fn first(&self) -> Option<Firing> {
        self.firings().min_by_key(|firing| firing.due)
    }

    pub fn is_due_by(&self, time: Micros) -> bool {
        self.first().is_some_and(|first| first.due <= time)
    }
}

pub struct Stock<'a> {
    pub(crate) dataset: &'a Dataset,
    pub(crate) rules: Rules<'a>,
    /// The scenario's `now`.
    pub(crate) start: Micros,
    /// Every aggregate that is owed something, in the quiet state.
    pub(crate) pieces: Vec<Piece>,
    /// Those of them that differ from the data as loaded.
    pub(crate) quieted: Vec<usize>,
    /// Whether something that has fired can come due again.
    pub(crate) recurs: bool,
    serial: Cell<u64>,
    barren: Cell<bool>,
}

fn refused<T>(why: &str) -> Result<T> {
    Err(StoreError::Refused(format!("the [scheduler] cannot be run: {why}")))
}

fn shift(value: &mut Value, by: Micros) {
    if let Value::Timestamp(instant) = value {
        // One that would leave the calendar, such as a "never" in the year 9999, stays.
        *instant = instant_from_micros(instant.timestamp_micros() + by).unwrap_or(*instant);
    }
    value.parts_mut().iter_mut().for_each(|part| shift(part, by));
}

impl<'a> Stock<'a> {
    /// Refuses a scheduler that could never finish, or that the producer could not drive.
    pub fn survey(dataset: &'a Dataset, scheduler: &'a Scheduler) -> Result<Stock<'a>> {
        let mut stock = Stock {
            dataset,
            rules: Rules::new(dataset.model(), scheduler),
            start: dataset.scenario.now.timestamp_micros(),
            pieces: Vec::new(),
            quieted: Vec::new(),
            recurs: false,
            serial: Cell::new(0),
            barren: Cell::new(false),
        };
        stock.reminder_type()?;
        let (rules, start) = (&stock.rules, stock.start);
        let owed = |Batch { aggregate, values, .. }| -> Result<Vec<_>> {
            let pieces = values.into_iter().map(|value| piece(rules, aggregate, value, start));
            pieces.filter_ok(|piece| piece.first().is_some()).collect()
        };
        let mut pieces = Vec::new();
        dataset.scan_all(owed, |batch| batch.map(|batch| pieces.extend(batch)))?;
        let loaded = pieces.len();
        while pieces.len() < FEWEST
            && let Some(fresh) = stock.fresh()?
        {
            pieces.push(fresh);
        }
        if pieces.iter().all(|piece| piece.events().next().is_none()) {
            return refused(
                "nothing in the data is `pending` with a `due` time; give such instances a share",
            );
        }

        let quiet_until = start + QUIET_FOR;
        let earliest =
            pieces.iter().filter_map(Piece::first).map(|first| first.due).min().unwrap_or(quiet_until);
        for (index, piece) in pieces.iter_mut().enumerate() {
            let too_soon = piece.is_due_by(quiet_until - 1);
            if too_soon {
                *piece = stock.shifted(piece, quiet_until - earliest)?;
            }
            if piece.is_due_by(quiet_until - 1) {
                return refused(
                    "`due` does not move with the timestamps of its aggregate; make it a timestamp field",
                );
            }
            stock.quieted.extend((too_soon || index >= loaded).then_some(index));
        }
        for piece in &pieces {
            let (reminded, closed) = (stock.reminded(piece)?, stock.closed(piece)?);
            let [reminders, events] = [(&reminded, true), (&closed, false)].map(|(after, reminders)| {
                after.firings().filter(|left| left.reminder.is_some() == reminders).collect_vec()
            });
            if piece.firings().any(|before| reminders.contains(&before) || events.contains(&before)) {
                return refused(
                    "`set` leaves an item `pending` at the same `due` time, so it would fire for ever",
                );
            }
            stock.recurs |= !(reminders.is_empty() && events.is_empty());
        }
        stock.pieces = pieces;
        Ok(stock)
    }

    fn reminder_type(&self) -> Result<Option<TypeId>> {
        let Rules { model, scheduler, .. } = self.rules;
        let Some(reminders) = &scheduler.reminders else { return Ok(None) };
        let field = model
            .places_of(scheduler.entity)
            .into_iter()
            .find_map(|place| reminders.list.field_from(model, place));
        match field.map(|(holder, field)| model[model[holder].ty].fields[field].item) {
            Some(Item::Object(ty)) => Ok(Some(ty)),
            _ => refused("its reminders are a list of scalars; make each a value with a time and a mark"),
        }
    }

    /// How many events, and how many reminders, the quiet state has pending.
    pub(crate) fn pending(&self) -> (u64, u64) {
        let count = |reminders| {
            self.pieces
                .iter()
                .flat_map(Piece::firings)
                .filter(|firing| firing.reminder.is_some() == reminders)
                .count()
        };
        (count(false) as u64, count(true) as u64)
    }

    fn arguments(&self) -> Arguments {
        Arguments { values: vec![], now: self.dataset.scenario.now }
    }

    /// A new aggregate that is owed something, unless the generator hardly ever makes one.
    pub(crate) fn fresh(&self) -> Result<Option<Piece>> {
        let model = self.rules.model;
        let holders =
            model.places_of(self.rules.scheduler.entity).into_iter().map(|place| model.aggregate_of(place));
        let holders = holders.unique().collect_vec();
        for _ in (0..TRIES_FOR_A_PENDING_ONE).filter(|_| !self.barren.get()) {
            let mut novelty = Novelty { dataset: self.dataset, serial: self.serial.get() };
            let aggregate = holders[novelty.serial as usize % holders.len()];
            let value = new_aggregate(&mut novelty, aggregate, &[], &self.arguments()).map_err(refusal)?;
            self.serial.set(novelty.serial);
            let piece = piece(&self.rules, aggregate, value, self.start)?;
            if piece.first().is_some() {
                return Ok(Some(piece));
            }
        }
        self.barren.set(true);
        Ok(None)
    }

    pub(crate) fn shifted(&self, before: &Piece, by: Micros) -> Result<Piece> {
        let mut value = before.value.clone();
        shift(&mut value, by);
        piece(&self.rules, before.key.aggregate, value, self.start)
    }

    /// With its first event or reminder due at `time`, and the others later.
    pub(crate) fn first_due_at(&self, piece: &Piece, time: Micros) -> Result<Piece> {
        self.shifted(piece, piece.first().map_or(0, |first| time - first.due))
    }

    /// With no reminder left, and all its events due by `time`.
    pub(crate) fn overdue_at(&self, piece: &Piece, time: Micros) -> Result<Piece> {
        let piece = self.reminded(piece)?;
        self.shifted(&piece, piece.events().max().map_or(0, |last| time - last))
    }

    /// With every reminder marked as sent.
    pub(crate) fn reminded(&self, piece: &Piece) -> Result<Piece> {
        match self.reminder_type()?.zip(self.rules.scheduler.reminders.as_ref()) {
            Some((ty, reminders)) => self.settled(piece, ty, &reminders.trigger),
            None => Ok(piece.clone()),
        }
    }

    /// With every watched entity settled.
    pub(crate) fn closed(&self, piece: &Piece) -> Result<Piece> {
        self.settled(piece, self.rules.scheduler.entity, &self.rules.scheduler.trigger)
    }

    fn settled(&self, before: &Piece, entity: TypeId, trigger: &Trigger) -> Result<Piece> {
        let change = Change::Update(Box::new(Update { set: trigger.set.clone(), ..Update::default() }));
        let write = Write { entity, filter: Some(trigger.pending.clone()), change, via: Via::Server };
        let (mut novelty, aggregate) = (Novelty { dataset: self.dataset, serial: 0 }, before.key.aggregate);
        let applied =
            apply(&mut novelty, &write, &self.arguments(), aggregate, &before.value).map_err(refusal)?;
        match applied.and_then(|applied| applied.after) {
            Some(after) => piece(&self.rules, aggregate, after, self.start),
            None => Ok(before.clone()),
        }
    }
}

fn piece(rules: &Rules, aggregate: usize, value: Value, now: Micros) -> Result<Piece> {
    let agendas = rules.agendas(rules.model.aggregates[aggregate], &value, now)?;
    Ok(Piece { key: AggregateKey { aggregate, id: value.id().clone() }, value, agendas })
}

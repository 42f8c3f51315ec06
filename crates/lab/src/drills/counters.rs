//! Fields that can count changes. Each change moves one a step on from what the client loaded, so the
//! value that is stored in the end says how many changes survived.

use std::collections::BTreeMap;

use chrono::{Days, TimeDelta};
use persistbench_model::{Item, Model, ScalarType, TypeId, Value};
use persistbench_record::drills::{Drill, Gap, Settings};
use persistbench_store::Stored;

use super::fields::field_name;

/// What reads most like a counter comes first.
const COUNTING_TYPES: [ScalarType; 7] = {
    use ScalarType::*;
    [Int, Decimal, Float, Timestamp, Date, Text, Uuid]
};

/// Of one list, to look at.
const MOST_ITEMS: usize = 16;

/// What the clients of one race change.
pub(super) struct Counters {
    pub home: Stored,
    /// As `Type.field`.
    pub subject: String,
    /// By client.
    pub locations: Vec<Vec<usize>>,
    /// Whether each client has a child of its own, and not all the same field.
    pub apart: bool,
}

/// A scalar of one aggregate.
struct Candidate {
    field: (TypeId, usize),
    scalar: ScalarType,
    location: Vec<usize>,
    /// How much of `location` leads to the outermost list that it is in.
    list: Option<usize>,
}

/// `None` at the end of the type's values.
pub(super) fn next(value: &Value) -> Option<Value> {
    let next = match value {
        Value::Int(number) => Value::Int(number.checked_add(1)?),
        Value::Decimal(number) => Value::decimal(&**number + 1),
        Value::Float(number) => Value::Float(number + 1.0),
        Value::Timestamp(instant) => Value::Timestamp(instant.checked_add_signed(TimeDelta::seconds(1))?),
        Value::Date(date) => Value::Date(date.checked_add_days(Days::new(1))?),
        Value::Text(text) => Value::text(format!("{text}+")),
        Value::Uuid(id) => {
            Value::parse(&format!("{:032x}", id.as_u128().checked_add(1)?), ScalarType::Uuid).ok()?
        }
        _ => return None,
    };
    (next != *value).then_some(next)
}

/// The value itself, and then each that follows.
pub(super) fn steps_from(value: &Value) -> impl Iterator<Item = Value> {
    std::iter::successors(Some(value.clone()), next)
}

impl Counters {
    /// One field for all the clients, then a child for each.
    pub fn choose(
        model: &Model,
        aggregates: &[Stored],
        settings: Settings,
        gaps: &mut Vec<Gap>,
    ) -> Vec<Counters> {
        let shared = Counters::best(model, aggregates, settings, false);
        let apart = Counters::best(model, aggregates, settings, true);
        let lack = match (&shared, &apart) {
            (None, _) => {
                Some("No aggregate has a number, time, text or uuid, other than an id, to count changes in.")
            }
            (_, None) => Some(
                "No aggregate has a list of two or more objects with a number, time, text or uuid, \
                 so clients could not change different children.",
            ),
            _ => None,
        };
        gaps.extend(lack.map(|reason| Gap::new(Drill::LostUpdate, reason)));
        shared.into_iter().chain(apart).collect()
    }

    /// With work for the most clients; then outside lists, of the best type, and nearest to the root.
    fn best(model: &Model, aggregates: &[Stored], settings: Settings, apart: bool) -> Option<Counters> {
        let most_steps = settings.races * settings.clients + settings.timed_changes;
        let mut best = None;
        for home in aggregates {
            let mut found = Vec::new();
            candidates(model, model.aggregates[home.aggregate], &home.value, (vec![], None), &mut found);
            let has_room = |one: &&Candidate| {
                let last = steps_from(home.value.at(&one.location)).nth(most_steps);
                last.is_some_and(|last| Value::parse(&last.to_string(), one.scalar).is_ok())
            };
            let teams = match apart {
                true => siblings(&found, settings.clients),
                false => found.iter().map(|one| vec![one; settings.clients]).collect(),
            };
            for team in teams.iter().filter(|team| team.len() > 1) {
                let Candidate { field, scalar, location, list } = team[0];
                let kind = COUNTING_TYPES.iter().position(|counting| counting == scalar);
                let rank = (settings.clients - team.len(), list.is_some(), kind, location.len());
                if best.as_ref().is_none_or(|(other, _)| rank < *other) && team.iter().all(has_room) {
                    let locations = team.iter().map(|one| one.location.clone()).collect();
                    let subject = field_name(model, *field);
                    best = Some((rank, Counters { home: home.clone(), subject, locations, apart }));
                }
            }
        }
        best.map(|(_, counters)| counters)
    }
}

/// The same field in up to `most` items of one list, for each list and field.
fn siblings(found: &[Candidate], most: usize) -> Vec<Vec<&Candidate>> {
    let mut teams: BTreeMap<_, Vec<&Candidate>> = BTreeMap::new();
    for one in found {
        let Some(list) = one.list else { continue };
        let team = teams.entry((&one.location[..list], one.field)).or_default();
        if team.len() < most && team.iter().all(|other| other.location[list] != one.location[list]) {
            team.push(one);
        }
    }
    teams.into_values().collect()
}

fn candidates(
    model: &Model,
    ty: TypeId,
    object: &Value,
    (here, list): (Vec<usize>, Option<usize>),
    found: &mut Vec<Candidate>,
) {
    let fields = model[ty].fields.iter().zip(object.parts()).enumerate().skip(usize::from(model[ty].entity));
    for (index, (field, value)) in fields.filter(|(_, (field, value))| {
        !value.is_null() && field.refers_to.is_none() && !model.is_map(field.item)
    }) {
        let location = [&here[..], &[index]].concat();
        match field.item {
            Item::Scalar(scalar) if !field.list && COUNTING_TYPES.contains(&scalar) => {
                found.push(Candidate { field: (ty, index), scalar, location, list })
            }
            Item::Scalar(_) => {}
            Item::Object(inner) if field.list => {
                let items = value.parts();
                // A repository knows a value by its contents, so a change must not turn it into its neighbour.
                let stays_itself = |item: &Value| {
                    let differences = |other: &Value| {
                        item.parts().iter().zip(other.parts()).filter(|(a, b)| a != b).count()
                    };
                    model[inner].entity || items.iter().filter(|other| differences(other) < 2).count() == 1
                };
                for (nth, item) in
                    items.iter().enumerate().take(MOST_ITEMS).filter(|(_, item)| stays_itself(item))
                {
                    let place = ([&location[..], &[nth]].concat(), list.or(Some(location.len())));
                    candidates(model, inner, item, place, found);
                }
            }
            Item::Object(inner) => candidates(model, inner, value, (location, list), found),
        }
    }
}

//! Decides which objects become types, which are maps, and which stay whole.
//!
//! What is left keeps within the model's limits and PostgreSQL's in every layout.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::mem::discriminant;

use itertools::Itertools;
use persistbench_model::ScalarType;
use persistbench_model::json::ID_KEYS;

use crate::names;
use crate::privacy::{self, DataKeys};
use crate::profile::{Class, Node, Object, Whole};

/// A row must fit in a page of 8,160 bytes, with its header and keys.
const MAX_ROW_BYTES: usize = 6000;
/// Each list and each nested object can be a table.
const MAX_TABLES: usize = 120;

pub fn settle(root: &mut Object) {
    let (data_keys, strays) = (DataKeys::of_records(root), has_many_strays(root));
    root.loosen(|_, key, node| {
        data_keys.include(key, node) || !names::is_usable(key) || strays && node.records.count == 1
    });
    settle_fields(root, root.count, &mut vec![]);
    root.shed(root.cost(tables).saturating_sub(MAX_TABLES), tables);
    if !fit_in_a_row(root) {
        let commonest = (root.fields.iter().enumerate())
            .sorted_by_key(|(_, (key, node))| (!ID_KEYS.contains(&&***key), Reverse(node.present())));
        let mut bytes = 0;
        let kept = commonest.take_while(|(_, (_, node))| {
            bytes += row_bytes(node);
            bytes <= MAX_ROW_BYTES
        });
        let kept: HashSet<usize> = kept.map(|(index, _)| index).collect();
        root.loosen(|index, _, _| !kept.contains(&index));
    }
}

/// An object that holds the one at hand.
struct Holder {
    keys: HashSet<Box<str>>,
    /// The key that leads on from it.
    through: Box<str>,
}

fn settle_fields(object: &mut Object, records: u64, holders: &mut Vec<Holder>) {
    let mut keys: HashSet<_> = object.fields.keys().cloned().collect();
    for (key, node) in &mut object.fields {
        holders.push(Holder { keys, through: key.clone() });
        settle_node(node, records, holders);
        keys = holders.pop().map(|holder| holder.keys).unwrap_or_default();
    }
}

fn settle_node(node: &mut Node, records: u64, holders: &mut Vec<Holder>) {
    if let Class::Whole(why) = node.class()
        && why != Whole::Empty
    {
        return node.keep_whole(why);
    }
    if let Some(list) = &mut node.list {
        settle_node(&mut list.items, records, holders);
    }
    let Some(object) = node.object.as_deref_mut().filter(|object| !object.fields.is_empty()) else { return };
    let data_keys = DataKeys::of_nested(object);
    if holders.iter().any(|holder| repeats(holder, object)) {
        node.keep_whole(Whole::Recursive);
    } else if !object.fields.keys().all(|key| names::is_usable(key)) {
        node.keep_whole(Whole::OddKeys);
    } else if is_map(object) || object.fields.iter().any(|(key, node)| data_keys.include(key, node)) {
        object.loosen_all();
    } else if privacy::is_exceptional(object, records) {
        node.keep_whole(Whole::Rare);
    } else {
        settle_fields(object, records, holders);
        if !fit_in_a_row(object) {
            node.keep_whole(Whole::Large);
        }
    }
}

/// Whether an object is of its holder's kind, as a reply is of a comment's.
fn repeats(holder: &Holder, object: &Object) -> bool {
    let shared = object.fields.keys().filter(|key| holder.keys.contains(*key)).count();
    let leads_on = |node: &Node| node.scalars.count == 0;
    object.fields.get(&holder.through).is_some_and(leads_on)
        && 2 * shared >= holder.keys.len() + object.fields.len() - shared
}

/// A map has values of one kind under keys that come and go. A type has keys that most of its objects share.
fn is_map(object: &Object) -> bool {
    let (keys, nodes) = (object.fields.len(), || object.fields.values());
    let filled = (object.count - object.widths.zeros()) as f64;
    let fill = object.widths.sum as f64 / filled / keys as f64;
    let kinds = nodes().map(|node| match node.class() {
        Class::Scalar(_) if node.scalars.are_strings() => Class::Scalar(ScalarType::Text),
        Class::Scalar(ty) if ty.is_number() => Class::Scalar(ScalarType::Int),
        Class::Map(..) | Class::Whole(_) if node.object.is_some() => Class::Object(object),
        other => other,
    });
    let kind = |class| (discriminant(&class), if let Class::Scalar(ty) = class { Some(ty) } else { None });
    let alike = kinds.filter(|class| !matches!(class, Class::Nothing)).map(kind).all_equal();
    let has_core = nodes().any(|node| (node.present() + node.nulls) as f64 >= 0.9 * filled);
    let seen_once = nodes().filter(|node| node.present() + node.nulls == 1).count();
    let comes_and_goes = keys >= 20 && fill < 0.25
        || keys >= 6 && fill < 0.5 && !has_core
        || keys >= 3 && fill < 0.35 && nodes().all(|node| node.scalars.count > 0)
        || keys >= 2 && 2 * seen_once > keys && filled >= 2.0 && fill <= 0.5
        || keys >= 12 && seen_once == keys;
    alike && comes_and_goes || has_many_strays(object)
}

/// Whether most of many keys are each in one record only, though the object is in several.
fn has_many_strays(object: &Object) -> bool {
    let strays = object.fields.values().filter(|node| node.records.count == 1).count();
    let fill = object.widths.mean() / object.fields.len() as f64;
    strays >= 25 && 2 * strays > object.fields.len() && fill < 0.25
}

/// Keeps nested objects whole to make room, and says whether that was enough.
fn fit_in_a_row(object: &mut Object) -> bool {
    object.shed(object.cost(row_bytes).saturating_sub(MAX_ROW_BYTES), row_bytes);
    object.cost(row_bytes) <= MAX_ROW_BYTES
}

/// The most that a field takes of its holder's row, once long values have been moved out of it.
fn row_bytes(node: &Node) -> usize {
    use ScalarType::*;
    match node.class() {
        Class::List(_) => 0,
        Class::Object(object) => 8 + object.cost(row_bytes),
        Class::Scalar(Bool | Int | Float | Date | Timestamp) => 8,
        _ => 24,
    }
}

fn tables(node: &Node) -> usize {
    let own = matches!(node.class(), Class::List(_) | Class::Object(_) | Class::Map(..));
    usize::from(own) + node.objects().map_or(0, |object| object.cost(tables))
}

//! `[unique.NAME]` and `[scheduler]`.

use super::expressions::{Reader, placed_entity};
use super::keys;
use super::node::{Node, Parsed, Table};
use super::queries::sortable;
use crate::expr::{Site, Type};
use crate::model::Model;
use crate::workload::{Reminders, Scheduler, Trigger, UniqueRule};

pub(super) fn unique(model: &Model, node: &Node) -> Parsed<UniqueRule> {
    let table = node.table()?.only(keys::UNIQUE)?;
    let entity = placed_entity(model, table.require("entity", "\"User\"")?)?;
    let mut reader = Reader::new(model, Site::of(model, entity), None);
    let listed = table.require("fields", "[\"email\"]")?;
    let fields = listed
        .one_or_many()
        .iter()
        .map(|field| sortable(reader.value(field)?, field))
        .collect::<Parsed<Vec<_>>>()?;
    if fields.is_empty() {
        return Err(listed.expected("at least one field"));
    }
    let filter = table.read("where", |node| reader.condition(node))?;
    Ok(UniqueRule { name: node.name()?.into(), entity, fields, filter, span: listed.span.clone() })
}

pub(super) fn scheduler(model: &Model, node: &Node) -> Parsed<Scheduler> {
    let table = node.table()?.only(keys::SCHEDULER)?;
    let entity = placed_entity(model, table.require("entity", "\"Job\"")?)?;
    let mut reader = Reader::new(model, Site::of(model, entity), None);
    let reminders = table.read("reminders", |node| {
        let table = node.table()?.only(keys::REMINDERS)?;
        let (list, items) = reader.own_list(table.require("list", "\"reminders\"")?)?;
        let trigger = trigger(&mut reader.at(items), &table)?;
        Ok(Reminders { list, trigger, stale_after: table.read("stale_after", Node::duration)? })
    })?;
    Ok(Scheduler { entity, trigger: trigger(&mut reader, &table)?, reminders })
}

fn trigger(reader: &mut Reader, table: &Table) -> Parsed<Trigger> {
    let pending = reader.condition(table.require("pending", "\"done_at is null\"")?)?;
    let due_node = table.require("due", "\"run_at\"")?;
    let due = reader.value(due_node)?;
    if due.ty != Type::TIMESTAMP {
        return Err(due_node.expected("the path of a timestamp"));
    }
    Ok(Trigger { pending, due, set: reader.assignments(table.require("set", "{ done_at = \"now()\" }")?)? })
}

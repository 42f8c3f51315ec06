//! An aggregate to the rows that a mapping keeps it in.

use persistbench_model::{Item, Model, Type, Value};

use super::Cell;
use super::encode::Members;
use crate::mapping::{Link, Mapping, Slot, TableId};
use crate::sql::SqlType;

#[derive(Clone, Copy)]
pub(crate) struct Shredder<'a> {
    pub model: &'a Model,
    pub mapping: &'a Mapping,
}

impl<'a> Shredder<'a> {
    /// Owners come before what they own.
    pub fn aggregate(
        self,
        aggregate: usize,
        value: &'a Value,
        version: i32,
        emit: &mut impl FnMut(TableId, &[Cell<'a>]),
    ) {
        let id = self.mapping.roots[aggregate];
        let table = &self.mapping[id];
        let mut cells = vec![Cell::NULL; table.columns.len()];
        cells[table.key[0]] = Cell::Scalar(value.id());
        if let Some(root) = table.root {
            cells[root.version] = Cell::Int4(version);
        }
        self.row(id, cells, Item::Object(self.model.aggregates[aggregate]), value, emit);
    }

    /// One item of a list, or a single object, that belongs to the row with `owner_key`.
    pub fn child(
        self,
        link: &'a Link,
        owner_key: &[Cell<'a>],
        position: usize,
        (item, value): (Item, &'a Value),
        emit: &mut impl FnMut(TableId, &[Cell<'a>]),
    ) {
        let table = &self.mapping[link.table];
        let mut cells = vec![Cell::NULL; table.columns.len()];
        for (column, cell) in self.mapping.owner_of(link).columns.iter().zip(owner_key) {
            cells[*column] = *cell;
        }
        if let Some(column) = table.position {
            cells[column] = Cell::Int4(position as i32);
        }
        if let Some(column) = table.place {
            cells[column] = Cell::Text(&link.place);
        }
        self.row(link.table, cells, item, value, emit);
    }

    fn row(
        self,
        id: TableId,
        mut cells: Vec<Cell<'a>>,
        item: Item,
        value: &'a Value,
        emit: &mut impl FnMut(TableId, &[Cell<'a>]),
    ) {
        let table = &self.mapping[id];
        let mut children = Vec::new();
        self.fill(&table.content, item, value, &mut cells, &mut children);
        emit(id, &cells);
        if children.is_empty() {
            return;
        }
        let key: Vec<_> = table.key.iter().map(|column| cells[*column]).collect();
        for (link, item, value) in children {
            let items = if link.list { value.parts() } else { std::slice::from_ref(value) };
            // A null in a list is a gap in its positions.
            for (position, value) in items.iter().enumerate().filter(|(_, value)| !value.is_null()) {
                self.child(link, &key, position, (item, value), emit);
            }
        }
    }

    fn fill(
        self,
        slot: &'a Slot,
        item: Item,
        value: &'a Value,
        cells: &mut [Cell<'a>],
        children: &mut Vec<(&'a Link, Item, &'a Value)>,
    ) {
        match slot {
            _ if value.is_null() => {}
            Slot::Column(column) => cells[*column] = Cell::Scalar(value),
            Slot::Json(column) => cells[*column] = Cell::json(value, item),
            Slot::Array(column) => {
                cells[*column] = Cell::Array(value, SqlType::from(Type::of_item(item)).oid())
            }
            Slot::Member(_) => {}
            Slot::Child(link) => children.push((link, item, value)),
            Slot::Inline(shape) => {
                if let Some(column) = shape.document() {
                    cells[column] = Cell::Members(Members { object: value, shape });
                }
                // Where a required field stands for presence, its own value replaces this.
                if let Some(column) = shape.presence {
                    cells[column] = Cell::Scalar(&Value::Bool(true));
                }
                for ((slot, field), value) in
                    shape.fields.iter().zip(&self.model[shape.ty].fields).zip(value.parts())
                {
                    self.fill(slot, field.item, value, cells, children);
                }
            }
        }
    }
}

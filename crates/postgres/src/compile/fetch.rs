//! The columns that bring back a value whole, with the rows of its child tables.

use persistbench_model::{self as model, Item, Type};
use sea_query::{Expr, Query};

use super::branch::{Branch, NodeId, RowId, Spot};
use super::{Cells, Compiler};
use crate::mapping::{ColumnId, Link, Slot, TableId};
use crate::sql::{self, SqlType};
use crate::wire::{Held, Read, Source, Wire};

/// A child table whose rows are fetched beside their owners', not inside them.
pub(super) struct ChildRows<'a> {
    pub link: &'a Link,
    pub alias: String,
    /// The child that owns these rows; `None` for the branch itself.
    pub owner: Option<usize>,
    /// Which of the owner's cells are its key.
    pub owner_key: Vec<usize>,
    pub cells: Cells,
}

/// What one branch returns.
pub(super) struct Fetched<'a> {
    pub cells: Cells,
    pub reads: Vec<Read>,
    /// Owners first. A `Source::Part` in `reads` is an index into these until `renumber`.
    pub children: Vec<ChildRows<'a>>,
    nested: bool,
}

/// A row that is being read, and where its cells go.
struct Reader<'r> {
    table: TableId,
    column: &'r mut dyn FnMut(ColumnId) -> Expr,
    cells: &'r mut Cells,
    part: Option<usize>,
}

impl<'a> Fetched<'a> {
    pub fn new(nested: bool) -> Fetched<'a> {
        Fetched { cells: Cells::default(), reads: vec![], children: vec![], nested }
    }

    pub fn add(&mut self, branch: &mut Branch<'a>, expr: &model::Expr) {
        let is_whole = matches!(expr.ty, Type::Object(_) | Type::List(_));
        let read = match is_whole.then(|| branch.node_of(expr, branch.instance)).flatten() {
            Some(node) => self.whole(branch, node, expr.ty),
            None => {
                let term = branch.typed(expr, branch.instance);
                Read::Field(self.cells.add(term.expr.clone(), term.sql_type()), term.wire())
            }
        };
        self.reads.push(read);
    }

    fn whole(&mut self, branch: &mut Branch<'a>, node: NodeId, ty: Type) -> Read {
        let (row, slot): (RowId, _) = match branch.spot(node) {
            Spot::Stored { row, slot } => (row, slot),
            Spot::Json(json) => {
                return Read::Field(self.cells.add(branch.json(&json), SqlType::Jsonb), Wire::Json(ty));
            }
            Spot::Copy { .. } | Spot::Element { .. } => unreachable!("these are scalars"),
        };
        let (compiler, table) = (branch.compiler, branch.table_of(row));
        let guard = branch.guard(node);
        let mut cells = std::mem::take(&mut self.cells);
        let mut column = |column| branch.column(row, column);
        let read = self.slot(
            compiler,
            &mut Reader { table, column: &mut column, cells: &mut cells, part: None },
            slot,
            ty,
        );
        self.cells = cells;
        match guard {
            Some((guard, ty)) => Read::IfPresent(self.cells.add(guard, ty), Box::new(read)),
            None => read,
        }
    }

    fn slot(&mut self, compiler: &'a Compiler, row: &mut Reader, slot: &'a Slot, ty: Type) -> Read {
        let table = &compiler.mapping[row.table];
        let cell = |row: &mut Reader, column: ColumnId| {
            row.cells.add((row.column)(column), table.columns[column].ty)
        };
        match (slot, ty) {
            (Slot::Column(column), Type::Scalar(scalar)) => {
                Read::Field(cell(row, *column), Wire::Native(scalar))
            }
            (Slot::Array(column), Type::List(Item::Scalar(scalar))) => {
                Read::Field(cell(row, *column), Wire::Array(scalar))
            }
            (Slot::Column(column) | Slot::Json(column) | Slot::Member(column) | Slot::Array(column), _) => {
                Read::Field(cell(row, *column), Wire::Json(ty))
            }
            (Slot::Inline(shape), _) if let Some(column) = shape.document() => {
                let document = Read::Field(cell(row, column), Wire::Json(ty));
                let fields = shape.fields.iter().zip(&compiler.model[shape.ty].fields).enumerate();
                let others = fields.filter(|(_, (slot, _))| !matches!(slot, Slot::Member(_)));
                let read =
                    |(index, (slot, field))| (index, self.slot(compiler, row, slot, Type::of_field(field)));
                Read::Completed(Box::new(document), others.map(read).collect())
            }
            (Slot::Inline(shape), _) => {
                let fields = shape.fields.iter().zip(&compiler.model[shape.ty].fields);
                let object = Read::Object(
                    fields
                        .map(|(slot, field)| self.slot(compiler, row, slot, Type::of_field(field)))
                        .collect(),
                );
                match shape.presence {
                    Some(column) => Read::IfPresent(cell(row, column), Box::new(object)),
                    None => object,
                }
            }
            (Slot::Child(link), _) if self.nested => {
                let alias = compiler.table_alias(link.table);
                let mut cells = Cells::default();
                let (held, item) = self.child(compiler, link, &alias, &mut cells, None, ty.item());
                let select = Query::select()
                    .expr(sql::call("ROW", cells.0.into_iter().map(|(value, _)| value)))
                    .from_as(compiler.mapping[link.table].name.clone(), alias.clone())
                    .and_where(compiler.link_condition(
                        link,
                        &alias,
                        table.key.iter().map(|column| (row.column)(*column)),
                    ))
                    .take();
                Read::Children {
                    source: Source::Nested(row.cells.add(sql::array_of(select), SqlType::Records)),
                    held,
                    item,
                }
            }
            (Slot::Child(link), _) => {
                let (alias, part) = (compiler.table_alias(link.table), self.children.len());
                let key: Vec<_> = table.key.iter().map(|column| cell(row, *column)).collect();
                let mut cells = Cells::default();
                for column in &compiler.mapping.owner_of(link).columns {
                    cells.push(
                        compiler.column(link.table, &alias, *column),
                        compiler.mapping[link.table].columns[*column].ty,
                    );
                }
                let (owner, owner_key) = (row.part, key.clone());
                self.children.push(ChildRows {
                    link,
                    alias: alias.clone(),
                    owner,
                    owner_key,
                    cells: Cells::default(),
                });
                let (held, item) = self.child(compiler, link, &alias, &mut cells, Some(part), ty.item());
                self.children[part].cells = cells;
                Read::Children { source: Source::Part { part, key }, held, item }
            }
        }
    }

    /// The client sorts a list by position, which is cheaper than a sort on the server for every owner.
    fn child(
        &mut self,
        compiler: &'a Compiler,
        link: &'a Link,
        alias: &str,
        cells: &mut Cells,
        part: Option<usize>,
        item: Item,
    ) -> (Held, Box<Read>) {
        let table = &compiler.mapping[link.table];
        let mut column = |column| compiler.column(link.table, alias, column);
        let held = match table.position.filter(|_| link.list) {
            Some(position) => Held::List { position: cells.add(column(position), SqlType::Int4) },
            None if link.entry.is_some() => Held::Map,
            None => Held::AtMostOne,
        };
        let mut row = Reader { table: link.table, column: &mut column, cells, part };
        (held, Box::new(self.slot(compiler, &mut row, &table.content, Type::of_item(item))))
    }
}

impl Read {
    /// Makes each `Source::Part` count from `first`.
    pub(super) fn renumber(&mut self, first: usize) {
        match self {
            Read::Constant(_) | Read::Field(..) => {}
            Read::Object(reads) => reads.iter_mut().for_each(|read| read.renumber(first)),
            Read::IfPresent(_, inner) => inner.renumber(first),
            Read::Completed(_, others) => others.iter_mut().for_each(|(_, read)| read.renumber(first)),
            Read::Children { source, item, .. } => {
                if let Source::Part { part, .. } = source {
                    *part += first;
                }
                item.renumber(first);
            }
        }
    }
}

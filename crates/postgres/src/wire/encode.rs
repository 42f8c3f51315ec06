//! Values as fields of binary COPY, as parameters and as array parameters, which all share one format.

use persistbench_model::{Item, Model, ScalarType, Value, json};
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArgumentBuffer, PgTypeInfo};
use sqlx::{Encode, Postgres};

use crate::mapping::{Shape, Slot};
use crate::sql::SqlType;

const JSONB_VERSION: u8 = 1;

/// What goes into one column of one row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cell<'a> {
    Scalar(&'a Value),
    /// An object or a list, as a document.
    Json(&'a Value, ItemKey),
    /// A list of scalars, with the object id of their type.
    Array(&'a Value, u32),
    Members(Members<'a>),
    Int4(i32),
    Text(&'a str),
}

/// The type of a document's content. Within one column it never differs, so it plays no part in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ItemKey(Item);

impl Ord for ItemKey {
    fn cmp(&self, _: &ItemKey) -> std::cmp::Ordering {
        std::cmp::Ordering::Equal
    }
}

impl PartialOrd for ItemKey {
    fn partial_cmp(&self, other: &ItemKey) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// Those fields of an object that share a document. The others play no part in order.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Members<'a> {
    pub object: &'a Value,
    pub shape: &'a Shape,
}

impl<'a> Members<'a> {
    fn numbered(self) -> impl Iterator<Item = (usize, &'a Value)> {
        self.object
            .parts()
            .iter()
            .enumerate()
            .filter(|(index, _)| matches!(self.shape.fields[*index], Slot::Member(_)))
    }
}

impl Ord for Members<'_> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.numbered().cmp(other.numbered())
    }
}

impl PartialOrd for Members<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Members<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Members<'_> {}

impl<'a> Cell<'a> {
    pub const NULL: Cell<'static> = Cell::Scalar(&Value::Null);

    pub fn json(value: &'a Value, item: Item) -> Cell<'a> {
        Cell::Json(value, ItemKey(item))
    }

    fn is_null(self) -> bool {
        matches!(self, Cell::Scalar(Value::Null) | Cell::Json(Value::Null, _))
    }

    fn write(self, model: &Model, out: &mut PgArgumentBuffer) {
        fn put<'q>(value: impl Encode<'q, Postgres>, out: &mut PgArgumentBuffer) {
            let _ = value.encode_by_ref(out).expect("the model admits only values that PostgreSQL can hold");
        }
        match self {
            Cell::Int4(number) => put(number, out),
            Cell::Text(text) => put(text, out),
            Cell::Json(value, ItemKey(item)) => {
                out.push(JSONB_VERSION);
                json::write(model, item, value, out);
            }
            Cell::Members(members) => {
                let fields = &model[members.shape.ty].fields;
                out.push(JSONB_VERSION);
                let named = members
                    .numbered()
                    .map(|(index, value)| (fields[index].name.as_str(), fields[index].item, value));
                json::write_members(model, named, out);
            }
            Cell::Array(list, item) => write_array(model, item, list.parts().iter().map(Cell::Scalar), out),
            Cell::Scalar(value) => match value {
                Value::Bool(flag) => put(flag, out),
                Value::Int(number) => put(number, out),
                Value::Decimal(number) => put(&**number, out),
                Value::Float(number) => put(number, out),
                Value::Text(text) => put(text.as_str(), out),
                Value::Uuid(id) => put(id, out),
                Value::Date(date) => put(date, out),
                Value::Timestamp(instant) => put(instant, out),
                _ => Cell::json(value, Item::Scalar(ScalarType::Json)).write(model, out),
            },
        }
    }

    /// With its length in front, or -1 for null.
    fn write_field(self, model: &Model, out: &mut PgArgumentBuffer) {
        let start = out.len();
        out.extend_from_slice(&(-1i32).to_be_bytes());
        if !self.is_null() {
            self.write(model, out);
            let length = (out.len() - start - 4) as i32;
            out[start..start + 4].copy_from_slice(&length.to_be_bytes());
        }
    }
}

fn write_array<'a>(
    model: &Model,
    item: u32,
    cells: impl ExactSizeIterator<Item = Cell<'a>>,
    out: &mut PgArgumentBuffer,
) {
    // Dimensions, flags, the element type, the length and the first subscript.
    for word in [1, 0, item, cells.len() as u32, 1] {
        out.extend_from_slice(&word.to_be_bytes());
    }
    cells.for_each(|cell| cell.write_field(model, out));
}

/// A list as PostgreSQL reads an array from text.
fn array_literal(cell: Cell) -> Value {
    let Cell::Array(list, _) = cell else { return Value::Null };
    let quoted =
        |item: &Value| format!("\"{}\"", item.to_string().replace('\\', "\\\\").replace('"', "\\\""));
    Value::text(format!("{{{}}}", itertools::join(list.parts().iter().map(quoted), ",")))
}

pub(crate) fn copy_row(model: &Model, cells: &[Cell], out: &mut PgArgumentBuffer) {
    out.extend_from_slice(&(cells.len() as i16).to_be_bytes());
    cells.iter().for_each(|cell| cell.write_field(model, out));
}

/// An encoded parameter.
#[derive(Debug, Clone)]
pub(crate) struct Bound {
    oid: u32,
    bytes: Option<Vec<u8>>,
}

impl Bound {
    pub fn one(model: &Model, ty: SqlType, cell: Cell) -> Bound {
        let bytes = (!cell.is_null()).then(|| {
            let mut out = PgArgumentBuffer::default();
            cell.write(model, &mut out);
            std::mem::take(&mut *out)
        });
        Bound { oid: ty.oid(), bytes }
    }

    pub fn array<'a>(model: &Model, ty: SqlType, cells: impl ExactSizeIterator<Item = Cell<'a>>) -> Bound {
        let mut out = PgArgumentBuffer::default();
        if let SqlType::Array(_) = ty {
            let literals: Vec<_> = cells.map(array_literal).collect();
            write_array(model, SqlType::Text.oid(), literals.iter().map(Cell::Scalar), &mut out);
        } else {
            write_array(model, ty.oid(), cells, &mut out);
        }
        Bound { oid: ty.array_oid(), bytes: Some(std::mem::take(&mut *out)) }
    }
}

impl sqlx::Type<Postgres> for Bound {
    /// Never used: each value names its own type in `produces`.
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(SqlType::Text.oid()))
    }
}

impl Encode<'_, Postgres> for Bound {
    fn encode_by_ref(&self, out: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        let Some(bytes) = &self.bytes else { return Ok(IsNull::Yes) };
        out.extend_from_slice(bytes);
        Ok(IsNull::No)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(PgTypeInfo::with_oid(Oid(self.oid)))
    }
}

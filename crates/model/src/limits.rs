//! The limits on a scenario and its data, as `docs/limits.md` states them. Input past one is refused as it is read.

pub const MAX_FILE_BYTES: u64 = 4 << 20;
pub const MAX_NAME_BYTES: usize = 1000;

pub const MAX_TYPES: usize = 1000;
/// Leaves room among PostgreSQL's 1,600 columns for a table's keys.
pub const MAX_FIELDS: usize = 1500;
/// Objects inside one another, below the aggregate.
pub const MAX_DEPTH: usize = 16;
/// Of all types together. A layout may need a table, and a query a branch, for each.
pub const MAX_PLACES: usize = 1000;

pub const MAX_AGGREGATES: u64 = 1_000_000_000;
/// The mean of a generated one.
pub const MAX_AGGREGATE_BYTES: f64 = 32e6;
/// Of a data file. It is PostgreSQL's limit on a jsonb value.
pub const MAX_RECORD_BYTES: usize = 256 << 20;
/// Items of a generated list.
pub const MAX_COUNT: u64 = 100_000;
/// Items of a list in a data file.
pub const MAX_LIST_ITEMS: usize = 1_000_000;
/// Characters of generated text.
pub const MAX_LENGTH: u64 = 10_000_000;
/// A b-tree entry must fit in a third of a page, and keys are copied into child tables.
pub const MAX_ID_LENGTH: u64 = 500;
/// Of a map. It is part of a table's primary key.
pub const MAX_KEY_BYTES: usize = 500;
/// That a generated map draws from.
pub const MAX_KEYS: u64 = 100_000;
/// On either side of the point.
pub const MAX_DECIMAL_DIGITS: i64 = 1000;
pub const MAX_JSON_DEPTH: usize = 64;

/// Of an expression. It bounds the depth of the tree too, which is printed and dropped recursively.
pub const MAX_TOKENS: usize = 4000;
/// Brackets, calls and prefix operators, as the parser counts them.
pub const MAX_NESTING: usize = 40;
pub const MAX_STEP_DEPTH: usize = 64;
/// `in` and `between` repeat their subject, so nesting them multiplies the size of an expression.
pub const MAX_STEPS: usize = 20_000;

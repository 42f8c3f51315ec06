//! Setting one key of a map that is kept in a table.

use itertools::Itertools;
use sea_query::{Expr, ExprTrait, PostgresQueryBuilder, Query};

use crate::compile::{Compiler, cell_name};
use crate::mapping::Link;
use crate::sql::{self, quoted};

/// Numbers index the cells of its branch.
pub(super) struct EntryChange<'a> {
    pub link: &'a Link,
    pub owner_key: Vec<usize>,
    pub key: String,
    pub value: usize,
    /// Null takes the key out.
    pub may_be_null: bool,
    /// False where the map's object is absent.
    pub guard: Option<usize>,
}

impl EntryChange<'_> {
    /// Each with its name.
    pub fn statements(&self, compiler: &Compiler, source: &str) -> Vec<(String, String)> {
        let (id, table) = (self.link.table, &compiler.mapping[self.link.table]);
        let Some([_, value]) = self.link.entry else { return vec![] };
        let cell = |cell: usize| sql::column(source, &cell_name(cell));
        let keys = |condition: Expr| {
            let key = self.owner_key.iter().copied().map(cell).chain([sql::text(&self.key)]);
            let applies = sql::all([condition].into_iter().chain(self.guard.map(cell)));
            Query::select().exprs(key).from(source.to_string()).and_where(applies).take()
        };
        let name = |column: &usize| table.columns[*column].name.clone();
        let rows = keys(cell(self.value).is_not_null()).expr(cell(self.value)).take();
        let upsert = format!(
            "{} ON CONFLICT ({}) DO UPDATE SET {stored} = EXCLUDED.{stored}",
            sql::insert(&table.name, table.key.iter().chain([&value]).map(name), rows),
            table.key.iter().map(|column| quoted(&name(column))).join(", "),
            stored = quoted(&name(&value)),
        );
        let alias = compiler.table_alias(id);
        let delete = self.may_be_null.then(|| {
            let key = Expr::tuple(table.key.iter().map(|column| compiler.column(id, &alias, *column)));
            let mut delete = Query::delete();
            delete
                .from_table(sql::aliased(&table.name, &alias))
                .and_where(key.in_subquery(keys(cell(self.value).is_null())));
            ("delete", delete.to_string(PostgresQueryBuilder))
        });
        let named = |(verb, sql)| (compiler.alias(&format!("{verb}_{}", table.label)), sql);
        [("upsert", upsert)].into_iter().chain(delete).map(named).collect()
    }
}

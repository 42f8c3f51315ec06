//! The constraint that enforces a `[unique]` rule on a mapping, or the reason why there is none.

use itertools::Itertools;
use persistbench_model::{self as model, Anchor, ExprKind, Model, Path, PlaceId, UniqueRule};
use sea_query::{Expr, PostgresQueryBuilder};

use super::structure::{create_function, key, name_for};
use crate::compile::{Compiler, Needs, Spelling};
use crate::layout::Remedy;
use crate::mapping::{ColumnId, Home, Mapping, Slot, TableId};
use crate::sql::{self, SqlType, quoted, tidy};

pub(crate) enum Enforcement {
    /// `definition` follows the name in `CREATE UNIQUE INDEX`. `doubt` says why the server is expected to
    /// refuse it; if it does not, this is an index like any other.
    Index { name: String, definition: String, doubt: Option<&'static str> },
    /// A side table of the keys alone, which triggers keep right.
    KeyTable { create: Vec<String>, drop: Vec<String> },
    /// There is no statement to try.
    None { reason: &'static str },
}

pub(crate) struct Enforcer<'a> {
    pub model: &'a Model,
    pub mapping: &'a Mapping,
    pub rule: &'a UniqueRule,
}

impl Enforcer<'_> {
    pub fn enforcement(&self) -> Enforcement {
        let none = |reason| Enforcement::None { reason };
        let index = |(table, definition): &(TableId, String), doubt| Enforcement::Index {
            name: name_for(&self.mapping[*table].name, &self.rule.name, definition),
            definition: definition.clone(),
            doubt,
        };
        if self.read().any(|expr| expr.contains(&|kind| *kind == ExprKind::Now)) {
            return none("the rule reads the clock, and an index cannot");
        }
        let indexes = self.indexes();
        if let Some([only]) = indexes.as_deref() {
            return index(only, None);
        }
        if self.mapping.layout.remedy == Some(Remedy::SideTable) {
            return self.key_table();
        }
        let places = self.model.places_of(self.rule.entity);
        let is_in_jsonb = |place| self.mapping.homes(self.model, place).last() == Some(&Home::Json);
        match places.iter().find_map(|place| self.index_into_list(*place)) {
            Some(attempt) => index(
                &attempt,
                Some(
                    "the entity sits in a list inside a jsonb value, and a unique index has one key for each row",
                ),
            ),
            None if indexes.is_some() || places.iter().filter(|place| is_in_jsonb(**place)).count() > 1 => {
                none("the entity is kept in several places, and a unique index covers one")
            }
            None => none("the rule reads more than the entity's own row, and an index cannot"),
        }
    }

    fn read(&self) -> impl Iterator<Item = &model::Expr> {
        self.rule.fields.iter().chain(&self.rule.filter)
    }

    /// The different indexes that the entity's places would need. `None` if one of them can have none.
    fn indexes(&self) -> Option<Vec<(TableId, String)>> {
        let (linked, own): (Vec<_>, Vec<_>) = self.rule.fields.iter().partition_map(|field| {
            self.link_columns(field).map_or(itertools::Either::Right(field), itertools::Either::Left)
        });
        let mut needs = Needs::default();
        own.iter().copied().chain(&self.rule.filter).for_each(|expr| needs.expr(expr));
        let spelling = Spelling::default();
        let compiler = Compiler::for_indexes(self.model, self.mapping, &spelling);
        let id = model::Expr::id(self.model, self.rule.entity, Anchor::Up(0));
        let branches = compiler.branches(self.rule.entity, None, needs, |branch| {
            let (row, _, (keys, filter)) = branch.on_one_row(|branch| {
                // The index belongs on the row that is there once for each instance.
                branch.term(&id, branch.instance);
                let keys = own.iter().map(|field| branch.term(field, branch.instance).expr).collect_vec();
                (keys, self.rule.filter.as_ref().map(|filter| branch.condition(filter, branch.instance)))
            })?;
            let table = branch.table_of(row);
            let holder = |columns: &Vec<(TableId, ColumnId)>| {
                let here = columns.iter().filter(|(of, _)| *of == table);
                let name = |(_, column): &(_, ColumnId)| self.mapping[table].columns[*column].name.clone();
                sql::first_of(here.map(name).map(Expr::col).collect())
            };
            let keys = linked.iter().map(holder).chain(keys).map(|expr| key(&expr, "")).join(", ");
            let conditions = branch.guards(row).into_iter().chain(filter).collect_vec();
            let predicate = match conditions.is_empty() {
                true => String::new(),
                false => format!(" WHERE {}", sql::render(&sql::all(conditions))),
            };
            Some((table, format!("ON {} ({keys}){predicate}", quoted(&self.mapping[table].name))))
        });
        let indexes: Option<Vec<_>> = branches.into_iter().map(|(_, index)| index).collect();
        Some(indexes?.into_iter().unique().collect())
    }

    /// For a holder's id, the foreign keys that repeat it in the entity's own rows.
    fn link_columns(&self, field: &model::Expr) -> Option<Vec<(TableId, ColumnId)>> {
        let ExprKind::Path(path) = &field.kind else { return None };
        let places = self.model.places_of(self.rule.entity).into_iter();
        let columns: Option<Vec<_>> = places.map(|place| self.link_column(path, place)).collect();
        Some(columns?.into_iter().unique().collect())
    }

    fn link_column(&self, path: &Path, place: PlaceId) -> Option<(TableId, ColumnId)> {
        let (holder, field) = path.field_from(self.model, place)?;
        let homes = self.mapping.homes(self.model, place);
        let depth = homes.len() - 1 - self.model.lineage(place).position(|above| above == holder)?;
        let Home::Row(mut table) = homes[depth] else { return None };
        let Slot::Inline(shape) = &self.mapping[table].content else { return None };
        let Slot::Column(mut column) = shape.fields[field] else { return None };
        let holders_table = table;
        for home in &homes[depth + 1..] {
            let Home::Row(child) = *home else { continue };
            let part = self.mapping[table].key.iter().position(|key| *key == column)?;
            column = self.mapping[child].owners.iter().find(|owner| owner.table == table)?.columns[part];
            table = child;
        }
        (table != holders_table).then_some((table, column))
    }

    /// An index on every item, if this place is in a list inside a jsonb value.
    fn index_into_list(&self, place: PlaceId) -> Option<(TableId, String)> {
        let step = |name: &str| format!(".{}", serde_json::Value::from(name));
        let mut table = self.mapping.roots[self.model.aggregate_of(place)];
        let (mut slot, mut path, mut in_list) = (&self.mapping[table].content, String::from("$"), false);
        for below in self.model.lineage(place).collect_vec().into_iter().rev().skip(1) {
            let (field, (_, index)) = (self.model.holding_field(below)?, self.model[below].holder?);
            let was_inside = !matches!(slot, Slot::Inline(_));
            if let Slot::Inline(shape) = slot {
                slot = &shape.fields[index];
            }
            if was_inside || matches!(slot, Slot::Member(_)) {
                path += &step(&field.name);
            }
            match slot {
                Slot::Child(link) => (table, slot) = (link.table, &self.mapping[link.table].content),
                Slot::Json(_) | Slot::Member(_) if field.list => (path, in_list) = (path + "[*]", true),
                _ => {}
            }
        }
        let (Slot::Json(column) | Slot::Member(column), true) = (slot, in_list) else { return None };
        let own =
            self.rule.fields.iter().flat_map(model::Expr::paths).find(|path| path.anchor == Anchor::Up(0));
        path.extend(own.iter().flat_map(|own| &own.steps).map(|name| step(name)));
        let document = Expr::col(self.mapping[table].columns[*column].name.clone());
        let items = sql::call("jsonb_path_query", [document, sql::text(&path)]);
        Some((table, format!("ON {} ({})", quoted(&self.mapping[table].name), key(&items, ""))))
    }

    fn key_table(&self) -> Enforcement {
        let mut needs = Needs::default();
        self.read().for_each(|expr| needs.expr(expr));
        let spelling = Spelling { only_document: true, ..Spelling::default() };
        let compiler = Compiler::new(self.model, self.mapping, &spelling);
        let branches = compiler.branches(self.rule.entity, self.rule.filter.as_ref(), needs, |branch| {
            let keys =
                self.rule.fields.iter().map(|field| branch.typed(field, branch.instance).native().expr);
            keys.collect_vec()
        });
        let selects = branches.into_iter().map(|(branch, keys)| {
            let table = branch.table_of(branch.row_of(branch.top));
            (table, branch.select_from_document("$2").expr(sql::raw("$1")).exprs(keys).take())
        });
        let by_table = selects.into_group_map().into_iter().sorted_by_key(|(table, _)| *table).collect_vec();

        let name = |table: TableId, role: &str| {
            tidy(&quoted(&name_for(&self.mapping[table].name, &self.rule.name, role)))
        };
        let keys = name(by_table.first().map_or(TableId(0), |(table, _)| *table), "keys");
        let columns = (0..self.rule.fields.len()).map(|index| format!("key_{index}")).collect_vec();
        let types = self.rule.fields.iter().map(|field| SqlType::from(field.ty).declaration());
        let declared = columns.iter().zip(types).map(|(column, ty)| format!("{column} {ty}")).join(", ");
        let mut create = vec![
            tidy(&format!(
                "CREATE TABLE {keys} (owner text NOT NULL, {declared}, UNIQUE ({}))",
                columns.join(", ")
            )),
            format!("CREATE INDEX ON {keys} (owner)"),
        ];
        let mut drop = vec![format!("DROP TABLE {keys} CASCADE")];
        for (table, selects) in by_table {
            let (rows_of, keep) = (name(table, "rows"), name(table, "keep"));
            let documents = tidy(&quoted(&self.mapping[table].name));
            let rows = tidy(&sql::union_all(selects).to_string(PostgresQueryBuilder));
            // Aggregates of two types may have one id.
            let owner = |row: &str| format!("'{}:' || {row}.id", table.0);
            let body = format!(
                "IF TG_OP <> 'INSERT' THEN DELETE FROM {keys} WHERE owner = {}; END IF;\n\
                 IF TG_OP <> 'DELETE' THEN INSERT INTO {keys} SELECT * FROM {rows_of}({}, NEW.data); END IF;\nRETURN NULL;",
                owner("OLD"),
                owner("NEW")
            );
            let signature = format!("{rows_of}(text, jsonb)");
            create.extend([
                create_function(&signature, &format!("SETOF {keys}"), "IMMUTABLE", &format!("RETURN QUERY {rows};")),
                format!(
                    "INSERT INTO {keys} SELECT side.* FROM {documents} stored, {rows_of}({}, stored.data) side",
                    owner("stored")
                ),
                create_function(&format!("{keep}()"), "trigger", "VOLATILE", &body),
                format!(
                    "CREATE TRIGGER {keep} AFTER INSERT OR UPDATE OF data OR DELETE ON {documents} \
                     FOR EACH ROW EXECUTE FUNCTION {keep}()"
                ),
            ]);
            drop.push(format!("DROP FUNCTION {keep}() CASCADE"));
        }
        Enforcement::KeyTable { create, drop }
    }
}

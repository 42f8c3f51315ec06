//! The built-in layouts. Each is a few rules for filling in a mapping.

use persistbench_model::{Field, Item, Model};

use crate::mapping::snake_case;

/// How one field of an object that is kept in columns is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// In its holder's row: one column for a scalar, several for an object. Not for lists.
    Columns,
    Table,
    Jsonb,
}

/// What a team adds to documents once its queries hurt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    Scan,
    Promoted,
    SideTable,
}

#[derive(Debug, Clone)]
pub struct Layout {
    /// Also starts the names of its tables, so that layouts can share a schema.
    pub name: String,
    pub description: &'static str,
    /// Each aggregate is one jsonb value, and the other rules do not apply.
    pub documents: bool,
    pub storage: fn(&Model, &Field) -> Storage,
    /// One table for an entity type wherever it sits, against one for each place.
    pub shares_entity_tables: bool,
    pub private_names: bool,
    pub remedy: Option<Remedy>,
    /// Whether it gets more than keys and owner links.
    pub tuned: bool,
}

impl Layout {
    pub fn document() -> Layout {
        Layout {
            name: "document".into(),
            description: "A table per aggregate type, with its id, its version and one jsonb value.",
            documents: true,
            storage: |_, _| Storage::Jsonb,
            shares_entity_tables: false,
            private_names: false,
            remedy: None,
            tuned: false,
        }
    }

    pub fn private_fields() -> Layout {
        Layout {
            name: "private-fields".into(),
            description: "Shaped like the owner: single objects are flattened into its row, in columns named for \
                          private fields, and every list has a table per place, keyed by owner and position.",
            documents: false,
            storage: |_, field| if field.list { Storage::Table } else { Storage::Columns },
            shares_entity_tables: false,
            private_names: true,
            remedy: None,
            tuned: false,
        }
    }

    pub fn plain() -> Layout {
        Layout {
            name: "plain".into(),
            description: "Shaped like the classes: one table per entity type wherever it is used, with a foreign key \
                          for each type that can own it. Values are inline, and a list of values is a child table.",
            documents: false,
            storage: |model, field| match field.item {
                Item::Object(ty) if model[ty].entity => Storage::Table,
                _ if field.list => Storage::Table,
                _ => Storage::Columns,
            },
            shares_entity_tables: true,
            private_names: false,
            remedy: None,
            tuned: false,
        }
    }

    pub fn main() -> Vec<Layout> {
        vec![Layout::document(), Layout::private_fields(), Layout::plain()]
    }

    /// Each only in its best form.
    pub fn remedies() -> Vec<Layout> {
        let remedy = |name: &str, remedy, description| Layout {
            name: name.into(),
            description,
            remedy: Some(remedy),
            tuned: true,
            ..Layout::document()
        };
        vec![
            remedy(
                "document-scan",
                Remedy::Scan,
                "Documents, read whole and filtered in the client unless they are asked for by id.",
            ),
            remedy(
                "document-promoted",
                Remedy::Promoted,
                "Documents, with generated columns for what queries filter and sort on, and for summaries of nested data.",
            ),
            remedy(
                "document-side-table",
                Remedy::SideTable,
                "Documents, with narrow tables of the nested fields that queries test, which a trigger keeps right.",
            ),
        ]
    }

    pub fn tuned(&self) -> Layout {
        Layout { tuned: true, ..self.clone() }
    }

    /// The same rules, with tables of its own.
    pub fn renamed(&self, name: &str) -> Layout {
        Layout { name: name.into(), ..self.clone() }
    }

    /// Snake case never holds two underscores together, so no two layouts can make the same name.
    pub(crate) fn relation_prefix(&self) -> String {
        let form = if self.tuned && self.remedy.is_none() { "_tuned" } else { "" };
        format!("{}{form}__", snake_case(&self.name))
    }

    pub(crate) fn relation_name(&self, name: &str) -> String {
        self.relation_prefix() + &snake_case(name)
    }

    pub(crate) fn unprefixed(&self, relation: &str) -> String {
        relation.split_once("__").map_or(relation, |(_, name)| name).into()
    }
}

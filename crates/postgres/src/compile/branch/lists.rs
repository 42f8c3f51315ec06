//! The items of a list, whether it is a child table, an array or a part of a document.

use sea_query::{Expr, ExprTrait, JoinType, Query};

use super::{Branch, JsonBase, JsonSpot, NodeId, Spot};
use crate::compile::trace::Touch;
use crate::mapping::Slot;
use crate::sql::{self, SqlType};

impl Branch<'_> {
    /// Adds a list's items to the current level, and gives one of them and its position.
    pub fn items(&mut self, list: NodeId, with_position: bool) -> (NodeId, Option<Expr>) {
        let holder = self.nodes[list.0].parent;
        self.touched.push(Touch::Beyond);
        match self.spot(list) {
            Spot::Stored { row, slot: Slot::Child(link) } => {
                let child = self.child_row(row, link, self.levels.len() - 1, JoinType::Join);
                self.alias(child);
                let position = self.compiler.mapping[link.table].position.filter(|_| with_position);
                (self.content(child, holder, None), position.map(|column| self.column(child, column)))
            }
            Spot::Stored { row, slot: &Slot::Array(column) } => {
                let array = self.column(row, column);
                let mut select = Query::select().expr_as(sql::call("unnest", [array.clone()]), "item").take();
                if with_position {
                    select.expr_as(sql::call("generate_subscripts", [array, sql::integer(1)]), "position");
                }
                let alias =
                    self.lateral(select, &self.compiler.mapping[self.table_of(row)].columns[column].name);
                let item = Spot::Element { row, column, value: sql::column(&alias, "item") };
                (self.add_node(item, holder, None), with_position.then(|| sql::column(&alias, "position")))
            }
            Spot::Json(json) => {
                let (array, address) = (self.json(&json), self.address(&json));
                let mut select = Query::select()
                    .expr_as(sql::call("jsonb_array_elements", [array.clone()]), "item")
                    .take();
                if with_position || address.is_some() {
                    let last = sql::call("jsonb_array_length", [array]).sub(sql::integer(1));
                    select.expr_as(sql::call("generate_series", [sql::integer(0), last]), "position");
                }
                let alias = self.lateral(select, json.steps.last().map_or("items", String::as_str));
                let position = sql::column(&alias, "position");
                let base = JsonBase {
                    value: sql::column(&alias, "item"),
                    address: address
                        .map(|list| sql::binary(list, "||", sql::cast(position.clone(), SqlType::Text))),
                    nestings: json.nestings().into_iter().map(|list| [list, vec![None]].concat()).collect(),
                };
                let item = Spot::Json(JsonSpot { base: Some(Box::new(base)), steps: vec![], ..json });
                (self.add_node(item, holder, None), with_position.then_some(position))
            }
            Spot::Stored { .. } | Spot::Copy { .. } | Spot::Element { .. } => {
                unreachable!("these hold no list")
            }
        }
    }

    pub fn length(&mut self, list: NodeId) -> Expr {
        let length = match self.spot(list) {
            Spot::Json(json) => sql::call("jsonb_array_length", [self.json(&json)]),
            Spot::Stored { row, slot: &Slot::Array(column) } => {
                sql::call("cardinality", [self.column(row, column)])
            }
            _ => {
                let (mut select, _) = self.subquery(|branch| branch.items(list, false));
                let count = sql::subquery(select.expr(sql::raw("count(*)")).take());
                return self.presence(list).map_or(count.clone(), |present| sql::when(present, count, None));
            }
        };
        sql::cast(length, SqlType::Int8)
    }
}

//! Which fields an operation looks into, and which it only carries whole.

use std::collections::BTreeSet;

use crate::expr::{Expr, ExprKind, Path, Site, Type};
use crate::model::{Item, Model, TypeId};
use crate::workload::{Action, Change, Operation, Via};

/// Fields, by their type and index.
#[derive(Debug, Default)]
pub struct Reach {
    /// It tests, sorts or changes the field, or something in it.
    pub inside: BTreeSet<(TypeId, usize)>,
    /// It loads, stores or deletes the field with all that is in it.
    pub whole: BTreeSet<(TypeId, usize)>,
    /// The aggregate types that it visits.
    pub aggregates: BTreeSet<TypeId>,
}

impl Operation {
    pub fn reach(&self, model: &Model) -> Reach {
        let mut walk = Walk { model, reach: Reach::default() };
        match &self.action {
            Action::Query(query) => {
                let mut site = walk.enter(query.from);
                if let Some(list) = &query.list {
                    walk.path(&site, &list.path);
                    site = site.items(model, &list.path, list.item);
                }
                query.filter.iter().chain(query.outputs()).for_each(|expr| walk.expr(&site, expr));
                query.columns.iter().for_each(|column| walk.carry(column.expr.ty.item()));
            }
            Action::Write(write) => {
                let site = walk.enter(write.entity);
                write.filter.iter().for_each(|filter| walk.expr(&site, filter));
                if let Change::Update(update) = &write.change {
                    let lists = update
                        .remove
                        .iter()
                        .map(|remove| &remove.list)
                        .chain(update.append.iter().map(|append| &append.list));
                    update
                        .set
                        .iter()
                        .map(|set| &set.target)
                        .chain(lists)
                        .for_each(|path| walk.path(&site, path));
                }
                if write.via == Via::Aggregate || !matches!(write.change, Change::Update(_)) {
                    walk.reach.aggregates.clone().into_iter().for_each(|root| walk.carry(Item::Object(root)));
                }
            }
        }
        walk.reach
    }
}

struct Walk<'a> {
    model: &'a Model,
    reach: Reach,
}

impl Walk<'_> {
    fn enter(&mut self, entity: TypeId) -> Site {
        let (model, site) = (self.model, Site::of(self.model, entity));
        for &place in &site.places {
            let holders = model.lineage(place).filter_map(|place| model[place].holder);
            self.reach.inside.extend(holders.map(|(holder, field)| (model[holder].ty, field)));
            self.reach.aggregates.insert(model[model.root_of(place)].ty);
        }
        site
    }

    fn path(&mut self, site: &Site, path: &Path) {
        for length in 1..=path.steps.len() {
            let fields =
                site.fields(self.model, &Path { anchor: path.anchor, steps: path.steps[..length].to_vec() });
            self.reach
                .inside
                .extend(fields.into_iter().map(|(holder, field)| (self.model[holder].ty, field)));
        }
    }

    fn expr(&mut self, site: &Site, expr: &Expr) {
        match &expr.kind {
            ExprKind::Path(path) | ExprKind::Length(path) => self.path(site, path),
            ExprKind::Has(list, condition) => {
                self.path(site, list);
                if let Ok(Type::List(item)) = site.type_of(self.model, list) {
                    self.expr(&site.items(self.model, list, item), condition);
                }
            }
            ExprKind::Across(crossing) => {
                self.path(site, &crossing.reference);
                let there = self.enter(crossing.target);
                self.expr(&there, &crossing.inner);
            }
            _ => expr.children().into_iter().for_each(|child| self.expr(site, child)),
        }
    }

    fn carry(&mut self, item: Item) {
        let Item::Object(ty) = item else { return };
        for (index, field) in self.model[ty].fields.iter().enumerate() {
            if self.reach.whole.insert((ty, index)) {
                self.carry(field.item);
            }
        }
    }
}

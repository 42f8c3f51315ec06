//! Paths across a reference. A `$lookup` puts the referents beside the document, and each instance picks its own.

use mongodb::bson::{Bson, Document, bson, doc};
use persistbench_model::{Crossing, Expr, ExprKind, Model, TypeId};
use persistbench_store::Result;

use super::condition::with_subject;
use super::expression::variable;
use super::search::Search;
use super::{Compiler, Site};

#[derive(PartialEq)]
pub(super) struct Lookup {
    /// Dotted, from the aggregate and through any lists.
    reference: String,
    target: TypeId,
}

/// A condition that only a referent can meet, so that the search can start among the referents.
pub(crate) struct Detour {
    pub reference: String,
    pub target: TypeId,
    /// As the referent sees it.
    pub condition: Expr,
    /// Its number among the conditions joined by `and`.
    pub origin: usize,
}

/// No escaped name starts like this.
pub(super) fn referents(number: usize) -> String {
    format!("%r{number}")
}

impl Site {
    /// Where the far side of a crossing starts, inside an expression that is here.
    pub fn across(&self, crossing: &Crossing) -> Site {
        Site::root(crossing.target, self.level() + 1)
    }
}

fn aggregate_of(model: &Model, target: TypeId) -> usize {
    model.aggregate_index(target).expect("a reference is to an aggregate")
}

impl Compiler<'_> {
    /// `read` gives the value of the far side. It is null without a referent, but a `has` is false.
    pub(super) fn across(
        &self,
        crossing: &Crossing,
        site: &Site,
        read: impl FnOnce(&Expr, &Site) -> Result<Bson>,
    ) -> Result<Bson> {
        let (spot, far) = (site.spot(self.model(), &crossing.reference), site.across(crossing));
        let steps = (0..spot.level).map(|level| self.path(&site.list_at(level))).chain([self.path(&spot)]);
        let reference = itertools::join(steps.filter(|step| !step.is_empty()), ".");
        let (lookup, value) = (Lookup { reference, target: crossing.target }, read(&crossing.inner, &far)?);
        let mut lookups = self.lookups.borrow_mut();
        let number = lookups.iter().position(|known| *known == lookup).unwrap_or(lookups.len());
        if number == lookups.len() {
            lookups.push(lookup);
        }
        let found = format!("${}", referents(number));
        let own = match spot.level {
            0 => found.into(),
            _ => {
                bson!({ "$filter": { "input": found, "cond": { "$eq": ["$$this._id", self.stored(&spot)] } } })
            }
        };
        let otherwise =
            if matches!(crossing.inner.kind, ExprKind::Has(..)) { false.into() } else { Bson::Null };
        Ok(
            bson!({ "$ifNull": [{ "$first": { "$map": { "input": own, "as": variable(far.level()), "in": value } } }, otherwise] }),
        )
    }

    /// The stages that what has been compiled needs, from number `first` on.
    pub(super) fn lookups_from(&self, first: usize) -> Vec<Document> {
        let stage = |(number, lookup): (usize, &Lookup)| {
            doc! { "$lookup": {
                "from": self.collection(aggregate_of(self.model(), lookup.target)),
                "localField": &lookup.reference,
                "foreignField": "_id",
                "as": referents(number),
            } }
        };
        self.lookups.borrow().iter().enumerate().skip(first).map(stage).collect()
    }

    pub fn detour(&self, search: &Search) -> Option<Detour> {
        let site = &search.only()?.site;
        search.condition?.conjuncts().into_iter().enumerate().find_map(|(origin, conjunct)| {
            let far_side = |subject: &Expr| match &subject.kind {
                ExprKind::Across(crossing) => Some(crossing.inner.clone()),
                _ => None,
            };
            let whole = far_side(conjunct).map(|condition| (conjunct.clone(), condition));
            let (subject, condition) = whole.or_else(|| with_subject(conjunct, far_side))?;
            let ExprKind::Across(crossing) = subject.kind else { return None };
            let reference = self.path(&site.spot(self.model(), &crossing.reference));
            Some(Detour { reference, target: crossing.target, condition, origin })
        })
    }

    /// The collection to start from, and stages that give the documents which refer to its matches.
    pub(super) fn via_referents(&self, search: &Search, detour: &Detour) -> Result<(String, Vec<Document>)> {
        let far = self.searches(detour.target, None, Some(&detour.condition))?.remove(0);
        let stages = vec![
            doc! { "$match": self.holders(&far)? },
            doc! { "$lookup": {
                "from": self.collection(search.aggregate),
                "localField": "_id",
                "foreignField": &detour.reference,
                "pipeline": [{ "$match": self.candidates(search) }],
                "as": "%near",
            } },
            doc! { "$unwind": "$%near" },
            doc! { "$replaceWith": "$%near" },
        ];
        Ok((self.collection(far.aggregate), stages))
    }
}

//! From a reference to the aggregate that it names.

use persistbench_model::{self as model, Crossing, ExprKind, Type};
use sea_query::{Expr, JoinType};

use super::{Branch, NodeId};

impl Branch<'_> {
    /// The id that a reference holds, as the aggregate's table is keyed.
    pub fn reference(&mut self, crossing: &Crossing, here: NodeId) -> Expr {
        let ty = Type::Scalar(self.compiler.model.id_type(crossing.target));
        self.term(&model::Expr::path(crossing.reference.clone(), ty), here).native().expr
    }

    /// An outer join, since nothing keeps a referred aggregate from being deleted.
    pub fn referent(&mut self, crossing: &Crossing, here: NodeId) -> NodeId {
        let mut joined = self.levels.iter().flat_map(|level| &level.referents);
        if let Some((.., known)) =
            joined.find(|(start, path, _)| (*start, path) == (here, &crossing.reference))
        {
            return *known;
        }
        let (mapping, level) = (self.compiler.mapping, self.levels.len() - 1);
        let table = mapping.roots[self.compiler.model.aggregate_index(crossing.target).unwrap_or(0)];
        let (key, id) = (mapping[table].key[0], self.reference(crossing, here));
        let row = self.add_row(table, level, JoinType::LeftJoin, vec![(key, id)], false);
        // At once, so that it comes before anything that a subquery joins to it.
        self.alias(row);
        let node = self.content(row, None, Some((row, key)));
        self.levels[level].referents.push((here, crossing.reference.clone(), node));
        node
    }

    /// Where an expression leads that is only a path, on either side of a reference.
    pub fn node_of(&mut self, expr: &model::Expr, here: NodeId) -> Option<NodeId> {
        match &expr.kind {
            ExprKind::Path(path) => Some(self.node_at(here, path)),
            ExprKind::Across(crossing) => {
                let there = self.referent(crossing, here);
                self.node_of(&crossing.inner, there)
            }
            _ => None,
        }
    }
}

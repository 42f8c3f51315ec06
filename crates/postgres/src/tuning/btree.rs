//! Indexes on what one row holds: its columns, or the parts of its document that are not in lists.

use itertools::Itertools;
use persistbench_model::{self as model, CompareOp, ExprKind, Query, SortKey, Type, Value};
use sea_query::Expr;

use super::atoms::{Atom, Scopes, alternatives, is_fixed, words};
use super::structure::{Index, function, generated_column, key};
use super::{Adviser, Idea};
use crate::compile::{Branch, Check, Compiler, Needs, Promoted, RowId, Spelling, Spot};
use crate::layout::Remedy;
use crate::mapping::{ColumnId, TableId};
use crate::sql::{self, SqlType, quoted};

const MOST_INCLUDED: usize = 8;

/// A value that an index could be keyed by.
#[derive(Clone)]
struct Keyed {
    expr: Expr,
    /// Such as `DESC`.
    options: String,
    words: String,
    /// The number of its predicate.
    origin: usize,
    /// Whether its test is the same in every execution.
    fixed: bool,
}

/// What one alternative of a condition asks of one row.
#[derive(Default)]
struct Demand {
    equal: Vec<Keyed>,
    among: Vec<Keyed>,
    range: Vec<Keyed>,
    searched: Vec<Keyed>,
    sort: Vec<Keyed>,
    /// Whole conditions, for a partial index.
    fixed: Vec<Keyed>,
    /// That the instance is there at all.
    guards: Vec<Expr>,
    /// The columns that tie the row to its owner.
    link: Vec<ColumnId>,
    columns: Vec<ColumnId>,
}

#[derive(Clone, Copy, PartialEq)]
struct Form {
    partial: bool,
    /// After the equalities comes the sort order, and not a range.
    sorted: bool,
    /// It starts with the owner, for probing from there.
    from_owner: bool,
    covering: bool,
    trigrams: bool,
}

const PLAIN: Form = Form { partial: true, sorted: true, from_owner: false, covering: false, trigrams: false };

const FORMS: [Form; 9] = [
    PLAIN,
    Form { sorted: false, ..PLAIN },
    Form { from_owner: true, ..PLAIN },
    Form { trigrams: true, ..PLAIN },
    Form { covering: true, ..PLAIN },
    Form { covering: true, sorted: false, ..PLAIN },
    Form { covering: true, from_owner: true, ..PLAIN },
    Form { partial: false, ..PLAIN },
    Form { partial: false, sorted: false, ..PLAIN },
];

impl Adviser<'_> {
    pub(super) fn btrees(&self, query: &Query) -> Vec<Idea> {
        let mut base = Idea::default();
        base.spelling.stored = self.mapping.layout.documents;
        if self.mapping.layout.remedy == Some(Remedy::Promoted) {
            self.promote(query, &mut base);
        }
        let alternatives = alternatives(query);
        let demands =
            alternatives.iter().flat_map(|atoms| self.demands(query, atoms, &base.spelling)).collect_vec();
        let splits = alternatives.len() > 1
            && !query.columns.is_empty()
            && query.filter.as_ref().is_some_and(crate::compile::can_split);
        let mut ideas = Vec::new();
        for form in FORMS {
            let mut idea = base.clone();
            let mut traits = Vec::new();
            for (table, demand) in &demands {
                for (index, serves) in self.indexes(*table, demand, form) {
                    traits.push(traits_of(&index));
                    idea.add(index.on(&self.mapping[*table].name, &self.mapping[*table].name), serves);
                }
            }
            if traits.is_empty() {
                continue;
            }
            idea.description = (0..TRAITS.len())
                .filter(|nth| traits.iter().any(|has: &[bool; 5]| has[*nth]))
                .map(|nth| TRAITS[nth])
                .chain([if base.structures.is_empty() { "index" } else { "index on promoted columns" }])
                .join(" ");
            if form.from_owner {
                idea.description += ", led by the owner";
            } else if !form.sorted {
                idea.description += ", for the range rather than the order";
            }
            ideas.push(idea.clone());
            if splits {
                idea.spelling.split = true;
                ideas.push(Idea {
                    description: idea.description.clone() + ", with the OR split into branches",
                    ..idea
                });
            }
        }
        ideas
    }

    /// Calls `visit` on each branch with columns unqualified, as an index names them.
    pub(super) fn each_branch<T>(
        &self,
        query: &Query,
        spelling: &Spelling,
        visit: impl Fn(&mut Branch) -> T,
    ) -> Vec<T> {
        let mut needs = Needs::default();
        query
            .filter
            .iter()
            .chain(query.order.iter().map(|key| &key.expr))
            .chain(query.group_by.iter().flatten())
            .for_each(|expr| needs.expr(expr));
        query.columns.iter().for_each(|column| needs.returned(&column.expr));
        let compiler = Compiler::for_indexes(self.model, self.mapping, spelling);
        compiler
            .branches(query.from, None, needs, |branch| visit(branch))
            .into_iter()
            .map(|(_, found)| found)
            .collect()
    }

    fn demands(&self, query: &Query, atoms: &[Atom], spelling: &Spelling) -> Vec<(TableId, Demand)> {
        let of_branch = |branch: &mut Branch| {
            let mut rows = Demands::default();
            let mut scopes = Scopes::default();
            for atom in atoms {
                let here = scopes.enter(branch, &atom.scope);
                rows.note_atom(branch, atom, here);
            }
            rows.note_order(branch, query);
            rows.note_outputs(branch, query);
            let complete = |(row, mut demand): (RowId, Demand)| {
                (demand.guards, demand.link) = (branch.guards(row), branch.link_columns(row));
                (branch.table_of(row), demand)
            };
            rows.0.into_iter().map(complete).collect_vec()
        };
        self.each_branch(query, spelling, of_branch).into_iter().flatten().collect()
    }

    /// Each with the predicates that it serves.
    fn indexes(&self, id: TableId, demand: &Demand, form: Form) -> Vec<(Index, Vec<usize>)> {
        let table = &self.mapping[id];
        let column = |column: &ColumnId| quoted(&table.columns[*column].name);
        let open = |keys: &[Keyed]| {
            keys.iter().filter(|keyed| !(form.partial && keyed.fixed)).cloned().collect_vec()
        };
        let (equal, among, range) = (open(&demand.equal), open(&demand.among), open(&demand.range));
        if table
            .key
            .iter()
            .all(|part| equal.iter().chain(&among).any(|keyed| sql::render(&keyed.expr) == column(part)))
        {
            return vec![];
        }
        let fixed = if form.partial { &demand.fixed[..] } else { &[] };
        let start = |keyed: &[Keyed]| {
            let index = Index {
                words: keyed.iter().chain(fixed).map(|keyed| keyed.words.clone()).collect(),
                keys: keyed.iter().map(|keyed| key(&keyed.expr, &keyed.options)).collect(),
                predicate: demand
                    .guards
                    .iter()
                    .cloned()
                    .chain(fixed.iter().map(|keyed| keyed.expr.clone()))
                    .collect(),
                ..Index::default()
            };
            (index, keyed.iter().chain(fixed).map(|keyed| keyed.origin).collect_vec())
        };
        let tail = match form.sorted && !demand.sort.is_empty() {
            true => demand
                .sort
                .iter()
                .filter(|sort| equal.iter().all(|equal| equal.expr != sort.expr))
                .cloned()
                .collect(),
            false => among.into_iter().chain(range.into_iter().take(1)).collect_vec(),
        };
        let (mut index, serves) = start(&[equal, tail].concat());
        let useful = !(index.keys.is_empty() && fixed.is_empty());
        let link = demand.link.iter().map(column).collect_vec();
        if form.from_owner || index.keys.is_empty() {
            index.keys.splice(
                0..0,
                if link.is_empty() && index.keys.is_empty() {
                    table.key.iter().map(column).collect()
                } else {
                    link
                },
            );
        }
        let needed = demand.columns.iter().chain(&demand.link).unique();
        let is_key = |name: &String| {
            index
                .keys
                .iter()
                .any(|key| key.split(" DESC").next().and_then(|key| key.split(" NULLS").next()) == Some(name))
        };
        let included = needed.clone().map(column).filter(|name| !is_key(name)).collect_vec();
        if form.covering
            && included.len() <= MOST_INCLUDED
            && needed.into_iter().all(|column| table.columns[*column].ty != SqlType::Jsonb)
        {
            index.include = included;
        }
        let is_primary_key = index.predicate.is_empty()
            && index.include.is_empty()
            && index.keys == table.key.iter().map(column).collect_vec();
        let mut indexes = (useful && !is_primary_key).then_some((index, serves)).into_iter().collect_vec();
        if let (true, Some(class)) = (form.trigrams, self.trigram_class()) {
            let searched = demand
                .searched
                .iter()
                .map(|keyed| start(&[Keyed { options: class.clone(), ..keyed.clone() }]));
            indexes.extend(searched.map(|(index, serves)| (Index { gin: true, ..index }, serves)));
        }
        indexes
    }

    pub(super) fn trigram_class(&self) -> Option<String> {
        self.features.trigrams.as_ref().map(|schema| format!("{}.gin_trgm_ops", quoted(schema)))
    }

    /// A real column for each scalar outside lists that the query filters, sorts or groups by.
    fn promote(&self, query: &Query, idea: &mut Idea) {
        let atoms = alternatives(query).concat();
        let tested = atoms.iter().filter(|atom| atom.scope.is_empty()).map(|atom| atom.condition);
        let mut pending = tested
            .chain(query.order.iter().map(|key| &key.expr))
            .chain(query.group_by.iter().flatten())
            .collect_vec();
        let mut scalars = Vec::new();
        while let Some(expr) = pending.pop() {
            match (&expr.kind, SqlType::from(expr.ty)) {
                (ExprKind::Path(path), ty) if ty != SqlType::Jsonb => scalars.push((path, expr)),
                (ExprKind::Has(..), _) => {}
                _ => pending.extend(expr.children()),
            }
        }
        let found = self.each_branch(query, &Spelling::default(), |branch| {
            let promotable = scalars.iter().rev().filter_map(|(path, expr)| {
                let node = branch.node_at(branch.instance, path);
                let Spot::Json(json) = branch.spot(node) else { return None };
                json.base
                    .is_none()
                    .then(|| (branch.table_of(json.row), json.steps, branch.scalar(node, expr.ty)))
            });
            promotable.collect_vec()
        });
        for (id, steps, term) in found.into_iter().flatten() {
            let (table, ty) = (&self.mapping[id].name, SqlType::from(term.ty));
            let value = if term.as_text && ty != SqlType::Uuid {
                // The cast depends on no setting here, since documents spell times one way.
                let parse =
                    function(table, ty.name(), ("text", ty.name()), 10, &format!("$1::{}", ty.name()));
                idea.add(parse.clone(), []);
                sql::call_named(&parse.name, [term.expr])
            } else {
                term.native().expr
            };
            let column = generated_column(table, &steps.join(" "), ty.declaration(), &value);
            idea.spelling.promoted.push(Promoted { table: id, steps, column: column.name.clone() });
            idea.add(column, []);
        }
    }
}

const TRAITS: [&str; 5] = ["partial", "covering", "composite", "trigram", "expression"];

/// In the order of `TRAITS`.
fn traits_of(index: &Index) -> [bool; 5] {
    let on_expression = !index.gin && index.keys.iter().any(|key| key.starts_with('('));
    [!index.predicate.is_empty(), !index.include.is_empty(), index.keys.len() > 1, index.gin, on_expression]
}

#[derive(Default)]
struct Demands(Vec<(RowId, Demand)>);

impl Demands {
    fn of(&mut self, row: RowId) -> &mut Demand {
        let index = self.0.iter().position(|(known, _)| *known == row).unwrap_or_else(|| {
            self.0.push((row, Demand::default()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }

    fn note_atom(&mut self, branch: &mut Branch, atom: &Atom, here: crate::compile::NodeId) {
        let Some((row, columns, condition)) =
            branch.on_one_row(|branch| branch.condition(atom.condition, here))
        else {
            return;
        };
        let fixed = atom.is_fixed() && branch.is_immutable(atom.condition, here);
        let keyed = |expr, of: &model::Expr| Keyed {
            expr,
            options: String::new(),
            words: words(of),
            origin: atom.origin,
            fixed,
        };
        let demand = self.of(row);
        demand.columns.extend(columns.into_iter().filter(|_| !fixed));
        demand.fixed.extend(fixed.then(|| keyed(condition, atom.condition)));
        let Some((subject, check)) = atom.check().filter(|(subject, _)| branch.is_immutable(subject, here))
        else {
            return;
        };
        let subject = keyed(branch.term(subject, here).expr, subject);
        match check {
            Check::Compare(CompareOp::Eq, _) => demand.equal.push(subject),
            Check::Compare(..) => demand.range.push(subject),
            Check::In(_) => demand.among.push(subject),
            Check::Like(pattern) => {
                let is_prefix = |pattern: &model::Expr| matches!(&pattern.kind, ExprKind::Literal(Value::Text(text)) if !text.starts_with(['%', '_']));
                let could_be_prefix = pattern.has_parameters()
                    || is_prefix(&pattern)
                    || pattern.children().into_iter().any(is_prefix);
                demand.range.extend(could_be_prefix.then(|| subject.clone()));
                demand.searched.push(subject);
            }
            Check::Null(_) => {}
        }
    }

    /// As far as one row holds the keys. Groups are made fastest from rows in the order of their keys.
    fn note_order(&mut self, branch: &mut Branch, query: &Query) {
        let ascending =
            |expr: &model::Expr| SortKey { expr: expr.clone(), descending: false, nulls_first: false };
        let extremes = query.columns.iter().filter_map(|column| match &column.expr.kind {
            ExprKind::Aggregate(model::AggregateFn::Min | model::AggregateFn::Max, argument) => {
                argument.as_deref()
            }
            _ => None,
        });
        let keys = query
            .group_by
            .as_ref()
            .map_or(query.order.clone(), |keys| keys.iter().chain(extremes.take(1)).map(ascending).collect());
        let origin = query.filter.as_ref().map_or(0, |filter| filter.conjuncts().len());
        let (here, mut first_row) = (branch.instance, None);
        for sort in keys.iter().take_while(|sort| is_fixed(&sort.expr)) {
            let Some((row, _, term)) = branch.on_one_row(|branch| branch.term(&sort.expr, here)) else {
                break;
            };
            if *first_row.get_or_insert(row) != row || !branch.is_immutable(&sort.expr, here) {
                break;
            }
            let options = match (sort.descending, sort.nulls_first) {
                (false, false) => "",
                (false, true) => "NULLS FIRST",
                (true, true) => "DESC",
                (true, false) => "DESC NULLS LAST",
            };
            self.of(row).sort.push(Keyed {
                expr: term.expr,
                options: options.into(),
                words: words(&sort.expr),
                origin,
                fixed: false,
            });
        }
    }

    fn note_outputs(&mut self, branch: &mut Branch, query: &Query) {
        let own = |path: &model::Path| path.anchor == model::Anchor::Up(0);
        for expr in query.outputs().filter(|expr| expr.paths().iter().all(own)) {
            let here = branch.instance;
            let read = match (&expr.kind, expr.ty) {
                (ExprKind::Path(path), Type::Object(_) | Type::List(_)) => {
                    let node = branch.node_at(here, path);
                    match branch.spot(node) {
                        Spot::Stored { row, slot } => Some((row, slot.columns())),
                        Spot::Json(json) => Some((json.row, vec![json.column])),
                        Spot::Copy { .. } => None,
                    }
                }
                _ => branch
                    .on_one_row(|branch| branch.term(expr, here))
                    .map(|(row, columns, _)| (row, columns)),
            };
            read.into_iter().for_each(|(row, columns)| self.of(row).columns.extend(columns));
        }
    }
}

//! What is due, as conditions of the model and as branches over it.

use persistbench_model::{
    self as model, Anchor, CompareOp, ExprKind, Reminders, Scheduler, Trigger, Type, Update,
};
use sea_query::Expr;

use super::indexes::Indexes;
use crate::compile::{Branch, Compiler, Needs, NodeId};
use crate::sql;
use crate::write::needs_of;

/// One of the two things that a scheduler fires.
#[derive(Clone, Copy)]
pub(super) enum Duty<'s> {
    Event(&'s Trigger),
    Reminder(&'s Reminders),
}

fn all(conditions: Vec<model::Expr>) -> model::Expr {
    model::Expr::condition(ExprKind::And(conditions))
}

fn is_due(trigger: &Trigger) -> model::Expr {
    let now = model::Expr { kind: ExprKind::Now, ty: Type::TIMESTAMP };
    let passed = ExprKind::Compare(CompareOp::Le, Box::new(trigger.due.clone()), Box::new(now));
    all(vec![trigger.pending.clone(), model::Expr::condition(passed)])
}

/// What a branch stands at, once it has reached an event or a reminder.
pub(super) struct Reached {
    entity: NodeId,
    /// The watched entity's id, as seen from there.
    pub id: model::Expr,
    pub position: Option<Expr>,
}

impl<'s> Duty<'s> {
    pub fn all(scheduler: &'s Scheduler) -> impl Iterator<Item = Duty<'s>> {
        std::iter::once(Duty::Event(&scheduler.trigger)).chain(scheduler.reminders.iter().map(Duty::Reminder))
    }

    pub fn trigger(self) -> &'s Trigger {
        match self {
            Duty::Event(trigger) => trigger,
            Duty::Reminder(reminders) => &reminders.trigger,
        }
    }

    /// The condition on a watched entity that has this duty due, from which indexes are derived.
    pub fn condition(self, scheduler: &Scheduler) -> model::Expr {
        match self {
            Duty::Event(trigger) => is_due(trigger),
            Duty::Reminder(Reminders { list, trigger, .. }) => all(vec![
                scheduler.trigger.pending.clone(),
                model::Expr::condition(ExprKind::Has(list.clone(), Box::new(is_due(trigger)))),
            ]),
        }
    }

    /// Branches over the events or reminders that are due. With `indexes` they search the whole layout;
    /// without, they are for writing, and the caller narrows them by key.
    pub fn due_branches<'a, T>(
        self,
        compiler: &'a Compiler<'a>,
        scheduler: &Scheduler,
        indexes: Option<&Indexes>,
        finish: impl Fn(&mut Branch<'a>, Reached) -> T,
    ) -> Vec<(Branch<'a>, T)> {
        let filter = matches!(self, Duty::Event(_)).then(|| self.condition(scheduler));
        self.branches(compiler, scheduler, filter.as_ref(), indexes.is_none(), |branch, reached| {
            indexes.iter().for_each(|indexes| indexes.narrow(self, branch));
            if let Duty::Reminder(reminders) = self {
                // Hidden from the planner, which might otherwise walk every pending entity by its index
                // in the hope of filling a page early.
                let pending = branch.condition(&scheduler.trigger.pending, reached.entity);
                branch.restrict(sql::first_of(vec![pending, sql::raw("FALSE")]));
                let due = branch.condition(&is_due(&reminders.trigger), branch.instance);
                branch.restrict(due);
            }
            finish(branch, reached)
        })
    }

    /// Branches over the entities that meet `filter`, or over all their reminders.
    pub fn branches<'a, T>(
        self,
        compiler: &'a Compiler<'a>,
        scheduler: &Scheduler,
        filter: Option<&model::Expr>,
        writing: bool,
        finish: impl Fn(&mut Branch<'a>, Reached) -> T,
    ) -> Vec<(Branch<'a>, T)> {
        let id = |up| model::Expr::id(compiler.model, scheduler.entity, Anchor::Up(up));
        compiler.branches(scheduler.entity, filter, self.needs(scheduler, writing), |branch| {
            let entity = branch.instance;
            let Duty::Reminder(Reminders { list, .. }) = self else {
                return finish(branch, Reached { entity, id: id(0), position: None });
            };
            let node = branch.node_at(branch.instance, list);
            let (item, position) = branch.items(node, writing);
            branch.instance = item;
            finish(branch, Reached { entity, id: id(list.steps.len()), position })
        })
    }

    pub fn update(self) -> Update {
        Update { set: self.trigger().set.clone(), ..Update::default() }
    }

    fn needs(self, scheduler: &Scheduler, writing: bool) -> Needs {
        let mut needs = if writing { needs_of(&self.update()) } else { Needs::default() };
        needs.expr(&is_due(self.trigger()));
        if let Duty::Reminder(reminders) = self {
            needs.up = needs.up.saturating_sub(reminders.list.steps.len());
        }
        needs.expr(&scheduler.trigger.pending);
        needs
    }
}

//! Paths: to fields, to a map's keys, and across references.

use sqlparser::ast::{self, AccessExpr, Ident, Subscript};

use super::{Checked, Checker, Side, unsupported};
use crate::expr::{Crossing, Expr, ExprError, ExprKind, Path, Site, Type};

impl Checker<'_> {
    pub(super) fn path(&mut self, node: &ast::Expr) -> Checked {
        let names = self.names(node)?;
        if self.side == Side::Beyond && names[0].quote_style.is_none() && names[0].value == "root" {
            let why = "`root` could mean either aggregate in a `has` across a reference; use `parent`, or test it outside";
            return Err(ExprError::at(node, why));
        }
        let expr = self.site.path(self.model, &names)?;
        let why = match (&expr.kind, self.side) {
            (ExprKind::Across(_), Side::MayNotCross) => {
                "a reference can be followed only in a query's `where`, `select`, `group_by` and `order_by`, \
                 or in a write's `where`"
            }
            (ExprKind::Across(_), Side::Beyond) => {
                "a path may cross one reference, and this `has` is across one already"
            }

            _ => return Ok(expr),
        };
        Err(ExprError::at(node, why))
    }

    /// Never none.
    fn names(&self, node: &ast::Expr) -> Result<Vec<Ident>, ExprError> {
        let (root, chain) = match node {
            ast::Expr::Identifier(name) => return Ok(vec![name.clone()]),
            ast::Expr::CompoundIdentifier(names) if !names.is_empty() => return Ok(names.clone()),
            ast::Expr::CompoundFieldAccess { root, access_chain } => (root, access_chain),
            _ => return Err(unsupported(node)),
        };
        let mut names = self.names(root)?;
        for access in chain {
            match access {
                AccessExpr::Dot(name) => names.extend(self.names(name)?),
                AccessExpr::Subscript(key) => names.push(self.key(&names, key)?),
            }
        }
        Ok(names)
    }

    fn key(&self, map: &[Ident], key: &Subscript) -> Result<Ident, ExprError> {
        let ty = self.site.path(self.model, map)?.ty;
        if !self.model.is_map(ty.item()) {
            let advice = if let Type::List(_) = ty {
                "; ask about a list's items with has(list, condition)"
            } else {
                ""
            };
            return Err(ExprError::at(
                key,
                format!("only a map has keys, and this is of type {}{advice}", ty.name(self.model)),
            ));
        }
        match key {
            Subscript::Index { index: ast::Expr::Value(value) }
                if let ast::Value::SingleQuotedString(key) = &value.value =>
            {
                Ok(Ident::with_quote('"', key))
            }
            _ => Err(ExprError::at(
                key,
                "a key is a text in single quotes, as in custom['plan']; write a query for each key",
            )),
        }
    }

    /// A list's path and the site of its items.
    pub fn list(&mut self, node: &ast::Expr) -> Result<(Path, Site), ExprError> {
        let list = self.check(node, None)?;
        self.as_list(node, list, &self.site)
    }

    fn as_list(&self, node: &ast::Expr, list: Expr, site: &Site) -> Result<(Path, Site), ExprError> {
        match list {
            Expr { kind: ExprKind::Path(path), ty: Type::List(item) } if !self.model.is_map(item) => {
                let items = site.items(self.model, &path, item);
                Ok((path, items))
            }
            Expr { kind: ExprKind::Path(path), ty: Type::List(_) } => Err(ExprError::at(
                node,
                format!("`{path}` is a map, which is read and set one key at a time, as in {path}['a']"),
            )),
            other => Err(self.misfit(node, other.ty, "a list is needed here")),
        }
    }

    /// What `make` builds from a list's path while it stands at the items, also across a reference.
    pub(super) fn about_list(
        &mut self,
        node: &ast::Expr,
        make: impl FnOnce(&mut Self, Path) -> Checked,
    ) -> Checked {
        let list = self.check(node, None)?;
        let ((path, items), crossing) = match list.kind {
            ExprKind::Across(crossing) => (
                self.as_list(node, crossing.inner.clone(), &Site::of(self.model, crossing.target))?,
                Some(*crossing),
            ),
            _ => (self.as_list(node, list, &self.site)?, None),
        };
        let side = if crossing.is_some() { Side::Beyond } else { self.side };
        let outer = (std::mem::replace(&mut self.site, items), std::mem::replace(&mut self.side, side));
        let made = make(self, path);
        (self.site, self.side) = outer;
        let inner = made?;
        Ok(match crossing {
            Some(crossing) => {
                Expr { ty: inner.ty, kind: ExprKind::Across(Box::new(Crossing { inner, ..crossing })) }
            }
            None => inner,
        })
    }
}

//! The joined column of a relation.

use super::Checker;
use crate::rules::ast::{self, ExprKind, Item, ItemKind};
use crate::rules::program::*;

impl<'a> Checker<'a> {
    /// Reports a join on anything but one numeric column of a user's `relation`.
    pub(super) fn lattice(&mut self, item: &Item<'a>, columns: &[ast::Column]) -> Option<Lattice> {
        let mut found = None;
        for (at, column) in columns.iter().enumerate() {
            let Some((word, bound)) = &column.join else { continue };
            let is_number = column.ty.text == "Int";
            let join = match (word.text, bound.as_ref().and_then(|it| self.bound(it))) {
                ("or", _) if is_number || column.ty.text == "Lanes" => Ok(Join::Or),
                ("and", _) if is_number || column.ty.text == "Lanes" => Ok(Join::And),
                ("min", Some(bound)) if is_number => Ok(Join::Min(bound)),
                ("max", Some(bound)) if is_number => Ok(Join::Max(bound)),
                ("min" | "max", None) if is_number => {
                    Err("it needs a number at which to stop, as in `steps: Int max 100`")
                }
                ("min" | "max" | "or" | "and", _) => Err("its type has no such join"),
                _ => Err("the joins are `min BOUND`, `max BOUND`, `or` and `and`"),
            };
            let is_open = matches!(item.kind, ItemKind::Relation(_)) && self.is_users(word.span);
            let label = match join {
                Ok(_) if !is_open => "only a `relation` of your own can have a joined column",
                Ok(_) if found.is_some() => "a relation has at most one joined column",
                Ok(join) => {
                    found = Some(Lattice { column: at, join });
                    continue;
                }
                Err(label) => label,
            };
            self.error(word.span, format!("`{}` cannot be joined so", column.name.text), label);
        }
        found
    }

    fn bound(&mut self, bound: &ast::Expr) -> Option<i64> {
        match &bound.kind {
            ExprKind::Number(text) => Some(self.number(ast::Name { text, span: bound.span })),
            ExprKind::Unary(Unary::Negate, inner) => self.bound(inner)?.checked_neg(),
            _ => None,
        }
    }
}

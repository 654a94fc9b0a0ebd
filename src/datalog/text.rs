//! Words and facts as users read and write them.

use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::*;

use super::solve::Solver;
use super::{Bindings, Database};

impl Database<'_> {
    pub fn show(&self, ty: Type, word: Word) -> String {
        match ty {
            Type::Int => (word as i64).to_string(),
            Type::Lanes => format!("{word:#x}"),
            _ => self.host.show(ty, word),
        }
    }

    /// As [`Database::show`], with a symbol in quotes.
    pub fn show_cell(&self, ty: Type, word: Word) -> String {
        let text = self.show(ty, word);
        if ty == Type::Symbol { format!("{text:?}") } else { text }
    }

    /// `live_in(bb.0, %4, _)`, which `explain` would accept.
    pub fn show_fact(&self, relation: RelationId, cells: &[Option<Word>]) -> String {
        let relation = &self.program()[relation];
        let cell = |(column, cell): (&Column, &Option<Word>)| {
            cell.map_or("_".into(), |it| self.show_cell(column.ty, it))
        };
        let cells: Vec<String> = relation.columns.iter().zip(cells).map(cell).collect();
        format!("{}({})", relation.name, cells.join(", "))
    }

    pub fn show_row(&self, relation: RelationId, row: &[Word]) -> String {
        self.show_fact(relation, &row.iter().copied().map(Some).collect::<Vec<_>>())
    }

    /// A variable that is not bound shows as `?`.
    pub fn format(&self, template: &[Fragment], bindings: &Bindings) -> String {
        let fragment = |fragment: &Fragment| match fragment {
            Fragment::Text(text) => text.to_string(),
            Fragment::Var(var, ty) => {
                bindings.get(*var).map_or("?".into(), |it| self.show(*ty, it))
            }
        };
        template.iter().map(fragment).collect()
    }

    /// The cells of a fact about this function.
    pub fn read_fact(&self, fact: &Fact) -> Result<Vec<Option<Word>>, Diagnostic> {
        let read = |text: &str, ty: Type| {
            let word = match ty {
                Type::Int | Type::Lanes => match text.strip_prefix('-') {
                    Some(digits) => parse_number(digits).map(|it| it.wrapping_neg() as Word),
                    None => parse_number(text).map(|it| it as Word),
                },
                _ => self.host.read(ty, text),
            };
            word.ok_or_else(|| {
                Diagnostic::error(match ty {
                    Type::Inst => format!("the function has no instruction on line {text}"),
                    Type::Block => format!("the function has no block `{text}`"),
                    Type::Reg | Type::Value => format!("the function has no register `{text}`"),
                    _ => format!("`{text}` is no {ty}"),
                })
            })
        };
        let cells = fact.arguments.iter().zip(&self.program()[fact.relation].columns);
        cells
            .map(|(text, column)| text.as_ref().map(|it| read(it, column.ty)).transpose())
            .collect()
    }

    /// The values in a failing literal that is neither an atom nor a negation.
    pub(super) fn describe(&self, literal: &Literal, bindings: &mut Bindings) -> String {
        let (program, solver) = (self.program(), Solver::new(self));
        let mut values = Vec::new();
        let mut undefined = None;
        let call = |id: BuiltinId, arguments: &[Expr], bindings: &mut Bindings| {
            let row = solver.row(arguments, bindings)?;
            let cells = program[id].parameters.iter().zip(row);
            let cells: Vec<String> = cells.map(|(it, word)| self.show_cell(it.ty, word)).collect();
            Some(format!("{}({})", program[id].name, cells.join(", ")))
        };
        let mut pending = Vec::new();
        literal.each_expr(&mut |expr| pending.insert(0, expr));
        while let Some(expr) = pending.pop() {
            match (expr, solver.eval(expr, bindings)) {
                (Expr::Call(id, arguments), value) => {
                    match (call(*id, arguments, bindings), value, program[*id].returns) {
                        (Some(call), Some(value), Returns::One(ty)) => {
                            values.push(format!("{call} is {}", self.show_cell(ty, value)));
                        }
                        (Some(call), ..) => undefined = Some(call),
                        (None, ..) => pending.extend(arguments.iter().rev()),
                    }
                }
                _ => pending.extend(expr.children().iter().rev()),
            }
        }
        match (&literal.kind, undefined) {
            (_, Some(call)) => return format!("{call} is undefined"),
            (LiteralKind::Test(id, arguments), _) => {
                if let Some(call) = call(*id, arguments, bindings) {
                    return format!("{call} does not hold");
                }
            }
            (LiteralKind::Aggregate(aggregate), _)
                if solver.fold(aggregate, bindings).is_none() =>
            {
                return "this has no rows to choose from".to_string();
            }
            _ => {}
        }
        values.extend(self.named_values(literal, bindings));
        match values.is_empty() {
            true => "this does not hold".to_string(),
            false => format!("this does not hold: {}", values.join(", ")),
        }
    }

    /// `x is 4` for each variable that is written in the literal and bound.
    pub fn named_values(&self, literal: &Literal, bindings: &Bindings) -> Vec<String> {
        let mut values = Vec::new();
        literal.each_var(&mut |var| {
            let (Some(value), variable) = (bindings.get(var), bindings.variable(var)) else {
                return;
            };
            let text = format!("{} is {}", variable.name, self.show_cell(variable.ty, value));
            if !variable.name.is_empty() && !values.contains(&text) {
                values.push(text);
            }
        });
        values
    }
}

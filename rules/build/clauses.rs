//! Turns one rule into a crepe rule.
//!
//! crepe's `let` and `for` rebind a variable instead of joining on it, and it cannot repeat a
//! variable in an atom. So this tracks what is bound, and spells every such join as a comparison.

use wavelog_grammar::rules::*;

enum Clause {
    /// An atom of a relation that the same program derives.
    Fact(String),
    If(String),
    /// `PATTERN = EXPRESSION`.
    Let(String),
    /// `PATTERN in EXPRESSION`.
    For(String),
}

struct Writer<'p> {
    program: &'p Program,
    component: &'p Component,
    bound: Vec<bool>,
    clauses: Vec<Clause>,
    names: usize,
}

pub fn rule(program: &Program, component: &Component, rule: &Rule) -> String {
    let bound = vec![false; rule.variables.len()];
    let mut writer = Writer { program, component, bound, clauses: Vec::new(), names: 0 };
    writer.clauses.push(Clause::If(format!("cx.wanted.0 == {}", component.relations[0].0)));
    // Joins run from left to right, so the recursive atom goes first.
    match delta_rules(program, rule).first() {
        Some(delta) => {
            writer.atom(&delta.seed);
            writer.body(&delta.rest);
        }
        None => writer.body(&rule.body),
    }
    let head = writer.values(&rule.head.arguments);
    let member = component.relations.partition_point(|it| *it < rule.head.relation);
    let clause = |clause: &Clause| match clause {
        Clause::Fact(fact) => format!("{fact}, "),
        Clause::If(test) => format!("({test}), "),
        Clause::Let(binding) => format!("let {binding}, "),
        Clause::For(source) => format!("for {source}, "),
    };
    let body: String = writer.clauses.iter().map(clause).collect();
    format!("R{member}({head}) <- Start(cx), {body}(cx.keep_row());")
}

impl Writer<'_> {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("t{}", self.names)
    }

    fn test(&mut self, test: String) {
        self.clauses.push(Clause::If(test));
    }

    /// Goes on where an `Option` has a value, and names that.
    fn unwrap(&mut self, option: String) -> String {
        let name = self.name();
        self.clauses.push(Clause::Let(format!("Some({name}) = ({option})")));
        name
    }

    fn each(&mut self, items: String) -> String {
        let name = self.name();
        self.clauses.push(Clause::For(format!("{name} in {items}")));
        name
    }

    /// A Rust statement that runs what `write` returns for each solution of what it writes.
    fn nested(&mut self, write: impl FnOnce(&mut Self) -> String) -> String {
        let (outer, bound) = (std::mem::take(&mut self.clauses), self.bound.clone());
        let innermost = write(self);
        self.bound = bound;
        let clauses = std::mem::replace(&mut self.clauses, outer);
        clauses.iter().rev().fold(innermost, |inner, clause| match clause {
            Clause::If(test) => format!("if ({test}) {{ {inner} }}"),
            Clause::Let(binding) if binding.starts_with("Some") => {
                format!("if let {binding} {{ {inner} }}")
            }
            Clause::Let(binding) => format!("{{ let {binding}; {inner} }}"),
            Clause::For(source) => format!("for {source} {{ {inner} }}"),
            Clause::Fact(_) => unreachable!("stratification keeps recursive atoms at the top"),
        })
    }

    /// An `Option`: what `write` returns, for the first solution of what it writes.
    fn first(&mut self, write: impl FnOnce(&mut Self) -> String) -> String {
        let label = self.name();
        let search = self.nested(|this| format!("break '{label} Some({});", write(this)));
        format!("('{label}: {{ {search} None }})")
    }

    fn holds(&mut self, body: &[Literal]) -> String {
        let found = self.first(|this| {
            this.body(body);
            "()".to_string()
        });
        format!("{found}.is_some()")
    }

    fn is_open(&self, target: &Expr) -> bool {
        match target {
            Expr::Var(var) => !self.bound[var.index()],
            other => matches!(other, Expr::Wildcard),
        }
    }

    fn unify(&mut self, target: &Expr, value: &str) {
        match target {
            Expr::Wildcard => {}
            Expr::Var(var) if self.is_open(target) => {
                self.bound[var.index()] = true;
                self.clauses.push(Clause::Let(format!("v{} = {value}", var.0)));
            }
            _ => {
                let given = self.value(target);
                self.test(format!("{given} == {value}"));
            }
        }
    }

    fn body(&mut self, body: &[Literal]) {
        body.iter().for_each(|literal| self.literal(literal));
    }

    fn literal(&mut self, literal: &Literal) {
        match &literal.kind {
            LiteralKind::Atom(atom) => self.atom(atom),
            LiteralKind::Group(_, body) => self.body(body),
            LiteralKind::Bind(target, value) => {
                let value = self.value(value);
                self.unify(target, &value);
            }
            LiteralKind::Compare(comparison, left, right) => {
                let (left, right) = (self.value(left), self.value(right));
                self.test(format!("Comparison::{comparison:?}.holds({left}, {right})"));
            }
            LiteralKind::Test(builtin, arguments) => {
                let arguments = self.values(arguments);
                self.test(format!("cx.call({}, &[{arguments}]).is_some()", builtin.0));
            }
            LiteralKind::Not(body) => {
                let holds = self.holds(body);
                self.test(format!("!{holds}"));
            }
            LiteralKind::Any(bodies) => {
                let alternatives: Vec<String> = bodies.iter().map(|it| self.holds(it)).collect();
                self.test(alternatives.join(" || "));
            }
            LiteralKind::In(target, choices) => self.choose(target, choices),
            LiteralKind::Aggregate(aggregate) => self.aggregate(aggregate),
        }
    }

    fn atom(&mut self, Atom { relation, arguments }: &Atom) {
        let open: Vec<bool> = arguments.iter().map(|it| self.is_open(it)).collect();
        if let Some((_, opcode_of)) = self.program.instruction.filter(|it| it.0 == *relation)
            && !open[0]
        {
            let opcode = self.value(&Expr::Call(opcode_of, vec![arguments[0].clone()]));
            return self.unify(&arguments[1], &opcode);
        }
        let member = self.component.relations.binary_search(relation).ok();
        let mut cells = Vec::new();
        for (argument, open) in arguments.iter().zip(&open) {
            cells.push(match (open, member) {
                (false, _) => format!("({})", self.value(argument)),
                (true, Some(_)) => self.name(),
                (true, None) => "0".to_string(),
            });
        }
        let key = cells.join(", ");
        if let Some(member) = member {
            self.clauses.push(Clause::Fact(format!("R{member}({key})")));
        } else {
            let columns = open.iter().rev().fold(0, |bits, open| bits << 1 | u32::from(!open));
            let row = self.each(format!("cx.find({}, {columns}, &[{key}])", relation.0));
            cells = (0..cells.len()).map(|at| format!("{row}[{at}]")).collect();
        }
        for at in (0..cells.len()).filter(|at| open[*at]) {
            self.unify(&arguments[at], &cells[at]);
        }
    }

    fn choose(&mut self, target: &Expr, choices: &Choices) {
        let given = (!self.is_open(target)).then(|| self.value(target));
        let values = match choices {
            Choices::Range(low, high) => {
                let (low, high) = (self.value(low), self.value(high));
                if let Some(given) = given {
                    return self.test(format!(
                        "({low} as i64..{high} as i64).contains(&({given} as i64))"
                    ));
                }
                format!("cx.range({low}, {high})")
            }
            Choices::Many(builtin, arguments) => {
                format!("cx.many({}, &[{}])", builtin.0, self.values(arguments))
            }
            Choices::List(items) => {
                let items: Vec<String> = items.iter().map(|item| self.option(item)).collect();
                if let Some(given) = given {
                    return self.test(format!("[{}].contains(&Some({given}))", items.join(", ")));
                }
                format!("cx.list(&[{}])", items.join(", "))
            }
        };
        match given {
            Some(given) => self.test(format!("{values}.contains(&{given})")),
            None => {
                let value = self.each(values);
                self.unify(target, &value);
            }
        }
    }

    /// crepe has no aggregates; this one reads only relations that earlier programs finished.
    fn aggregate(&mut self, Aggregate { target, fold, value, body }: &Aggregate) {
        let total = self.name();
        let add = self.nested(|this| {
            this.body(body);
            let value = this.value(value);
            format!("{total} = Fold::{fold:?}.add({total}, {value}); if {total}.is_none() {{ break '{total} None; }}")
        });
        let start = format!("let mut {total} = Fold::{fold:?}.empty();");
        let total = self.unwrap(format!("'{total}: {{ {start} {add} {total} }}"));
        self.unify(target, &total);
    }

    fn values(&mut self, exprs: &[Expr]) -> String {
        exprs.iter().map(|expr| self.value(expr)).collect::<Vec<_>>().join(", ")
    }

    /// An expression as an `Option`, whose being undefined does not stop the rule.
    fn option(&mut self, expr: &Expr) -> String {
        match expr {
            Expr::Var(_) | Expr::Int(_) | Expr::Symbol(_) | Expr::Constant(_) => {
                format!("Some({})", self.value(expr))
            }
            _ => self.first(|this| this.value(expr)),
        }
    }

    fn value(&mut self, expr: &Expr) -> String {
        let option = match expr {
            Expr::Var(var) => return format!("v{}", var.0),
            Expr::Int(value) => return format!("{}u64", *value as Word),
            Expr::Symbol(symbol) => return format!("{}u64", symbol.0),
            Expr::Constant(constant) => return format!("cx.constants[{}]", constant.0),
            Expr::Wildcard => unreachable!("a wildcard is only ever a target"),
            Expr::Call(builtin, arguments) => {
                format!("cx.call({}, &[{}])", builtin.0, self.values(arguments))
            }
            Expr::Unary(operator, operand) => {
                format!("Unary::{operator:?}.apply({})", self.value(operand))
            }
            Expr::Binary(operator, pair) => {
                format!("Operator::{operator:?}.apply({})", self.values(&pair[..]))
            }
            Expr::If(test, pair) => {
                let (test, a, b) = (self.holds(test), self.option(&pair[0]), self.option(&pair[1]));
                format!("if {test} {{ {a} }} else {{ {b} }}")
            }
        };
        self.unwrap(option)
    }
}

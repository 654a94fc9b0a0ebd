//! Reads a checked rewrite as an identity: a tree of instructions, and guards about values.
//!
//! The checker spells a pattern out as calls such as `operand(i, "src0")`. Here each such call
//! becomes a variable, a *hole*, that egg's match will fill. The literals that only say how holes
//! and instructions connect become the tree, and the others stay as guards for the evaluator. A
//! rewrite that asks anything else about an instruction is no identity, since a node of the e-graph
//! has no block, no flags and no registers.

use rustc_hash::FxHashMap;
use wavelog_grammar::rules::*;

/// Builtins whose answers are about instructions, or exist only once the graph is fixed.
const NOT_YET: [&str; 2] = ["base", "displacement"];

/// An operand or a result, and what the rule says of it.
#[derive(Clone, Default)]
pub(super) struct Hole {
    /// The variables that hold its value.
    pub names: Vec<Var>,
    /// The instruction that must produce it.
    pub producer: Option<Var>,
    /// The holes of its two dwords.
    pub halves: [Option<usize>; 2],
    /// An earlier hole with the same value.
    pub same_as: Option<usize>,
    pub number: Option<i64>,
    pub is_number: bool,
    /// The match fails where the opcode lacks this operand.
    pub is_required: bool,
}

#[derive(Clone, Default)]
pub(super) struct Shape {
    pub opcode: Option<Expr>,
    pub result: usize,
    pub operands: Vec<(SymbolId, usize)>,
}

pub(super) struct Template {
    pub root: Var,
    pub shapes: FxHashMap<Var, Shape>,
    pub holes: Vec<Hole>,
    /// The rewrite's own, and then one for each hole.
    pub variables: Vec<Variable>,
    pub guards: Body,
    pub statements: Vec<Statement>,
    pub cost: Option<Expr>,
}

struct Reader<'p> {
    program: &'p Program,
    template: Template,
    /// The hole that each variable is another name for.
    aliases: FxHashMap<Var, usize>,
    /// The variables that guards have mentioned so far.
    mentioned: Vec<Var>,
}

impl Template {
    pub fn of(program: &Program, rewrite: &Rewrite) -> Option<Template> {
        let (first, rest) = rewrite.clauses.split_first()?;
        let ClauseKind::Match(root) = first.kind else { return None };
        if rest.iter().any(|it| it.kind != ClauseKind::Where) || rewrite.emit.before.is_some() {
            return None;
        }
        let template = Template {
            root,
            shapes: FxHashMap::default(),
            holes: Vec::new(),
            variables: rewrite.variables.to_vec(),
            guards: Vec::new(),
            statements: Vec::new(),
            cost: None,
        };
        let mut reader =
            Reader { program, template, aliases: Default::default(), mentioned: Vec::new() };
        reader.add_shape(root);
        for literal in rewrite.clauses.iter().flat_map(|clause| flatten(&clause.body)) {
            if reader.absorb(literal).is_none() {
                let mut guard = literal.clone();
                reader.literal(&mut guard)?;
                guard.each_var(&mut |var| reader.mentioned.push(var));
                reader.template.guards.push(guard);
            }
        }
        let (mut statements, mut cost) =
            (rewrite.emit.statements.clone(), rewrite.emit.cost.clone());
        reader.statements(&mut statements)?;
        cost.iter_mut().try_for_each(|cost| reader.expr(cost))?;
        Some(Template { statements, cost, ..reader.template })
    }
}

impl<'p> Reader<'p> {
    fn add_hole(&mut self) -> usize {
        let Template { holes, variables, .. } = &mut self.template;
        let var = Var(variables.len() as u32);
        variables.push(Variable { name: "".into(), ty: Type::Value });
        holes.push(Hole { names: vec![var], ..Hole::default() });
        holes.len() - 1
    }

    fn add_shape(&mut self, inst: Var) -> &mut Shape {
        let result = self.add_hole();
        self.template.shapes.entry(inst).or_insert(Shape { result, ..Shape::default() })
    }

    fn call<'e>(&self, expr: &'e Expr) -> Option<(&'p str, &'e [Expr])> {
        let Expr::Call(builtin, arguments) = expr else { return None };
        Some((&self.program[*builtin].name, arguments))
    }

    fn is_exec(&self, expr: &Expr) -> bool {
        matches!(self.call(expr), Some(("operand", [_, Expr::Symbol(name)]))
            if &*self.program.symbols.texts()[name.index()] == "exec")
    }

    fn operand(&mut self, inst: Var, name: SymbolId) -> Option<usize> {
        let known = self.template.shapes.get(&inst)?.operands.iter().find(|it| it.0 == name);
        if let Some(&(_, hole)) = known {
            return Some(hole);
        }
        let text = &*self.program.symbols.texts()[name.index()];
        crate::isa::PhysReg::by_name(text).is_none().then_some(())?;
        let hole = self.add_hole();
        self.template.shapes.get_mut(&inst)?.operands.push((name, hole));
        Some(hole)
    }

    /// The hole that an expression of type `Value` stands for.
    fn hole(&mut self, expr: &Expr) -> Option<usize> {
        match (expr, self.call(expr)) {
            (Expr::Var(var), _) => self.aliases.get(var).copied(),
            (_, Some(("operand", [Expr::Var(inst), Expr::Symbol(name)]))) => {
                self.operand(*inst, *name)
            }
            (_, Some(("result", [Expr::Var(inst), Expr::Int(0)]))) => {
                Some(self.template.shapes.get(inst)?.result)
            }
            _ => None,
        }
    }

    /// The hole whose number an expression of type `Int` is.
    fn number_hole(&mut self, expr: &Expr) -> Option<usize> {
        match self.call(expr)? {
            ("immediate", [Expr::Var(inst), Expr::Symbol(name)]) => self.operand(*inst, *name),
            ("constant", [value]) => self.hole(value),
            _ => None,
        }
    }

    /// A half of a hole that is known to have two dwords.
    fn half(&mut self, expr: &Expr) -> Option<usize> {
        let ("piece", [whole, Expr::Int(at @ 0..2), Expr::Int(1)]) = self.call(expr)? else {
            return None;
        };
        let whole = self.hole(whole)?;
        self.template.holes[whole].halves[*at as usize]
    }

    /// Takes a literal into the tree. `None` if it must stay a guard.
    fn absorb(&mut self, literal: &Literal) -> Option<()> {
        match &literal.kind {
            LiteralKind::Atom(atom) if self.program.instruction?.0 == atom.relation => {
                let [Expr::Var(inst), opcode] = &atom.arguments[..] else { return None };
                self.set_opcode(*inst, opcode)
            }
            LiteralKind::In(Expr::Var(inst), Choices::Many(builtin, value))
                if ["producer", "definition"].contains(&&*self.program[*builtin].name)
                    && !self.template.shapes.contains_key(inst) =>
            {
                let hole = self.hole(&value[0])?;
                let own = &mut self.template.holes[hole];
                let is_free = own.producer.is_none() && own.halves[0].is_none();
                let is_root = self.template.shapes[&self.template.root].result == hole;
                (is_free && !is_root).then(|| own.producer = Some(*inst))?;
                self.template.shapes.insert(*inst, Shape { result: hole, ..Shape::default() });
                Some(())
            }
            LiteralKind::Bind(target, source) => self.absorb_binding(target, source),
            // Where a floating operation may stand is for placement to see to.
            LiteralKind::Compare(Comparison::Equal, left, right) => {
                (self.is_exec(left) && self.is_exec(right)).then_some(())
            }
            LiteralKind::Not(body) => {
                let [Literal { kind: LiteralKind::Compare(comparison, field, Expr::Int(0)), .. }] =
                    &body[..]
                else {
                    return None;
                };
                let (name, _) = self.call(field)?;
                (name == "immediate" && *comparison == Comparison::NotEqual).then_some(())?;
                let hole = self.number_hole(field)?;
                (*self.template.holes[hole].number.get_or_insert(0) == 0).then_some(())
            }
            _ => None,
        }
    }

    fn set_opcode(&mut self, inst: Var, opcode: &Expr) -> Option<()> {
        let own = &mut self.template.shapes.get_mut(&inst)?.opcode;
        (own.is_none() && matches!(opcode, Expr::Var(_) | Expr::Constant(_)))
            .then(|| *own = Some(opcode.clone()))
    }

    fn absorb_binding(&mut self, target: &Expr, source: &Expr) -> Option<()> {
        match (target, self.call(source)) {
            (_, Some(("opcode_of", [Expr::Var(inst)]))) => return self.set_opcode(*inst, target),
            (Expr::Int(2), Some(("dwords", [whole]))) => {
                let whole =
                    self.hole(whole).filter(|&it| self.template.holes[it].producer.is_none())?;
                self.template.holes[whole].halves[0].is_none().then_some(())?;
                self.template.holes[whole].halves = [Some(self.add_hole()), Some(self.add_hole())];
                return Some(());
            }
            _ => {}
        }
        if let Some(hole) = self.number_hole(source) {
            let hole = &mut self.template.holes[hole];
            (hole.is_number, hole.is_required) = (true, true);
            let Expr::Int(number) = target else { return None };
            return (*hole.number.get_or_insert(*number) == *number).then_some(());
        }
        let (Expr::Var(var), hole) = (target, self.hole(source).or_else(|| self.half(source))?)
        else {
            return None;
        };
        self.template.holes[hole].is_required = true;
        match self.aliases.get(var) {
            Some(&known) if known == hole => {}
            Some(&known) if self.template.holes[hole].same_as.is_none() && known < hole => {
                self.template.holes[hole].same_as = Some(known);
            }
            None if !self.mentioned.contains(var) => {
                self.aliases.insert(*var, hole);
                self.template.holes[hole].names.push(*var);
            }
            _ => return None,
        }
        Some(())
    }

    /// Puts holes in the place of calls. `None` if the expression needs a real instruction.
    fn expr(&mut self, expr: &mut Expr) -> Option<()> {
        let own = |reader: &Self, hole: usize| Expr::Var(reader.template.holes[hole].names[0]);
        match self.call(expr) {
            Some(("operand" | "result", _)) => {
                let hole = self.hole(expr)?;
                *expr = own(self, hole);
            }
            Some(("immediate", _)) => {
                let hole = self.number_hole(expr)?;
                *expr = Expr::Call(self.program.builtin("constant")?, vec![own(self, hole)]);
            }
            Some(("opcode_of", [Expr::Var(inst)])) => {
                *expr = self.template.shapes.get(inst)?.opcode.clone()?;
            }
            Some((name, _)) if NOT_YET.contains(&name) => return None,
            _ => {}
        }
        match expr {
            Expr::Var(var) => (self.template.variables[var.index()].ty != Type::Inst).then_some(()),
            Expr::Call(_, arguments) => arguments.iter_mut().try_for_each(|it| self.expr(it)),
            Expr::Unary(_, operand) => self.expr(operand),
            Expr::Binary(_, pair) => pair.iter_mut().try_for_each(|it| self.expr(it)),
            Expr::If(test, pair) => {
                self.body(test)?;
                pair.iter_mut().try_for_each(|it| self.expr(it))
            }
            _ => Some(()),
        }
    }

    fn body(&mut self, body: &mut [Literal]) -> Option<()> {
        body.iter_mut().try_for_each(|literal| self.literal(literal))
    }

    fn literal(&mut self, literal: &mut Literal) -> Option<()> {
        let exprs: Vec<&mut Expr> = match &mut literal.kind {
            LiteralKind::Atom(atom) => {
                let relation = &self.program[atom.relation];
                (relation.kind == RelationKind::Table && relation.rules.is_empty()).then_some(())?;
                atom.arguments.iter_mut().collect()
            }
            LiteralKind::Bind(left, right) | LiteralKind::Compare(_, left, right) => {
                vec![left, right]
            }
            LiteralKind::Test(_, arguments) => arguments.iter_mut().collect(),
            LiteralKind::In(target, Choices::Range(low, high)) => vec![target, low, high],
            LiteralKind::In(target, Choices::Many(_, items) | Choices::List(items)) => {
                items.iter_mut().chain([target]).collect()
            }
            LiteralKind::Aggregate(aggregate) => {
                self.body(&mut aggregate.body)?;
                vec![&mut aggregate.target, &mut aggregate.value]
            }
            LiteralKind::Not(body) | LiteralKind::Group(_, body) => return self.body(body),
            LiteralKind::Any(bodies) => return bodies.iter_mut().try_for_each(|it| self.body(it)),
        };
        exprs.into_iter().try_for_each(|expr| self.expr(expr))
    }

    fn statements(&mut self, statements: &mut [Statement]) -> Option<()> {
        statements.iter_mut().try_for_each(|statement| match &mut statement.kind {
            StatementKind::Instruction { targets, opcode, arguments } => {
                targets.iter().skip(1).all(|it| matches!(it.place, Place::Discard)).then_some(())?;
                targets
                    .iter_mut()
                    .take(1)
                    .try_for_each(|it| self.place(&mut it.place, &mut it.piece))?;
                self.expr(opcode)?;
                arguments.iter_mut().try_for_each(|argument| match argument {
                    Argument::Named(name, _) if name == "bytes" || name == "skip" => None,
                    Argument::Named(_, operand) | Argument::Positional(operand) => {
                        self.source(operand)
                    }
                    Argument::Inherit(inst) => self.is_root(inst),
                    Argument::Implicit(_) | Argument::ImplicitDef(_) => None,
                })
            }
            StatementKind::Copy { target, source } => {
                self.place(&mut target.place, &mut target.piece)?;
                self.source(source)
            }
            StatementKind::For { body, statements, .. } => {
                self.body(body)?;
                self.statements(statements)
            }
            StatementKind::Block(_) => None,
        })
    }

    fn is_root(&self, inst: &Expr) -> Option<()> {
        matches!(inst, Expr::Var(var) if *var == self.template.root).then_some(())
    }

    fn source(&mut self, operand: &mut Operand) -> Option<()> {
        match operand {
            Operand::Immediate(number) => self.expr(number),
            Operand::Read { place, piece, undef: false } => self.place(place, piece),
            _ => None,
        }
    }

    fn place(&mut self, place: &mut Place, piece: &mut Option<Piece>) -> Option<()> {
        if let Some(Piece { at, dwords }) = piece {
            self.expr(at)?;
            self.expr(dwords)?;
        }
        match place {
            Place::Temporary(_) => Some(()),
            Place::Result { inst, index: Expr::Int(0) } => self.is_root(inst),
            Place::Value(value) => self.expr(value),
            _ => None,
        }
    }
}

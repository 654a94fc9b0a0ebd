//! Reads a rewrite's clauses backwards: instead of finding instructions that satisfy them, it
//! makes some up. It heeds patterns, tables and equations, and follows relations into their rules.
//! Other guards are left to chance, so a sketch may or may not match.

use fastrand::Rng;
use wavelog_grammar::rules::*;

use super::mutate::interesting_number;
use crate::isa::{Flag, Opcode};

const MOST_INSTRUCTIONS: usize = 12;
const MOST_LITERALS: usize = 2000;
const DEEPEST_RELATION: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Thing {
    Number(i64),
    Symbol(SymbolId),
    Opcode(Opcode),
    /// The opcode of an instruction that has none yet.
    OpcodeOf(usize),
    Inst(usize),
    Value(usize),
}

#[derive(Default)]
pub struct SketchedInst<'p> {
    pub opcode: Option<Opcode>,
    /// Each a number or a value.
    pub operands: Vec<(&'p str, Thing)>,
    pub results: Vec<(usize, usize)>,
    pub properties: Vec<Flag>,
    pub flags: Vec<&'p str>,
}

#[derive(Clone, Copy)]
pub struct SketchedValue {
    /// Itself, unless it was found equal to another.
    same_as: usize,
    pub constant: Option<i64>,
}

pub struct Sketch<'p> {
    pub program: &'p Program,
    pub random: Rng,
    pub insts: Vec<SketchedInst<'p>>,
    pub values: Vec<SketchedValue>,
    literals: usize,
    /// How many more relations deep rules are followed.
    depth: usize,
}

struct Frame<'p> {
    variables: &'p [Variable],
    things: Vec<Option<Thing>>,
}

impl<'p> Frame<'p> {
    fn new(variables: &'p [Variable]) -> Frame<'p> {
        Frame { variables, things: vec![None; variables.len()] }
    }
}

impl<'p> Sketch<'p> {
    fn blank(program: &'p Program, random: Rng) -> Sketch<'p> {
        let (insts, values) = (Vec::new(), Vec::new());
        let mut sketch = Sketch { program, random, insts, values, literals: 0, depth: 0 };
        // A rule picked at random often contradicts the patterns, so half the sketches pick none.
        sketch.depth = if sketch.random.bool() { DEEPEST_RELATION } else { 0 };
        sketch
    }

    pub fn of_equality(program: &'p Program, equality: &'p Equality, random: Rng) -> Sketch<'p> {
        let mut sketch = Sketch::blank(program, random);
        sketch.body(&equality.body, &mut Frame::new(&equality.variables));
        sketch
    }

    pub fn new(program: &'p Program, rewrite: &'p Rewrite, random: Rng) -> Sketch<'p> {
        let mut sketch = Sketch::blank(program, random);
        let mut frame = Frame::new(&rewrite.variables);
        for clause in &rewrite.clauses {
            let is_each = matches!(clause.kind, ClauseKind::Each(_));
            for _ in 0..if is_each { sketch.random.usize(1..4) } else { 1 } {
                let before = frame.things.clone();
                sketch.body(&clause.body, &mut frame);
                if is_each {
                    frame.things = before;
                }
            }
        }
        sketch
    }

    pub fn find(&self, mut value: usize) -> usize {
        while self.values[value].same_as != value {
            value = self.values[value].same_as;
        }
        value
    }

    pub fn new_value(&mut self) -> usize {
        self.values.push(SketchedValue { same_as: self.values.len(), constant: None });
        self.values.len() - 1
    }

    fn invent(&mut self, ty: Type) -> Option<Thing> {
        match ty {
            Type::Int => Some(Thing::Number(interesting_number(&mut self.random))),
            Type::Value => Some(Thing::Value(self.new_value())),
            Type::Inst if self.insts.len() < MOST_INSTRUCTIONS => {
                self.insts.push(SketchedInst::default());
                Some(Thing::Inst(self.insts.len() - 1))
            }
            _ => None,
        }
    }

    fn body(&mut self, body: &'p [Literal], frame: &mut Frame<'p>) {
        for literal in body {
            self.literals += 1;
            if self.literals <= MOST_LITERALS {
                self.literal(literal, frame);
            }
        }
    }

    fn literal(&mut self, literal: &'p Literal, frame: &mut Frame<'p>) -> Option<()> {
        match &literal.kind {
            LiteralKind::Group(_, body) => self.body(body, frame),
            LiteralKind::Any(bodies) => {
                let body = self.random.choice(bodies)?;
                self.body(body, frame);
            }
            LiteralKind::Atom(atom) => self.atom(atom, frame)?,
            LiteralKind::Bind(left, right)
            | LiteralKind::Compare(Comparison::Equal, left, right) => {
                let open =
                    |it: &Expr| matches!(it, Expr::Var(var) if frame.things[var.index()].is_none());
                let reads_left = !open(left) && matches!(right, Expr::Call(..));
                let (target, source) = if reads_left { (right, left) } else { (left, right) };
                let thing = self.eval(source, frame)?;
                self.assign(target, thing, frame);
            }
            LiteralKind::In(target, Choices::List(items)) => {
                let item = self.random.choice(items)?;
                let thing = self.eval(item, frame)?;
                self.assign(target, thing, frame);
            }
            LiteralKind::In(target, Choices::Range(low, high)) => {
                let (low, high) = (self.number(low, frame)?, self.number(high, frame)?);
                let number = (low < high).then(|| self.random.i64(low..high))?;
                self.assign(target, Thing::Number(number), frame);
            }
            LiteralKind::Test(builtin, arguments) => {
                let things: Vec<_> = arguments.iter().map(|it| self.eval(it, frame)).collect();
                let [Some(Thing::Inst(inst)), Some(Thing::Symbol(word))] = things[..] else {
                    return None;
                };
                let word = &*self.program.symbols.texts()[word.index()];
                match &*self.program[*builtin].name {
                    "is" => self.insts[inst].properties.push(Flag::by_name(word)?),
                    "has_flag" => self.insts[inst].flags.push(word),
                    _ => {}
                }
            }
            _ => {}
        }
        Some(())
    }

    fn atom(&mut self, atom: &'p Atom, frame: &mut Frame<'p>) -> Option<()> {
        let (program, relation) = (self.program, &self.program[atom.relation]);
        if program.instruction.is_some_and(|it| it.0 == atom.relation) {
            let Thing::Inst(inst) = self.eval(&atom.arguments[0], frame)? else { return None };
            return self.assign(&atom.arguments[1], Thing::OpcodeOf(inst), frame);
        }
        let known = |(this, frame): (&mut Self, &mut Frame<'p>), argument: &'p Expr| match argument
        {
            Expr::Var(var) => frame.things[var.index()].map(|it| this.resolve(it)),
            _ => this.eval(argument, frame),
        };
        let given: Vec<_> = atom.arguments.iter().map(|it| known((self, frame), it)).collect();
        let mut inner = Frame::new(&[]);
        let cells = if relation.cells.is_empty() {
            let rule = &program[*self.random.choice(&relation.rules)?];
            (self.depth > 0).then_some(())?;
            inner = Frame::new(&rule.variables);
            for (cell, thing) in rule.head.arguments.iter().zip(given) {
                thing.and_then(|thing| self.assign(cell, thing, &mut inner));
            }
            self.depth -= 1;
            self.body(&rule.body, &mut inner);
            self.depth += 1;
            &rule.head.arguments[..]
        } else {
            let mut rows: Vec<&[Expr]> = relation.cells.chunks(given.len()).collect();
            rows.retain(|row| {
                row.iter().zip(&given).all(|(cell, given)| {
                    matches!(given, None | Some(Thing::OpcodeOf(_)))
                        || self.eval(cell, &mut inner) == *given
                })
            });
            self.random.choice(rows)?
        };
        for (argument, cell) in atom.arguments.iter().zip(cells) {
            self.eval(cell, &mut inner).and_then(|thing| self.assign(argument, thing, frame));
        }
        Some(())
    }

    fn resolve(&self, thing: Thing) -> Thing {
        match thing {
            Thing::OpcodeOf(inst) => self.insts[inst].opcode.map_or(thing, Thing::Opcode),
            _ => thing,
        }
    }

    /// Makes `target` be `thing`, where it is still free to be.
    fn assign(&mut self, target: &'p Expr, thing: Thing, frame: &mut Frame<'p>) -> Option<()> {
        let present = match target {
            Expr::Var(var) => *frame.things[var.index()].get_or_insert(thing),
            Expr::Call(builtin, arguments) => self.call(*builtin, arguments, Some(thing), frame)?,
            _ => self.eval(target, frame)?,
        };
        match (self.resolve(present), self.resolve(thing)) {
            (Thing::Value(a), Thing::Value(b)) => {
                let (a, b) = (self.find(a), self.find(b));
                self.values[b].constant = self.values[b].constant.or(self.values[a].constant);
                self.values[a].same_as = b;
            }
            (Thing::OpcodeOf(inst), Thing::Opcode(it))
            | (Thing::Opcode(it), Thing::OpcodeOf(inst)) => {
                self.insts[inst].opcode = Some(it);
            }
            _ => {}
        }
        Some(())
    }

    fn number(&mut self, expr: &'p Expr, frame: &mut Frame<'p>) -> Option<i64> {
        let Thing::Number(number) = self.eval(expr, frame)? else { return None };
        Some(number)
    }

    /// Invents whatever is not yet known.
    fn eval(&mut self, expr: &'p Expr, frame: &mut Frame<'p>) -> Option<Thing> {
        let word = match expr {
            Expr::Var(var) => {
                let thing = frame.things[var.index()]
                    .or_else(|| self.invent(frame.variables[var.index()].ty));
                frame.things[var.index()] = thing;
                return thing;
            }
            Expr::Symbol(symbol) => return Some(Thing::Symbol(*symbol)),
            Expr::Constant(id) => match &self.program[*id] {
                Constant::Opcode(name) => return Opcode::by_name(name).map(Thing::Opcode),
                Constant::Register(_) => None,
            },
            Expr::Call(builtin, arguments) => return self.call(*builtin, arguments, None, frame),
            Expr::If(test, pair) => {
                let holds = self.random.bool();
                self.body(if holds { test } else { &[] }, frame);
                return self.eval(&pair[usize::from(!holds)], frame);
            }
            Expr::Wildcard => None,
            Expr::Int(number) => Some(*number as Word),
            Expr::Unary(operator, operand) => operator.apply(self.number(operand, frame)? as Word),
            Expr::Binary(operator, pair) => {
                let (left, right) = (self.number(&pair[0], frame)?, self.number(&pair[1], frame)?);
                operator.apply(left as Word, right as Word)
            }
        };
        word.map(|word| Thing::Number(word as i64))
    }

    /// What a builtin gives. If nothing has settled that yet, it is `wanted`, or else invented.
    fn call(
        &mut self,
        builtin: BuiltinId,
        arguments: &'p [Expr],
        wanted: Option<Thing>,
        frame: &mut Frame<'p>,
    ) -> Option<Thing> {
        let builtin = &self.program[builtin];
        let things = arguments.iter().map(|it| self.eval(it, frame)).collect::<Option<Vec<_>>>()?;
        let Returns::One(ty) = builtin.returns else { return None };
        match (&*builtin.name, &things[..]) {
            ("opcode_of", [Thing::Inst(inst)]) => Some(Thing::OpcodeOf(*inst)),
            ("operand" | "immediate", [Thing::Inst(inst), Thing::Symbol(name)]) => {
                let name = &*self.program.symbols.texts()[name.index()];
                let known = self.insts[*inst].operands.iter().find(|it| it.0 == name);
                known.map(|it| it.1).or_else(|| {
                    let thing = wanted.or_else(|| self.invent(ty))?;
                    self.insts[*inst].operands.push((name, thing));
                    Some(thing)
                })
            }
            ("result", [Thing::Inst(inst), Thing::Number(index)]) => {
                let known = self.insts[*inst].results.iter().find(|it| it.0 == *index as usize);
                let value = known.map(|it| it.1).unwrap_or_else(|| {
                    let value = self.new_value();
                    self.insts[*inst].results.push((*index as usize, value));
                    value
                });
                Some(Thing::Value(value))
            }
            ("constant", [Thing::Value(value)]) => {
                let Thing::Number(number) = wanted.or_else(|| self.invent(ty))? else {
                    return None;
                };
                let value = self.find(*value);
                Some(Thing::Number(*self.values[value].constant.get_or_insert(number)))
            }
            ("base", [value]) => Some(*value),
            ("displacement", _) => Some(Thing::Number(0)),
            _ => None,
        }
    }
}

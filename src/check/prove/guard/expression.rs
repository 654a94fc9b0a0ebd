//! Expressions and comparisons.

use wavelog_grammar::rules::{Comparison, Constant, Expr, Operator, Unary};

use super::{Domain, Frame, Guards, Path, Split, Stop};
use crate::check::prove::symbols::{InstId, Thing};
use crate::isa::meaning::{Bits, Op};
use crate::isa::{Opcode, PhysReg};

/// A thing, and the condition under which the expression has it. `None` if it never has one.
pub type Answer<'t> = Option<(Thing, Bits<'t>)>;
/// The same for a list of expressions.
type Answers<'t> = Option<(smallvec::SmallVec<[Thing; 6]>, Bits<'t>)>;

impl<'t> Guards<'t> {
    pub fn always(&self, thing: Thing) -> Answer<'t> {
        Some((thing, self.terms.truth(true)))
    }

    pub fn settle(&self, path: &Path, truth: Bits<'t>) -> Result<bool, Stop> {
        path.knows(truth).ok_or(Stop::Split(Split::Condition(truth.term)))
    }

    pub fn inst(&self, path: &Path, thing: Thing) -> Result<InstId, Stop> {
        match thing {
            Thing::Inst(inst) => Ok(inst),
            Thing::Either(condition, first, second) => {
                Ok(if self.settle(path, self.terms.get(condition))? { first } else { second })
            }
            _ => Err(Stop::Open),
        }
    }

    pub fn word(&self, path: &Path, thing: Thing) -> Result<Bits<'t>, Stop> {
        match thing {
            Thing::Word(term) => Ok(self.terms.get(term)),
            Thing::Generation => {
                let generation =
                    self.ask_cpu(path, ("generation", [0; 2]), &|it| it.generation().into())?;
                Ok(self.symbols.int(generation))
            }
            _ => Err(Stop::Open),
        }
    }

    /// A word that must be known, such as the name of an operand.
    pub fn number(&self, path: &Path, thing: Thing) -> Result<i64, Stop> {
        let word = self.word(path, thing)?;
        match word.node() {
            node if node.op == Op::Ite => {
                let holds = self.settle(path, self.terms.get(node.args[0]))?;
                self.number(path, Thing::Word(node.args[if holds { 1 } else { 2 }]))
            }
            _ => word.value().map(u64::cast_signed).ok_or(Stop::Open),
        }
    }

    pub fn text(&self, path: &Path, thing: Thing) -> Result<&'t str, Stop> {
        self.symbols.text(self.number(path, thing)? as u64).ok_or(Stop::Open)
    }

    pub fn eval(
        &self,
        expr: &'t Expr,
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Answer<'t>, Stop> {
        Ok(match expr {
            Expr::Var(var) => self.always(frame.things[var.index()].ok_or(Stop::Open)?),
            Expr::Wildcard => self.always(Thing::Any),
            Expr::Int(number) => self.always(self.symbols.word(*number)),
            Expr::Symbol(symbol) => self.always(self.symbols.word(symbol.0.into())),
            Expr::Constant(id) => {
                self.relations.constants[id.index()].and_then(|it| self.always(it))
            }
            Expr::Call(builtin, arguments) => {
                let Some((things, defined)) = self.eval_all(arguments, path, frame)? else {
                    return Ok(None);
                };
                self.call(&self.program[*builtin], &things, path)?.map(|it| (it.0, it.1 & defined))
            }
            Expr::Unary(_, _) | Expr::Binary(_, _) => {
                let Some((things, defined)) = self.eval_all(expr.children(), path, frame)? else {
                    return Ok(None);
                };
                let first = self.word(path, things[0])?;
                let (result, fits) = match expr {
                    Expr::Binary(operator, _) => {
                        binary(*operator, first, self.word(path, things[1])?)
                    }
                    Expr::Unary(Unary::Complement, _) => (!first, defined),
                    Expr::Unary(Unary::Popcount, _) => (first.unary(Op::Popcount, 64), defined),
                    Expr::Unary(operator, _) => {
                        let (negated, fits) = binary(Operator::Subtract, first.with(0), first);
                        (
                            (first.sign() | u64::from(*operator == Unary::Negate))
                                .select(negated, first),
                            fits,
                        )
                    }
                    _ => return Err(Stop::Open),
                };
                Some((Thing::Word(result.term), defined & fits))
            }
            Expr::If(test, arms) => {
                let holds = self.truth(test, path, frame)?;
                if let Some(holds) = path.knows(holds) {
                    return self.eval(&arms[usize::from(!holds)], path, frame);
                }
                let [then, otherwise] =
                    [self.eval(&arms[0], path, frame)?, self.eval(&arms[1], path, frame)?];
                let ((first, one), (second, other)) = match (then, otherwise) {
                    (Some(then), Some(otherwise)) => (then, otherwise),
                    _ => return Err(Stop::Split(Split::Condition(holds.term))),
                };
                let thing = match (first, second) {
                    (Thing::Word(a), Thing::Word(b)) => {
                        Thing::Word(holds.select(self.terms.get(a), self.terms.get(b)).term)
                    }
                    (Thing::Inst(a), Thing::Inst(b)) => Thing::Either(holds.term, a, b),
                    _ => return Err(Stop::Split(Split::Condition(holds.term))),
                };
                Some((thing, holds.select(one, other)))
            }
        })
    }

    pub fn eval_all(
        &self,
        exprs: &'t [Expr],
        path: &Path,
        frame: &mut Frame<'t>,
    ) -> Result<Answers<'t>, Stop> {
        let (mut things, mut defined) = (smallvec::SmallVec::new(), self.terms.truth(true));
        for expr in exprs {
            let Some((thing, condition)) = self.eval(expr, path, frame)? else { return Ok(None) };
            things.push(thing);
            if !condition.is_true() {
                defined = defined & condition;
            }
        }
        Ok(Some((things, defined)))
    }

    pub fn equal(&self, path: &Path, left: Thing, right: Thing) -> Result<Bits<'t>, Stop> {
        use Thing::*;
        let known = match (left, right) {
            _ if left == right => true,
            (Any, _) | (_, Any) => true,
            (Word(a), Word(b)) => return Ok(self.terms.get(a).equals(self.terms.get(b))),
            (Generation, _) | (_, Generation) => {
                return self.compare(path, Comparison::Equal, left, right);
            }
            (Cpu, name) | (name, Cpu) => {
                let (symbol, name) = (self.number(path, name)?, self.text(path, name)?);
                self.ask_cpu(path, ("cpu", [symbol as u64, 0]), &|it| (it.cpu() == name).into())?
                    == 1
            }
            (Opcode(opcode), other) | (other, Opcode(opcode)) => match other {
                OpcodeOf(inst) if !self.domains.contains(path.domain(inst), opcode) => false,
                OpcodeOf(inst) if path.domain(inst) != Domain::One(opcode) => {
                    // The caller may want only this opcode, so the rest is not worked out yet.
                    return Err(Stop::Split(Split::Is(inst, opcode)));
                }
                _ => matches!(other, OpcodeOf(_)),
            },
            (OpcodeOf(_), _) => return self.equal(path, Opcode(self.opcode(path, left)?), right),
            (Inst(_) | Either(..), _) => {
                return Ok(self
                    .symbols
                    .place("position", left)
                    .equals(self.symbols.place("position", right)));
            }
            (Value(a), Value(b)) => return self.same_value(path, a, b),
            (Register(_), Register(_)) => false,
            _ => return Ok(self.symbols.holds("same register", &[left, right])),
        };
        Ok(self.terms.truth(known))
    }

    pub fn compare(
        &self,
        path: &Path,
        how: Comparison,
        left: Thing,
        right: Thing,
    ) -> Result<Bits<'t>, Stop> {
        if let (Thing::Generation, Thing::Word(term)) = (left, right)
            && let Some(number) = self.terms.get(term).value()
        {
            let ask = |it: &crate::isa::Target| how.holds(it.generation().into(), number).into();
            return Ok(self
                .terms
                .truth(self.ask_cpu(path, ("generation is", [how as u64, number]), &ask)? == 1));
        }
        let has_generation = left == Thing::Generation || right == Thing::Generation;
        let (a, b) = match how {
            Comparison::Equal if !has_generation => return self.equal(path, left, right),
            Comparison::NotEqual => {
                return Ok(!self.compare(path, Comparison::Equal, left, right)?);
            }
            _ => (self.word(path, left)?, self.word(path, right)?),
        };
        Ok(match how {
            Comparison::Equal | Comparison::NotEqual => a.equals(b),
            Comparison::Less => a.less(b, true),
            Comparison::LessOrEqual => !b.less(a, true),
            Comparison::Greater => b.less(a, true),
            Comparison::GreaterOrEqual => !a.less(b, true),
        })
    }
}

pub(super) fn constant(constant: &Constant) -> Option<Thing> {
    match constant {
        Constant::Opcode(name) => Opcode::by_name(name).map(Thing::Opcode),
        Constant::Register(name) => PhysReg::by_name(name).map(Thing::Register),
    }
}

/// The result, and whether it is defined.
fn binary<'t>(operator: Operator, a: Bits<'t>, b: Bits<'t>) -> (Bits<'t>, Bits<'t>) {
    let yes = a.terms.truth(true);
    let is_amount = || b.less(64, false);
    let positive = |it: Bits<'t>| it.value().map(u64::cast_signed).filter(|&it| it > 0);
    match operator {
        Operator::Add => (a + b, !a.add_overflows(b, true)),
        Operator::Subtract => (a - b, !a.sub_overflows(b, true)),
        Operator::Multiply => match positive(b).map(|it| (a, it)).or(positive(a).map(|it| (b, it)))
        {
            Some((other, factor)) => (a * b, other.within(i64::MIN / factor, i64::MAX / factor)),
            None => (a * b, !a.test(Op::MulOverflows { signed: true }, b)),
        },
        Operator::Divide => match positive(b).filter(|it| it.count_ones() == 1) {
            Some(divisor) => {
                let rounded = a.sign().select(a + (divisor - 1) as u64, a);
                (rounded.shift_right(u64::from(divisor.ilog2()), true), yes)
            }
            None => {
                (a.binary(Op::Div, b), !b.equals(0) & !(a.equals(1 << 63) & b.equals(u64::MAX)))
            }
        },
        Operator::Remainder => {
            let (quotient, defined) = binary(Operator::Divide, a, b);
            (a - quotient * b, defined)
        }
        Operator::And => (a & b, yes),
        Operator::Or => (a | b, yes),
        Operator::Xor => (a ^ b, yes),
        Operator::ShiftLeft => (a << b, is_amount() & (a << b).shift_right(b, true).equals(a)),
        Operator::ShiftRight => (a.shift_right(b, true), is_amount()),
        Operator::Min => (a.min(b, true), yes),
        Operator::Max => (a.max(b, true), yes),
    }
}

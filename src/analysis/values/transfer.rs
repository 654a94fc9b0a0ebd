//! What is known of a result, given what is known of the operands.
//!
//! No opcode has a transfer function of its own. Each one's meaning is a term over bit vectors
//! (`isa::meaning`), and this evaluates that term over [`Known`] in the place of numbers.

use rustc_hash::FxHashMap;

use super::{Bounds, Known};
use crate::isa::meaning::{Formula, Input, Node, Op, Settings, Term, ones};
use crate::isa::{Bank, Opcode, Target};

/// An opcode's meaning with all its fields 0.
struct Function {
    formula: Formula,
    steps: Vec<Term>,
    /// Which of the explicit uses are fields.
    fields: Vec<usize>,
    /// Whether it reads nothing that only this lane has, such as its number or its bit of a mask.
    is_lane_blind: bool,
}

pub(super) struct Transfer {
    target: Target,
    functions: FxHashMap<Opcode, Option<Function>>,
    /// By term.
    scratch: Vec<Known>,
}

fn is_field(target: &Target, opcode: Opcode, index: usize) -> bool {
    target.operand_class(opcode, index).is_none()
}

impl Function {
    fn of(target: &Target, opcode: Opcode) -> Option<Function> {
        let info = opcode.info();
        let numbers = (0..info.operands.len()).map(|at| is_field(target, opcode, at).then_some(0));
        let settings = Settings { numbers: numbers.collect(), ..Settings::default() };
        let formula = Formula::of(target, opcode, &settings)?;
        let steps = formula.steps([formula.meaning.value?]);
        let is_lane_blind = steps.iter().all(|step| match formula.nodes[step.index()].op {
            Op::Var(number) => matches!(formula.inputs[number as usize], Input::Operand { .. }),
            _ => true,
        });
        let fields = (0..info.operands.len() - info.defs)
            .filter(|at| is_field(target, opcode, info.defs + at));
        Some(Function { formula, steps, fields: fields.collect(), is_lane_blind })
    }
}

impl Transfer {
    pub fn new(target: &Target) -> Transfer {
        Transfer { target: target.clone(), functions: FxHashMap::default(), scratch: Vec::new() }
    }

    /// `operands` are the explicit uses.
    pub fn apply(&mut self, opcode: Opcode, operands: &[Bounds], bits: u32) -> Bounds {
        let function =
            self.functions.entry(opcode).or_insert_with(|| Function::of(&self.target, opcode));
        let is_lane_blind =
            opcode.unit() == Bank::Sgpr || function.as_ref().is_some_and(|it| it.is_lane_blind);
        let is_uniform = is_lane_blind && operands.iter().all(|it| it.is_uniform);
        let mut known = Known::any(bits);
        // What a float comes to depends on the mode, which the formula takes for granted.
        if let Some(Function { formula, steps, fields, .. }) = function
            && !formula.meaning.is_float
            && fields.iter().all(|&at| operands[at].known.constant() == Some(0))
        {
            self.scratch.resize(self.scratch.len().max(formula.nodes.len()), known);
            for step in steps.iter() {
                let node = &formula.nodes[step.index()];
                self.scratch[step.index()] = match node.op {
                    Op::Var(number) => {
                        read(formula.inputs[number as usize], opcode, operands, node.bits)
                    }
                    _ => evaluate(node, &formula.nodes, &self.scratch),
                };
            }
            known = steps
                .last()
                .map(|it| self.scratch[it.index()])
                .filter(|it| it.bits == bits)
                .unwrap_or(known);
        }
        Bounds { known, is_uniform }
    }
}

fn read(input: Input, opcode: Opcode, operands: &[Bounds], bits: u32) -> Known {
    let Input::Operand { index, dword } = input else { return Known::any(bits) };
    match index.checked_sub(opcode.info().defs).and_then(|at| operands.get(at)) {
        Some(operand) if 32 * dword + bits <= operand.known.bits => {
            operand.known.extract(32 * dword, bits)
        }
        _ => Known::any(bits),
    }
}

fn evaluate(node: &Node, nodes: &[Node], known: &[Known]) -> Known {
    let ([a, b, c], bits) = (node.args.map(|it| known[it.index()]), node.bits);
    if !node.op.is_float() && [a, b, c][..node.op.arity()].iter().all(|it| it.constant().is_some())
    {
        return Known::exactly(node.apply([a.min, b.min, c.min]), bits);
    }
    let unsigned = |it: Known| it.xor(Known::exactly(1 << (it.bits - 1), it.bits));
    match node.op {
        Op::Not => a.complement(),
        Op::And => a.and(b),
        Op::Or => a.or(b),
        Op::Xor => a.xor(b),
        Op::Add => a.plus(b, 0),
        Op::Sub => a.plus(b.complement(), 1),
        Op::Mul => a.times(b),
        Op::Shl => a.shift_left(b),
        Op::Lshr => a.shift_right(b),
        Op::Ashr => a.shift_right_signed(b),
        Op::Eq => a.equals(b),
        Op::Ult => a.is_below(b),
        Op::Slt => unsigned(a).is_below(unsigned(b)),
        Op::Ite => match a.constant() {
            Some(truth) => [c, b][truth as usize],
            None => b.join(c).meet(extremum(node, nodes, [b, c]).unwrap_or(Known::any(bits))),
        },
        Op::Extract(low) => a.extract(low, bits),
        Op::ZeroExtend => a.zero_extend(bits),
        Op::SignExtend => a.sign_extend(bits),
        Op::Concat => a.concat(b),
        Op::Popcount | Op::LeadingZeros => Known::between(0, node.from.into(), bits),
        _ => Known::any(bits),
    }
}

/// The range of a choice that compares the two values that it chooses from: a minimum or a maximum.
fn extremum(choice: &Node, nodes: &[Node], [first, second]: [Known; 2]) -> Option<Known> {
    let (test, bits) = (&nodes[choice.args[0].index()], choice.bits);
    let is_least = test.args[..2] == choice.args[1..];
    (is_least || [test.args[1], test.args[0]] == choice.args[1..]).then_some(())?;
    let positive = ones(bits) >> 1;
    let (least, most) = (first.max.min(second.max), first.max.max(second.max));
    match (test.op, is_least) {
        (Op::Ult, true) => Some(Known::between(0, least, bits)),
        (Op::Slt, true) if most <= positive => Some(Known::between(0, least, bits)),
        // The greater of two numbers, of which one is not negative, is not negative.
        (Op::Slt, false) if least <= positive => Some(Known::between(0, positive, bits)),
        _ => None,
    }
}

/// For an operation with `nuw` whose operands are all numbers but one: which one, and the most that
/// it can be. `None` unless small values keep the promise and large ones break it.
pub(super) fn greatest_without_wrapping(
    target: &Target,
    opcode: Opcode,
    uses: &[Option<i64>],
) -> Option<(usize, u64)> {
    let open = uses
        .iter()
        .position(Option::is_none)
        .filter(|_| uses.iter().flatten().count() + 1 == uses.len())?;
    let numbers =
        std::iter::repeat_n(None, opcode.info().defs).chain(uses.iter().copied()).collect();
    let holds = [Input::Flag("nuw")].into_iter().collect();
    let formula = Formula::of(target, opcode, &Settings { numbers, holds, ..Settings::default() })?;
    let (steps, mut results) =
        (formula.steps([formula.meaning.poison]), vec![0; formula.nodes.len()]);
    let mut wraps = |value: u64| {
        for step in &steps {
            let node = &formula.nodes[step.index()];
            let is_input = matches!(node.op, Op::Var(_));
            results[step.index()] = if is_input {
                value & ones(node.bits)
            } else {
                node.apply(node.args.map(|it| results[it.index()]))
            };
        }
        results[formula.meaning.poison.index()] == 1
    };
    // An amount to shift by, or a factor of 24 bits, starts again from 0 and so has no such bound.
    let reads_all = |step: &Term| {
        let node = &formula.nodes[step.index()];
        !matches!(node.op, Op::Extract(_) | Op::And)
            && (!matches!(node.op, Op::Var(_)) || node.bits == 32)
    };
    let (mut low, mut high) = (0, u64::from(u32::MAX));
    (steps.iter().all(reads_all) && !wraps(low) && wraps(high)).then_some(())?;
    while high - low > 1 {
        let middle = (low + high) / 2;
        *(if wraps(middle) { &mut high } else { &mut low }) = middle;
    }
    Some((open, low))
}

//! Evaluates a formula for all lanes at once, a term at a time.
//!
//! If an input is undefined, a second pass finds which terms are. For a vector instruction that is the
//! undefined lanes of each half; for a scalar one it is bits, as those may be the lanes of a mask.

use super::Machine;
use crate::check::interpreter::lanes;
use crate::check::interpreter::program::{Evaluation, Feed};
use crate::isa::meaning::{Node, Op, Term, ones};

pub type Row = [u64; lanes::MOST];

/// The value of each term of the last formula, and what is undefined of it.
#[derive(Default)]
pub struct Scratch {
    rows: Vec<Row>,
    undefined: Vec<[u64; 2]>,
    /// Whether `undefined` is in use.
    is_tainted: bool,
    span: usize,
}

impl Scratch {
    pub fn new(terms: usize) -> Scratch {
        Scratch {
            rows: vec![[0; lanes::MOST]; terms],
            undefined: vec![[0; 2]; terms],
            ..Scratch::default()
        }
    }

    pub fn row(&self, term: Term) -> &[u64] {
        &self.rows[term.index()][..self.span]
    }

    /// The lanes in which a truth holds.
    pub fn lanes(&self, term: Term) -> u64 {
        self.row(term).iter().rev().fold(0, |set, &bit| set << 1 | bit)
    }

    /// The undefined lanes of each dword; or of a scalar, the undefined bits and 0.
    pub fn undefined(&self, term: Term) -> [u64; 2] {
        if self.is_tainted { self.undefined[term.index()] } else { [0; 2] }
    }

    fn undefined_lanes(&self, node: &Node) -> [u64; 2] {
        let [a, b, c] = node.args.map(|it| self.undefined[it.index()]);
        let all = |it: [u64; 2]| it[0] | it[1];
        let any = node.arguments().iter().fold(0, |set, it| set | all(self.undefined[it.index()]));
        match node.op {
            _ if any == 0 => [0; 2],
            Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::And | Op::Or | Op::Xor
                if node.bits > 32 =>
            {
                [a[0] | b[0], any]
            }
            Op::Extract(0) if node.bits <= 32 => [a[0], 0],
            Op::Concat if node.from == 32 && node.bits == 64 => [all(b), all(a)],
            Op::Ite => {
                let taken = self.lanes(node.args[0]);
                [0, 1].map(|half| all(a) | taken & b[half] | !taken & c[half])
            }
            _ => [any; 2],
        }
    }

    fn undefined_bits(&self, node: &Node) -> u64 {
        let [(a, x), (b, y), (_, z)] =
            node.args.map(|it| (self.rows[it.index()][0], self.undefined[it.index()][0]));
        let any = node.arguments().iter().fold(0, |set, it| set | self.undefined[it.index()][0]);
        let bits = match node.op {
            _ if any == 0 => 0,
            // Masking an undefined bit defines it, which the PHIs of lane masks rely on.
            Op::And => x & y | x & b | y & a,
            Op::Or => x & y | x & !b | y & !a,
            Op::Xor | Op::Not => any,
            Op::Add | Op::Sub | Op::Mul | Op::Shl if any as u32 == 0 => u64::MAX << 32,
            Op::Eq if (a ^ b) & !any != 0 => 0,
            Op::Ite if x == 0 => {
                if a != 0 {
                    y
                } else {
                    z
                }
            }
            Op::Extract(_) | Op::ZeroExtend | Op::Concat => node.apply([x, y, z]),
            _ => u64::MAX,
        };
        bits & ones(node.bits)
    }
}

impl Machine<'_, '_> {
    pub(super) fn evaluate<T>(&mut self, evaluation: &Evaluation<T>, vector: bool, span: usize) {
        let (scratch, nodes) = (&mut *self.scratch, &evaluation.code.formula.nodes);
        (scratch.span, scratch.is_tainted) = (span, false);
        for term in &evaluation.code.steps {
            let (node, (earlier, own)) =
                (&nodes[term.index()], scratch.rows.split_at_mut(term.index()));
            let (row, mut undefined) = (&mut own[0][..span], [0; 2]);
            match node.op {
                Op::Const(value) => row.fill(value),
                Op::Var(number) => match evaluation.feeds[number as usize] {
                    Feed::Value(source) if vector => {
                        undefined = self.registers.read_bits(source, node.bits, row)
                    }
                    Feed::Value(source) => {
                        let (value, bits) = self.registers.scalar(source);
                        (row[0], undefined[0]) = (value & ones(node.bits), bits & ones(node.bits));
                    }
                    Feed::Mask(source) => {
                        let (mask, bits) = self.registers.scalar(source);
                        row.iter_mut().enumerate().for_each(|(lane, bit)| *bit = mask >> lane & 1);
                        undefined[0] = bits & lanes::first(span);
                    }
                    Feed::Lane => row.iter_mut().zip(0..).for_each(|(value, lane)| *value = lane),
                },
                _ => {
                    let [a, b, c] = node.args;
                    node.apply_to_rows(
                        [&earlier[a.index()], &earlier[b.index()], &earlier[c.index()]],
                        row,
                    );
                    if scratch.is_tainted {
                        undefined = if vector {
                            scratch.undefined_lanes(node)
                        } else {
                            [scratch.undefined_bits(node), 0]
                        };
                    }
                }
            }
            scratch.is_tainted |= undefined != [0; 2];
            scratch.undefined[term.index()] = undefined;
        }
    }
}

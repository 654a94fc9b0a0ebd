//! Adds the right side of an identity to the e-graph.

use smallvec::SmallVec;
use wavelog_grammar::rules::*;

use super::Kinds;
use crate::analysis::values::{Id, Kind, Node};
use crate::analysis::{Facts, words};
use crate::datalog::Bindings;
use crate::isa::Opcode;

/// The dwords of a variable of the `emit`, as far as they are assigned.
#[derive(Clone, Default)]
struct Assigned {
    whole: Option<Id>,
    dwords: SmallVec<[Option<Id>; 2]>,
}

/// Every method gives `None` where the code does not fit: an opcode that the CPU lacks, an undefined
/// number, or a value of another width. The match then adds nothing that counts.
pub(super) struct Instantiation<'i> {
    pub facts: &'i Facts<'i>,
    pub kinds: &'i Kinds,
    /// The node that matched.
    pub root: &'i Node,
    /// The root's result, and then the temporaries.
    variables: SmallVec<[Assigned; 4]>,
    /// The node of the last instruction so far.
    pub last: Option<Node>,
}

impl<'i> Instantiation<'i> {
    pub fn new(facts: &'i Facts<'i>, kinds: &'i Kinds, root: &'i Node) -> Instantiation<'i> {
        Instantiation { facts, kinds, root, variables: SmallVec::new(), last: None }
    }

    /// What takes the root's place.
    pub fn run(&mut self, statements: &[Statement], bindings: &mut Bindings) -> Option<Id> {
        self.statements(statements, bindings)?;
        let result = self.value_of(0)?;
        let values = self.facts.host().values();
        let is_access = matches!(values.graph()[result].nodes[0].kind, Kind::Access(_));
        let fits = match self.root.kind {
            Kind::Floating(_, dwords) => {
                !is_access && values.bits(result) == 32 * u32::from(dwords)
            }
            _ => is_access,
        };
        fits.then_some(result)
    }

    fn statements(&mut self, statements: &[Statement], bindings: &mut Bindings) -> Option<()> {
        statements.iter().try_for_each(|statement| match &statement.kind {
            StatementKind::Instruction { targets, opcode, arguments } => {
                let opcode = words::opcode_of(self.word(opcode, bindings)?)?;
                let value = self.instruction(opcode, arguments, bindings)?;
                match targets.first() {
                    Some(target) => self.assign(&target.place, &target.piece, value, bindings),
                    None => self.assign(&Place::Discard, &None, value, bindings),
                }
            }
            StatementKind::Copy { target, source } => {
                let bits = match (&target.place, &target.piece, self.root.kind) {
                    (Place::Result { .. }, None, Kind::Floating(_, dwords)) => {
                        32 * u32::from(dwords)
                    }
                    _ => 32,
                };
                let value = self.source(source, bits, bindings)?;
                self.assign(&target.place, &target.piece, value, bindings)
            }
            StatementKind::For { body, binds, statements } => {
                let mut solutions = self.facts.database().solutions(body, bindings).ok()?;
                let key = |it: &Bindings| -> Vec<_> {
                    binds.iter().map(|&var| it.get(var).map(Word::cast_signed)).collect()
                };
                solutions.sort_by_cached_key(key);
                solutions.dedup_by(|a, b| key(a) == key(b));
                solutions.iter_mut().try_for_each(|it| self.statements(statements, it))
            }
            StatementKind::Block(_) => None,
        })
    }

    fn word(&self, expr: &Expr, bindings: &mut Bindings) -> Option<Word> {
        // An error stays in the database, where the caller finds it.
        self.facts.database().eval(expr, bindings).ok()?
    }

    fn instruction(
        &mut self,
        opcode: Opcode,
        arguments: &[Argument],
        bindings: &mut Bindings,
    ) -> Option<Id> {
        let (target, info) = (self.facts.function().target(), opcode.info());
        let bits = |index| target.operand_class(opcode, index).map(|class| class.bits());
        let mut children: SmallVec<[Option<Id>; 8]> =
            smallvec::smallvec![None; info.operands.len()];
        let (mut next, mut inherits) = (info.defs, false);
        for argument in arguments {
            let (index, operand) = match argument {
                Argument::Named(name, operand) => (info.operand_index(name)?, operand),
                Argument::Positional(operand) => {
                    next += 1;
                    (next - 1, operand)
                }
                _ => {
                    inherits = true;
                    continue;
                }
            };
            let width = if opcode.is_move() { bits(0) } else { bits(index) };
            *children.get_mut(index)? =
                Some(self.source(operand, width.unwrap_or(32), bindings)?);
        }
        if opcode.is_move() {
            return *children.get(info.defs)?;
        }
        let mut node = Node::new(self.kinds.of(target, opcode)?, &[]);
        let old = self.root.kind.opcode()?.info();
        let mut values = self.facts.host().values_mut();
        for (index, given) in children.into_iter().enumerate().skip(info.defs) {
            let same = old.operand_index(info.operands[index].name).filter(|_| inherits);
            let inherited = same.and_then(|at| self.root.children.get(at.checked_sub(old.defs)?));
            let child = match given.or(inherited.copied()) {
                None if bits(index).is_none() => values.number(0, 32),
                child => child?,
            };
            let fits = match (bits(index), target.field(opcode, index)) {
                (Some(bits), _) => values.bits(child) == bits,
                (None, field) => values
                    .constant(child)
                    .is_some_and(|it| field.is_none_or(|field| field.holds(it))),
            };
            node.children.push(fits.then_some(child)?);
        }
        if let Kind::Access(_) = node.kind {
            let Kind::Access(root) = self.root.kind else { return None };
            let result = |it: Opcode| target.operand_class(it, 0).filter(|_| it.info().defs > 0);
            let is_alike = result(root) == result(opcode)
                && (&old.implicit_uses, &old.implicit_defs)
                    == (&info.implicit_uses, &info.implicit_defs);
            node.children.push(*self.root.children.last().filter(|_| is_alike)?);
        }
        self.last = Some(node.clone());
        Some(values.add_node(node))
    }

    /// A number takes the width that is given.
    fn source(&mut self, operand: &Operand, bits: u32, bindings: &mut Bindings) -> Option<Id> {
        let (place, piece) = match operand {
            Operand::Read { place, piece, .. } => (place, piece),
            Operand::Immediate(number) => {
                let number = self.word(number, bindings)? as i64;
                return Some(self.facts.host().values_mut().number(number, bits));
            }
            _ => return None,
        };
        let whole = match place {
            Place::Value(value) => words::value_of(self.word(value, bindings)?),
            Place::Temporary(index) => self.value_of(index + 1)?,
            _ => self.value_of(0)?,
        };
        let Some(piece) = piece else { return Some(whole) };
        let (at, dwords) = (self.word(&piece.at, bindings)?, self.word(&piece.dwords, bindings)?);
        self.facts.host().values_mut().piece(whole, at as usize, dwords as usize)
    }

    fn value_of(&self, variable: usize) -> Option<Id> {
        let assigned = self.variables.get(variable)?;
        assigned.whole.or_else(|| {
            let dwords: Vec<Id> = assigned.dwords.iter().copied().collect::<Option<_>>()?;
            (!dwords.is_empty()).then(|| self.facts.host().values_mut().tuple(&dwords))
        })
    }

    fn assign(
        &mut self,
        place: &Place,
        piece: &Option<Piece>,
        value: Id,
        bindings: &mut Bindings,
    ) -> Option<()> {
        let variable = if let Place::Temporary(index) = place { index + 1 } else { 0 };
        let at = piece.as_ref().map(|piece| self.word(&piece.at, bindings).filter(|&at| at < 32));
        if self.variables.len() <= variable {
            self.variables.resize(variable + 1, Assigned::default());
        }
        let (assigned, values) = (&mut self.variables[variable], self.facts.host().values());
        let Some(at) = at else {
            assigned.whole = Some(value);
            return Some(());
        };
        if let Some(old) = assigned.whole.take() {
            assigned.dwords = values.dwords(old).into_iter().map(Some).collect();
        }
        for (dword, at) in values.dwords(value).into_iter().zip(at? as usize..) {
            assigned.dwords.resize(assigned.dwords.len().max(at + 1), None);
            assigned.dwords[at] = Some(dword);
        }
        Some(())
    }
}

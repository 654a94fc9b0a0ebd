//! Places a term in the code.
//!
//! A term's root takes the place of the step that it replaces. Each new operand goes as high as
//! other terms of the same trial need it, and out of the loops that it does not depend on; an
//! operand that is there already is shared. Every function gives `None` where the term no longer
//! fits the code, and the caller then takes the trial back.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Context;
use super::code::{Code, Form, HORIZON, Piece, RegId, Source, Step};
use super::order::Place;
use super::select::{Shape, Term};
use crate::analysis::values::{Id, Kind};
use crate::isa::{Bank, Basics, Opcode, PhysReg, RegClass};
use crate::mir::{Block, Inst};

#[derive(Default)]
pub(super) struct Placement {
    /// Whether new code leaves the loops that it does not depend on.
    pub hoists: bool,
    /// For a value that several terms need, the place that dominates them all.
    pub shared: FxHashMap<(Id, Bank), Option<Place>>,
}

pub(super) struct Elaborator<'e, 'c> {
    code: &'e mut Code<'c>,
    context: &'e Context<'c>,
    placement: &'e Placement,
    origin: Inst,
    /// Registers that the replaced step depended on.
    ancestors: SmallVec<[RegId; HORIZON]>,
}

/// Puts a term in the place of the step at an index. `dword` is the only one of its result that is
/// read, if the term is for that alone.
pub(super) fn replace<'c>(
    code: &mut Code<'c>,
    context: &Context<'c>,
    placement: &Placement,
    (index, dword): (u32, Option<u8>),
    term: &Term,
) -> Option<()> {
    let id = code.occupants[index as usize]?;
    let root = code.steps[id].clone();
    let mut ancestors: SmallVec<[RegId; HORIZON]> = root.pieces().map(|it| it.reg).collect();
    for at in 0..HORIZON {
        let Some(def) = ancestors.get(at).and_then(|&reg| code.def(reg)) else { continue };
        ancestors.extend(def.pieces().map(|it| it.reg).take(4));
    }
    let mut elaborator = Elaborator { code, context, placement, origin: root.origin, ancestors };
    let mut step = elaborator.root_step(&root, dword, term)?;
    let (code, result) = (elaborator.code, root.results.first().copied());
    if let (Form::Copy, [Source::Piece(piece)], Some(result)) =
        (step.form, &step.sources[..], result)
        && *piece == code.whole(piece.reg)
        && code.class_of(*piece)?.is_subclass_of(code.registers[result].class?)
    {
        code.replace_register(result, piece.reg);
        return Some(());
    }
    code.remove(id);
    (step.place, step.results) = (root.place, result.into_iter().collect());
    code.add(step);
    Some(())
}

pub(super) fn writes_scc(opcode: Opcode) -> bool {
    opcode.info().implicit_defs.contains(&PhysReg::scc())
}

impl Elaborator<'_, '_> {
    fn step(&self, form: Form, place: Place, sources: SmallVec<[Source; 3]>, price: f64) -> Step {
        let is_pure = !matches!(form, Form::Access(_));
        Step { form, origin: self.origin, place, results: SmallVec::new(), sources, price, is_pure }
    }

    fn root_step(&mut self, root: &Step, dword: Option<u8>, term: &Term) -> Option<Step> {
        let class = root.results.first().and_then(|&reg| self.code.registers[reg].class);
        let gap = Place::gap(root.place.index);
        if let Some(at) = dword {
            let mut sources = smallvec::smallvec![Source::Undefined; 2];
            sources[usize::from(at)] = self.source(term, gap)?;
            return Some(self.step(Form::Tuple, root.place, sources, 0.0));
        }
        let fits = match &term.shape {
            Shape::Operation(node, _) => match node.kind {
                Kind::Floating(opcode, _) => {
                    class?.is_subclass_of(self.context.target.operand_class(opcode, 0)?)
                        && (!writes_scc(opcode) || self.code.line.clear_of_scc(gap) == Some(gap))
                }
                _ => return self.unplaced(term, gap),
            },
            Shape::Move(_) | Shape::Copy | Shape::Tuple => true,
            _ => false,
        };
        if fits && self.shared(term, gap).is_none() {
            return self.unplaced(term, gap);
        }
        let source = self.source(term, gap)?;
        Some(self.step(Form::Copy, root.place, smallvec::smallvec![source], 0.0))
    }

    /// What an earlier term has put into a register for this one.
    fn shared(&self, term: &Term, place: Place) -> Option<Piece> {
        let holders = self.code.new_holders.get(&term.class)?.iter().rev().take(HORIZON);
        // The coalescer cannot put one register into two tuples, so a number is moved for each.
        holders.copied().filter(|_| !matches!(term.shape, Shape::Move(_))).find(|&piece| {
            self.code.bank(piece.reg) == term.bank && self.code.is_available(piece, place)
        })
    }

    /// An operand for a step in this gap.
    fn source(&mut self, term: &Term, gap: Place) -> Option<Source> {
        match term.shape {
            Shape::Number(number) => Some(Source::Number(number)),
            _ => self.piece(term, gap).map(Source::Piece),
        }
    }

    fn piece(&mut self, term: &Term, gap: Place) -> Option<Piece> {
        if let Shape::Held(mut piece) = term.shape {
            while let Some(successor) = self.code.registers.get(piece.reg)?.successor {
                piece.reg = successor;
            }
            if !self.ancestors.contains(&piece.reg) {
                self.code.adopt(piece.reg);
            }
            return self.code.is_available(piece, gap).then_some(piece);
        }
        if let Some(piece) = self.shared(term, gap) {
            return Some(piece);
        }
        let dwords = self.context.values.bits(term.class) / 32;
        let mut class = self.context.target.class_for(term.bank, dwords)?;
        let mut place = self.place_for(term, gap);
        match &term.shape {
            Shape::Dword(at) => return Some(self.piece(&term.operands[0], gap)?.dword(*at)),
            Shape::Induction(header) => return self.induction(term, *header, class),
            Shape::Operation(node, _) => {
                let Kind::Floating(opcode, _) = node.kind else { return None };
                class = class.common_subclass(self.context.target.operand_class(opcode, 0)?)?;
                if writes_scc(opcode) {
                    place = self.code.line.clear_of_scc(place)?;
                }
            }
            _ => {}
        }
        let step = self.unplaced(term, place)?;
        let piece = self.as_subregister(&step).unwrap_or_else(|| self.add(step, class));
        self.code.add_holder(term.class, piece);
        Some(piece)
    }

    fn place_for(&self, term: &Term, gap: Place) -> Place {
        let shared = self.placement.shared.get(&(term.class, term.bank)).copied().flatten();
        let is_usable =
            |&place: &Place| term.earliest < place && self.code.line.dominates(place, gap);
        let place = shared
            .filter(is_usable)
            .filter(|_| !matches!(term.shape, Shape::Move(_)))
            .unwrap_or(gap);
        if self.placement.hoists { self.code.line.hoisted(place, term.earliest) } else { place }
    }

    /// A tuple of dwords that follow each other in one register needs no step.
    fn as_subregister(&self, step: &Step) -> Option<Piece> {
        let (Form::Tuple, [Source::Piece(low), Source::Piece(high)]) =
            (step.form, &step.sources[..])
        else {
            return None;
        };
        let both = Piece { dwords: 2, ..*low };
        self.code.class_of(both).filter(|_| both.dword(1) == *high).map(|_| both)
    }

    fn add(&mut self, mut step: Step, class: RegClass) -> Piece {
        let reg = self.code.add_register(Some(class));
        step.results.push(reg);
        self.code.add(step);
        self.code.whole(reg)
    }

    /// The step for a term, with its operands in place.
    fn unplaced(&mut self, term: &Term, gap: Place) -> Option<Step> {
        let mut sources: SmallVec<[Source; 3]> =
            term.operands.iter().map(|it| self.source(it, gap)).collect::<Option<_>>()?;
        let moving = self.code.prices.of_move(term.bank);
        let (form, price) = match &term.shape {
            Shape::Move(number) => {
                sources.push(Source::Number(*number));
                (Form::Operation(Basics::get().moves[Basics::index(term.bank)][0]), moving)
            }
            Shape::Copy => {
                (Form::Copy, moving * f64::from(self.context.values.bits(term.class) / 32))
            }
            Shape::Tuple => (Form::Tuple, 0.0),
            Shape::Operation(node, price) => match node.kind {
                Kind::Floating(opcode, _) => (Form::Operation(opcode), *price),
                Kind::Access(opcode) => (Form::Access(opcode), *price),
                _ => return None,
            },
            _ => return None,
        };
        if let Form::Operation(opcode) | Form::Access(opcode) = form {
            self.constrain(opcode, &mut sources, gap)?;
        }
        Some(self.step(form, gap, sources, price))
    }

    /// Copies each register that is not in its operand's class into one that is.
    fn constrain(&mut self, opcode: Opcode, sources: &mut [Source], gap: Place) -> Option<()> {
        let signature =
            self.context.signature(opcode.halves().map_or(opcode, |halves| halves[0]))?;
        let period = if opcode.halves().is_some() { 2 } else { sources.len() };
        for (at, source) in sources.iter_mut().enumerate() {
            let Source::Piece(piece) = *source else { continue };
            let wanted = signature.operands[at % period].class?;
            if !self.code.class_of(piece)?.is_subclass_of(wanted) {
                let bank =
                    if self.code.bank(piece.reg) == Bank::Sgpr { Bank::Sgpr } else { Bank::Vgpr };
                let class = self
                    .context
                    .target
                    .class_for(bank, piece.dwords.into())?
                    .common_subclass(wanted)?;
                let copy = self.step(Form::Copy, gap, smallvec::smallvec![*source], 0.0);
                *source = Source::Piece(self.add(copy, class));
            }
        }
        Some(())
    }

    /// A PHI of the start and of itself plus the step, which is added at the end of each turn.
    fn induction(&mut self, term: &Term, header: Block, class: RegClass) -> Option<Piece> {
        let (line, dwords) = (&self.code.line, class.dwords() as usize);
        let ways = line.ways_in(header)?;
        let (entry, mut latch, top) =
            (line.exit_of(ways[0])?, line.exit_of(ways[1])?, line.top(header));
        let sum = Basics::get().sums[Basics::index(term.bank)][dwords - 1];
        if writes_scc(sum) {
            latch = line.clear_of_scc(latch)?;
        }
        let start = self.source(&term.operands[0], entry)?;
        let start = self.add(self.step(Form::Copy, entry, smallvec::smallvec![start], 0.0), class);
        let step = self.source(&term.operands[1], latch)?;
        let [own, next] = [(); 2].map(|()| self.code.add_register(Some(class)));
        let (own, next) = (self.code.whole(own), self.code.whole(next));
        let mut sources = SmallVec::new();
        for at in 0..dwords as u8 {
            sources.push(Source::Piece(own.dword(at)));
            sources.push(match step {
                Source::Piece(step) => Source::Piece(step.dword(at)),
                Source::Number(step) => Source::Number(((step >> (32 * at)) as i32).into()),
                Source::Undefined => return None,
            });
        }
        if dwords == 1 {
            sources.resize(self.context.signature(sum)?.operands.len(), Source::Number(0));
        }
        self.constrain(sum, &mut sources, latch)?;
        let inputs = [start, next].into_iter().map(Source::Piece).collect();
        let phi = self.step(Form::Phi(ways), Place { rank: 0, ..top }, inputs, 0.0);
        self.code.add(Step { results: smallvec::smallvec![own.reg], ..phi });
        let increment =
            self.step(Form::Operation(sum), latch, sources, self.code.prices.of_opcode(sum));
        self.code.add(Step { results: smallvec::smallvec![next.reg], ..increment });
        self.code.add_holder(term.class, own);
        Some(own)
    }
}

//! Finds the cheapest term for a class at one place, in one bank of registers.
//!
//! The search goes down from a root through the nodes of the e-graph, and stops at classes that a
//! register already holds there. So it only looks at what would be new. Its costs are estimates: a
//! trial on the code has the last word.
//!
//! This is also where operands are made legal. An operand takes a number, a scalar or a vector
//! register as its class, the encoding's one literal and the scalar bus allow.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Context;
use super::code::{Code, Piece, RegId, Step};
use super::order::Place;
use crate::analysis::values::{Id, Kind, Node};
use crate::isa::{Bank, Basics, Opcode, is_inline};
use crate::mir::Block;

/// A search looks at so many classes, and goes so many new instructions deep.
const MAX_CLASSES: u32 = 200;
const MAX_DEPTH: u32 = 7;
/// Breaks a tie against part of a tuple, which would keep the other parts from dying.
const PART_PRICE: f64 = 1e-3;

pub(super) type Terms = SmallVec<[Rc<Term>; 4]>;

pub(super) struct Term {
    pub class: Id,
    pub bank: Bank,
    pub cost: f64,
    /// The last def among the registers that it reads.
    pub earliest: Place,
    pub shape: Shape,
    pub operands: Terms,
}

pub(super) enum Shape {
    /// An operand that is written as a number.
    Number(i64),
    Held(Piece),
    /// A number in a register.
    Move(i64),
    /// A scalar in a vector register.
    Copy,
    Tuple,
    /// One dword of its operand.
    Dword(u8),
    /// A floating operation or an access, with the price of one run.
    Operation(Node, f64),
    /// A PHI at this header. Its operands are its start and its step.
    Induction(Block),
}

/// What a register that exists, and a term that does not, are taken to cost.
pub(super) enum Pricing<'p> {
    /// Each costs its share, as if all its other readers were to go the same way.
    Shared { flows: &'p [f64], sharers: Option<&'p FxHashMap<(Id, Bank), f64>> },
    /// A register costs only what would die with it, and a new term costs all of itself.
    Alone(&'p [(RegId, f64)]),
}

pub(super) struct Selector<'s> {
    code: &'s Code<'s>,
    context: &'s Context<'s>,
    pricing: &'s Pricing<'s>,
    /// The step that is to be replaced.
    root: &'s Step,
    place: Place,
    /// `None` also while the class is in hand, which cuts cycles.
    found: FxHashMap<(Id, Bank), Option<Rc<Term>>>,
    budget: u32,
    depth: u32,
}

/// The sum of the costs, with each value once.
fn total(operands: &[Rc<Term>]) -> f64 {
    let whole = |term: &'_ Rc<Term>| match term.shape {
        Shape::Dword(_) => (term.operands[0].class, term.bank),
        _ => (term.class, term.bank),
    };
    let is_first =
        |&(at, term): &(usize, _)| operands[..at].iter().all(|it| whole(it) != whole(term));
    operands.iter().enumerate().filter(is_first).map(|(_, term)| term.cost).sum()
}

fn cheapest(terms: impl IntoIterator<Item = Rc<Term>>) -> Option<Rc<Term>> {
    terms.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost))
}

impl<'s> Selector<'s> {
    pub fn new(
        code: &'s Code<'s>,
        context: &'s Context<'s>,
        pricing: &'s Pricing<'s>,
        root: &'s Step,
    ) -> Selector<'s> {
        let found = FxHashMap::default();
        Selector {
            code,
            context,
            pricing,
            root,
            place: root.place,
            found,
            budget: MAX_CLASSES,
            depth: 0,
        }
    }

    /// The best term for each node of the root's class, and for another register that holds it.
    pub fn options(&mut self, class: Id, bank: Bank) -> Vec<Rc<Term>> {
        self.found.insert((class, bank), None);
        let mut options = Vec::from_iter(self.held(class, bank));
        options.extend(self.computed(class, bank));
        options.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        options
    }

    fn term(&self, class: Id, bank: Bank, shape: Shape, operands: Terms, price: f64) -> Rc<Term> {
        let earliest = operands.iter().map(|it| it.earliest).max().unwrap_or_default();
        let line = &self.code.line;
        let place = if self.depth == 0 { self.place } else { line.hoisted(self.place, earliest) };
        let cost = (price * line.frequency(place) + total(&operands)) / self.sharers(class, bank);
        Rc::new(Term { class, bank, cost, earliest, shape, operands })
    }

    /// Among how many readers the cost of a new term is split.
    fn sharers(&self, class: Id, bank: Bank) -> f64 {
        match self.pricing {
            _ if self.depth == 0 => 1.0,
            Pricing::Shared { sharers: Some(counts), .. } => {
                counts.get(&(class, bank)).copied().unwrap_or(1.0)
            }
            Pricing::Shared { sharers: None, .. } => self.context.hoped_sharers(class),
            Pricing::Alone(_) => 1.0,
        }
    }

    fn number(&self, class: Id, number: i64) -> Rc<Term> {
        let (earliest, operands) = Default::default();
        Rc::new(Term {
            class,
            bank: Bank::Other,
            cost: 0.0,
            earliest,
            shape: Shape::Number(number),
            operands,
        })
    }

    fn piece(&self, class: Id, bank: Bank, piece: Piece) -> Option<Rc<Term>> {
        let def = self.code.def(piece.reg).filter(|_| self.code.is_available(piece, self.place))?;
        let own = match self.pricing {
            Pricing::Shared { flows, .. } => flows.get(piece.reg).copied(),
            Pricing::Alone(cone) => cone.iter().find(|it| it.0 == piece.reg).map(|it| it.1),
        };
        let is_part = def.is_pure && piece != self.code.whole(piece.reg);
        let cost = own.unwrap_or(0.0)
            + self.code.holding_until(piece, self.place)
            + if is_part { PART_PRICE } else { 0.0 };
        let shape = Shape::Held(piece);
        Some(Rc::new(Term {
            class,
            bank,
            cost,
            earliest: def.place,
            shape,
            operands: Terms::new(),
        }))
    }

    /// Among registers that cost the same, one that the root reads already.
    fn held(&self, class: Id, bank: Bank) -> Option<Rc<Term>> {
        let is_of_bank = |piece: &Piece| match self.code.bank(piece.reg) {
            Bank::Av => bank == Bank::Vgpr,
            own => own == bank,
        };
        let own = self.root.pieces().filter(|&piece| self.context.holds(piece, class));
        let all = own.chain(self.context.holders(self.code, class, self.place));
        cheapest(all.filter(is_of_bank).filter_map(|piece| self.piece(class, bank, piece)))
    }

    fn best(&mut self, class: Id, bank: Bank) -> Option<Rc<Term>> {
        let class = self.context.values.class(class);
        if let Some(known) = self.found.get(&(class, bank)) {
            return known.clone();
        }
        let mut best = self.held(class, bank);
        // A number is never worth a register that would otherwise be free.
        let is_number = self.context.values.constant(class).is_some();
        let may_be = bank != Bank::Sgpr || self.context.values.bounds(class).is_uniform;
        if (best.is_none() || is_number) && may_be && self.budget > 0 && self.depth < MAX_DEPTH {
            self.found.insert((class, bank), None);
            (self.budget, self.depth) = (self.budget - 1, self.depth + 1);
            best = cheapest(best.into_iter().chain(self.computed(class, bank)));
            self.depth -= 1;
        }
        self.found.insert((class, bank), best.clone());
        best
    }

    /// The ways to compute a class anew.
    fn computed(&mut self, class: Id, bank: Bank) -> Vec<Rc<Term>> {
        let (values, moving) = (&self.context.values, self.code.prices.of_move(bank));
        let data = &values.graph()[class].data;
        if let Some(number) = data.constant {
            return vec![self.term(class, bank, Shape::Move(number.into()), Terms::new(), moving)];
        }
        let mut terms = Vec::new();
        for node in &values.graph()[class].nodes {
            if let Some(induction) = self.as_induction(class, bank, node) {
                terms.push(induction);
                continue;
            }
            match node.kind {
                Kind::Floating(opcode, _) if opcode.unit() == bank => {
                    terms.extend(self.operation(class, bank, node))
                }
                Kind::Access(_) => terms.extend(self.operation(class, bank, node)),
                Kind::Stride(header, _) => {
                    terms.extend(self.induction(class, bank, header, None, node.children[0]))
                }
                Kind::Output(at) if values.bits(node.children[0]) == 64 => {
                    let whole = self.best(node.children[0], bank).into_iter();
                    terms.extend(whole.map(|whole| self.dword(class, whole, at as u8)));
                }
                _ => {}
            }
        }
        terms.extend(self.tuple(class, bank));
        if bank == Bank::Sgpr && data.bits == 32 && self.root_is_vector() {
            terms.extend(self.first_lane(class));
        }
        if bank == Bank::Vgpr && data.bounds.is_uniform {
            let price = moving * f64::from(data.bits / 32);
            let scalar = self.best(class, Bank::Sgpr).into_iter();
            terms.extend(
                scalar.map(|it| {
                    self.term(class, bank, Shape::Copy, [it].into_iter().collect(), price)
                }),
            );
        }
        terms
    }

    /// Scalar code runs whatever exec is, so it may not come to depend on a lane.
    fn root_is_vector(&self) -> bool {
        self.root.results.first().is_none_or(|&reg| self.code.bank(reg).is_vector())
    }

    /// A uniform value that only a vector register holds, such as the result of a conversion.
    fn first_lane(&self, class: Id) -> Option<Rc<Term>> {
        let (opcode, held) = (Basics::get().first_lane, self.held(class, Bank::Vgpr)?);
        let (node, price) =
            (Node::new(Kind::Floating(opcode, 1), &[class]), self.code.prices.of_opcode(opcode));
        let operands = [held].into_iter().collect();
        Some(self.term(class, Bank::Sgpr, Shape::Operation(node, price), operands, price))
    }

    fn dword(&self, class: Id, whole: Rc<Term>, at: u8) -> Rc<Term> {
        let (bank, cost, earliest) = (whole.bank, whole.cost, whole.earliest);
        Rc::new(Term {
            class,
            bank,
            cost,
            earliest,
            shape: Shape::Dword(at),
            operands: [whole].into_iter().collect(),
        })
    }

    fn tuple(&mut self, class: Id, bank: Bank) -> Option<Rc<Term>> {
        let values = &self.context.values;
        let dwords = Some(values.dwords(class)).filter(|dwords| dwords.len() == 2)?;
        let is_only_a_part = |&dword: &Id| {
            let is_part = |node: &Node| {
                matches!(node.kind, Kind::Output(_)) && values.same(node.children[0], class)
            };
            values.graph()[dword].nodes.iter().all(is_part)
        };
        if dwords.iter().any(is_only_a_part) {
            return None;
        }
        let parts =
            dwords.iter().map(|&dword| self.best(dword, bank)).collect::<Option<Terms>>()?;
        Some(self.term(class, bank, Shape::Tuple, parts, 0.0))
    }

    /// A PHI that starts at one summand takes one addition a turn, where the sum would take two.
    fn as_induction(&mut self, class: Id, bank: Bank, node: &Node) -> Option<Rc<Term>> {
        let values = &self.context.values;
        let summands = if values.is_plain_sum(node) { [[0, 1], [1, 0]].as_slice() } else { &[] };
        summands.iter().find_map(|&[start, stride]| {
            values.graph()[node.children[stride]].nodes.iter().find_map(|stride| {
                match stride.kind {
                    Kind::Stride(header, _) => self.induction(
                        class,
                        bank,
                        header,
                        Some(node.children[start]),
                        stride.children[0],
                    ),
                    _ => None,
                }
            })
        })
    }

    /// `start` is `None` for 0.
    fn induction(
        &mut self,
        class: Id,
        bank: Bank,
        header: Block,
        start: Option<Id>,
        step: Id,
    ) -> Option<Rc<Term>> {
        let (line, values) = (&self.code.line, &self.context.values);
        let is_inside = line.cfg.loops_around(line.block(self.place)).any(|it| it.header == header);
        let [entry, latch] = line.ways_in(header).filter(|_| is_inside)?.map(|it| line.exit_of(it));
        let dwords = values.bits(class) / 32;
        let sum = Basics::get().sums[Basics::index(bank)][dwords as usize - 1];
        self.context.signature(sum)?;
        let mut at = |place: Place, class: Id| {
            let (budget, depth) = (self.budget / 2, self.depth + 1);
            let mut selector =
                Selector { place, budget, depth, found: FxHashMap::default(), ..*self };
            let term = selector.best(class, bank);
            self.budget -= budget - selector.budget;
            term
        };
        let start = at(entry?, start.unwrap_or(self.context.zeros[dwords as usize - 1]))?;
        let step = match values.constant(step) {
            Some(number) if bank == Bank::Sgpr => self.number(step, number),
            _ => at(latch?, step)?,
        };
        let own = self.code.prices.of_opcode(sum) * line.frequency(latch?);
        let cost = (own + start.cost + step.cost) / self.sharers(class, bank);
        let operands = [start, step].into_iter().collect();
        Some(Rc::new(Term {
            class,
            bank,
            cost,
            earliest: line.top(header),
            shape: Shape::Induction(header),
            operands,
        }))
    }

    fn operation(&mut self, class: Id, bank: Bank, node: &Node) -> Option<Rc<Term>> {
        let (Kind::Floating(opcode, _) | Kind::Access(opcode)) = node.kind else { return None };
        let values = &self.context.values;
        self.context.signature(opcode)?;
        let operands = match opcode.halves() {
            Some([low, high]) => {
                let [first, second] = [0, 1].map(|at| values.dwords(node.children[at]));
                let mut operands = self.operands(low, &[first[0], second[0]], 0)?;
                operands.extend(self.operands(high, &[first[1], second[1]], 1)?);
                operands
            }
            None => self.operands(opcode, &node.children, 0)?,
        };
        let price =
            self.context.stated_cost(node).unwrap_or_else(|| self.code.prices.of_opcode(opcode));
        Some(self.term(class, bank, Shape::Operation(node.clone(), price), operands, price))
    }

    /// `carries` is 1 where a carry takes a place on the scalar bus.
    fn operands(&mut self, opcode: Opcode, children: &[Id], carries: usize) -> Option<Terms> {
        let (signature, values) = (self.context.signature(opcode)?, &self.context.values);
        let mut operands: SmallVec<[Option<Rc<Term>>; 8]> =
            smallvec::smallvec![None; children.len().min(signature.operands.len())];
        let mut room = signature.bus.saturating_sub(carries);
        let mut carried: SmallVec<[(Id, bool); 2]> = SmallVec::new();
        for &at in signature.order.iter().filter(|&&at| at < children.len()) {
            let (rule, class) = (&signature.operands[at], values.class(children[at]));
            let number = values.constant(class);
            if rule.class.is_none() {
                operands[at] = Some(self.number(class, number?));
                continue;
            }
            let is_free = |number: i64| {
                (-16..=64).contains(&number) || rule.info.has_inline_floats && is_inline(number)
            };
            let has_literal =
                carried.iter().any(|&(other, is_literal)| is_literal && other != class);
            let takes_literal = rule.takes_literal
                && !has_literal
                && (room > 0 || carried.contains(&(class, true)));
            let term = match number.filter(|_| rule.info.accepts_immediate) {
                Some(number) if is_free(number) => {
                    operands[at] = Some(self.number(class, number));
                    continue;
                }
                Some(number) if takes_literal => self.number(class, number),
                _ if values.bits(class) > 64 || rule.is_data => self.kept(class)?,
                _ => {
                    let takes_scalar =
                        rule.takes[0] && (room > 0 || carried.contains(&(class, false)));
                    let vector = if rule.takes[1] { self.best(class, Bank::Vgpr) } else { None };
                    let scalar = if takes_scalar { self.best(class, Bank::Sgpr) } else { None };
                    cheapest(vector.into_iter().chain(scalar))?
                }
            };
            let entry = (class, matches!(term.shape, Shape::Number(_)));
            if !term.bank.is_vector() && !carried.contains(&entry) {
                carried.push(entry);
                room = room.saturating_sub(1);
            }
            operands[at] = Some(term);
        }
        operands.into_iter().collect()
    }

    /// What a store writes, and a descriptor, stay in the register that the root reads.
    fn kept(&self, class: Id) -> Option<Rc<Term>> {
        let piece = self.root.pieces().find(|&piece| self.context.holds(piece, class))?;
        self.piece(class, self.code.bank(piece.reg), piece)
    }
}

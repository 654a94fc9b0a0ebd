//! Loads and stores.
//!
//! Memory is an uninterpreted function from addresses to bytes, under the stores that the rule names.
//! The roots see one memory, since the engine joins them only if `ordered` lets them meet. Between a
//! root and an access that the rule only reads, anything may be stored, unless the rule asks `ordered`.

use std::rc::Rc;

use wavelog_grammar::Span;

use super::execute::{Instruction, Outputs};
use super::values::{join, poison};
use super::{Dword, Encoder, Obligation, Subject};
use crate::check::prove::claim::Extent;
use crate::check::prove::symbols::{InstId, Thing};
use crate::isa::meaning::{Access, Bits, Half, Input, Op, Site, Transfer};
use crate::isa::{Flag, Opcode};

pub const NOTHING_BETWEEN: &str =
    "what the rule asks of `ordered` shows that no other access comes between";

/// What one instruction does to memory.
pub struct Effect<'t> {
    pub old: Option<InstId>,
    pub opcode: Opcode,
    pub access: Access,
    /// The address, if it has one, and whether that is poison.
    pub start: Option<Dword<'t>>,
    is_on: Bits<'t>,
    policy: Bits<'t>,
    stores: Vec<Stored<'t>>,
    /// For a store whose bytes are not known: a function of all that it depends on.
    digest: Option<Bits<'t>>,
}

#[derive(Clone, Copy)]
struct Stored<'t> {
    address: Bits<'t>,
    bytes: Bits<'t>,
    conversion: Bits<'t>,
    happens: Bits<'t>,
    data: Dword<'t>,
}

/// The address some bytes on. Within a window it wraps at 32 bits.
fn advance(address: Bits<'_>, bytes: u64) -> Bits<'_> {
    match address.node().op {
        Op::Concat => address.extract(32, 32).concat(address.extract(0, 32) + bytes),
        _ => address + bytes,
    }
}

/// How far `address` lies past `start`; at least 2^32 if they are in two windows.
fn distance<'t>(address: Bits<'t>, start: Bits<'t>) -> Bits<'t> {
    match start.node().op {
        Op::Concat => (address.extract(32, 32) ^ start.extract(32, 32))
            .concat(address.extract(0, 32) - start.extract(0, 32)),
        _ => address - start,
    }
}

/// Keys of uninterpreted functions.
const MEMORY: u64 = u64::MAX - 1;
const CONVERSION: u64 = u64::MAX - 2;
const POLICY: u64 = u64::MAX - 3;

impl<'t> Encoder<'_, 't> {
    /// Whether the rule asks what is ordered between its accesses.
    pub(super) fn asks_for_order(&self) -> bool {
        self.case.asks_for_order
    }

    fn is_root(&self, inst: Option<InstId>) -> bool {
        inst.is_none_or(|it| self.case.path.roots.contains(&it))
    }

    /// New code stands where the first root does.
    fn time(&self, inst: Option<InstId>) -> Bits<'t> {
        let roots = self.case.path.roots.iter().map(|&it| self.symbols.position(it));
        inst.map(|it| self.symbols.position(it))
            .or(roots.reduce(|a, b| a.min(b, false)))
            .unwrap_or(self.symbols.int(0))
    }

    pub(super) fn access(&self, inst: &Instruction<'_, 't>) -> Option<Outputs<'t>> {
        let (terms, info) = (self.terms, inst.opcode.info());
        let tainted = std::cell::Cell::new(terms.truth(false));
        let input = |input, bits| {
            let dword = self.input(inst, input, bits);
            tainted.set(tainted.get() | dword.poison);
            dword.bits
        };
        let access = Access::of(Site { target: self.target, opcode: inst.opcode, input: &input })?;
        let is_data = |index: &usize| {
            access.parts.iter().any(|it| it.operand == *index) || access.rest == Some(*index)
        };
        let others = (info.defs..inst.operands.len())
            .filter(|it| !access.described.contains(it) && !is_data(it));
        let others = Vec::from_iter(others.flat_map(|it| inst.data(it)));
        let mut naming = Vec::from_iter(others.chunks(2).map(join));
        let origin = match access.start {
            Some(_) => self.symbols.int(0),
            None => self.apply(access.operation, naming.iter().copied()),
        };
        let is_lost = tainted.get() | terms.any(others.iter().map(|it| it.poison));
        let (is_on, policy) =
            (self.is_on(inst), self.apply(POLICY, access.policy.iter().map(|&it| terms.get(it))));
        let start = access.start.map(|it| Dword { bits: terms.get(it), poison: is_lost });
        let mut effect = Effect {
            old: inst.old,
            opcode: inst.opcode,
            access,
            start,
            is_on,
            policy,
            stores: Vec::new(),
            digest: None,
        };
        let access = effect.access.clone();
        let width = |index| self.operand_dwords(inst.opcode, index).unwrap_or(1);
        let mut results = Vec::from_iter(
            (0..info.defs)
                .map(|it| self.unknown("what was there", Thing::Opcode(inst.opcode), width(it))),
        );
        if let (Some(rest), Some(result)) = (access.rest, results.first_mut()) {
            *result = inst.data(rest);
        }
        if access.parts.is_empty() || access.transfer == Transfer::Atomic {
            self.is_exact.set(terms.truth(false));
            self.unknown_opcode.set(Some(inst.opcode));
            let data = (info.defs..inst.operands.len()).filter(|it| !access.described.contains(it));
            naming = data.flat_map(|it| inst.data(it)).map(|it| it.bits).collect();
            naming.extend(
                [policy, terms.get(access.room), self.version(inst.old)]
                    .into_iter()
                    .chain(start.map(|it| it.bits)),
            );
            naming.extend(
                access
                    .described
                    .iter()
                    .filter(|&&it| info.operands[it].name == "format")
                    .map(|&it| inst.read(it, 0, 32).bits),
            );
            naming.extend(
                info.implicit_uses
                    .contains(&crate::isa::PhysReg::m0())
                    .then(|| self.input(inst, Input::M0, 32).bits),
            );
            let digest = self.apply(access.operation, naming);
            for (dword, at) in results.iter_mut().flatten().zip(0..) {
                *dword = Dword {
                    bits: digest.binary(Op::Apply(0), at).extract(0, 32),
                    poison: is_lost | !is_on,
                };
            }
            effect.digest = Some(digest).filter(|_| access.transfer != Transfer::Load);
        } else {
            self.is_exact.set(self.is_exact.get() & terms.get(access.is_known));
            for part in &access.parts {
                let [address, bytes, conversion, in_bounds] =
                    [part.address, part.bytes, part.conversion, part.in_bounds]
                        .map(|it| terms.get(it));
                // A format that does not fit the opcode does something else, whatever that is.
                let conversion = terms
                    .get(access.is_known)
                    .select(conversion, self.apply(access.operation, [conversion, bytes]));
                let address = origin + address;
                if access.transfer == Transfer::Store {
                    let mut data = inst.read(part.operand, part.dword, 32);
                    data.bits = if part.half == Half::High { data.bits >> 16 } else { data.bits };
                    effect.stores.push(Stored {
                        address,
                        bytes,
                        conversion,
                        happens: is_on & in_bounds,
                        data,
                    });
                    continue;
                }
                let Dword { bits, poison } = self.load(&effect, address, bytes, conversion);
                let bits = in_bounds.select(bits.resize(32, part.signed), 0);
                let result = results.first_mut()?.get_mut(part.dword as usize)?;
                let bits = match part.half {
                    Half::Both => bits,
                    Half::Low => result.bits.extract(16, 16).concat(bits.extract(0, 16)),
                    Half::High => bits.extract(0, 16).concat(result.bits.extract(0, 16)),
                };
                *result = Dword { bits, poison: result.poison | poison | is_lost | !is_on };
            }
        }
        self.effects.borrow_mut().push(Rc::new(effect));
        Some(Outputs { results, ..Outputs::default() })
    }

    /// Tells apart the states of memory between which the rule knows of no connection.
    fn version(&self, inst: Option<InstId>) -> Bits<'t> {
        match inst {
            Some(inst) if !self.is_root(Some(inst)) && !self.asks_for_order() => {
                (!self.is_constant_memory(inst)).select(self.symbols.int(1 + i64::from(inst.0)), 0)
            }
            _ => self.symbols.int(0),
        }
    }

    pub(super) fn is_constant_memory(&self, inst: InstId) -> Bits<'t> {
        let space = self.symbols.gives("address_space", &[Thing::Inst(inst)]);
        let has_space = self.if_asked(self.symbols.holds("address_space", &[Thing::Inst(inst)]));
        self.if_asked(self.symbols.flag("memory_flag", inst, "invariant"))
            | has_space & (space.equals(4) | space.equals(6))
    }

    /// The stores that old code, or new code, may have made.
    fn visible_stores(&self, is_new: bool) -> Vec<Rc<Effect<'t>>> {
        let is_visible = |it: &&Rc<Effect<'t>>| match it.old {
            _ if it.access.transfer == Transfer::Load => false,
            None => is_new,
            old if self.is_root(old) => !is_new,
            _ => self.asks_for_order(),
        };
        self.effects.borrow().iter().filter(is_visible).cloned().collect()
    }

    /// The byte at an address, after those of the stores that come before `limit`.
    fn byte(
        &self,
        address: Bits<'t>,
        under: Dword<'t>,
        stores: &[Rc<Effect<'t>>],
        limit: Option<&Effect<'t>>,
    ) -> (Dword<'t>, Bits<'t>) {
        let (mut byte, mut policy) = (under, self.symbols.int(0));
        let (mut is_written, mut latest) = (self.terms.truth(false), self.symbols.int(0));
        for effect in stores {
            let time = self.time(effect.old);
            let is_earlier = match limit {
                Some(load) if load.old.is_some() || effect.old.is_some() => {
                    time.less(self.time(load.old), false)
                }
                _ => self.terms.truth(true),
            };
            for stored in &effect.stores {
                let offset = distance(address, stored.address);
                let hits = stored.happens
                    & is_earlier
                    & offset.less(stored.bytes, false)
                    & (!is_written | !time.less(latest, false));
                let converted =
                    self.apply(CONVERSION, [stored.conversion, stored.data.bits]).extract(0, 32);
                let data = stored.conversion.equals(0).select(stored.data.bits, converted);
                let bits = (data >> (offset.extract(0, 2).zero_extend(32) << 3)).extract(0, 8);
                byte = Dword {
                    bits: hits.select(bits, byte.bits),
                    poison: hits.select(stored.data.poison, byte.poison),
                };
                (policy, latest, is_written) = (
                    hits.select(effect.policy, policy),
                    hits.select(time, latest),
                    is_written | hits,
                );
            }
        }
        (byte, policy)
    }

    fn load(
        &self,
        effect: &Effect<'t>,
        address: Bits<'t>,
        bytes: Bits<'t>,
        conversion: Bits<'t>,
    ) -> Dword<'t> {
        let memory = self.apply(MEMORY, [effect.policy, self.version(effect.old)]);
        let stores = self.visible_stores(effect.old.is_none());
        let byte = |at: u64| {
            let address = advance(address, at);
            let under = Dword {
                bits: memory.binary(Op::Apply(0), address).extract(0, 8),
                poison: self.terms.truth(false),
            };
            let byte = self.byte(address, under, &stores, Some(effect)).0;
            Dword { bits: bytes.greater(at, false).select(byte.bits, 0), ..byte }
        };
        let all = Vec::from_iter((0..bytes.value().unwrap_or(4).max(1)).map(byte));
        let raw = all[1..].iter().fold(all[0].bits, |low, high| high.bits.concat(low));
        let bits = match conversion.equals(0) {
            is_plain if is_plain.is_true() => raw,
            is_plain => is_plain.select(
                raw.zero_extend(32),
                self.apply(CONVERSION, [conversion, raw]).extract(0, 32),
            ),
        };
        Dword { bits, poison: poison(&all) }
    }

    /// Runs the function's stores before anything that may read them.
    pub(super) fn run_stores(&self) {
        for &(inst, _) in &self.case.path.insts {
            if self.opcode(inst).is_some_and(|it| it.info().has(Flag::MayStore)) {
                self.outputs(inst);
            }
        }
    }

    pub(super) fn effects_of(&self, is_new: bool) -> Vec<Rc<Effect<'t>>> {
        let effects = self.effects.borrow();
        effects
            .iter()
            .filter(|it| it.old.is_none() == is_new && self.is_root(it.old))
            .cloned()
            .collect()
    }

    /// The addresses at which the old accesses and the new ones start.
    pub fn starts(&self) -> [Vec<Bits<'t>>; 2] {
        [false, true].map(|is_new| {
            self.effects_of(is_new).iter().filter_map(|it| Some(it.start?.bits)).collect()
        })
    }

    pub(super) fn memory_obligations(&self, span: Span) -> Vec<Obligation<'t>> {
        let (terms, [old, new]) = (self.terms, [false, true].map(|it| self.effects_of(it)));
        if old.is_empty() && new.is_empty() {
            return Vec::new();
        }
        if old.len() > 1 {
            self.trust("the engine joins accesses only where `ordered` lets them meet");
        }
        if self.effects.borrow().len() > old.len() + new.len() && self.asks_for_order() {
            self.trust(NOTHING_BETWEEN);
        }
        let goes_right = |it: &Effect<'t>| {
            let is_aligned = it.start.map_or(terms.truth(true), |start| {
                (start.bits & (it.access.alignment - 1)).equals(0)
            });
            let is_wild =
                it.start.filter(|_| it.access.transfer != Transfer::Load).map(|it| it.poison);
            it.is_on.implies(is_aligned & !is_wild.unwrap_or(terms.truth(false)))
        };
        for effect in self.effects.borrow().iter().filter(|it| it.old.is_some()) {
            self.assume(goes_right(effect) & !terms.get(effect.access.is_undefined));
        }
        let mut obligations = Vec::new();
        let mut require = |holds, sufficient, subject| {
            obligations.push(Obligation { holds, sufficient, subject, span })
        };
        for effect in &new {
            require(
                goes_right(effect),
                None,
                Subject::Alignment(effect.opcode, effect.access.alignment),
            );
        }
        let is_volatile =
            |it: &Rc<Effect<'t>>| Some(self.symbols.flag("memory_flag", it.old?, "volatile"));
        let is_kept = match (&old[..], &new[..]) {
            ([old], [new]) => {
                let sizes = [old, new]
                    .map(|it| Vec::from_iter(it.access.parts.iter().map(|part| part.bytes)));
                sizes[0] == sizes[1]
            }
            _ => false,
        };
        require(
            !terms.any(old.iter().filter_map(is_volatile)) | u64::from(is_kept),
            None,
            Subject::Volatile,
        );
        if old.iter().chain(&new).any(|it| it.access.transfer != Transfer::Load) {
            let digests =
                |all: &[Rc<Effect<'t>>]| Vec::from_iter(all.iter().filter_map(|it| it.digest));
            let (before, after) = (digests(&old), digests(&new));
            let same = terms.all(before.iter().zip(&after).map(|(&a, &b)| a.equals(b)))
                & u64::from(before.len() == after.len());
            require(
                same & self.same_memory(),
                self.same_stores(&old, &new).map(|it| it & same),
                Subject::Stores,
            );
        }
        obligations
    }

    /// The memory operand of the last new access covers its bytes, or alias analysis goes wrong.
    pub(super) fn extent_obligation(
        &self,
        opcode: Opcode,
        Extent { bytes, skip }: Extent,
        donor: Option<InstId>,
        span: Span,
    ) -> Option<Obligation<'t>> {
        let (terms, stated) = (self.terms, self.terms.get(bytes?));
        let new = self.effects_of(true).pop().filter(|it| it.opcode == opcode)?;
        let moved = new.access.parts.iter().map(|it| terms.get(it.bytes)).reduce(|a, b| a + b)?;
        let old = self.effects_of(false).into_iter().find(|it| it.old == donor);
        let starts = old.and_then(|it| it.start).zip(new.start).filter(|_| !new.access.is_pair);
        let slack = skip.zip(starts).map_or(stated.with(0), |(skip, (old, new))| {
            distance(new.bits, old.bits) - terms.get(skip)
        });
        let holds = !stated.less(moved, true) & !slack.greater(stated - moved, false);
        Some(Obligation { holds, sufficient: None, subject: Subject::Extent(opcode), span })
    }

    /// Whether any one byte ends up the same.
    fn same_memory(&self) -> Bits<'t> {
        let address = self.symbols.gives("any address", &[]);
        let under = Dword {
            bits: self.symbols.unknown("any byte", &[], 8),
            poison: self.terms.truth(false),
        };
        let [(old, old_policy), (new, new_policy)] =
            [false, true].map(|it| self.byte(address, under, &self.visible_stores(it), None));
        old.poison | !new.poison & old.bits.equals(new.bits) & old_policy.equals(new_policy)
    }

    /// Whether each piece of data goes where it went, and no two stores overlap.
    fn same_stores(&self, old: &[Rc<Effect<'t>>], new: &[Rc<Effect<'t>>]) -> Option<Bits<'t>> {
        let pieces =
            |all: &[Rc<Effect<'t>>]| {
                Vec::from_iter(all.iter().enumerate().flat_map(|(at, it)| {
                    it.stores.iter().map(move |&piece| (at, it.policy, piece))
                }))
            };
        let (old, mut new, mut holds) = (pieces(old), pieces(new), self.terms.truth(true));
        for (at, &(owner, policy, piece)) in old.iter().enumerate() {
            let (_, other_policy, other) =
                new.remove(new.iter().position(|it| it.2.data.bits.term == piece.data.bits.term)?);
            let fields = |it: Stored<'t>, policy| {
                [it.address, it.bytes, it.conversion, it.happens, it.data.poison, policy]
            };
            holds = holds
                & self.terms.all(
                    fields(piece, policy)
                        .into_iter()
                        .zip(fields(other, other_policy))
                        .map(|(a, b)| a.equals(b)),
                );
            for (_, _, earlier) in old[..at].iter().filter(|it| it.0 != owner) {
                let reaches = |a: &Stored<'t>, b: &Stored<'t>| {
                    distance(b.address, a.address).less(a.bytes, false)
                };
                holds = holds & !reaches(earlier, &piece) & !reaches(&piece, earlier);
            }
        }
        new.is_empty().then_some(holds)
    }
}

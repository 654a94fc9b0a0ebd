//! When a new value may stand for an old one.

use wavelog_grammar::Span;

use super::values::{join, poison};
use super::{Data, Encoder, Obligation, Subject};
use crate::check::prove::symbols::{Thing, ValueId};
use crate::isa::meaning::{Bits, Kind, Meaning, some_nan};

impl<'t> Encoder<'_, 't> {
    /// The new value must be the old one, wherever that is no poison.
    pub(super) fn refines(
        &self,
        name: String,
        sides: [Data<'t>; 2],
        meaning: Option<Meaning>,
        span: Span,
    ) -> Obligation<'t> {
        let (terms, [old, new]) = (self.terms, &sides);
        let has_masks = self
            .lane_bits
            .borrow()
            .keys()
            .any(|&it| self.symbols.question(it).is_some_and(|it| it.name == "mask of"));
        let is_mask = has_masks
            && old.len() == self.wave_dwords() as usize
            && meaning.is_some_and(|it| it.value.is_none() || matches!(it.kind, Kind::Logic))
            || meaning.is_none()
                && self.symbols.question(join(old).term).is_some_and(|it| it.name == "mask of");
        let (mut holds, mut sufficient) = (terms.truth(true), terms.truth(true));
        let is_double = self.has_floats.get() && old.len() == 2;
        let step = if is_mask || is_double { 2 } else { 1 };
        for (old, new) in old.chunks(step).zip(new.chunks(step)) {
            let [a, b] =
                [old, new].map(|it| if is_mask { self.lane_bit(join(it)) } else { join(it) });
            let [a, b] = [a, b].map(|it| {
                if meaning.is_some_and(|it| it.has_spare_half) { it.extract(0, 16) } else { it }
            });
            let mut same = a.equals(b);
            sufficient = sufficient & same & poison(new).implies(poison(old));
            if self.has_floats.get() && !is_mask {
                let are_nans = |a: Bits<'t>, b: Bits<'t>| {
                    a.magnitude().equals(some_nan(a.bits())) & b.is_nan()
                };
                same = same | are_nans(a, b);
                if a.bits() == 32 {
                    same = same
                        | are_nans(a.extract(0, 16), b.extract(0, 16))
                            & a.extract(16, 16).equals(b.extract(16, 16));
                }
            }
            if let Some(meaning) = meaning.filter(|_| !is_mask) {
                same = same
                    | terms.get(meaning.open_denormal) & b.is_tiny() & a.sign().equals(b.sign());
            }
            holds = holds & (poison(old) | !poison(new) & same);
        }
        Obligation {
            holds,
            sufficient: Some(sufficient),
            subject: Subject::Values { name, sides, is_mask },
            span,
        }
    }

    /// The rule's own name for a value.
    pub(super) fn name_of(&self, value: ValueId) -> String {
        let is_it = |thing: &Option<Thing>| *thing == Some(Thing::Value(value));
        let named = self
            .case
            .frame
            .variables
            .iter()
            .zip(&self.case.frame.things)
            .find(|it| is_it(it.1) && !it.0.name.is_empty());
        named.map_or("the result".to_owned(), |it| it.0.name.to_string())
    }
}

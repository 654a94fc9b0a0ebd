//! The two sides of an equality.

use std::cell::RefCell;

use wavelog_grammar::Span;

use super::values::{join, poison, split};
use super::{Data, Dword, Encoder, Obligation, Subject};
use crate::check::prove::claim::Side;
use crate::check::prove::guard::Halt;
use crate::isa::meaning::Bits;

impl<'t> Encoder<'_, 't> {
    pub(super) fn equality(
        &self,
        sides: &[Side; 2],
        span: Span,
    ) -> Result<Vec<Obligation<'t>>, Halt> {
        self.run_stores();
        let wraps = RefCell::new(self.terms.truth(false));
        let order = if matches!(sides[0], Side::Constant(_)) { [1, 0] } else { [0, 1] };
        let first = self.side(&sides[order[0]], 1, &wraps);
        let second = self.side(&sides[order[1]], first.len() as u32, &wraps);
        // The e-graph takes no two sides of different widths.
        self.assume(self.terms.truth(first.len() == second.len()));
        let excuse = |(a, b): (&Dword<'t>, &Dword<'t>)| Dword { poison: a.poison | b.poison, ..*a };
        let first = Vec::from_iter(first.iter().zip(&second).map(excuse));
        let second = Vec::from_iter(
            second.iter().map(|it| Dword { poison: self.terms.truth(false), ..*it }),
        );
        let no_wrap = Obligation {
            holds: poison(&first) | !wraps.into_inner(),
            sufficient: None,
            subject: Subject::NoWrap,
            span,
        };
        Ok(vec![self.refines("the two sides".into(), [first, second], None, span), no_wrap])
    }

    fn side(&self, side: &Side, dwords: u32, wraps: &RefCell<Bits<'t>>) -> Data<'t> {
        match side {
            Side::Value(value) => self.data(*value),
            Side::Constant(number) => self.number(self.terms.get(*number), dwords),
            Side::Piece(whole, at, dwords) => {
                self.piece(&self.side(whole, 2, wraps), (*at, *dwords), self.terms.truth(true))
            }
            Side::Pair(halves) => halves.iter().flat_map(|it| self.side(it, 1, wraps)).collect(),
            Side::Plus(base, amount) => {
                let (mut data, amount) = (self.side(base, dwords, wraps), self.terms.get(*amount));
                let (low, sum) = (data.len().min(2), join(&data).zero_extend(64) + amount);
                wraps
                    .replace_with(|it| *it | !sum.within(0, u32::MAX.into()) & u64::from(low == 1));
                let sum = split(sum.extract(0, 32 * low as u32), poison(&data));
                data.splice(..low, sum);
                data
            }
        }
    }
}

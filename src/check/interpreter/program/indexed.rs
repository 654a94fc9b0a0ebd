//! Moves whose register is chosen at run time: the indirect pseudos, movrel and GPR indexing.

use super::decode::Decoder;
use super::{Action, M0, Place, Source};
use crate::isa::meaning::Role;
use crate::isa::{Flag, SubReg};
use crate::mir::{Instruction, Operand, Reg};

/// Bits of `S_SET_GPR_IDX_ON`'s mode.
const RELATIVE_SOURCE: i64 = 1;
const RELATIVE_DESTINATION: i64 = 8;

pub struct Indexed {
    pub tuple: Place,
    /// The element that index 0 stands for.
    pub first: i32,
    pub index: Source,
    pub transfer: Transfer,
    /// The width of an element.
    pub dwords: u32,
}

#[derive(Clone, Copy)]
pub enum Transfer {
    ReadInto(Place),
    Write(Source),
}

impl Decoder<'_> {
    pub fn indexed(&mut self, role: Role, inst: &Instruction) -> Option<()> {
        let m0 = Place::scalar(M0, 1);
        let is_vector_move = role == Role::Move && inst.has(Flag::Valu);
        let Role::Indexed { index, first, is_offset, value, dwords } = role else {
            match role {
                Role::SetIndex => {
                    let index = self.source_at(inst, 0)?;
                    self.index_mode = inst.immediate("src1").unwrap_or(self.index_mode);
                    self.emit_move(m0, index);
                }
                Role::SetIndexMode => {
                    self.index_mode = inst.operands.first().and_then(Operand::as_imm).unwrap_or(0);
                }
                Role::Relative { writes, dwords } => {
                    self.relative(inst, usize::from(!writes), dwords)?
                }
                _ if is_vector_move && self.index_mode == RELATIVE_SOURCE => {
                    self.relative(inst, 1, 1)?
                }
                _ if is_vector_move && self.index_mode == RELATIVE_DESTINATION => {
                    self.relative(inst, 0, 1)?
                }
                _ => return None,
            }
            return Some(());
        };
        let first = match inst.operands.get(first)? {
            Operand::SubRegIndex(index) => (index.offset_bits() / 32) as i32,
            offset if is_offset => offset.as_imm()? as i32,
            number => (SubReg::from_index(number.as_imm()? as u32)?.offset_bits() / 32) as i32,
        };
        let mut index = index.map_or(Some(m0.into()), |at| self.source_at(inst, at))?;
        let (to, from) = (self.place_at(inst, 0)?, self.source_at(inst, 1)?);
        let (tuple, transfer) = match (value, from) {
            (None, Source::Register(tuple)) => (tuple, Transfer::ReadInto(to)),
            (None, _) => {
                self.emit_move(to, Source::Undefined);
                return Some(());
            }
            (Some(at), _) => {
                let mut value = self.source_at(inst, at)?;
                // After allocation the result may share registers with these.
                for (number, source) in [(0, &mut index), (1, &mut value)] {
                    if source.place().is_some_and(|place| to.contains(place)) {
                        let kept = self.temporary(to.vector, source.dwords(), number);
                        self.emit_move(kept, *source);
                        *source = kept.into();
                    }
                }
                self.emit_move(to, from);
                (to, Transfer::Write(value))
            }
        };
        self.emit(Action::Indexed(Box::new(Indexed { tuple, first, index, transfer, dwords })));
        self.clobber(inst);
        Some(())
    }

    /// A move whose operand at `relative` counts from `m0`.
    fn relative(&mut self, inst: &Instruction, relative: usize, dwords: u32) -> Option<()> {
        let source = inst.opcode?.info().operand_index("src0").unwrap_or(1);
        let operand = inst.operands.get(if relative == 0 { 0 } else { source })?.as_reg()?;
        let base = self.slots.place(self.function, operand)?;
        // The implicit operands say which tuple the index may range over.
        let mut implicit = Vec::new();
        for reg in inst.regs().filter(|reg| reg.implicit) {
            implicit.extend(self.slots.place(self.function, reg).map(|place| (place, reg)));
        }
        let named = implicit.iter().find(|(place, _)| place.contains(base)).map(|it| it.0);
        let tuple = match (named, operand.reg) {
            (Some(tuple), _) => tuple,
            (None, Reg::Virtual(_)) => self.slots.whole(self.function, operand.reg)?,
            (None, _) if base.vector => Place { slot: base.slot & !255, dwords: 256, ..base },
            (None, _) => Place { slot: base.slot & !127, dwords: 106, ..base },
        };
        let (first, index) =
            (base.slot.checked_sub(tuple.slot)? as i32, Place::scalar(M0, 1).into());
        let mut indexed =
            Indexed { tuple, first, index, transfer: Transfer::Write(Source::ZERO), dwords };
        if relative == 0 {
            indexed.transfer = Transfer::Write(self.source_at(inst, source)?);
            // In SSA form the tuple that is written is a new register.
            let written =
                implicit.iter().find(|(place, reg)| reg.is_def && place.dwords == tuple.dwords);
            let read = implicit.iter().find(|(place, reg)| {
                reg.reads() && place.dwords == tuple.dwords && place.vector == tuple.vector
            });
            if let (Some(&(written, _)), Some(&(read, _)), Reg::Virtual(_)) =
                (written, read, operand.reg)
            {
                self.emit_move(written, read);
                indexed.tuple = written;
            }
        } else {
            indexed.transfer = Transfer::ReadInto(self.place_at(inst, 0)?);
        }
        self.emit(Action::Indexed(Box::new(indexed)));
        Some(())
    }
}

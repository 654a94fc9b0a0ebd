//! Decodes arithmetic and selects.

use super::decode::Decoder;
use super::place::SCC;
use super::{Action, Arithmetic, FloatRules, Place, Promises, Source};
use crate::isa::Flag;
use crate::mir::{Instruction, Operand};

/// Bits of an operand's modifiers.
const NEGATE: i64 = 1;
const ABSOLUTE: i64 = 2;
const HIGH_HALF: i64 = 4;
const SIGN_EXTEND: i64 = 16;
/// SDWA's selector for a whole dword.
const WHOLE: i64 = 6;

/// An operand of up to 64 bits, with its modifiers.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub source: Source,
    pub modifiers: Option<Modifiers>,
}

#[derive(Clone, Copy, Debug)]
pub struct Modifiers {
    offset: u32,
    bits: u32,
    signed: bool,
    clear: u64,
    flip: u64,
}

impl Modifiers {
    pub fn apply(&self, value: u64) -> u64 {
        let spare = 64 - self.bits;
        let top = value >> self.offset << spare;
        let field = if self.signed { (top as i64 >> spare) as u64 } else { top >> spare };
        field & !self.clear ^ self.flip
    }
}

impl<T: Into<Source>> From<T> for Input {
    fn from(source: T) -> Input {
        Input { source: source.into(), modifiers: None }
    }
}

pub struct Compute {
    pub arithmetic: Arithmetic,
    /// Whether it runs in each active lane, or once.
    pub vector: bool,
    pub to: Option<Place>,
    /// `scc`, or the mask of carries.
    pub flag: Option<Place>,
    pub inputs: [Input; 3],
    pub carry: Source,
    pub promises: Option<Promises>,
    pub float: Option<FloatRules>,
}

impl Decoder<'_> {
    /// `operation` is one that [`Arithmetic::logic`] knows.
    pub fn emit_mask(
        &mut self,
        operation: &str,
        to: Place,
        a: impl Into<Input>,
        b: impl Into<Input>,
    ) {
        if let Some(arithmetic) = Arithmetic::logic(operation) {
            self.emit_logic(arithmetic, to, None, [a.into(), b.into()]);
        }
    }

    fn emit_logic(
        &mut self,
        arithmetic: Arithmetic,
        to: Place,
        flag: Option<Place>,
        [a, b]: [Input; 2],
    ) {
        let (to, inputs, carry) = (Some(to), [a, b, Source::ZERO.into()], Source::ZERO);
        let compute = Compute {
            arithmetic,
            vector: false,
            to,
            flag,
            inputs,
            carry,
            promises: None,
            float: None,
        };
        self.emit(Action::Compute(Box::new(compute)));
    }

    /// The values that an instruction works on, in order; `None` if it has a modifier that is
    /// not modelled. `float_bits` is the width whose sign `neg` and `abs` change.
    pub fn inputs(&mut self, inst: &Instruction, float_bits: Option<u32>) -> Option<Vec<Input>> {
        let info = inst.opcode?.info();
        let explicit = info.operands.iter().zip(&inst.operands).skip(info.defs);
        let mut inputs = Vec::new();
        let mut modifiers = 0;
        for (described, operand) in explicit {
            let value = operand.as_imm();
            match described.name {
                name if name.ends_with("_modifiers") => modifiers = value?,
                "src0_sel" | "src1_sel" | "dst_unused" => {}
                "dst_sel" => (value? == WHOLE).then_some(())?,
                "simm16" if inst.name().ends_with("U32") => {
                    inputs.push(Source::Constant((value? as u16).into()).into());
                }
                "simm16" => inputs.push(Source::Constant(value? as i16 as u64).into()),
                name @ ("" | "src0" | "src1" | "src2" | "imm" | "sdst") => {
                    let selector = match name {
                        "src0" if inst.has(Flag::Sdwa) => inst.immediate("src0_sel")?,
                        "src1" if inst.has(Flag::Sdwa) => inst.immediate("src1_sel")?,
                        _ => WHOLE,
                    };
                    inputs.push(self.input(
                        operand,
                        std::mem::take(&mut modifiers),
                        selector,
                        float_bits,
                    )?);
                }
                _ => (value? == 0).then_some(())?,
            }
        }
        (!inst.has(Flag::Dpp)).then_some(inputs)
    }

    fn input(
        &mut self,
        operand: &Operand,
        bits: i64,
        selector: i64,
        float_bits: Option<u32>,
    ) -> Option<Input> {
        let source = self.source(operand);
        if bits == 0 && selector == WHOLE {
            return Some(source.into());
        }
        let known = HIGH_HALF | SIGN_EXTEND | float_bits.map_or(0, |_| NEGATE | ABSOLUTE);
        let (offset, width) = match selector {
            _ if bits & !known != 0 => return None,
            0..4 => (8 * selector as u32, 8),
            4 | 5 => (16 * (selector as u32 - 4), 16),
            _ if bits & HIGH_HALF != 0 => (16, 16),
            _ => (0, 64),
        };
        let sign =
            |bit: i64| float_bits.filter(|_| bits & bit != 0).map_or(0, |width| 1 << (width - 1));
        let (signed, clear, flip) = (bits & SIGN_EXTEND != 0, sign(ABSOLUTE), sign(NEGATE));
        let modifiers = Some(Modifiers { offset, bits: width, signed, clear, flip });
        Some(Input { source, modifiers })
    }

    pub fn compute(&mut self, name: &str, inst: &Instruction) -> Option<()> {
        let (vector, name) = match name.split_at_checked(2)? {
            ("V_", name) => (true, name),
            ("S_", name) => (false, name),
            _ => return None,
        };
        if name.starts_with("CNDMASK_") || name.starts_with("CSELECT_") || name.starts_with("CMOV")
        {
            return self.select(name, inst);
        }
        if let Some((operation, _)) = name.split_once("_SAVEEXEC_") {
            return self.save_exec(operation, inst);
        }
        let reversed = name.contains("REV_") && !name.contains("BREV_B") && !name.contains("FREV");
        let name = if reversed { &name.replacen("REV", "", 1) } else { name };
        let float =
            Arithmetic::float(name).filter(|_| self.semantics.exact_floats && !self.in_other_mode);
        let arithmetic = float.or_else(|| Arithmetic::integer(name, !vector))?;
        let mut inputs = self.inputs(inst, float.map(|_| 32))?;
        let (scc, vcc) = (Place::scalar(SCC, 1), self.slots.vcc());
        let own_flag = if vector { vcc } else { scc };
        let carry = match name {
            "ADDC_U32" | "SUBB_U32" if inputs.len() == 3 => inputs.pop()?.source,
            "ADDC_U32" | "SUBB_U32" => own_flag.into(),
            _ => Source::ZERO,
        };
        inputs.resize(3, Source::ZERO.into());
        if reversed {
            inputs.swap(0, 1);
        }
        let (info, pseudo) = (inst.opcode?.info(), inst.name().ends_with("_PSEUDO"));
        let flag = match info.defs {
            2 => self.place_at(inst, 1),
            _ => Some(own_flag).filter(|_| !info.implicit_defs.is_empty() && !pseudo),
        };
        let to = self.place_at(inst, 0);
        let constant = [0, 1].map(|at| matches!(inputs[at].source, Source::Constant(_)));
        let wrapping = self.semantics.wrap_is_undefined;
        let promises = Promises::of(name, inst, constant, wrapping).filter(|_| float.is_none());
        let inputs = [inputs[0], inputs[1], inputs[2]];
        let flushes =
            self.semantics.flushes_denormals || name.starts_with("MAD") || name.starts_with("MAC");
        let float = float.map(|_| FloatRules::of(inst, flushes));
        let compute = Compute { arithmetic, vector, to, flag, inputs, carry, promises, float };
        self.emit(Action::Compute(Box::new(compute)));
        if pseudo {
            self.clobber(inst);
        }
        Some(())
    }

    fn select(&mut self, name: &str, inst: &Instruction) -> Option<()> {
        let to = self.place_at(inst, 0)?;
        let scc = Place::scalar(SCC, 1).into();
        let float_bits = if name.ends_with("16") { 16 } else { 32 };
        let (inputs, condition) = match self.inputs(inst, Some(float_bits))?[..] {
            [set] => ([to.into(), set], scc),
            [set, clear] if name.starts_with("CSELECT") => ([clear, set], scc),
            [clear, set] => ([clear, set], self.slots.vcc().into()),
            [clear, set, mask] => ([clear, set], mask.source),
            _ => return None,
        };
        self.emit(Action::Select { to, inputs: Box::new(inputs), condition });
        Some(())
    }

    fn save_exec(&mut self, operation: &str, inst: &Instruction) -> Option<()> {
        let arithmetic = Arithmetic::logic(operation)?;
        let (saved, mask) = (self.place_at(inst, 0)?, self.source_at(inst, 1)?);
        let exec = Place { dwords: saved.dwords.min(2), ..self.slots.exec() };
        let old = self.temporary(false, exec.dwords, 0);
        self.emit_move(old, exec);
        self.emit_logic(arithmetic, exec, Some(Place::scalar(SCC, 1)), [mask.into(), exec.into()]);
        self.emit_move(saved, old);
        Some(())
    }
}

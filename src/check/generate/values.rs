//! Arithmetic, tuples and indexed accesses.

use super::{Form, Generator};
use crate::isa::Bank;

impl Generator<'_> {
    pub fn compute(&mut self, opcode: &str, inputs: &[&str]) -> String {
        let bank = if opcode.starts_with("S_") { Bank::Sgpr } else { Bank::Vgpr };
        self.writer.define(bank, 1, &self.writer.apply(opcode, inputs))
    }

    pub fn mask_dwords(&self) -> u32 {
        self.target.wave_size() / 32
    }

    pub fn define_mask(&mut self, text: &str) -> String {
        self.writer.define(Bank::Sgpr, self.mask_dwords(), text)
    }

    /// Returns the sum and the carry.
    pub fn with_carry(&mut self, flags: &str, opcode: &str, inputs: &[&str]) -> [String; 2] {
        let [sum, carry] = [(); 2].map(|()| self.writer.new_register());
        let (class, text) =
            (self.writer.class(Bank::Sgpr, self.mask_dwords()), self.writer.apply(opcode, inputs));
        self.writer.line(&format!("{sum}:vgpr_32, {carry}:{class} = {flags}{text}"));
        [sum, carry]
    }

    /// `flags` is empty, or ends with a space.
    pub fn add(&mut self, flags: &str, constant: i64, value: &str) -> String {
        let mut addend = constant.to_string();
        if self.target.generation() >= 9 {
            let text = self.writer.apply("V_ADD_U32_e32", &[&addend, value]);
            return self.writer.define(Bank::Vgpr, 1, &format!("{flags}{text}"));
        }
        if !(-16..=64).contains(&constant) {
            addend = self.compute("S_MOV_B32", &[&addend]);
        }
        let [sum, _] = self.with_carry(flags, "V_ADD_CO_U32_e64", &[&addend, value]);
        sum
    }

    pub fn tuple(&mut self, parts: &[String]) -> String {
        let dwords = parts.len() as u32;
        if let [only] = parts {
            return only.clone();
        } else if self.form == Form::Ssa {
            let parts: Vec<_> = parts
                .iter()
                .zip(0..)
                .map(|(part, at)| format!("{part}, %subreg.sub{at}"))
                .collect();
            return self.writer.define(
                Bank::Vgpr,
                dwords,
                &format!("REG_SEQUENCE {}", parts.join(", ")),
            );
        }
        let (tuple, class) = (self.writer.new_register(), self.writer.class(Bank::Vgpr, dwords));
        let mut order: Vec<usize> = (0..parts.len()).collect();
        self.rng.shuffle(&mut order);
        for (turn, at) in order.into_iter().enumerate() {
            let undef = if turn == 0 { "undef " } else { "" };
            self.writer.line(&format!("{undef}{tuple}.sub{at}:{class} = COPY {}", parts[at]));
        }
        tuple
    }

    pub fn any_tuple(&mut self, dwords: u32) -> String {
        let parts: Vec<String> = (0..dwords).map(|_| self.vector()).collect();
        self.tuple(&parts)
    }

    pub fn condition(&mut self) -> String {
        let opcode = self.pick([
            "V_CMP_LT_U32_e64",
            "V_CMP_GT_I32_e64",
            "V_CMP_NE_U32_e64",
            "V_CMP_LT_F32_e64",
        ]);
        let (a, b) = (self.vector(), if self.one_in(3) { self.scalar() } else { self.vector() });
        self.define_mask(&self.writer.apply(opcode, &[&a, &b]))
    }

    pub fn arithmetic(&mut self) {
        let [a, b] = [(); 2].map(|()| self.vector());
        let [s, t] = [(); 2].map(|()| self.scalar());
        let constant = self.rng.i64(1..32);
        let (value, bank, dwords) = match self.rng.u32(..12) {
            0 => (self.add("", constant, &a), Bank::Vgpr, 1),
            1 => (self.compute("V_LSHLREV_B32_e32", &[&constant.to_string(), &a]), Bank::Vgpr, 1),
            2 => (self.compute("V_MOV_B32_e32", &[&(1000 * constant).to_string()]), Bank::Vgpr, 1),
            3 => (self.compute("V_XOR_B32_e32", &[&s, &a]), Bank::Vgpr, 1),
            4 => {
                let mask = self.condition();
                (self.compute("V_CNDMASK_B32_e64", &[&a, &b, &mask]), Bank::Vgpr, 1)
            }
            5 => {
                let dwords = self.rng.u32(2..5);
                (self.any_tuple(dwords), Bank::Vgpr, dwords)
            }
            6 => {
                let opcode = self.pick(["S_ADD_I32", "S_XOR_B32", "S_MUL_I32", "S_MIN_U32"]);
                (self.compute(opcode, &[&s, &t]), Bank::Sgpr, 1)
            }
            7 => {
                self.writer.line(&self.writer.apply("S_CMP_LT_U32", &[&s, &t]));
                (self.compute("S_CSELECT_B32", &[&s, &constant.to_string()]), Bank::Sgpr, 1)
            }
            8 | 9 if self.form == Form::Lowered => {
                let class = if a.contains('.') { "" } else { ":vgpr_32" };
                let text = self.writer.apply("V_MUL_F32_e32", &[&a, &b]);
                return self.writer.line(&format!("{a}{class} = {text}"));
            }
            _ => {
                let opcode =
                    self.pick(["V_OR_B32_e32", "V_MAX_U32_e32", "V_MUL_F32_e32", "V_ADD_F32_e32"]);
                (self.compute(opcode, &[&a, &b]), Bank::Vgpr, 1)
            }
        };
        self.offer(&value, bank, dwords);
    }

    /// One or two indexed accesses with the same index.
    pub fn indirect(&mut self) {
        let dwords = self.pick([2, 4, 4, 8, 16]);
        let mut tuple = self.any_tuple(dwords);
        let bound = (dwords / 2 - 1).to_string();
        let (lanes, uniform) = (self.vector(), self.scalar());
        let index = match self.rng.u32(..6) {
            0 => self.compute("S_MOV_B32", &[&bound]),
            1 => self.compute("S_AND_B32", &[&bound, &uniform]),
            2 => {
                let copy = self.compute("V_MOV_B32_e32", &[&uniform]);
                self.compute("V_AND_B32_e32", &[&bound, &copy])
            }
            _ => self.compute("V_AND_B32_e32", &[&bound, &lanes]),
        };
        for _ in 0..self.rng.u32(1..3) {
            let (offset, value) = (self.rng.u32(..=dwords / 2).to_string(), self.vector());
            let operands =
                [("src", &*tuple), ("idx", &index), ("offset", &offset), ("val", &value)];
            let (kind, width) = self.pick([("SRC", 1), ("DST", dwords)]);
            let text = self.writer.spell(&format!("SI_INDIRECT_{kind}_V{dwords}"), &operands);
            let result = self.writer.define(Bank::Vgpr, width, &text);
            self.offer(&result, Bank::Vgpr, width);
            if width > 1 {
                tuple = result;
            }
        }
        self.limit_is_set = false;
    }

    /// A value that changes if any of the unseen ones does, or if two trade places.
    pub fn fold_unseen(&mut self) -> String {
        let mut result = self.vector();
        for value in std::mem::take(&mut self.scope.unseen) {
            result = self.compute("V_SUB_F32_e32", &[&value, &result]);
        }
        self.compute("V_NOT_B32_e32", &[&result])
    }
}

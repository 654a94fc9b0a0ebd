//! Resolves the names of registers, and finds each virtual one's class.

use rustc_hash::FxHashMap;
use wavelog_grammar::mir::{RegFlags, Register, Word, lines};
use wavelog_grammar::{Diagnostic, Span};

use super::Lowering;
use super::instruction::GENERIC;
use crate::isa::{PhysReg, RegClass, SubReg};
use crate::mir::function::VRegName;
use crate::mir::{Reg, RegOperand, VReg, VRegData};

/// What stands for the class of a register that has at most a bank.
const GENERIC_CLASSES: [&str; 5] = ["_", "sgpr", "vgpr", "agpr", "vcc"];

#[derive(Default)]
pub(super) struct Registers<'a> {
    /// llc numbers registers densely, and a table is much quicker than a map.
    low_numbers: Vec<Option<VReg>>,
    high_numbers: FxHashMap<u32, VReg>,
    named: FxHashMap<&'a str, VReg>,
    pending: Vec<Pending>,
    classes: FxHashMap<&'a str, RegClass>,
    physical: FxHashMap<&'a str, PhysReg>,
}

impl Registers<'_> {
    /// The register of this number, which is `fresh` if it is new.
    fn by_number(&mut self, number: u32, fresh: VReg) -> VReg {
        match self.low_numbers.get_mut(number as usize) {
            Some(known) => *known.get_or_insert(fresh),
            None => *self.high_numbers.entry(number).or_insert(fresh),
        }
    }

    /// For a function whose text has so many bytes.
    pub(super) fn new(bytes: usize) -> Self {
        Registers { low_numbers: vec![None; bytes / 32], ..Registers::default() }
    }
}

/// A register may be used before the line that gives its class.
struct Pending {
    name: VRegName,
    class: Option<RegClass>,
    declaration: Option<Span>,
    first_mention: Span,
}

impl<'a> Lowering<'a> {
    /// Reads the `registers:` list, in flow or block style.
    pub(super) fn declare_registers(&mut self) -> Result<(), Diagnostic> {
        let text = self.text;
        let mut fields = self.function.text.fields.iter();
        let Some(list) = fields.find(|entry| text[entry.key.clone()] == *"registers") else {
            return Ok(());
        };
        let (mut id, mut class) = (None, None);
        for (start, line) in lines(text, list.value.start..list.nested.end) {
            let mut key_start = 0;
            let marks = memchr::memchr2_iter(b':', b'#', line.as_bytes());
            for colon in marks.take_while(|&at| line.as_bytes()[at] == b':') {
                let key =
                    line[std::mem::replace(&mut key_start, colon + 1)..colon].trim_ascii_end();
                let value = || scalar(line, colon + 1, start);
                if key.ends_with("id") {
                    id = Some(value());
                } else if key.ends_with("class") {
                    class = Some(value());
                }
                if let (Some(name), Some(word)) = (id, class) {
                    (id, class) = (None, None);
                    // GlobalISel leaves registers in the list that it no longer uses.
                    if GENERIC_CLASSES.contains(&word.text) {
                        name.text.parse().into_iter().for_each(|it| self.reserve_number(it));
                        continue;
                    }
                    let reg = self.virtual_register(name.text, name)?;
                    self.give_class(reg, word.text, word)?;
                    self.registers.pending[reg.index()].declaration = Some(self.span(word.range()));
                }
            }
        }
        Ok(())
    }

    pub(super) fn register(&mut self, syntax: &Register<'a>) -> Result<RegOperand, Diagnostic> {
        let name = syntax.name;
        let reg = match name.text {
            "_" | "$noreg" => Reg::None,
            text if text.starts_with('$') => Reg::Physical(self.physical(name)?),
            text => Reg::Virtual(self.virtual_register(&text[1..], name)?),
        };
        if let (Reg::Virtual(reg), Some(class)) = (reg, syntax.class) {
            self.give_class(reg, class, name)?;
        }
        let sub = syntax.sub.map(|sub| self.sub_register(&sub[1..], name)).transpose()?;
        let tie = syntax.suffix.and_then(|text| text.strip_prefix("(tied-def"));
        let has = |flag| syntax.flags.has(flag);
        Ok(RegOperand {
            reg,
            sub,
            is_def: has(RegFlags::DEF),
            implicit: has(RegFlags::IMPLICIT),
            dead: has(RegFlags::DEAD),
            killed: has(RegFlags::KILLED),
            undef: has(RegFlags::UNDEF),
            internal: has(RegFlags::INTERNAL),
            early_clobber: has(RegFlags::EARLY_CLOBBER),
            debug_use: has(RegFlags::DEBUG_USE),
            renamable: has(RegFlags::RENAMABLE),
            tied_def: tie.and_then(|rest| rest.trim_end_matches(')').trim().parse().ok()),
            shows_class: syntax.class.is_some(),
        })
    }

    pub(super) fn sub_register(&self, name: &str, at: Word<'_>) -> Result<SubReg, Diagnostic> {
        let error = || self.error(format!("there is no subregister `{name}`"), at.range(), "");
        SubReg::by_name(name).ok_or_else(error)
    }

    pub(super) fn physical(&mut self, word: Word<'a>) -> Result<PhysReg, Diagnostic> {
        if let Some(&reg) = self.registers.physical.get(word.text) {
            return Ok(reg);
        }
        let Some(reg) = PhysReg::by_name(word.text.trim_start_matches('$')) else {
            let message = format!("AMDGPU has no register `{}`", word.text);
            return Err(self.error(message, word.range(), "is this MIR for another target?"));
        };
        self.registers.physical.insert(word.text, reg);
        Ok(reg)
    }

    /// New registers are numbered above this one.
    fn reserve_number(&mut self, number: u32) {
        if number < 0x8000_0000 {
            self.function.next_vreg_number = self.function.next_vreg_number.max(number + 1);
        }
    }

    fn virtual_register(&mut self, name: &'a str, at: Word<'_>) -> Result<VReg, Diagnostic> {
        let fresh = VReg::new(self.registers.pending.len());
        let number = name.bytes().all(|byte| byte.is_ascii_digit()).then(|| name.parse::<u32>());
        let reg = match number {
            None => *self.registers.named.entry(name).or_insert(fresh),
            Some(Ok(number @ ..0x8000_0000)) => {
                self.reserve_number(number);
                self.registers.by_number(number, fresh)
            }
            Some(_) => return Err(self.error("this is no register number", at.range(), "")),
        };
        if reg == fresh {
            self.registers.pending.push(Pending {
                name: match number {
                    Some(Ok(number)) => VRegName::Number(number),
                    _ => VRegName::Word(name.into()),
                },
                class: None,
                declaration: None,
                first_mention: self.span(at.range()),
            });
        }
        Ok(reg)
    }

    fn give_class(&mut self, reg: VReg, name: &'a str, at: Word<'_>) -> Result<(), Diagnostic> {
        let known = self.registers.classes.get(name).copied();
        let Some(class) = known.or_else(|| RegClass::by_name(name)) else {
            return Err(match name {
                _ if GENERIC_CLASSES.contains(&name) => {
                    self.error(GENERIC, at.range(), "this register has no class yet")
                }
                _ => self
                    .error(format!("LLVM 22 has no register class `{name}`"), at.range(), "")
                    .help("MIR from another version of LLVM, or for another target, is not read"),
            });
        };
        if known.is_none() {
            self.registers.classes.insert(name, class);
        }
        match self.registers.pending[reg.index()].class.replace(class) {
            Some(other) if other != class => {
                let message = format!("this register is both `{}` and `{name}`", other.name());
                Err(self.error(message, at.range(), ""))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn finish_registers(&mut self) -> Result<(), Diagnostic> {
        let finish = |Pending { name, class, declaration, first_mention }| match class {
            Some(class) => Ok(VRegData { name, class, declaration, hint: None }),
            None => Err(Diagnostic::error("this register has no class")
                .label(first_mention, "give it one where it is defined, as in `%0:vgpr_32`")),
        };
        let pending = std::mem::take(&mut self.registers.pending);
        self.function.vregs = pending.into_iter().map(finish).collect::<Result<_, _>>()?;
        Ok(())
    }
}

/// The word at `from` in a line that starts at `line_start`.
fn scalar(line: &str, from: usize, line_start: usize) -> Word<'_> {
    let rest = line[from..].trim_start_matches([' ', '\t', '\'', '"']);
    let length = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    Word { text: &rest[..length], start: line_start + line.len() - rest.len() }
}

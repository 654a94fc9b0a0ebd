//! Small changes to a function that tend to break a careless rewrite: other numbers and operands,
//! another order, and a store or a write of exec or m0 in between.

use fastrand::Rng;

use crate::isa::{Bank, Flag, Opcode, PhysReg};
use crate::mir::{Function, Inst, Instruction, Operand, Reg, RegOperand};

fn interesting_number(random: &mut Rng) -> i64 {
    match random.u8(..10) {
        0..=2 => 0,
        3..=6 => 4 * random.i64(..).rem_euclid(6),
        7 | 8 => random.i64(0..34),
        _ => (1 << random.u32(5..12)) - 4 * random.i64(0..2),
    }
}

/// Changes nothing where the mutation that it draws does not apply.
pub fn mutate(function: &mut Function, random: &mut Rng) -> Option<()> {
    let is_plain = |it: &Instruction| !(it.is_phi() || it.is_debug() || it.has(Flag::Terminator));
    let code: Vec<Inst> = function.insts().filter(|it| is_plain(&function[*it])).collect();
    // Copies only bring in the arguments.
    let inst =
        random.choice(code.iter().filter(|it| !function[**it].is_copy()).collect::<Vec<_>>())?;
    let mut mutation = Mutation { function, random, inst: *inst };
    match mutation.random.u8(..12) {
        0..=2 => mutation.change_number(),
        3 => mutation.change_register(),
        4 => mutation.swap_with_previous(),
        5..=7 => mutation.insert_access(&code),
        8 => mutation.write_exec(),
        9 => mutation.write_other_register(),
        10 => mutation.read_result(),
        _ => mutation.weaken(),
    }
}

struct Mutation<'m> {
    function: &'m mut Function,
    random: &'m mut Rng,
    inst: Inst,
}

fn make(name: &str, operands: Vec<Operand>) -> Option<Instruction> {
    Some(Instruction::with_implicit_operands(Opcode::by_name(name)?, operands))
}

impl Mutation<'_> {
    /// The block's list, and the place of the chosen instruction in it.
    fn place(&self) -> Option<(Vec<Inst>, usize)> {
        let insts = self.function[self.function[self.inst].block()?].insts().to_vec();
        let at = insts.iter().position(|it| *it == self.inst)?;
        Some((insts, at))
    }

    fn insert(&mut self, new: Instruction, after: bool) -> Option<()> {
        let ((mut insts, at), block) = (self.place()?, self.function[self.inst].block()?);
        insts.insert(at + usize::from(after), self.function.add_inst(new));
        self.function.set_insts(block, insts);
        Some(())
    }

    /// A virtual register like `like` that is defined above the chosen instruction, in its block.
    fn earlier_register(&mut self, like: impl Fn(&Function, Reg) -> bool) -> Option<Reg> {
        let (insts, at) = self.place()?;
        let defs = insts[..at].iter().flat_map(|it| self.function[*it].results());
        let whole = defs.filter(|it| it.sub.is_none() && it.reg.as_virtual().is_some());
        let fitting: Vec<Reg> =
            whole.map(|it| it.reg).filter(|it| like(self.function, *it)).collect();
        self.random.choice(fitting)
    }

    fn change_number(&mut self) -> Option<()> {
        let data = &self.function[self.inst];
        // A smaller limit in m0 would put accesses partly out of bounds, which no program may do.
        data.results().all(|it| it.reg.as_virtual().is_some()).then_some(())?;
        let described = data.opcode?.info().operands.iter().zip(&data.operands).enumerate();
        let numbers = described.filter_map(|(at, (info, it))| Some((at, info, it.as_imm()?)));
        let (at, info, old) = self.random.choice(numbers.collect::<Vec<_>>())?;
        let step = self.random.choice([-8, -4, 4, 8, 1])?;
        let new = match info.name {
            // Only the forms that read m0 reach GDS, and integers saturate from gfx8 on.
            "gds" if data.regs().all(|it| it.reg != PhysReg::m0().into()) => return None,
            "clamp" if self.function.target().generation() < 8 => return None,
            "clamp" | "cpol" | "gds" => old ^ 1,
            "offset0" | "offset1" => (old + step / 4).clamp(0, 255),
            "offset" if self.random.bool() => old.saturating_add(step).max(old.min(0)),
            "offset" => interesting_number(self.random),
            _ if info.accepts_register => interesting_number(self.random) % 65,
            _ => return None,
        };
        self.function
            .target()
            .field(data.opcode?, at)
            .is_none_or(|it| it.holds(new))
            .then_some(())?;
        self.function.edit(self.inst).operands[at] = Operand::Imm(new);
        Some(())
    }

    fn same_class(&mut self, operand: &RegOperand) -> Option<Reg> {
        let class = |function: &Function, reg: Reg| reg.as_virtual().map(|it| function[it].class());
        self.earlier_register(|function, it| {
            it != operand.reg && class(function, it) == class(function, operand.reg)
        })
    }

    fn change_register(&mut self) -> Option<()> {
        let operands = self.function[self.inst].operands.iter().enumerate();
        let uses = operands.filter_map(|(at, it)| {
            Some((at, *it.as_reg().filter(|it| it.reads() && !it.implicit)?))
        });
        let (at, old) = self.random.choice(uses.collect::<Vec<_>>())?;
        let reg = self.same_class(&old)?;
        self.function.edit(self.inst).operands[at] = RegOperand::read(reg).with_sub(old.sub).into();
        Some(())
    }

    fn swap_with_previous(&mut self) -> Option<()> {
        let ((mut insts, at), block) = (self.place()?, self.function[self.inst].block()?);
        let previous = &self.function[insts[at.checked_sub(1)?]];
        let feeds = previous
            .regs()
            .any(|def| def.is_def && self.function.regs(self.inst).any(|it| it.reg == def.reg));
        (!feeds && !previous.is_phi()).then_some(())?;
        insts.swap(at - 1, at);
        self.function.set_insts(block, insts);
        Some(())
    }

    /// Puts a load or a store above the chosen instruction, to the address of an access nearby or,
    /// at times, through another pointer.
    fn insert_access(&mut self, code: &[Inst]) -> Option<()> {
        let is_access = |it: &&Inst| {
            self.function[**it].has(Flag::MayLoad) != self.function[**it].has(Flag::MayStore)
        };
        let model = self.function
            [**self.random.choice(&code.iter().filter(is_access).collect::<Vec<_>>())?]
        .clone();
        let stores = self.random.u8(..4) != 0;
        let swaps = [
            ("LOAD", "STORE"),
            ("READ", "WRITE"),
            ("LOAD_UBYTE", "STORE_BYTE"),
            ("LOAD_USHORT", "STORE_SHORT"),
        ];
        let own = model.opcode?;
        let swapped = |&(load, store)| {
            if stores { own.respelled(load, store) } else { own.respelled(store, load) }
        };
        let opcode = if stores == model.has(Flag::MayStore) {
            own
        } else {
            swaps.iter().find_map(swapped)?
        };
        self.function.target().supports(opcode).then_some(())?;
        let (mut operands, mut loaded) = (Vec::new(), None);
        for (index, info) in opcode.info().operands.iter().enumerate() {
            let class = self.function.target().operand_class(opcode, index);
            operands.push(if index < opcode.info().defs || info.name.contains("data") {
                let bank = if class?.bank() == Bank::Sgpr { Bank::Sgpr } else { Bank::Vgpr };
                let class = self.function.target().class_for(bank, class?.dwords())?;
                if index < opcode.info().defs {
                    RegOperand::write(*loaded.insert(self.function.add_vreg(class))).into()
                } else {
                    RegOperand::read(self.new_data(class.dwords())?).into()
                }
            } else {
                self.available(model.operand(info.name)?)?
            });
        }
        let mut access = Instruction::with_implicit_operands(opcode, operands);
        access.memory = model.memory;
        for memory in &mut access.memory {
            (!memory.invariant && !matches!(memory.address_space, 4 | 6)).then_some(())?;
            (memory.load, memory.store, memory.pointer) = (!stores, stores, Default::default());
            memory.metadata.clear();
            memory.target_flags.clear();
        }
        self.insert(access, false)?;
        self.observe(loaded?.into(), false)
    }

    /// An operand of another instruction, if it can be read above the chosen one.
    fn available(&mut self, operand: &Operand) -> Option<Operand> {
        let Some(old) = operand.as_reg().filter(|it| it.reg.as_virtual().is_some()) else {
            return Some(operand.clone());
        };
        let other = self.same_class(old).filter(|_| self.random.bool());
        let reg = other.or_else(|| self.earlier_register(|_, it| it == old.reg))?;
        Some(RegOperand::read(reg).with_sub(old.sub).into())
    }

    /// Vector registers that hold a number which nothing else does.
    fn new_data(&mut self, dwords: u32) -> Option<Reg> {
        let class = |dwords| self.function.target().class_for(Bank::Vgpr, dwords);
        let (single, wide) = (class(1)?, class(dwords)?);
        let word = self.function.add_vreg(single);
        let number = Operand::Imm(self.random.i64(1000..10000));
        self.insert(make("V_MOV_B32_e32", vec![RegOperand::write(word).into(), number])?, false)?;
        if dwords == 1 {
            return Some(word.into());
        }
        let tuple = self.function.add_vreg(wide);
        let mut operands = vec![RegOperand::write(tuple).into()];
        for at in 0..dwords {
            let index = Operand::SubRegIndex(crate::isa::SubReg::of_dwords(at, 1)?);
            operands.extend([RegOperand::read(word).into(), index]);
        }
        self.insert(make("REG_SEQUENCE", operands)?, false)?;
        Some(tuple.into())
    }

    /// Turns lanes off, either from here on or until here.
    fn write_exec(&mut self) -> Option<()> {
        let wave32 = self.function.target().wave_size() == 32;
        let (width, exec) = if wave32 { (32, "exec_lo") } else { (64, "exec") };
        let exec = PhysReg::by_name(exec)?;
        let (write, read) = (Operand::from(RegOperand::write(exec)), RegOperand::read(exec).into());
        let narrow = make(&format!("S_AND_B{width}"), vec![write.clone(), read, Operand::Imm(21)])?;
        if self.random.bool() {
            return self.insert(narrow, false);
        }
        let class = self.function.target().class_for(Bank::Sgpr, width / 32)?;
        let saved = self.function.add_vreg(class);
        let restore =
            make(&format!("S_MOV_B{width}"), vec![write, RegOperand::read(saved).into()])?;
        let (insts, at) = self.place()?;
        let previous = *insts.get(at.checked_sub(1)?).filter(|it| !self.function[**it].is_phi())?;
        self.insert(restore, false)?;
        self.inst = previous;
        self.insert(
            make("COPY", vec![RegOperand::write(saved).into(), RegOperand::read(exec).into()])?,
            false,
        )?;
        self.insert(narrow, false)
    }

    /// Gives m0, or another physical register that the instruction reads, a new value.
    fn write_other_register(&mut self) -> Option<()> {
        let read = self.function[self.inst].regs().filter(|it| it.reads());
        let units = read.filter_map(|it| it.reg.as_physical()).flat_map(PhysReg::units);
        let free = units.map(|it| it.0).filter(|it| it.name() == "m0" || it.number().is_some());
        let reg = self.random.choice(free.collect::<Vec<_>>())?;
        let name = if reg.bank() == Bank::Vgpr { "V_MOV_B32_e32" } else { "S_MOV_B32" };
        self.insert(make(name, vec![RegOperand::write(reg).into(), Operand::Imm(0)])?, false)
    }

    fn observe(&mut self, reg: Reg, after: bool) -> Option<()> {
        self.insert(
            make("S_NOP", vec![Operand::Imm(0), RegOperand::read(reg).as_implicit().into()])?,
            after,
        )
    }

    /// Reads a result at once, so that it can neither go away nor come later.
    fn read_result(&mut self) -> Option<()> {
        let results = self.function[self.inst].results().filter(|it| it.sub.is_none() && !it.dead);
        let reg = self.random.choice(results.map(|it| it.reg).collect::<Vec<_>>())?;
        self.observe(reg, true)
    }

    /// Takes promises away: flags such as `nuw` go, and an access becomes volatile.
    fn weaken(&mut self) -> Option<()> {
        let inst = self.function.edit(self.inst);
        inst.flags.clear();
        inst.memory.iter_mut().for_each(|memory| memory.volatile = true);
        Some(())
    }
}

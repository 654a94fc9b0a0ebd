//! The builtins. rules/mir.rules documents each, and the checker has seen to their types.

use wavelog_grammar::rules::Word;

use super::FunctionHost;
use super::memory::{agreed, has_memory_flag};
use super::words::*;
use crate::analysis::values::Id;
use crate::isa::{Bank, Flag, LaneMask, Opcode, PhysReg, SubReg};
use crate::mir::{Inst, Instruction, Operand, Reg};

type Call<T> = fn(&FunctionHost<'_>, &[Word]) -> Option<T>;

#[derive(Clone, Copy)]
pub(super) enum Builtin {
    One(Call<Word>),
    Many(Call<Vec<Word>>),
}

pub(super) fn by_name(name: &str) -> Option<Builtin> {
    let groups = [
        target,
        opcodes,
        instructions,
        values,
        registers,
        blocks,
        memory,
        super::hardware::builtin,
    ];
    let one = groups.into_iter().find_map(|group| group(name)).map(Builtin::One);
    one.or_else(|| many(name).or_else(|| super::hardware::many(name)).map(Builtin::Many))
}

fn holds(truth: bool) -> Option<Word> {
    truth.then_some(1)
}

fn int(number: impl Into<i64>) -> Option<Word> {
    Some(number.into() as Word)
}

impl FunctionHost<'_> {
    fn text<T>(&self, symbol: Word, read: impl FnOnce(&str) -> T) -> T {
        self.symbols.with_text(symbol, read)
    }

    fn named<T>(&self, inst: Word, name: Word, read: fn(&Operand) -> Option<T>) -> Option<T> {
        self.with(inst, |inst| read(inst.operands.get(self.operand_index(inst, name)?)?))
    }

    /// Where identities follow, an equality may rest only on flags that hold in every run.
    fn hides_flags(&self, inst: Inst) -> bool {
        let values = self.values.borrow();
        values.mode.has_identities
            && !values.is_fixed()
            && values.is_floating(inst)
            && !values.keeps_promises(&self.layout, inst)
    }

    fn value_at(&self, inst: Word, index: usize) -> Option<Word> {
        self.values().operand(inst_of(inst), index).map(value_word)
    }

    /// A proposal's new registers are none of the function's.
    fn own_register(&self, reg: Reg) -> Option<Word> {
        let is_own = reg.as_virtual().is_none_or(|reg| reg.index() < self.function().vreg_count());
        is_own.then(|| reg_word(reg))
    }
}

fn target(name: &str) -> Option<Call<Word>> {
    Some(match name {
        "cpu" => |host, _| Some(host.symbol(host.function().target().cpu())),
        "generation" => |host, _| int(host.function().target().generation()),
        "wave_size" => |host, _| int(host.function().target().wave_size()),
        "has_feature" => {
            |host, a| holds(host.text(a[0], |it| host.function().target().has_feature(it)))
        }
        "xnack_possible" => |host, _| holds(host.function().target().xnack_possible()),
        "available" => |host, a| holds(host.function().target().supports(opcode_of(a[0])?)),
        "module_flag" => {
            |host, a| int(host.text(a[0], |it| host.function().ir_module().module_flag(it))?)
        }
        "attribute" => {
            |host, a| Some(host.symbol(host.text(a[0], |it| host.function().attribute(it))?))
        }
        "is_ssa" => |host, _| holds(host.layout.is_ssa()),
        "is_structured" => |host, _| holds(host.structure().is_structured),
        "is_allocated" => |host, _| holds(host.layout.is_allocated()),
        "has_helper_lanes" => |host, _| holds(host.layout.has_helper_lanes()),
        "registers_are_final" => {
            |host, _| holds(host.function().property("noVRegs") == Some("true"))
        }
        "scratch_descriptor" => |host, _| {
            let name = host.function().info("scratchRSrcReg")?.strip_prefix('$')?;
            Some(reg_word(PhysReg::by_name(name)?.into()))
        },
        _ => return None,
    })
}

fn opcodes(name: &str) -> Option<Call<Word>> {
    Some(match name {
        "opcode_named" => |host, a| {
            Opcode::by_name(&(host.symbol_text(a[0]) + &host.symbol_text(a[1]))).map(opcode_word)
        },
        "spelled_with" => |host, a| {
            let opcode = opcode_of(a[0])?;
            holds(host.text(a[1], |words| opcode.is_spelled_with(words)))
        },
        "respelled" => |host, a| {
            opcode_of(a[0])?
                .respelled(&host.symbol_text(a[1]), &host.symbol_text(a[2]))
                .map(opcode_word)
        },
        _ => return None,
    })
}

fn instructions(name: &str) -> Option<Call<Word>> {
    Some(match name {
        "opcode_of" => |host, a| host.with(a[0], |inst| inst.opcode).map(opcode_word),
        "block_of" => |host, a| host.function()[host.placed(a[0])?].block().map(block_word),
        "position" => |host, a| int(host.layout.position(host.placed(a[0])?)),
        "is" => |host, a| {
            let flag = host.text(a[1], Flag::by_name)?;
            holds(match host.real(a[0]) {
                Some(inst) => host.function().bundle(inst).any(|member| member.has(flag)),
                None => host.with(a[0], |inst| Some(inst.has(flag)))?,
            })
        },
        "is_pure" => |host, a| host.with(a[0], |inst| holds(inst.is_pure())),
        "is_bundle" => |host, a| holds(!host.function()[host.real(a[0])?].bundled.is_empty()),
        "has_flag" => |host, a| {
            host.with(a[0], |inst| holds(host.text(a[1], |it| inst.has_flag(it))))?;
            holds(!host.hides_flags(inst_of(a[0])))
        },
        "is_read" => |host, a| holds(host.is_read(host.real(a[0])?, a[1].try_into().ok()?)),
        "pressure" => |host, a| {
            let pressure = host.pressure_at(host.placed(a[0])?)?;
            let banks = [("sgpr", pressure.sgpr), ("vgpr", pressure.vgpr), ("agpr", pressure.agpr)];
            int(host.text(a[1], |bank| banks.into_iter().find(|it| it.0 == bank))?.1)
        },
        "block_at" => |host, a| {
            host.with(a[0], |inst| inst.operands.get(a[1] as usize)?.as_block()).map(block_word)
        },
        "has_operand" => |host, a| host.named(a[0], a[1], |_| Some(1)),
        "immediate" => |host, a| int(host.named(a[0], a[1], Operand::as_imm)?),
        "operand" => {
            |host, a| host.value_at(a[0], host.with(a[0], |it| host.operand_index(it, a[1]))?)
        }
        "operand_register" => |host, a| {
            host.own_register(host.named(a[0], a[1], |operand| Some(operand.as_reg()?.reg))?)
        },
        "result" => |host, a| {
            host.with(a[0], |inst| inst.results().nth(a[1] as usize).map(drop))?;
            host.value_at(a[0], a[1] as usize)
        },
        "result_register" => |host, a| {
            host.own_register(host.with(a[0], |inst| Some(inst.results().nth(a[1] as usize)?.reg))?)
        },
        "operand_count" => |host, a| host.with(a[0], |inst| Some(inst.operands.len() as Word)),
        "operand_at" => |host, a| host.value_at(a[0], a[1] as usize),
        "register_at" => |host, a| {
            host.own_register(
                host.with(a[0], |it| Some(it.operands.get(a[1] as usize)?.as_reg()?.reg))?,
            )
        },
        "subregister_at" => |host, a| {
            host.with(a[0], |inst| match inst.operands.get(a[1] as usize)? {
                Operand::SubRegIndex(sub) if sub.bits() >= 32 => int(sub.offset_bits() / 32),
                _ => None,
            })
        },
        "last_write" => |host, a| {
            let reg = reg_of(a[1]).as_physical()?;
            host.layout.last_write(host.placed(a[0])?, reg).map(inst_word)
        },
        _ => return None,
    })
}

fn values(name: &str) -> Option<Call<Word>> {
    Some(match name {
        "dwords" => {
            |host, a| int(Some(host.values().bits(value_of(a[0])) / 32).filter(|&n| n > 0)?)
        }
        "constant" => |host, a| int(host.values().constant(value_of(a[0]))?),
        "base" => |host, a| Some(value_word(host.values().split(value_of(a[0])).0)),
        "displacement" => |host, a| int(host.values().split(value_of(a[0])).1),
        "writer" => |host, a| {
            let position = |inst| host.layout.position(inst);
            let mut real =
                producers(host, value_of(a[1])).into_iter().filter_map(|it| host.real(it));
            let reader = host.placed(a[0])?;
            Some(inst_word(real.rfind(|&it| position(it) < position(reader)).unwrap_or(reader)))
        },
        "piece" => |host, a| {
            host.values_mut().piece(value_of(a[0]), a[1] as usize, a[2] as usize).map(value_word)
        },
        "known_zeros" => |host, a| Some(host.bounds(value_of(a[0]))?.known.zeros),
        "known_ones" => |host, a| Some(host.bounds(value_of(a[0]))?.known.ones),
        "lower_bound" => |host, a| int(i64::try_from(host.bounds(value_of(a[0]))?.known.min).ok()?),
        "upper_bound" => |host, a| int(i64::try_from(host.bounds(value_of(a[0]))?.known.max).ok()?),
        "is_uniform" => |host, a| holds(host.bounds(value_of(a[0]))?.is_uniform),
        "zero" => |host, _| Some(value_word(host.values_mut().number(0, 32))),
        _ => return None,
    })
}

fn registers(name: &str) -> Option<Call<Word>> {
    Some(match name {
        "is_virtual" => |_, a| holds(reg_of(a[0]).as_virtual().is_some()),
        "bank" => |host, a| {
            Some(host.symbol(match host.function().bank(reg_of(a[0])) {
                Bank::Sgpr => "sgpr",
                Bank::Vgpr | Bank::Av => "vgpr",
                Bank::Agpr => "agpr",
                Bank::Other => "other",
            }))
        },
        "register_class" => {
            |host, a| Some(host.symbol(host.function()[reg_of(a[0]).as_virtual()?].class().name()))
        }
        "use_count" => |host, a| int(host.layout.reads(reg_of(a[0]).as_virtual()?)),
        "only_def" => |host, a| host.layout.only_def(reg_of(a[0]).as_virtual()?).map(inst_word),
        "subregister_number" => |_, a| int(SubReg::of_dwords(a[0].try_into().ok()?, 1)?.index()),
        "lane_dwords" => |_, a| int(LaneMask(a[0]).dwords()),
        _ => return None,
    })
}

fn blocks(name: &str) -> Option<Call<Word>> {
    Some(match name {
        "dominates" => |host, a| holds(host.layout.cfg().dominates(block_of(a[0]), block_of(a[1]))),
        "post_dominates" => {
            |host, a| holds(host.layout.cfg().post_dominates(block_of(a[0]), block_of(a[1])))
        }
        "leaves_loop" => {
            |host, a| holds(host.layout.cfg().leaves_loop(block_of(a[0]), block_of(a[1])))
        }
        "region_of" => |host, a| host.places().region[host.placed(a[0])?.index()].map(inst_word),
        "flow_position" => |host, a| {
            let inst = host.placed(a[0])?;
            let rank = host.places().rank[host.function()[inst].block()?.index()];
            Some(Word::from(rank) << 32 | Word::from(host.layout.position(inst)))
        },
        "loop_depth" => |host, a| int(host.layout.cfg().loop_depth(block_of(a[0]))),
        "loop_header" => |host, a| {
            Some(block_word(host.layout.cfg().loops_around(block_of(a[0])).next()?.header))
        },
        _ => return None,
    })
}

fn memory(name: &str) -> Option<Call<Word>> {
    fn only(inst: &Instruction) -> Option<&crate::mir::MemOperand> {
        inst.memory.first().filter(|_| inst.memory.len() == 1)
    }
    Some(match name {
        "has_memory_operand" => |host, a| host.with(a[0], |inst| holds(!inst.memory.is_empty())),
        "memory_flag" => {
            |host, a| host.with(a[0], |inst| holds(host.text(a[1], |it| has_memory_flag(inst, it))))
        }
        "address_space" => {
            |host, a| host.with(a[0], |inst| int(agreed(inst, |it| Some(it.address_space))?))
        }
        "access_bytes" => |host, a| host.with(a[0], |inst| only(inst)?.bytes),
        "alignment" => |host, a| host.with(a[0], |inst| Some(only(inst)?.alignment())),
        "pointer" => |host, a| Some(host.access(a[0])?.range?.0),
        "pointer_start" => |host, a| int(host.access(a[0])?.range?.1),
        "pointer_end" => |host, a| int(host.access(a[0])?.range?.2),
        "object" => |host, a| Some(host.access(a[0])?.object?.0),
        "object_kind" => |host, a| Some(host.access(a[0])?.object?.1),
        "scopes_exclude" => |host, a| holds(host.scopes_exclude(a[0], a[1])?),
        "types_exclude" => |host, a| holds(host.types_exclude(a[0], a[1])?),
        _ => return None,
    })
}

fn many(name: &str) -> Option<Call<Vec<Word>>> {
    Some(match name {
        "parts" => |_, a| Some(LaneMask(a[0]).parts().map(Word::from).collect()),
        "producer" => |host, a| Some(producers(host, value_of(a[0]))),
        "definition" => |host, a| {
            let all = producers(host, value_of(a[0])).into_iter();
            Some(all.filter(|&inst| host.real(inst).is_some()).collect())
        },
        "bundled_opcode" => |host, a| {
            let members = host.function().bundle(host.real(a[0])?).skip(1);
            Some(distinct(members.filter_map(|member| member.opcode).map(opcode_word)))
        },
        "input_value" => |host, a| {
            let (results, count) =
                host.with(a[0], |it| Some((it.results().count(), it.operands.len())))?;
            Some(distinct((results..count).filter_map(|at| host.value_at(a[0], at))))
        },
        "differing_operand" => |host, a| {
            let (first, second) =
                (host.with(a[0], |it| it.opcode)?.info(), host.with(a[1], |it| it.opcode)?.info());
            let differs = |&(at, name): &(usize, &str)| {
                let other = second.operand_index(name).and_then(|at| host.value_at(a[1], at));
                other.is_some_and(|other| host.value_at(a[0], at) != Some(other))
            };
            let names =
                first.operands.iter().map(|operand| operand.name).enumerate().skip(first.defs);
            Some(names.filter(differs).map(|(_, name)| host.symbol(name)).collect())
        },
        _ => return None,
    })
}

fn producers(host: &FunctionHost<'_>, value: Id) -> Vec<Word> {
    host.values().producers(value).iter().copied().map(inst_word).collect()
}

fn distinct(words: impl Iterator<Item = Word>) -> Vec<Word> {
    words.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

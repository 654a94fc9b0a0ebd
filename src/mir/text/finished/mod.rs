//! Finished code in the model of MIR.
//!
//! LLVM's assembler does the reading. [`AssemblySource::for_assembler`] is given to
//! `llvm-mc -g -show-inst`, which expands macros, and prints each instruction with its line, its
//! opcode and its operands. Spans point into the source, so reports quote what the user wrote.
//!
//! What IR would say of a function is taken from its descriptor and the metadata.

mod printed;
mod source;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use wavelog_grammar::{Diagnostic, Span};

use super::{Listing, Text};
use crate::isa::{Bank, Flag, Opcode, PhysReg, Target};
use crate::mir::{Function, Instruction, IrModule, LiveIn, Module, Operand, Successor};
use printed::{Body, Printed};
pub use source::AssemblySource;
use source::{Settings, quoted};

impl Module {
    /// `printed` is what the assembler made of `source`.
    pub fn read_finished(
        source: &AssemblySource,
        printed: &str,
        target: &Target,
    ) -> Result<Module, Diagnostic> {
        let _timed = tracing::info_span!("read", name = "finished code").entered();
        let Printed { bodies, mut descriptors } = Printed::read(printed, target);
        if bodies.is_empty() {
            return Err(Diagnostic::error("there is no instruction in it"));
        }
        let text = Text { source: source.text().clone(), ..Text::default() };
        let (mut functions, mut warnings) = (Vec::new(), Vec::new());
        let mut unknown = FxHashSet::default();
        for body in bodies {
            let mut settings = descriptors.remove(body.name).unwrap_or_default();
            settings.extend(source.settings(body.name));
            let mut function = declare(body.name, target, &settings);
            function.text = Text { name: source.label(body.name), ..text.clone() };
            function.add_code(body, source);
            function.find_stack_descriptor();
            for inst in function.insts.iter().filter(|it| it.opcode.is_none()) {
                if unknown.insert(inst.name().to_owned()) {
                    let warning = format!("MIR has no opcode for `{}`", inst.name());
                    let span = inst.span().unwrap_or(function.span());
                    warnings.push(Diagnostic::warning(warning).label(span, "this may do anything"));
                }
            }
            functions.push(function);
        }
        Ok(Module { functions, warnings, source: source.text().clone() })
    }
}

/// A function with an empty entry block, and the attributes that its settings stand for.
fn declare(name: &str, target: &Target, settings: &Settings) -> Function {
    let setting = |key: &str| settings.get(key).copied();
    let is_kernel = settings.keys().any(|key| key.starts_with(".amdhsa_"));
    let mut attributes = String::new();
    if let Some(most) = setting(".max_flat_workgroup_size") {
        attributes += &format!(" \"amdgpu-flat-work-group-size\"=\"1,{most}\"");
    }
    for (key, attribute) in [("32", "denormal-fp-math-f32"), ("16_64", "denormal-fp-math")] {
        let flushes = setting(&format!(".amdhsa_float_denorm_mode_{key}")) == Some(0);
        let mode = if flushes { "preserve-sign" } else { "ieee" };
        attributes += &format!(" \"{attribute}\"=\"{mode},{mode}\"");
    }
    if setting(".amdhsa_ieee_mode") == Some(0) {
        attributes += " \"amdgpu-ieee\"=\"false\"";
    }
    let convention = if is_kernel { "amdgpu_kernel" } else { "" };
    let ir = format!("define {convention} void @{}(){attributes} {{\n}}\n", quoted(name));

    let mut function = Function::new(name.to_owned(), target.clone());
    function.ir = Arc::new(IrModule::read(&ir));
    let mut info: BTreeMap<String, String> =
        settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let lds = setting(".amdhsa_group_segment_fixed_size").unwrap_or(0);
    info.insert("ldsSize".to_owned(), lds.to_string());
    function.info = Arc::new(info);
    let properties = ["noVRegs", "isFinished"].map(|key| (key.to_owned(), "true".to_owned()));
    function.properties = Arc::new(properties.into());
    let entry = function.add_block();
    if is_kernel {
        function.set_live_ins(entry, launch_registers(target, settings));
    }
    function
}

/// The SGPRs and VGPRs that the hardware fills before a kernel starts.
fn launch_registers(target: &Target, settings: &Settings) -> Vec<LiveIn> {
    let setting = |key: &str| settings.get(key).copied().unwrap_or(0).min(64);
    let system = settings.iter().filter(|(key, _)| key.starts_with(".amdhsa_system_sgpr_"));
    let sgprs = setting(".amdhsa_user_sgpr_count") + system.filter(|it| *it.1 != 0).count() as u32;
    let vgprs = 1 + setting(".amdhsa_system_vgpr_workitem_id")
        * u32::from(!target.has_feature("packed-tid"));
    let numbered =
        (0..sgprs).map(|it| (Bank::Sgpr, it)).chain((0..vgprs).map(|it| (Bank::Vgpr, it)));
    let registers = numbered.filter_map(|(bank, number)| PhysReg::tuple(bank, number, 1));
    registers.map(|reg| LiveIn { reg, lanes: None }).collect()
}

impl Function {
    /// Whether it was read from assembly or from an object, and so has no memory operands.
    pub fn is_finished(&self) -> bool {
        self.property("isFinished") == Some("true")
    }

    /// A number of a finished kernel's descriptor or metadata, such as `.amdhsa_next_free_vgpr`.
    pub fn setting(&self, key: &str) -> Option<u32> {
        self.info(key)?.parse().ok()
    }

    /// Finished code as the assembler printed it, without directives.
    pub fn listing(&self) -> &str {
        &self.text.listing
    }

    fn add_code(&mut self, body: Body, source: &AssemblySource) {
        let text = body.listing();
        let listing = Listing::read(&text);
        debug_assert_eq!(listing.lines.len(), body.insts.len());
        let mut blocks = self.layout.clone();
        blocks.extend((1..listing.blocks.len()).map(|_| self.add_block()).collect::<Vec<_>>());
        let labelled = listing.blocks.iter().zip(&blocks);
        let by_label: FxHashMap<_, _> =
            labelled.clone().filter_map(|(it, &block)| Some((it.label?, block))).collect();
        let mut insts = body.insts.into_iter();
        for (listed, &block) in labelled {
            let mut own = Vec::new();
            for (line, mut inst) in insts.by_ref().take(listed.lines.len()) {
                let span: Span = source.statement(line);
                inst.origins.push(span);
                for at in source.shared_sources(line).map_or(Vec::new(), |it| it.0) {
                    share_source(&mut inst, at);
                }
                inst.attachments.extend(source.debug_location(line));
                let is_branch = inst.has(Flag::Branch);
                for operand in inst.operands.iter_mut().filter(|_| is_branch) {
                    if let Operand::Other(label) = operand
                        && let Some(&target) = by_label.get(&**label)
                    {
                        *operand = Operand::Block(target);
                    }
                }
                if listed.successors.is_empty() && self.setting(".amdhsa_next_free_vgpr").is_none()
                {
                    mark_return(&mut inst);
                }
                own.push(self.add_inst(inst));
            }
            self.set_insts(block, own);
            let successor = |&at: &usize| Successor { block: blocks[at], probability: None };
            self.set_successors(block, listed.successors.iter().map(successor).collect());
        }
        self.layout = blocks;
        self.text.listing = text.into();
    }

    /// Without flat scratch, the stack is reached through a buffer descriptor: `s[0:3]` in a function
    /// that is called, and in a kernel the one to which it adds its wave's offset, the last SGPR
    /// that the launch fills.
    fn find_stack_descriptor(&mut self) {
        let entry = &self[self.layout[0]];
        let launched = entry.live_ins.iter().rfind(|it| it.reg.bank() == Bank::Sgpr);
        let add = Opcode::by_name("S_ADD_U32");
        let adds_offset = |inst: &Instruction| {
            let mut regs = inst.regs().filter_map(|it| it.reg.as_physical());
            let (to, offset) = (regs.next()?, regs.nth(1)?);
            (inst.opcode == add && offset == launched?.reg).then(|| to.number())?
        };
        let first = match self.setting(".amdhsa_system_sgpr_private_segment_wavefront_offset") {
            _ if launched.is_none() => Some(0),
            Some(1) => entry.insts.iter().find_map(|&inst| adds_offset(&self[inst])),
            _ => None,
        };
        if let Some(reg) = first.and_then(|first| PhysReg::tuple(Bank::Sgpr, first, 4)) {
            self.note("scratchRSrcReg", &format!("{reg:?}"));
        }
    }
}

/// Gives a pair's second half the first or second source of its first half.
fn share_source(pair: &mut Instruction, at: usize) {
    let [from, to] = if at == 1 { ["src0X", "src0Y"] } else { ["vsrc1X", "vsrc1Y"] };
    let to = pair.opcode.and_then(|it| it.info().operand_index(to));
    if let Some((from, to)) = pair.operand(from).cloned().zip(to) {
        pair.operands[to] = from;
    }
}

/// A return has the encoding of a jump to an address in a register.
fn mark_return(inst: &mut Instruction) {
    if inst.has(Flag::IndirectBranch) {
        inst.opcode = Opcode::by_name("S_SETPC_B64_return");
    }
}

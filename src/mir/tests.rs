use expect_test::{Expect, expect};

use super::*;
use crate::isa::Opcode;

const LIT: &str = r#"# RUN: llc -run-pass=none %s
--- |
  target triple = "amdgcn-amd-amdhsa"
  define amdgpu_kernel void @"k\C3\A9"(ptr addrspace(1) noalias %out, <2 x i32> %n) #0 !dbg !2 {
    %at = getelementptr i8, ptr addrspace(1) %out, i64 4
    ret void
  }
  define void @second() "target-cpu"="fiji" { ret void }
  attributes #0 = { "target-cpu"="gfx1030" "target-features"="+wavefrontsize64" }
  !llvm.module.flags = !{!0}
  !0 = !{i32 7, !"mode", i32 2}
  !1 = !DIFile(filename: "a, b.cl", directory: "/src")
  !2 = distinct !DISubprogram(name: "k", scope: !1, file: !1, line: 1)
  !3 = !DILocation(line: 7, column: 2, scope: !2)
...
---
name: 'ké' # a comment
registers:
  - { id: 0, class: vreg_64, preferred-register: '' }
  - id: 7
    class: sreg_32
machineFunctionInfo:
  occupancy: 8
body: |
  ; CHECK: nothing
  bb.0.entry (%ir-block.0, align 4):
    liveins: $vgpr0_vgpr1:0x000000000000000F, $sgpr0

    %0 = COPY killed $vgpr0_vgpr1 ; why
    ; above
    %x:vgpr_32 = GLOBAL_LOAD_DWORD %0, -4, 0, implicit $exec, debug-location !3 :: (volatile "amdgpu-noclobber" load syncscope("agent") seq_cst (<2 x s16>) from %ir.at - 4, align 2, basealign 2, !tbaa !3, addrspace 1)
    INLINEASM &"v_nop ; {", 1 /* sideeffect */, def %7, implicit-def early-clobber $vcc
    BUNDLE implicit-def $vgpr2 {
      $vgpr2 = V_MOV_B32_e32 %0.sub1, implicit $exec
      S_NOP 0
    }
    DBG_VALUE %x, $noreg, !3, !DIExpression(DW_OP_constu, 5), debug-location !3
    S_CBRANCH_SCC1 %bb.2, implicit undef $scc

  bb.1:
    $sgpr4_sgpr5 = SI_PC_ADD_REL_OFFSET target-flags(amdgpu-rel32-lo) @second + 4, 0, implicit-def $scc
  bb.2:
    S_ENDPGM 0
# the end
...
---
name: second
body: |
 bb.0:
  S_ENDPGM 0"#;

fn read(text: &str) -> Module {
    Module::read(text, &ReadOptions::default()).unwrap()
}

fn check_errors(body: &str, expected: Expect) {
    let text = Module::wrap_body(body);
    let errors = Module::read(&text, &ReadOptions::default()).unwrap_err();
    let lines = errors.iter().map(|error| {
        let label = &error.labels[0];
        format!("{} [{}] {}", error.message, &text[label.span.range()], label.text)
            .trim()
            .to_owned()
    });
    expected.assert_eq(&lines.collect::<Vec<_>>().join("\n"));
}

#[test]
fn files_as_people_save_them_are_printed_as_they_were_and_mean_the_same() {
    let saved = [
        LIT.to_owned(),
        LIT.replace('\n', "\r\n"),
        LIT.replace('\n', "  \n"),
        LIT.replace("\n  ", "\n      "),
        format!("\u{feff}{LIT}\n"),
    ];
    for text in saved {
        let module = read(&text);
        assert_eq!(module.print(), text);
        let [first, second] = &module.functions[..] else { panic!("two functions") };
        assert_eq!((first.target().cpu(), first.target().wave_size()), ("gfx1030", 64));
        assert_eq!(second.target().generation(), 8);
        assert_eq!((first.insts().count(), first.info("occupancy")), (8, Some("8")));
        assert_eq!(first.ir_module().module_flag("mode"), Some(2));
    }
}

#[test]
fn the_model_holds_what_the_text_says() {
    let module = read(LIT);
    let function = &module.functions[0];
    let insts: Vec<_> = function.insts().collect();
    let load = &function[insts[1]];
    assert_eq!(load.immediate("offset"), Some(-4));
    let memory = &load.memory[0];
    assert_eq!((memory.bytes, memory.offset, memory.alignment()), (Some(4), -4, 2));
    assert_eq!(memory.atomic.as_deref(), Some("syncscope(\"agent\") seq_cst"));
    assert_eq!(function.line_of(insts[1]), Some(31));
    let frame = &function.source_frames(insts[1])[0];
    assert_eq!((frame.file.as_str(), frame.line, frame.function.as_str()), ("a, b.cl", 7, "k"));
    assert_eq!(function[insts[3]].bundled.len(), 2);
    let successors = function.successors(function.layout()[0]).map(|block| function[block].number);
    assert_eq!(successors.collect::<Vec<_>>(), [2, 1]);
    let ir = function.ir().unwrap();
    assert_eq!(ir.arguments()[0], ("out", "ptr addrspace(1) noalias %out"));
    assert!(ir.definitions()["at"].starts_with("getelementptr"));
}

#[test]
fn edits_change_only_their_own_lines() {
    let mut module = read(LIT);
    let function = &mut module.functions[0];
    let entry = function.layout()[0];
    let mut insts = function[entry].insts().to_vec();
    function.edit(insts[1]).operands[2] = Operand::Imm(8);
    insts.swap(2, 3);
    let nop = Instruction::new(Opcode::by_name("S_NOP").unwrap(), vec![Operand::Imm(1)]);
    insts[4] = function.add_inst(nop);
    function.set_insts(entry, insts);
    function.set_info("occupancy", "4");
    function.set_property("hasFakeUses", "true");
    assert_eq!(function.property("hasFakeUses"), Some("true"));
    let printed = module.print();
    let changed = &printed[printed.find("  occupancy").unwrap()..printed.find("  bb.1").unwrap()];
    expect![[r#"
          occupancy: 4
        hasFakeUses: true
        body: |
          ; CHECK: nothing
          bb.0.entry (%ir-block.0, align 4):
            liveins: $vgpr0_vgpr1:0x000000000000000F, $sgpr0

            %0 = COPY killed $vgpr0_vgpr1 ; why
            ; above
            %x:vgpr_32 = GLOBAL_LOAD_DWORD %0, 8, 0, implicit $exec, debug-location !3 :: (volatile "amdgpu-noclobber" load syncscope("agent") seq_cst (<2 x s16>) from %ir.at - 4, align 2, !tbaa !3, addrspace 1)
            BUNDLE implicit-def $vgpr2 {
              $vgpr2 = V_MOV_B32_e32 %0.sub1, implicit $exec
              S_NOP 0
            }
            INLINEASM &"v_nop ; {", 1 /* sideeffect */, def %7, implicit-def early-clobber $vcc
            S_NOP 1
            S_CBRANCH_SCC1 %bb.2, implicit undef $scc

    "#]].assert_eq(changed);
}

#[test]
fn every_bad_line_gets_its_own_error() {
    check_errors(
        "bb.0:\n%0:vgpr_99 = IMPLICIT_DEF\n$eax = COPY\nS_NOP 0 0\nS_NOP 0,\nS_NOP ?\n}\nS_NOP 0 :: (s32)",
        expect![[r#"
            LLVM 22 has no register class `vgpr_99` [%0]
            AMDGPU has no register `$eax` [$eax] is this MIR for another target?
            this is not valid MIR [0] expected `,` or `::`
            this line of MIR ends too soon [,] expected a register, a block, a number or a name after this
            this is not valid MIR [?] no MIR token looks like this
            no bundle is open here [}]
            a memory operand must say `load` or `store` [(s32)]"#]],
    );
    check_errors("bb.0:\nS_BRANCH %bb.3", expect!["there is no block `bb.3` [%bb.3] named here"]);
    check_errors(
        "bb.0:\nS_NOP 0, implicit %3",
        expect![
            "this register has no class [%3] give it one where it is defined, as in `%0:vgpr_32`"
        ],
    );
    check_errors(
        "bb.0:\n%0:_(s32) = G_ADD %1, %1\n%1:_(s32) = COPY %0",
        expect![
            "this is generic GlobalISel MIR, and wavelog reads MIR after instruction selection [G_ADD] a generic instruction"
        ],
    );
}

#[test]
fn an_unknown_opcode_has_side_effects_and_one_warning() {
    let module = Module::of_body("gfx900", "bb.0:\nV_FUTURE 1\nV_FUTURE 2").unwrap();
    assert_eq!(module.warnings.len(), 1);
    let function = &module.functions[0];
    assert!(function.insts().all(|inst| function[inst].has(crate::isa::Flag::SideEffects)));
}

#[test]
fn mending_makes_wave32_operands_readable() {
    let body = "bb.0:\n%0:vgpr_32 = V_CNDMASK_B32_e32 0, $vgpr0, implicit $vcc_lo, implicit $exec";
    let mut module = Module::of_body("gfx1030", body).unwrap();
    module.repair_for_llc();
    assert!(module.print().contains("0, $vgpr0, implicit $vcc, implicit $exec"));
}

#[test]
fn an_opcode_with_other_operands_than_llvm_22_gives_it_is_unknown() {
    let body = "bb.0:\n%0:vgpr_32 = GLOBAL_LOAD_DWORD $vgpr0_vgpr1, 0, 0, 0, 0, implicit $exec";
    let module = Module::of_body("gfx900", body).unwrap();
    assert_eq!(module.warnings[0].message, "`GLOBAL_LOAD_DWORD` has other operands in LLVM 22");
    assert_eq!(module.functions[0][Inst(0)].immediate("offset"), None);
}

#[test]
fn rare_spellings_mean_what_they_do_to_llc() {
    let text = "--- |
  define void @f() #0 {
    unreachable }
  attributes #0 = { \"target-cpu\"=\"gfx942\" }
...
---
name: f
registers:
  - { id: 9, class: _ }
body: |
  bb.0:
    %const:vreg_64 = IMPLICIT_DEF
    S_NOP 0, implicit %const.sub1 :: (load (s32) from `ptr null`, align 4294967296)
    CFI_INSTRUCTION escape 0x0f, 0x09
    S_DELAY_ALU .id0_VALU_DEP_1
 # the end
";
    let mut module = read(text);
    assert_eq!((module.print().as_str(), module.warnings.len()), (text, 0));
    let function = &mut module.functions[0];
    assert_eq!(function.target().cpu(), "gfx942");
    assert_eq!(function[Inst(1)].regs().next().unwrap().reg, Reg::Virtual(VReg(0)));
    assert_eq!(function[Inst(1)].memory[0].alignment(), 1 << 32);
    let new = function.add_vreg(function[VReg(0)].class());
    assert_eq!(function.reg_name(new.into()), "%10");
}

#[test]
fn bare_carriage_returns_are_named_as_the_cause() {
    let errors = Module::read(&LIT.replace('\n', "\r"), &ReadOptions::default()).unwrap_err();
    assert_eq!(errors[0].message, "the lines of this file end in a bare carriage return");
}

#[test]
fn whatever_shares_a_line_with_an_instruction_stays_there() {
    for body in [
        "bb.0:\n  S_NOP 0 # why\n  S_NOP 1#\n  S_ENDPGM 0",
        "bb.0: # entry\n  liveins: $vgpr0 # x\n  S_NOP 0 /* a */ ; b\n  S_ENDPGM 0",
        "bb.0:\n  BUNDLE { S_NOP 0 } S_NOP 1",
        "bb.0:\n  BUNDLE { S_NOP 0\n  } bb.1:\n  S_ENDPGM 0",
    ] {
        assert_eq!(Module::of_body("gfx900", body).unwrap().print(), Module::wrap_body(body));
    }
}

#[test]
fn an_attribute_is_set_where_the_ir_parser_wants_it_and_wins() {
    let text = "define void @f(i32 %x,\n i32 %y) local_unnamed_addr {\n}\n\
                define void @\"a b\"() #0 !dbg !3 {\n}\nattributes #0 = { \"k\"=\"old\" }\n";
    let changed = IrModule::read(text).with_attribute("k", |it| Some(it.name.to_owned()));
    assert!(changed.contains("unnamed_addr #1  {") && changed.contains("() #0 #2  !dbg"));
    let ir = IrModule::read(&changed);
    let values: Vec<_> = ir.functions().iter().map(|it| it.attribute("k")).collect();
    assert_eq!(values, [Some("f"), Some("a b")]);
}

#[test]
fn a_function_needs_no_text_and_an_undef_write_ends_the_other_lanes() {
    let target = crate::isa::Target::new("gfx900", "").unwrap();
    let class = target.class_for(crate::isa::Bank::Vgpr, 2).unwrap();
    let mut function = Function::new("f".to_owned(), target);
    let (block, reg) = (function.add_block(), function.add_vreg(class));
    let high = RegOperand::write(reg).with_sub(crate::isa::SubReg::by_name("sub1"));
    let null = RegOperand::read(crate::isa::PhysReg::by_name("sgpr_null").unwrap());
    let operands = vec![RegOperand { undef: true, ..high }.into(), null.into()];
    let inst = function.add_inst(Instruction::new(Opcode::by_name("COPY").unwrap(), operands));
    function.set_insts(block, vec![inst]);

    assert_eq!(function.insts().collect::<Vec<_>>(), [inst]);
    assert_eq!(function.inst_text(inst), "undef %0.sub1:vreg_64 = COPY $sgpr_null");
    let effects: Vec<_> = function.effects(inst).iter().map(|it| (it.access, it.lanes.0)).collect();
    assert_eq!(effects, [(Access::Write, 0xc), (Access::Discard, 0x3)]);
}

//! Everything that reads the table shares its mistakes, so it is held against what is written
//! elsewhere: the instruction set's own rules, and LLVM's constant folder.

use std::io::Write;
use std::process::{Command, Stdio};

use super::*;

/// The value and the flag for these operands. Other inputs are 0, but for those that `hold`.
fn run(cpu: &str, opcode: &str, operands: &[(&str, u64)], hold: &[Input]) -> [Option<u64>; 2] {
    let (terms, target) = (Terms::default(), Target::new(cpu, "").unwrap());
    let opcode = Opcode::by_name(opcode).unwrap_or_else(|| panic!("there is no {opcode}"));
    let input = |input, bits| match input {
        Input::Operand { index, .. } | Input::LaneBit(index) => {
            let name = opcode.info().operands[index].name;
            terms.constant(operands.iter().find(|it| it.0 == name).map_or(0, |it| it.1), bits)
        }
        _ => terms.constant(hold.contains(&input).into(), bits),
    };
    let meaning = Meaning::of(Site { target: &target, opcode, input: &input }).unwrap();
    assert!(terms.get(meaning.is_known).is_true() && terms.get(meaning.is_legal).is_true());
    let is_poison = terms.get(meaning.poison).is_true();
    [meaning.value, meaning.flag].map(|it| terms.get(it?).value().filter(|_| !is_poison))
}

fn value(opcode: &str, operands: &[(&str, u64)], hold: &[Input]) -> Option<u64> {
    run("gfx942", opcode, operands, hold)[0]
}

fn float(number: f32) -> u64 {
    number.to_bits().into()
}

#[test]
fn carries_and_saturation() {
    let sum = |opcode, a, b, more: &[(&'static str, u64)]| {
        run("gfx942", opcode, &[&[("src0", a), ("src1", b)], more].concat(), &[])
    };
    assert_eq!(sum("V_ADD_CO_U32_e64", 0xffff_ffff, 2, &[]), [Some(1), Some(1)]);
    assert_eq!(sum("V_ADDC_U32_e64", 0xffff_ffff, 0, &[("src2", 1)]), [Some(0), Some(1)]);
    assert_eq!(sum("V_SUBBREV_U32_e64", 5, 5, &[("src2", 1)]), [Some(0xffff_ffff), Some(1)]);
    assert_eq!(sum("S_ADD_I32", 0x7fff_ffff, 1, &[]), [Some(0x8000_0000), Some(1)]);
    assert_eq!(sum("V_ADD_U32_e64", 0xffff_ffff, 2, &[("clamp", 1)])[0], Some(0xffff_ffff));
    assert_eq!(sum("V_SUB_I32_e64", 0x8000_0000, 1, &[("clamp", 1)])[0], Some(0x8000_0000));
}

#[test]
fn sdwa_picks_and_places_fields() {
    let sum = |more: &[(&'static str, u64)]| {
        let sources = [("src0", 0x0080_0000), ("src0_sel", 2), ("src1", 1), ("src1_sel", 6)];
        value("V_ADD_U32_sdwa", &[&sources, more].concat(), &[])
    };
    assert_eq!(sum(&[("dst_sel", 6)]), Some(0x81));
    assert_eq!(sum(&[("dst_sel", 6), ("src0_modifiers", 16)]), Some(0xffff_ff81));
    assert_eq!(sum(&[("dst_sel", 1)]), Some(0x8100));
    assert_eq!(sum(&[("dst_sel", 1), ("dst_unused", 1)]), Some(0xffff_8100));
}

#[test]
fn modifiers_and_modes_of_floats() {
    let (flushes, ieee) = (Input::Mode(Mode::Flush32), Input::Mode(Mode::Ieee));
    let product = |a, more: &[(&'static str, u64)], hold: &[Input]| {
        value("V_MUL_F32_e64", &[&[("src0", a), ("src1", float(3.0))], more].concat(), hold)
    };
    assert_eq!(product(float(-2.0), &[("src0_modifiers", 2)], &[]), Some(float(6.0)));
    assert_eq!(product(float(-2.0), &[("src0_modifiers", 3)], &[]), Some(float(-6.0)));
    for (source, clamped) in [(2.0, 1.0), (-2.0, 0.0), (0.25, 0.75), (f32::NAN, 0.0)] {
        assert_eq!(product(float(source), &[("clamp", 1)], &[]), Some(float(clamped)));
    }
    assert_eq!(product(float(2.0), &[("omod", 3)], &[flushes]), Some(float(3.0)));
    assert_eq!(product(float(2.0), &[("omod", 3)], &[flushes, ieee]), Some(float(6.0)));
    assert_eq!(product(1, &[], &[]), Some(3));
    assert_eq!(product(1, &[], &[flushes]), Some(0));
}

#[test]
fn a_broken_flag_gives_poison() {
    let cases = [
        ("V_ADD_U32_e64", "nuw", 0xffff_ffff, 1),
        ("V_ADD_U32_e64", "nsw", 0x7fff_ffff, 1),
        ("V_OR_B32_e64", "disjoint", 3, 1),
        ("V_LSHRREV_B32_e64", "exact", 1, 3),
        ("V_ADD_F32_e64", "nnan", float(f32::INFINITY), float(f32::NEG_INFINITY)),
        ("V_ADD_F32_e64", "ninf", float(f32::MAX), float(f32::MAX)),
    ];
    for (opcode, flag, a, b) in cases {
        let flag = [Input::Flag(flag)];
        assert!(value(opcode, &[("src0", a), ("src1", b)], &[]).is_some());
        assert!(value(opcode, &[("src0", a), ("src1", b)], &flag).is_none(), "{flag:?}");
        assert!(value(opcode, &[("src0", 0), ("src1", b)], &flag).is_some(), "{flag:?}");
    }
}

/// An opcode, the types of its sources and of its result, and the same in LLVM's IR, where `A`, `B`
/// and `C` are the sources with their types, and `b` is the second without.
const IN_IR: [(&str, &str, &str, &str); 36] = [
    ("V_BFE_U32_e64", "i32", "i32", "call i32 @llvm.amdgcn.ubfe.i32(A, B, C)"),
    ("V_BFE_I32_e64", "i32", "i32", "call i32 @llvm.amdgcn.sbfe.i32(A, B, C)"),
    ("V_PERM_B32_e64", "i32", "i32", "call i32 @llvm.amdgcn.perm(A, B, C)"),
    ("V_ALIGNBIT_B32_e64", "i32", "i32", "call i32 @llvm.fshr.i32(A, B, C)"),
    ("V_BFREV_B32_e64", "i32", "i32", "call i32 @llvm.bitreverse.i32(A)"),
    ("S_BCNT1_I32_B32", "i32", "i32", "call i32 @llvm.ctpop.i32(A)"),
    ("S_ABS_I32", "i32", "i32", "call i32 @llvm.abs.i32(A, i1 false)"),
    ("V_MIN_I32_e64", "i32", "i32", "call i32 @llvm.smin.i32(A, B)"),
    ("V_MAX_U32_e64", "i32", "i32", "call i32 @llvm.umax.i32(A, B)"),
    ("V_MUL_LO_U32_e64", "i32", "i32", "mul A, b"),
    ("V_CMP_LE_I32_e64", "i32", "i1", "icmp sle A, b"),
    ("V_CMP_GT_U32_e64", "i32", "i1", "icmp ugt A, b"),
    ("V_CVT_F32_I32_e64", "i32", "float", "sitofp A to float"),
    ("V_CVT_F32_U32_e64", "i32", "float", "uitofp A to float"),
    ("V_CVT_F64_I32_e64", "i32", "double", "sitofp A to double"),
    ("V_CVT_I32_F32_e64", "float", "i32", "call i32 @llvm.fptosi.sat.i32.f32(A)"),
    ("V_CVT_U32_F64_e64", "double", "i32", "call i32 @llvm.fptoui.sat.i32.f64(A)"),
    ("V_CVT_F16_F32_e64", "float", "half", "fptrunc A to half"),
    ("V_CVT_F32_F16_e64", "half", "float", "fpext A to float"),
    ("V_CVT_F32_F64_e64", "double", "float", "fptrunc A to float"),
    ("V_SUB_F32_e64", "float", "float", "fsub A, b"),
    ("V_ADD_F16_e64", "half", "half", "fadd A, b"),
    ("V_MUL_F16_e64", "half", "half", "fmul A, b"),
    ("V_MUL_F64_e64", "double", "double", "fmul A, b"),
    ("V_FMA_F32_e64", "float", "float", "call float @llvm.fma.f32(A, B, C)"),
    ("V_FMA_F64_e64", "double", "double", "call double @llvm.fma.f64(A, B, C)"),
    ("V_FMA_F16_gfx9_e64", "half", "half", "call half @llvm.fma.f16(A, B, C)"),
    ("V_MUL_LEGACY_F32_e64", "float", "float", "call float @llvm.amdgcn.fmul.legacy(A, B)"),
    ("V_MIN_F32_e64", "float", "float", "call float @llvm.minimumnum.f32(A, B)"),
    ("V_MAXIMUM_F32_e64", "float", "float", "call float @llvm.maximum.f32(A, B)"),
    ("V_FLOOR_F32_e64", "float", "float", "call float @llvm.floor.f32(A)"),
    ("V_RNDNE_F32_e64", "float", "float", "call float @llvm.roundeven.f32(A)"),
    ("V_TRUNC_F64_e64", "double", "double", "call double @llvm.trunc.f64(A)"),
    ("V_CMP_NGE_F32_e64", "float", "i1", "fcmp ult A, b"),
    ("V_CMP_LG_F16_e64", "half", "i1", "fcmp one A, b"),
    ("V_CMP_U_F64_e64", "double", "i1", "fcmp uno A, b"),
];

fn bits_of(ty: &str) -> u32 {
    match ty {
        "half" => 16,
        "float" => 32,
        "double" => 64,
        _ => ty[1..].parse().unwrap(),
    }
}

fn edgy_number(rng: &mut fastrand::Rng, ty: &str) -> u64 {
    let bits = bits_of(ty);
    let floats = [0.0, 0.5, 1.0, 1.5, 2.5, 65520.0, 2147483648.0, 1e-40, f64::INFINITY, f64::NAN];
    let magnitude = match rng.u8(..3) {
        0 => rng.u64(..),
        _ if ty == "i32" => rng.u64(..34) * rng.choice([1, 1, 0x0101_0101, 1 << 27]).unwrap(),
        1 => float_bits(rng.f64() * 4.0, bits),
        _ => float_bits(rng.choice(floats).unwrap(), bits),
    };
    (magnitude ^ u64::from(rng.bool()) << (bits - 1)) & ones(bits)
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_folds_constants_to_the_same_values() {
    let (mut rng, mut ir, mut cases) = (fastrand::Rng::with_seed(0), String::new(), Vec::new());
    for (opcode, from, to, code) in IN_IR {
        for _ in 0..100 {
            let mut sources = [(); 3].map(|()| edgy_number(&mut rng, from));
            if opcode.contains("BFE") {
                // LLVM does not fold a field that reaches past the top as the hardware runs it.
                sources[1] %= 32;
                sources[2] %= 32 - sources[1];
            }
            let [a, b, c] =
                sources.map(|it| format!("bitcast (i{} {it} to {from})", bits_of(from)));
            let code =
                (code.replace(", b", &format!(", {b}")).replace('A', &format!("{from} {a}")))
                    .replace('B', &format!("{from} {b}"))
                    .replace('C', &format!("{from} {c}"));
            let (number, int) = (cases.len(), format!("i{}", bits_of(to)));
            ir += &format!("define {int} @f{number}() {{\n%r = {code}\n");
            ir += &format!("%bits = bitcast {to} %r to {int}\nret {int} %bits\n}}\n");
            cases.push((opcode, to, sources));
        }
    }
    let mut opt = Command::new("opt-22");
    opt.args(["-mtriple=amdgcn", "-passes=instcombine", "-S"]);
    let mut opt = opt.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    opt.stdin.take().unwrap().write_all(ir.as_bytes()).unwrap();
    let folded = String::from_utf8(opt.wait_with_output().unwrap().stdout).unwrap();
    let results = folded.lines().filter_map(|it| it.strip_prefix("  ret ")?.split(' ').nth(1));
    let mut compared = 0;
    for (result, &(opcode, to, sources)) in results.zip(&cases) {
        let bits = bits_of(to);
        let number = result.parse::<i64>().ok().or(result.parse::<bool>().ok().map(i64::from));
        let Some(theirs) = number.map(|it| it as u64 & ones(bits)) else { continue };
        let operands = Vec::from_iter(["src0", "src1", "src2"].into_iter().zip(sources));
        let [value, flag] = run("gfx942", opcode, &operands, &[]);
        let ours = value.or(flag).unwrap() & ones(bits);
        let are_nans =
            !to.starts_with('i') && [ours, theirs].iter().all(|&it| float_value(it, bits).is_nan());
        assert!(ours == theirs || are_nans, "{opcode} {sources:x?}: {ours:x}, not {theirs:x}");
        compared += 1;
    }
    assert!(compared > cases.len() * 9 / 10, "LLVM folded only {compared}");
}

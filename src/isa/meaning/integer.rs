//! Integer arithmetic, bit operations, moves and selects. One row serves both units.

use super::{Bits, Input, Kind, Op, Operands, ones};

/// `name` has no `S_` or `V_` in front, and no `REV`.
pub(super) fn define(operands: &mut Operands<'_, '_>, name: &str) -> Option<()> {
    let (operation, ty) = name.rsplit_once('_')?;
    let bits = ty.get(1..)?.parse().ok().filter(|bits| matches!(bits, 16 | 32 | 64));
    let signed = ty.starts_with('I');
    let value = match bits.filter(|_| ty.starts_with(['B', 'I', 'U'])) {
        Some(bits) => (logic(operands, operation, bits))
            .or_else(|| moves(operands, operation, bits))
            .or_else(|| sums(operands, operation, bits, signed))
            .or_else(|| shifts(operands, operation, bits, signed))
            .or_else(|| extremes(operands, operation, bits, signed)),
        None => None,
    };
    let value = value.or_else(|| products(operands, name)).or_else(|| others(operands, name))?;
    operands.meaning.value.get_or_insert(value.term);
    Some(())
}

fn logic<'t>(operands: &mut Operands<'_, 't>, operation: &str, bits: u32) -> Option<Bits<'t>> {
    let saving = operation.strip_suffix("_SAVEEXEC");
    let combine: fn(Bits<'t>, Bits<'t>) -> Bits<'t> = match saving.unwrap_or(operation) {
        "AND" => |a, b| a & b,
        "OR" => |a, b| a | b,
        "XOR" => |a, b| a ^ b,
        "NOT" => |a, _| !a,
        "NAND" => |a, b| !(a & b),
        "NOR" => |a, b| !(a | b),
        "XNOR" => |a, b| !(a ^ b),
        "ANDN1" => |a, b| !a & b,
        "ANDN2" => |a, b| a & !b,
        "ORN1" => |a, b| !a | b,
        "ORN2" => |a, b| a | !b,
        _ => return None,
    };
    (operands.meaning.kind, operands.meaning.writes_exec) = (Kind::Logic, saving.is_some());
    let [a, b] = operands.ints(bits);
    if operation == "OR" {
        operands.poison_if(operands.flag("disjoint") & !(a & b).equals(0));
    }
    Some(combine(a, if saving.is_some() { operands.input(Input::Exec, bits) } else { b }))
}

fn moves<'t>(operands: &mut Operands<'_, 't>, operation: &str, bits: u32) -> Option<Bits<'t>> {
    let (condition, set, clear) = match operation {
        "MOV" | "MOVK" | "ACCVGPR_MOV" | "ACCVGPR_READ" | "ACCVGPR_WRITE" => {
            operands.meaning.kind = Kind::Move;
            return Some(operands.int(0, bits));
        }
        "CSELECT" => (operands.carry(2), operands.int(0, bits), operands.int(1, bits)),
        "CMOV" | "CMOVK" => {
            (operands.carry(2), operands.int(0, bits), operands.input(Input::Old, bits))
        }
        "CNDMASK" => (operands.carry(2), operands.float(1, bits), operands.float(0, bits)),
        _ => return None,
    };
    operands.meaning.kind = Kind::Select;
    Some(super::float::select(operands, condition, [set, clear]))
}

/// The limit that a result is clamped to, given whether the exact one is negative.
fn limit<'t>(like: Bits<'t>, is_negative: Bits<'t>, signed: bool) -> Bits<'t> {
    let most = ones(like.bits() - u32::from(signed));
    is_negative.select(like.with(!most), most)
}

/// The flags of an instruction whose last step is `a + b`, which are its sources `at`.
fn promise_sum<'t>(operands: &mut Operands<'_, 't>, [a, b]: [Bits<'t>; 2], at: [usize; 2]) {
    let [carries, overflows] = [false, true].map(|signed| a.add_overflows(b, signed));
    // `inbounds` adds a signed offset to an unsigned base, and a number is never the base.
    let leaves = |offset: Bits<'t>, base: usize| {
        let is_number = operands.input(Input::IsNumber(operands.index(base).unwrap_or(0)), 1);
        !is_number & (carries ^ offset.sign())
    };
    let leaves_object = leaves(a, at[1]) | leaves(b, at[0]);
    let in_bounds = operands.flag("inbounds") | operands.flag("nusw");
    promise(operands, carries, overflows);
    operands.poison_if(in_bounds & leaves_object);
}

fn promise<'t>(operands: &mut Operands<'_, 't>, unsigned_wrap: Bits<'t>, signed_wrap: Bits<'t>) {
    operands.poison_if(operands.flag("nuw") & unsigned_wrap | operands.flag("nsw") & signed_wrap);
}

fn sums<'t>(
    operands: &mut Operands<'_, 't>,
    operation: &str,
    bits: u32,
    signed: bool,
) -> Option<Bits<'t>> {
    let (no, yes) = (operands.terms.truth(false), operands.terms.truth(true));
    let (value, overflows, is_negative) = match operation {
        "ADD" | "ADD_CO" | "ADD_NC" | "ADDK" => {
            let [a, b] = operands.ints(bits);
            promise_sum(operands, [a, b], [0, 1]);
            (a + b, a.add_overflows(b, signed), if signed { a.sign() } else { no })
        }
        "SUB" | "SUB_CO" | "SUB_NC" => {
            let [a, b] = operands.ints(bits);
            promise(operands, a.sub_overflows(b, false), a.sub_overflows(b, true));
            (a - b, a.sub_overflows(b, signed), if signed { a.sign() } else { yes })
        }
        "ADDC" => {
            let ([a, b], carry) = (operands.ints(bits), operands.carry(2).zero_extend(bits));
            (a + b + carry, a.add_overflows(b, false) | (a + b).add_overflows(carry, false), no)
        }
        "SUBB" => {
            let ([a, b], borrow) = (operands.ints(bits), operands.carry(2).zero_extend(bits));
            (a - b - borrow, a.less(b, false) | (a - b).less(borrow, false), yes)
        }
        "LSHL1_ADD" | "LSHL2_ADD" | "LSHL3_ADD" | "LSHL4_ADD" => {
            let ([a, b], shift) = (operands.ints(32), u64::from(operation.as_bytes()[4] - b'0'));
            promise_sum(operands, [a << shift, b], [0, 1]);
            let exact = (a.zero_extend(64) << shift) + b.zero_extend(64);
            ((a << shift) + b, exact.greater(ones(32), false), no)
        }
        "ADD3" | "LSHL_ADD" => {
            let (a, b, c) = (operands.int(0, bits), operands.int(1, 32), operands.int(2, bits));
            let first = match bits {
                _ if operation == "ADD3" => a + b,
                32 => a << (b & 31),
                // The 64-bit shifter goes up to 4, and takes a larger amount as 0.
                _ => a << (b & 7).less(5, false).select(b & 7, 0).zero_extend(64),
            };
            promise_sum(operands, [first, c], [0, 2]);
            return Some(first + c);
        }
        _ => return None,
    };
    operands.meaning.flag = Some(overflows.term);
    operands.saturating(value, overflows, limit(value, is_negative, signed));
    Some(value)
}

fn shifts<'t>(
    operands: &mut Operands<'_, 't>,
    operation: &str,
    bits: u32,
    signed: bool,
) -> Option<Bits<'t>> {
    let modulo = u64::from(bits - 1);
    let mut amount = |at| operands.int(at, bits.min(32)).zero_extend(bits) & modulo;
    Some(match operation {
        "LSHL" => {
            let (shift, a) = (amount(1), operands.int(0, bits));
            let [unsigned_wrap, signed_wrap] =
                [false, true].map(|signed| !(a << shift).shift_right(shift, signed).equals(a));
            promise(operands, unsigned_wrap, signed_wrap);
            a << shift
        }
        "LSHR" | "ASHR" => {
            let (shift, a) = (amount(1), operands.int(0, bits));
            operands.poison_if(operands.flag("exact") & !(a >> shift << shift).equals(a));
            a.shift_right(shift, signed)
        }
        "BFM" => {
            let (width, shift) = (amount(0), amount(1));
            ((width.with(1) << width) - 1) << shift
        }
        "BITSET0" | "BITSET1" => {
            let at = amount(0);
            let (bit, old) = (at.with(1) << at, operands.int(1, bits));
            if operation == "BITSET0" { old & !bit } else { old | bit }
        }
        "BFE" => {
            let (offset, vector_width) = (amount(1), amount(2));
            let width = match operands.is_scalar() {
                true => operands.int(1, 32).extract(16, 7).zero_extend(bits),
                false => vector_width,
            };
            let shifted = operands.int(0, bits).shift_right(offset, signed);
            let spare = width.with(bits.into()) - width.min(width.with(bits.into()), false);
            match signed {
                true => (shifted << spare).shift_right(spare, true),
                false => shifted & ((width.with(1) << width) - 1),
            }
        }
        _ => return None,
    })
}

fn extremes<'t>(
    operands: &mut Operands<'_, 't>,
    operation: &str,
    bits: u32,
    signed: bool,
) -> Option<Bits<'t>> {
    let (min, max) = (Bits::min, Bits::max);
    let combine: &dyn Fn([Bits<'t>; 3]) -> Bits<'t> = match operation {
        "MIN" => &|[a, b, _]| min(a, b, signed),
        "MAX" => &|[a, b, _]| max(a, b, signed),
        "MIN3" => &|[a, b, c]| min(min(a, b, signed), c, signed),
        "MAX3" => &|[a, b, c]| max(max(a, b, signed), c, signed),
        "MINMAX" => &|[a, b, c]| max(min(a, b, signed), c, signed),
        "MAXMIN" => &|[a, b, c]| min(max(a, b, signed), c, signed),
        "MED3" => &|[a, b, c]| max(min(a, b, signed), min(max(a, b, signed), c, signed), signed),
        _ => return None,
    };
    let sources @ [a, b, _] = operands.ints(bits);
    let took_first = if operation == "MIN" { a.less(b, signed) } else { a.greater(b, signed) };
    operands.meaning.flag = Some(took_first.term);
    Some(combine(sources))
}

fn products<'t>(operands: &mut Operands<'_, 't>, name: &str) -> Option<Bits<'t>> {
    let signed = name.rsplit('_').next()?.starts_with('I');
    // The widths of the result and of the factors.
    let (bits, from) = match name {
        "MUL_I32" | "MULK_I32" | "MUL_LO_U32" | "MUL_LO_I32" | "MUL_LO_U16" | "MUL_U64" => {
            let [a, b] = operands.ints(name[name.len() - 2..].parse().ok()?);
            let wraps = [false, true].map(|signed| a.test(Op::MulOverflows { signed }, b));
            promise(operands, wraps[0], wraps[1]);
            return Some(a * b);
        }
        "MAD_U16" | "MAD_I16" => (16, 16),
        "MAD_U32_U16" | "MAD_I32_I16" => (32, 16),
        "MUL_U32_U24" | "MUL_I32_I24" | "MAD_U32_U24" | "MAD_I32_I24" => (32, 24),
        "MUL_HI_U32_U24" | "MUL_HI_I32_I24" => (32, 24),
        "MAD_U32" | "MUL_HI_U32" | "MUL_HI_I32" => (32, 32),
        "MUL_U64_U32" | "MUL_I64_I32" | "MAD_U64_U32" | "MAD_I64_I32" => (64, 32),
        "MAD_NC_U64_U32" | "MAD_NC_I64_I32" => (64, 32),
        _ => return None,
    };
    let ([a, b], c) = (operands.ints(from), operands.int(2, bits));
    let (product, addend) = (a.resize(64, signed) * b.resize(64, signed), c.resize(64, signed));
    if name.starts_with("MUL_HI") {
        return Some(product.extract(32, 32));
    }
    let (value, exact) = (a.resize(bits, signed) * b.resize(bits, signed) + c, product + addend);
    let wraps = product.add_overflows(addend, signed);
    let overflows = wraps | !exact.extract(0, bits).resize(64, signed).equals(exact);
    let is_negative = (exact.sign() ^ wraps) & u64::from(signed);
    operands.meaning.flag = Some(if signed { is_negative } else { wraps }.term);
    operands.saturating(value, overflows, limit(value, is_negative, signed));
    Some(value)
}

/// Bit searches give -1 when they find nothing.
fn first_from_top(value: Bits<'_>) -> Bits<'_> {
    (!value.equals(0)).select(value.unary(Op::LeadingZeros, value.bits()).extract(0, 32), u64::MAX)
}

fn reverse(value: Bits<'_>) -> Bits<'_> {
    value.unary(Op::Reverse, value.bits())
}

fn popcount(value: Bits<'_>) -> Bits<'_> {
    value.unary(Op::Popcount, value.bits()).extract(0, 32)
}

/// One byte of `V_PERM_B32`.
fn permute<'t>(bytes: Bits<'t>, selector: Bits<'t>) -> Bits<'t> {
    let wide = selector.zero_extend(64);
    let sign = (bytes >> ((wide << 4) - 113)).bit(0).resize(8, true);
    let constant = selector.greater(12, false).resize(8, true);
    let special = selector.less(12, false).select(sign, constant);
    selector.less(8, false).select((bytes >> (wide << 3)).extract(0, 8), special)
}

fn others<'t>(operands: &mut Operands<'_, 't>, name: &str) -> Option<Bits<'t>> {
    let is_wide = name.ends_with("64") || name == "MOV_B64_IMM";
    let a = operands.int(0, if is_wide { 64 } else { 32 });
    let (b, c) = (operands.int(1, 32), operands.int(2, 32));
    let absolute = |it: Bits<'t>| it.sign().select(it.with(0) - it, it);
    let half = |it: Bits<'t>, high: bool| it.extract(16 * u32::from(high), 16);
    Some(match name {
        "MOV_B64_IMM" => {
            operands.meaning.kind = Kind::Move;
            a
        }
        "XAD_U32" => (a ^ b) + c,
        "SAD_U32" => a.max(b, false) - a.min(b, false) + c,
        "ADD_LSHL_U32" => (a + b) << (c & 31),
        "ABS_I32" => absolute(a),
        "ABSDIFF_I32" => absolute(a - b),
        "OR3_B32" => a | b | c,
        "XOR3_B32" => a ^ b ^ c,
        "AND_OR_B32" => a & b | c,
        "LSHL_OR_B32" => a << (b & 31) | c,
        "BFI_B32" => a & b | !a & c,
        "BITOP3_B32" => {
            let table = operands.setting("bitop3", 0, 255);
            (0..8).fold(a.with(0), |value, row| {
                let pick = |it: Bits<'t>, bit: u32| if row & bit == 0 { !it } else { it };
                value | table.bit(row).select(pick(a, 4) & pick(b, 2) & pick(c, 1), 0)
            })
        }
        "ALIGNBIT_B32" => (a.concat(b) >> (c & 31).zero_extend(64)).extract(0, 32),
        "ALIGNBYTE_B32" => (a.concat(b) >> ((c & 3) << 3).zero_extend(64)).extract(0, 32),
        "PERM_B32" => {
            let bytes = [24, 16, 8, 0].map(|low| permute(a.concat(b), c.extract(low, 8)));
            bytes.into_iter().reduce(Bits::concat)?
        }
        "BREV_B32" | "BFREV_B32" | "BREV_B64" => reverse(a),
        "BCNT_U32_B32" | "BCNT1_I32_B32" | "BCNT1_I32_B64" => popcount(a) + b,
        "BCNT0_I32_B32" | "BCNT0_I32_B64" => popcount(!a),
        "FFBL_B32" | "FF1_I32_B32" | "FF1_I32_B64" => first_from_top(reverse(a)),
        "FF0_I32_B32" | "FF0_I32_B64" => first_from_top(reverse(!a)),
        "FFBH_U32" | "FLBIT_I32_B32" | "FLBIT_I32_B64" => first_from_top(a),
        "FFBH_I32" | "FLBIT_I32" | "FLBIT_I32_I64" => first_from_top(a.sign().select(!a, a)),
        "SEXT_I32_I8" => a.extract(0, 8).resize(32, true),
        "SEXT_I32_I16" => half(a, false).resize(32, true),
        "CVT_I32_I16" | "CVT_U32_U16" => half(a, false).resize(32, name == "CVT_I32_I16"),
        "PACK_LL_B32_B16" => half(b, false).concat(half(a, false)),
        "PACK_LH_B32_B16" => half(b, true).concat(half(a, false)),
        "PACK_HL_B32_B16" => half(b, false).concat(half(a, true)),
        "PACK_HH_B32_B16" => half(b, true).concat(half(a, true)),
        "MBCNT_LO_U32_B32" | "MBCNT_HI_U32_B32" => {
            let lane = operands.input(Input::Lane, 6).zero_extend(64);
            let below = (lane.with(1) << lane) - 1;
            popcount(a & below.extract(if name.contains("HI") { 32 } else { 0 }, 32)) + b
        }
        _ => return None,
    })
}

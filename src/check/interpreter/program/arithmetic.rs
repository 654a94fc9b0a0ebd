//! What the exactly modelled opcodes compute. One table serves the scalar and the vector forms.

/// Fills the results from three rows of inputs and a carry bit a lane; returns a flag a lane.
type OverLanes = fn([&[u64]; 3], u64, &mut [u64]) -> u64;

/// What a scalar form leaves in `scc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetsFlag {
    /// The operation's own flag, which a vector form writes as a lane mask.
    Own,
    NonZero,
}

#[derive(Clone, Copy)]
pub struct Arithmetic {
    pub run: OverLanes,
    pub flag: SetsFlag,
    /// Each bit of the result depends on the same bit of the inputs alone.
    pub bitwise: bool,
    /// The low dword of the result depends on the low dwords of the inputs alone.
    pub carries_upward: bool,
}

macro_rules! over_lanes {
    ($flag:ident, $type:ty, |$a:pat_param, $b:pat_param, $c:pat_param, $carry:pat_param, $lane:pat_param| $body:expr) => {
        Arithmetic {
            run: |[a, b, c], carries, results| {
                let mut flags = 0;
                for (lane, (((result, &a), &b), &c)) in
                    results.iter_mut().zip(a).zip(b).zip(c).enumerate()
                {
                    let ($a, $b, $c) = (a as $type, b as $type, c as $type);
                    let ($carry, $lane) = ((carries >> (lane & 63) & 1) as $type, lane);
                    let (value, flag): ($type, bool) = $body;
                    *result = value as u64;
                    flags |= u64::from(flag) << (lane & 63);
                }
                flags
            },
            flag: SetsFlag::$flag,
            bitwise: false,
            carries_upward: true,
        }
    };
}

macro_rules! plain {
    ($type:ty, |$a:pat_param, $b:pat_param, $c:pat_param| $body:expr) => {
        over_lanes!(NonZero, $type, |$a, $b, $c, _, _| ($body, false))
    };
}

macro_rules! flagged {
    ($type:ty, |$a:pat_param, $b:pat_param, $c:pat_param| $body:expr) => {
        over_lanes!(Own, $type, |$a, $b, $c, _, _| $body)
    };
}

macro_rules! bitwise {
    (|$a:pat_param, $b:pat_param| $body:expr) => {
        Arithmetic { bitwise: true, ..plain!(u64, |$a, $b, _| $body) }
    };
}

macro_rules! float {
    (|$a:pat_param, $b:pat_param, $c:pat_param| $body:expr) => {
        over_lanes!(NonZero, u32, |a, b, c, _, _| {
            let inputs = [a, b, c].map(f32::from_bits);
            let [$a, $b, $c] = inputs;
            let value: f32 = $body;
            (if value.is_nan() { super::SOME_NAN } else { value.to_bits() }, false)
        })
    };
}

impl Arithmetic {
    /// An operation on masks of either width: `AND`, `ORN2`.
    pub fn logic(name: &str) -> Option<Arithmetic> {
        Some(match name {
            "AND" => bitwise!(|a, b| a & b),
            "OR" => bitwise!(|a, b| a | b),
            "XOR" => bitwise!(|a, b| a ^ b),
            "NOT" => bitwise!(|a, _| !a),
            "NAND" => bitwise!(|a, b| !(a & b)),
            "NOR" => bitwise!(|a, b| !(a | b)),
            "XNOR" => bitwise!(|a, b| !(a ^ b)),
            "ANDN1" => bitwise!(|a, b| !a & b),
            "ANDN2" => bitwise!(|a, b| a & !b),
            "ORN1" => bitwise!(|a, b| !a | b),
            "ORN2" => bitwise!(|a, b| a | !b),
            _ => return None,
        })
    }

    /// `name` has no `S_` or `V_` in front, and no `REV`.
    pub fn integer(name: &str, scalar: bool) -> Option<Arithmetic> {
        let logic = || match name.split_once('_')? {
            (operation, "B16" | "B32" | "B64") => Arithmetic::logic(operation),
            _ => None,
        };
        let shuffles =
            || Some(Arithmetic { carries_upward: name.starts_with("LSHL"), ..bits(name, scalar)? });
        logic().or_else(|| sums(name)).or_else(|| products(name)).or_else(shuffles)
    }

    pub fn float(name: &str) -> Option<Arithmetic> {
        Some(match name {
            "ADD_F32" => float!(|a, b, _| a + b),
            "SUB_F32" => float!(|a, b, _| a - b),
            "MUL_F32" => float!(|a, b, _| a * b),
            "FMA_F32" | "FMAC_F32" | "FMAMK_F32" | "FMAAK_F32" => float!(|a, b, c| a.mul_add(b, c)),
            "MAD_F32" | "MAC_F32" | "MADMK_F32" | "MADAK_F32" => float!(|a, b, c| a * b + c),
            "MIN_F32" => float!(|a, b, _| least(a, b)),
            "MAX_F32" => float!(|a, b, _| greatest(a, b)),
            "MIN3_F32" => float!(|a, b, c| least(least(a, b), c)),
            "MAX3_F32" => float!(|a, b, c| greatest(greatest(a, b), c)),
            "MED3_F32" => float!(|a, b, c| greatest(least(a, b), least(greatest(a, b), c))),
            _ => return None,
        })
    }
}

fn least(a: f32, b: f32) -> f32 {
    if a.is_nan() || b.is_nan() { a.min(b) } else { std::cmp::min_by(a, b, f32::total_cmp) }
}

fn greatest(a: f32, b: f32) -> f32 {
    if a.is_nan() || b.is_nan() { a.max(b) } else { std::cmp::max_by(a, b, f32::total_cmp) }
}

fn sums(name: &str) -> Option<Arithmetic> {
    Some(match name {
        "ADD_U32" | "ADD_CO_U32" => flagged!(u32, |a, b, _| a.overflowing_add(b)),
        "SUB_U32" | "SUB_CO_U32" => flagged!(u32, |a, b, _| a.overflowing_sub(b)),
        "ADD_I32" | "ADDK_I32" => flagged!(i32, |a, b, _| a.overflowing_add(b)),
        "SUB_I32" => flagged!(i32, |a, b, _| a.overflowing_sub(b)),
        "ADDC_U32" => over_lanes!(Own, u32, |a, b, _, carry, _| {
            carried(u64::from(a) + u64::from(b) + u64::from(carry))
        }),
        "SUBB_U32" => over_lanes!(Own, u32, |a, b, _, borrow, _| {
            carried(u64::from(a).wrapping_sub(u64::from(b) + u64::from(borrow)))
        }),
        "ADD_U64" => plain!(u64, |a, b, _| a.wrapping_add(b)),
        "SUB_U64" => plain!(u64, |a, b, _| a.wrapping_sub(b)),
        "ADD_U16" | "ADD_NC_U16" => plain!(u16, |a, b, _| a.wrapping_add(b)),
        "SUB_U16" | "SUB_NC_U16" => plain!(u16, |a, b, _| a.wrapping_sub(b)),
        "ADD3_U32" => plain!(u32, |a, b, c| a.wrapping_add(b).wrapping_add(c)),
        "XAD_U32" => plain!(u32, |a, b, c| (a ^ b).wrapping_add(c)),
        "SAD_U32" => plain!(u32, |a, b, c| a.abs_diff(b).wrapping_add(c)),
        "ADD_LSHL_U32" => plain!(u32, |a, b, c| a.wrapping_add(b).wrapping_shl(c)),
        "LSHL_ADD_U32" => plain!(u32, |a, b, c| a.wrapping_shl(b).wrapping_add(c)),
        "LSHL_ADD_U64" => plain!(u64, |a, b, c| (a << (b & 7)).wrapping_add(c)),
        "LSHL1_ADD_U32" => flagged!(u32, |a, b, _| carried((u64::from(a) << 1) + u64::from(b))),
        "LSHL2_ADD_U32" => flagged!(u32, |a, b, _| carried((u64::from(a) << 2) + u64::from(b))),
        "LSHL3_ADD_U32" => flagged!(u32, |a, b, _| carried((u64::from(a) << 3) + u64::from(b))),
        "LSHL4_ADD_U32" => flagged!(u32, |a, b, _| carried((u64::from(a) << 4) + u64::from(b))),
        "ABS_I32" => plain!(i32, |a, _, _| a.wrapping_abs()),
        "ABSDIFF_I32" => plain!(i32, |a, b, _| a.wrapping_sub(b).wrapping_abs()),
        "MIN_U32" => flagged!(u32, |a, b, _| (a.min(b), a < b)),
        "MIN_I32" => flagged!(i32, |a, b, _| (a.min(b), a < b)),
        "MAX_U32" => flagged!(u32, |a, b, _| (a.max(b), a > b)),
        "MAX_I32" => flagged!(i32, |a, b, _| (a.max(b), a > b)),
        "MIN_U16" => plain!(u16, |a, b, _| a.min(b)),
        "MAX_U16" => plain!(u16, |a, b, _| a.max(b)),
        "MIN_I16" => plain!(u16, |a, b, _| (a as i16).min(b as i16) as u16),
        "MAX_I16" => plain!(u16, |a, b, _| (a as i16).max(b as i16) as u16),
        "MIN3_U32" => plain!(u32, |a, b, c| a.min(b).min(c)),
        "MIN3_I32" => plain!(i32, |a, b, c| a.min(b).min(c)),
        "MAX3_U32" => plain!(u32, |a, b, c| a.max(b).max(c)),
        "MAX3_I32" => plain!(i32, |a, b, c| a.max(b).max(c)),
        "MED3_U32" => plain!(u32, |a, b, c| a.min(b).max(a.max(b).min(c))),
        "MED3_I32" => plain!(i32, |a, b, c| a.min(b).max(a.max(b).min(c))),
        "MINMAX_U32" => plain!(u32, |a, b, c| a.min(b).max(c)),
        "MINMAX_I32" => plain!(i32, |a, b, c| a.min(b).max(c)),
        "MAXMIN_U32" => plain!(u32, |a, b, c| a.max(b).min(c)),
        "MAXMIN_I32" => plain!(i32, |a, b, c| a.max(b).min(c)),
        _ => return None,
    })
}

fn carried(sum: u64) -> (u32, bool) {
    (sum as u32, sum >> 32 != 0)
}

fn signed(value: u64, bits: u32) -> i64 {
    (value as i64) << (64 - bits) >> (64 - bits)
}

fn unsigned(value: u64, bits: u32) -> u64 {
    value << (64 - bits) >> (64 - bits)
}

fn products(name: &str) -> Option<Arithmetic> {
    Some(match name {
        "MUL_I32" | "MULK_I32" | "MUL_LO_U32" | "MUL_LO_I32" => {
            plain!(u32, |a, b, _| a.wrapping_mul(b))
        }
        "MUL_LO_U16" => plain!(u16, |a, b, _| a.wrapping_mul(b)),
        "MUL_U64" => plain!(u64, |a, b, _| a.wrapping_mul(b)),
        "MUL_U64_U32" => plain!(u64, |a, b, _| unsigned(a, 32) * unsigned(b, 32)),
        "MUL_I64_I32" => plain!(u64, |a, b, _| (signed(a, 32) * signed(b, 32)) as u64),
        "MUL_HI_U32" => plain!(u64, |a, b, _| (unsigned(a, 32) * unsigned(b, 32)) >> 32),
        "MUL_HI_I32" => plain!(u64, |a, b, _| (signed(a, 32) * signed(b, 32)) as u64 >> 32),
        "MUL_HI_U32_U24" => plain!(u64, |a, b, _| (unsigned(a, 24) * unsigned(b, 24)) >> 32),
        "MUL_HI_I32_I24" => plain!(u64, |a, b, _| (signed(a, 24) * signed(b, 24)) as u64 >> 32),
        "MUL_U32_U24" | "MAD_U32_U24" => {
            plain!(u64, |a, b, c| (unsigned(a, 24) * unsigned(b, 24)).wrapping_add(c))
        }
        "MUL_I32_I24" | "MAD_I32_I24" => {
            plain!(u64, |a, b, c| c.wrapping_add_signed(signed(a, 24) * signed(b, 24)))
        }
        "MAD_U32" => plain!(u32, |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
        "MAD_U16" => plain!(u16, |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
        "MAD_U64_U32" => {
            flagged!(u64, |a, b, c| (unsigned(a, 32) * unsigned(b, 32)).overflowing_add(c))
        }
        "MAD_I64_I32" => flagged!(u64, |a, b, c| {
            let sum = i128::from(signed(a, 32) * signed(b, 32)) + i128::from(c as i64);
            (sum as u64, sum < 0)
        }),
        _ => return None,
    })
}

/// `width` bits of a value of `bits` bits, from `offset` on.
fn field(value: u64, bits: u32, offset: u64, width: u64, is_signed: bool) -> u64 {
    let (offset, width) = (offset as u32 % bits, (width as u32).min(bits));
    match (width, is_signed) {
        (0, _) => 0,
        (_, true) => signed((signed(value, bits) >> offset) as u64, width) as u64,
        (_, false) => unsigned(unsigned(value, bits) >> offset, width),
    }
}

fn permute(high: u32, low: u32, selectors: u32) -> u32 {
    let bytes = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
    u32::from_le_bytes(selectors.to_le_bytes().map(|selector| match usize::from(selector) {
        byte @ 0..8 => bytes[byte],
        sign @ 8..12 => ((bytes[2 * sign - 15] as i8) >> 7) as u8,
        12 => 0,
        _ => 0xff,
    }))
}

/// Bit searches give -1 when they find nothing.
fn found(count: u32, bits: u32) -> u32 {
    if count == bits { u32::MAX } else { count }
}

fn below(lane: usize) -> u64 {
    (1 << (lane & 63)) - 1
}

fn bits(name: &str, scalar: bool) -> Option<Arithmetic> {
    Some(match name {
        "LSHL_B16" => plain!(u16, |a, b, _| a.wrapping_shl(b.into())),
        "LSHR_B16" => plain!(u16, |a, b, _| a.wrapping_shr(b.into())),
        "ASHR_I16" => plain!(u16, |a, b, _| (a as i16).wrapping_shr(b.into()) as u16),
        "LSHL_B32" => plain!(u32, |a, b, _| a.wrapping_shl(b)),
        "LSHR_B32" => plain!(u32, |a, b, _| a.wrapping_shr(b)),
        "ASHR_I32" => plain!(i32, |a, b, _| a.wrapping_shr(b as u32)),
        "LSHL_B64" => plain!(u64, |a, b, _| a.wrapping_shl(b as u32)),
        "LSHR_B64" => plain!(u64, |a, b, _| a.wrapping_shr(b as u32)),
        "ASHR_I64" => plain!(i64, |a, b, _| a.wrapping_shr(b as u32)),
        "OR3_B32" => plain!(u32, |a, b, c| a | b | c),
        "XOR3_B32" => plain!(u32, |a, b, c| a ^ b ^ c),
        "AND_OR_B32" => plain!(u32, |a, b, c| a & b | c),
        "LSHL_OR_B32" => plain!(u32, |a, b, c| a.wrapping_shl(b) | c),
        "BFI_B32" => plain!(u32, |a, b, c| a & b | !a & c),
        "BFM_B32" => plain!(u32, |a, b, _| (1u32.wrapping_shl(a) - 1).wrapping_shl(b)),
        "BFM_B64" => plain!(u64, |a, b, _| below(a as usize).wrapping_shl(b as u32)),
        "BFE_U32" if scalar => plain!(u64, |a, b, _| field(a, 32, b, b >> 16 & 127, false)),
        "BFE_I32" if scalar => plain!(u64, |a, b, _| field(a, 32, b, b >> 16 & 127, true)),
        "BFE_U64" => plain!(u64, |a, b, _| field(a, 64, b, b >> 16 & 127, false)),
        "BFE_I64" => plain!(u64, |a, b, _| field(a, 64, b, b >> 16 & 127, true)),
        "BFE_U32" => plain!(u64, |a, b, c| field(a, 32, b, c & 31, false)),
        "BFE_I32" => plain!(u64, |a, b, c| field(a, 32, b, c & 31, true)),
        "ALIGNBIT_B32" => plain!(u64, |a, b, c| (a << 32 | unsigned(b, 32)) >> (c & 31)),
        "ALIGNBYTE_B32" => plain!(u64, |a, b, c| (a << 32 | unsigned(b, 32)) >> (8 * (c & 3))),
        "PERM_B32" => plain!(u32, |a, b, c| permute(a, b, c)),
        "BREV_B32" | "BFREV_B32" => plain!(u32, |a, _, _| a.reverse_bits()),
        "BREV_B64" => plain!(u64, |a, _, _| a.reverse_bits()),
        "BCNT_U32_B32" | "BCNT1_I32_B32" => plain!(u32, |a, b, _| a.count_ones().wrapping_add(b)),
        "BCNT1_I32_B64" => plain!(u64, |a, _, _| a.count_ones().into()),
        "FFBL_B32" | "FF1_I32_B32" => plain!(u32, |a, _, _| found(a.trailing_zeros(), 32)),
        "FF1_I32_B64" => plain!(u64, |a, _, _| found(a.trailing_zeros(), 64).into()),
        "FFBH_U32" | "FLBIT_I32_B32" => plain!(u32, |a, _, _| found(a.leading_zeros(), 32)),
        "FLBIT_I32_B64" => plain!(u64, |a, _, _| found(a.leading_zeros(), 64).into()),
        "FFBH_I32" | "FLBIT_I32" => {
            plain!(i32, |a, _, _| found((a ^ a >> 31).leading_zeros(), 32) as i32)
        }
        "SEXT_I32_I8" => plain!(i32, |a, _, _| (a as i8).into()),
        "SEXT_I32_I16" => plain!(i32, |a, _, _| (a as i16).into()),
        "PACK_LL_B32_B16" => plain!(u32, |a, b, _| a & 0xffff | b << 16),
        "PACK_LH_B32_B16" => plain!(u32, |a, b, _| a & 0xffff | b & 0xffff_0000),
        "PACK_HH_B32_B16" => plain!(u32, |a, b, _| a >> 16 | b & 0xffff_0000),
        "MBCNT_LO_U32_B32" => over_lanes!(NonZero, u32, |a, b, _, _, lane| {
            ((a & below(lane) as u32).count_ones().wrapping_add(b), false)
        }),
        "MBCNT_HI_U32_B32" => over_lanes!(NonZero, u32, |a, b, _, _, lane| {
            ((a & (below(lane) >> 32) as u32).count_ones().wrapping_add(b), false)
        }),
        _ => return None,
    })
}

//! What is known of an opcode beyond LLVM's flags. `tools/opcode-properties.txt` says which opcodes
//! have each property, so that no other code looks inside a name.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum Property {
    /// A `PHI`.
    Phi,
    /// A `COPY`.
    Copy,
    /// Debug information, which no result may depend on.
    Debug,
    /// Its first operand is the text, and its second says what effects that has.
    InlineAssembly,
    /// Nothing moves over it, whatever its operands say. `S_GETREG_B32` may read the exceptions
    /// that arithmetic has raised so far.
    SchedulingBoundary,
    /// Its result depends on more than its operands: on its address, or on an indexed register.
    HiddenInput,
    /// `finalize-isel` expands it, and no later pass knows it.
    ExpandedAtIsel,
    /// One of the back end's own pseudos. They change exec only in nested pairs.
    Structured,
    /// Reads or writes an element of a vector by index, and becomes several instructions.
    Indexed,
    /// The same with an index that may differ by lane. Its expansion changes exec, and restores it.
    IndexedByLane,
    /// `si-wqm` turns on more lanes for it, as it does for the opcodes with [`super::Flag::Wqm`].
    NeedsHelperLanes,
    /// How `si-wqm` turns those lanes on.
    EntersHelperLanes,
    /// Works on 64 untyped bits.
    Bits64,
    /// Is split after allocation, so that a 64-bit operand may be any number.
    AnyConstant,
    /// A 64-bit shift, which may read one scalar fewer than other instructions from gfx10 on.
    WideShift,
    /// A move into an AGPR.
    WritesAgpr,
    /// May be either half of a dual-issue pair.
    DualEither,
    /// May only be the second half of a dual-issue pair.
    DualSecond,
    /// If it touches memory, it moves one byte for each lane.
    Narrow8,
    /// If it touches memory, it moves two bytes for each lane.
    Narrow16,
    /// Waits, for a counter or for something else.
    Wait,
    /// Sends a message to the hardware.
    Message,
    /// Interpolates an attribute.
    Interpolates,
    /// A source holds two values of 16 bits, or serves two operations.
    Packed,
    /// Works on floats of 16 bits.
    Float16,
    /// Works on floats of 64 bits.
    Float64,
    /// Extends the sign of its 16-bit constant.
    SignedConstant,
    /// Extends its 16-bit constant with zeros.
    UnsignedConstant,
    /// A scalar load of gfx7 whose offset follows it, in 32 bits.
    LongOffset,
    /// A scalar access through a buffer descriptor.
    ScalarBuffer,
}

impl Property {
    pub(super) fn mask(self) -> u128 {
        1 << self as u32
    }
}

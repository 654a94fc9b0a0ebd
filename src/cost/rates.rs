//! Each CPU's rates and latencies, in clocks: the one table behind every estimate of time.
//!
//! Sources, by the numbers in the comments below:
//! 1. MT4G (github.com/caps-tum/mt4g), sample results for MI210 and MI300X.
//! 2. gpu-benches (github.com/te42kyfo/gpu-benches), `gpu-latency`.
//! 3. Chips and Cheese, "Microbenchmarking AMD's RDNA 3 Graphics Architecture".
//! 4. Thread traces of gfx1100 and gfx1200 in tinygrad, `extra/sqtt/examples`.
//! 5. Mesa, `aco_statistics.cpp`.
//! 6. AMD's matrix instruction calculator.
//! 7. ROCm Compute Profiler, "Pipeline descriptions".
//! 8. LLVM's scheduling models, `SISchedule.td`.
//!
//! A figure without a source is assumed. A CPU without measurements takes its nearest relative's.

use serde::Serialize;

use crate::isa::{Access, MatrixShape, Operation, Path, Target, VectorKind};

/// Whether an access finds its data is unknown, so every time is taken for both cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Latency {
    /// In the first-level cache.
    Hit,
    /// Beyond the second level; for a scalar load, in it.
    Miss,
    /// The geometric mean of the two, for a search that can afford only one.
    Between,
}

impl Latency {
    pub const ALL: [Latency; 3] = [Latency::Hit, Latency::Miss, Latency::Between];
}

/// What the waves of a SIMD share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Scalar,
    Vector,
    Transcendental,
    Matrix,
    /// This and the next take requests into a queue, so they do not hold up the wave that asks.
    Lds,
    Memory,
}

impl Unit {
    pub const ALL: [Unit; 6] =
        [Unit::Scalar, Unit::Vector, Unit::Transcendental, Unit::Matrix, Unit::Lds, Unit::Memory];

    pub fn is_queued(self) -> bool {
        matches!(self, Unit::Lds | Unit::Memory)
    }
}

/// What one instruction takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// Until its wave may issue again.
    pub issue: u32,
    pub unit: Option<Unit>,
    /// For how long it holds that unit.
    pub busy: u32,
    /// For how long it holds the vector unit besides.
    pub blocks_vector: u32,
    /// From its start until its result can be read, or its counter falls.
    pub latency: u32,
}

#[derive(Debug)]
struct Row {
    /// A wave issues once in so many clocks, which is also what a plain vector instruction takes.
    turn: u32,
    /// From a scalar or vector result to a reader of the same kind.
    scalar_latency: u32,
    vector_latency: u32,
    /// From a vector result to an LDS or memory instruction.
    address_latency: u32,
    /// What an f64 operation holds the vector unit for.
    double: u32,
    /// Latencies on a hit and on a miss.
    vector_load: [u32; 2],
    scalar_load: [u32; 2],
    lds_latency: u32,
    /// Bytes a clock for one SIMD, when all SIMDs of its compute unit ask at once.
    lds_bandwidth: u32,
    cache_bandwidth: u32,
    /// What a 16×16×16 product of f16 holds its unit for.
    matrix: u32,
    barrier: u32,
}

/// Up to gfx90c. Rates: 5, 7. Latencies are gfx90a's.
const GCN: Row = Row {
    turn: 4,
    scalar_latency: 4,
    vector_latency: 4,
    address_latency: 4,
    double: 64,              // 8
    vector_load: [124, 650], // 1, 2
    scalar_load: [50, 180],  // 1
    lds_latency: 50,         // 1
    lds_bandwidth: 32,       // 7
    cache_bandwidth: 16,
    matrix: 32, // 6
    barrier: 20,
};
const GFX906: Row = Row { double: 8, ..GCN }; // 8
const GFX90A: Row = Row { double: 4, ..GCN }; // 8
const GFX942: Row = Row {
    vector_load: [116, 500], // 1
    scalar_load: [48, 172],  // 1
    lds_latency: 51,         // 1
    cache_bandwidth: 32,
    matrix: 16, // 6
    ..GFX90A
};
const GFX950: Row = Row { lds_bandwidth: 64, ..GFX942 }; // 7
const GFX10: Row = Row {
    turn: 1,
    scalar_latency: 2,      // 5
    vector_latency: 5,      // 4, 5
    address_latency: 18,    // 4, measured on gfx11
    double: 16,             // 5
    vector_load: [73, 400], // 2
    scalar_load: [45, 210], // 3, 2
    lds_latency: 45,        // 3
    lds_bandwidth: 64,
    cache_bandwidth: 64,
    matrix: 32,
    barrier: 20, // 4, measured on gfx11
};
const GFX11: Row = Row {
    double: 32,             // 8
    vector_load: [70, 450], // 3
    scalar_load: [40, 180], // 3
    lds_latency: 33,        // 4
    matrix: 32,             // 4, 6
    ..GFX10
};
const GFX12: Row = Row { matrix: 16, ..GFX11 }; // 4, 6

/// The rates of one CPU at one wave size.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    row: &'static Row,
    pub generation: u32,
    wave_size: u32,
}

impl Rates {
    pub fn new(target: &Target) -> Rates {
        let row = match target.generation() {
            12.. => &GFX12,
            11 => &GFX11,
            10 => &GFX10,
            _ if target.has_feature("gfx950-insts") => &GFX950,
            _ if target.has_feature("gfx940-insts") => &GFX942,
            _ if target.has_feature("gfx90a-insts") => &GFX90A,
            _ if target.has_feature("half-rate-64-ops") => &GFX906,
            _ => &GCN,
        };
        Rates { row, generation: target.generation(), wave_size: target.wave_size() }
    }

    /// The clocks between two instructions of one wave, at best.
    pub fn turn(&self) -> u32 {
        self.row.turn
    }

    /// How much later than another vector instruction an access can read a vector result.
    pub fn address_delay(&self) -> u32 {
        self.row.address_latency - self.row.vector_latency
    }

    fn is_rdna(&self) -> bool {
        self.generation >= 10
    }

    pub fn timing(&self, operation: Operation, latency: Latency) -> Timing {
        let Row { turn, scalar_latency, .. } = *self.row;
        let no_unit = Timing { issue: turn, ..Timing::default() };
        let scalar = |latency| Timing { unit: Some(Unit::Scalar), busy: turn, latency, ..no_unit };
        match operation {
            Operation::Free => Timing::default(),
            Operation::Control | Operation::Nop | Operation::Wait | Operation::Exit => no_unit,
            Operation::Barrier { .. } => Timing { latency: self.row.barrier, ..no_unit },
            Operation::Branch { .. } => Timing { issue: turn.max(3), ..no_unit }, // 5
            Operation::Scalar => scalar(scalar_latency),
            Operation::ScalarFloat => scalar(4), // 5
            Operation::Vector(kind) => self.vector(kind),
            Operation::Matrix(shape) if self.is_rdna() => self.wmma(shape),
            Operation::Matrix(shape) => self.mfma(shape),
            Operation::Memory(Access { path: Path::Scalar, .. }) => {
                scalar(pick(self.row.scalar_load, latency))
            }
            Operation::Memory(access) => self.access(access, latency),
        }
    }

    /// RDNA runs a wave of 64 as two halves (5).
    fn halves(&self) -> u32 {
        if self.is_rdna() { self.wave_size / 32 } else { 1 }
    }

    /// Source: 5.
    fn vector(&self, kind: VectorKind) -> Timing {
        let Row { turn, vector_latency, double, .. } = *self.row;
        let is_dual = kind == VectorKind::Dual && self.generation >= 11;
        let halves = if is_dual { 1 } else { self.halves() };
        let busy = halves
            * match kind {
                VectorKind::Dual | VectorKind::Plain | VectorKind::ScalarTranscendental => turn,
                // Where f64 runs at the full rate, so do 64-bit integers (8).
                VectorKind::Wide => (2 * turn).min(double),
                VectorKind::Multiply | VectorKind::Transcendental => 4 * turn,
                VectorKind::Double => double,
                VectorKind::DoubleTranscendental => double.max(4 * turn),
            };
        let unit = Some(Unit::Vector);
        if !self.is_rdna() {
            return Timing { issue: busy, unit, busy, blocks_vector: 0, latency: busy };
        }
        let latency = vector_latency + busy - 1;
        if !matches!(kind, VectorKind::Transcendental | VectorKind::ScalarTranscendental) {
            return Timing { issue: halves, unit, busy, blocks_vector: 0, latency };
        }
        let unit = Some(Unit::Transcendental);
        Timing { issue: halves, unit, busy, blocks_vector: halves, latency: latency + 2 }
    }

    /// No vector instruction runs beside a WMMA (4, 6). Bytes take half the time from gfx12.
    fn wmma(&self, shape: MatrixShape) -> Timing {
        let is_narrow = shape.bits <= if self.generation >= 12 { 8 } else { 4 };
        let busy = self.row.matrix >> u32::from(is_narrow);
        Timing { issue: 1, unit: Some(Unit::Matrix), busy, blocks_vector: busy, latency: busy + 4 }
    }

    /// Source: 6, and 8 for gfx950. From gfx942 the shapes of one block take half the time.
    fn mfma(&self, shape: MatrixShape) -> Timing {
        let rows = u32::from(shape.rows);
        let input_bits = u64::from(rows) * u64::from(shape.depth) * u64::from(shape.bits);
        let busy = match (shape.bits, input_bits) {
            (64, _) if rows == 4 => 16,
            (64, _) => 32,
            (_, 4096..=8192) => self.row.matrix * rows / 16,
            _ => 2 * rows,
        };
        // These run on the vector unit's own multipliers.
        let is_exclusive = shape.bits == 64 || shape.is_full_precision && self.row.matrix < 32;
        let Row { turn, .. } = *self.row;
        let blocks_vector = if is_exclusive { busy } else { turn };
        Timing { issue: turn, unit: Some(Unit::Matrix), busy, blocks_vector, latency: busy }
    }

    fn access(&self, access: Access, latency: Latency) -> Timing {
        let row = self.row;
        let (unit, bandwidth, first_dword) = match access.path {
            Path::Lds => (Unit::Lds, row.lds_bandwidth, row.lds_latency),
            Path::Export => (Unit::Memory, row.cache_bandwidth, 16), // 5
            _ => (Unit::Memory, row.cache_bandwidth, pick(row.vector_load, latency)),
        };
        let each_dword = 4 * self.wave_size / bandwidth;
        let busy = each_dword * u32::from(access.dwords);
        Timing {
            issue: row.turn * self.halves(),
            unit: Some(unit),
            busy,
            blocks_vector: 0,
            latency: first_dword + busy - each_dword,
        }
    }
}

fn pick([hit, miss]: [u32; 2], latency: Latency) -> u32 {
    match latency {
        Latency::Hit => hit,
        Latency::Miss => miss,
        Latency::Between => (hit * miss).isqrt(),
    }
}

//! Two compilations side by side.

use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;

use super::printable;
use crate::driver::assembly::Measure;

/// A kernel, which one side may lack.
#[derive(Serialize)]
pub struct Pair {
    pub name: String,
    pub a: Option<Measure>,
    pub b: Option<Measure>,
}

/// Sums over the kernels that both sides have, each as A's and then B's.
#[derive(Serialize)]
pub struct Totals {
    kernels: usize,
    vgprs: [u32; 2],
    sgprs: [u32; 2],
    occupancy: [u32; 2],
    spills: [u32; 2],
    memory: [u32; 2],
    /// The geometric mean of B's simulated time over A's.
    time_ratio: Option<f64>,
}

/// Its place among the counts.
const WAVES: usize = 2;

fn counts(measure: &Measure) -> [u32; 5] {
    let it = measure.figures;
    [it.vgprs, it.sgprs, it.occupancy, it.spills, it.memory]
}

fn time_ratio(pair: &Pair) -> Option<f64> {
    Some(pair.b?.time / pair.a?.time).filter(|ratio| ratio.is_normal())
}

impl Totals {
    pub fn of(pairs: &[Pair]) -> Totals {
        let both: Vec<_> =
            pairs.iter().filter_map(|it| Some([counts(&it.a?), counts(&it.b?)])).collect();
        let sum = |column: usize| [0, 1].map(|side| both.iter().map(|it| it[side][column]).sum());
        let [vgprs, sgprs, occupancy, spills, memory] = std::array::from_fn(sum);
        let logs: Vec<f64> = pairs.iter().filter_map(time_ratio).map(f64::ln).collect();
        let time_ratio =
            (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp());
        Totals { kernels: both.len(), vgprs, sgprs, occupancy, spills, memory, time_ratio }
    }
}

fn change(a: Option<u32>, b: Option<u32>) -> String {
    let shown = |side: Option<u32>| side.map_or("-".to_owned(), |it| it.to_string());
    if a == b { shown(a) } else { format!("{} → {}", shown(a), shown(b)) }
}

pub fn comparison(pairs: &[Pair]) -> String {
    let percent = |ratio: Option<f64>| {
        ratio.map_or("-".to_owned(), |it| format!("{:+.1}%", (it - 1.0) * 100.0))
    };
    let mut rows = vec![
        ["kernel", "VGPRs", "SGPRs", "waves", "spills", "memory", "time"]
            .map(String::from)
            .to_vec(),
    ];
    for pair in pairs {
        let side = |side: &Option<Measure>, column: usize| {
            // A function that is called has no occupancy of its own.
            side.as_ref().map(|it| counts(it)[column]).filter(|&it| column != WAVES || it > 0)
        };
        let changes = (0..5).map(|column| change(side(&pair.a, column), side(&pair.b, column)));
        rows.push(
            [printable(&pair.name.split(':').map(super::demangled).collect::<Vec<_>>().join(":"))]
                .into_iter()
                .chain(changes)
                .chain([percent(time_ratio(pair))])
                .collect(),
        );
    }
    let Totals { kernels, vgprs, sgprs, occupancy, spills, memory, time_ratio } = Totals::of(pairs);
    let sums = [vgprs, sgprs, occupancy, spills, memory].map(|[a, b]| change(Some(a), Some(b)));
    rows.push(
        [format!("total of {kernels}")]
            .into_iter()
            .chain(sums)
            .chain([percent(time_ratio)])
            .collect(),
    );

    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        column.set_cell_alignment(if index == 0 {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    format!("{table}\n")
}

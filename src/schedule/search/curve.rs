//! Register pressure along an order, kept up to date window by window.
//!
//! Permuting a window changes nothing outside it: the same values are live at both its ends. So a
//! trial walks the window up from its known end. A value comes to life at the first reader met,
//! unless it is read below the window.

use crate::cost::RegCount;
use crate::schedule::order::LiveValues;
use crate::schedule::region::Region;

pub struct PressureCurve<'a> {
    region: &'a Region,
    /// The registers live below each place, and needed at it.
    below: Vec<RegCount>,
    pub during: Vec<RegCount>,
    /// The place of each value's last reader; past the end if it is live out.
    last_read: Vec<u32>,
    /// For each value, the latest trial that met it.
    met: Vec<u64>,
    trial: u64,
    /// `below` and `during` of the latest trial, last place first.
    tried: Vec<(RegCount, RegCount)>,
}

impl<'a> PressureCurve<'a> {
    pub fn new(region: &'a Region, order: &[u32]) -> PressureCurve<'a> {
        let values = &region.values;
        let mut tracker = LiveValues::new(region);
        let (during, below) = order.iter().map(|&node| (tracker.place(node), tracker.live)).unzip();
        let mut last_read: Vec<u32> =
            values.all.iter().map(|value| if value.live_out { u32::MAX } else { 0 }).collect();
        for (place, &node) in (0..).zip(order) {
            for &at in &values.read_by[node] {
                last_read[at as usize] = last_read[at as usize].max(place);
            }
        }
        let met = vec![0; values.all.len()];
        PressureCurve { region, below, during, last_read, met, trial: 0, tried: Vec::new() }
    }

    /// The change in the sum of `price` if `window` stood at `start`.
    pub fn try_window(
        &mut self,
        start: usize,
        window: &[u32],
        price: impl Fn(RegCount) -> i64,
    ) -> i64 {
        let (values, end) = (&self.region.values, start + window.len());
        self.trial += 1;
        self.tried.clear();
        let mut live = self.below[end - 1];
        let mut change = 0;
        for (&node, &old) in window.iter().zip(&self.during[start..end]).rev() {
            let (results, below) = (&values.results[node as usize], live);
            live -= results.kept;
            for &at in &values.read_by[node] {
                if (self.last_read[at as usize] as usize) < end
                    && std::mem::replace(&mut self.met[at as usize], self.trial) != self.trial
                {
                    live += values.all[at as usize].size;
                }
            }
            let during = (below + results.dead).max(live + results.early);
            change += price(during) - price(old);
            self.tried.push((below, during));
        }
        change
    }

    /// Keeps the window that was tried last.
    pub fn commit(&mut self, start: usize, window: &[u32]) {
        for ((place, &node), &(below, during)) in (start..).zip(window).zip(self.tried.iter().rev())
        {
            (self.below[place], self.during[place]) = (below, during);
            for &at in &self.region.values.read_by[node] {
                if self.met[at as usize] == self.trial {
                    self.last_read[at as usize] = place as u32;
                }
            }
        }
    }
}

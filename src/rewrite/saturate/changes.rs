//! Where an iteration can find a new match: at most a pattern's depth above a class that changed.

use crate::analysis::values::{Graph, Id};

/// By class: its counts of nodes and refinements when it was last seen.
#[derive(Default)]
pub(super) struct Changes(Vec<(usize, u8)>);

impl Changes {
    /// By class, whether it or one within `depth` steps below it has changed since the last call.
    pub fn stirred(&mut self, graph: &Graph, depth: usize) -> Vec<bool> {
        let is_first = self.0.is_empty();
        self.0.resize(graph.nodes().len(), (0, 0));
        let mut stirred = vec![is_first; self.0.len()];
        let mut front: Vec<Id> = Vec::new();
        for class in graph.classes() {
            let (at, now) = (usize::from(class.id), (class.len(), class.data.refinements));
            if std::mem::replace(&mut self.0[at], now) != now && !is_first {
                stirred[at] = true;
                front.push(class.id);
            }
        }
        for _ in 0..depth {
            let parents = front.iter().flat_map(|&class| graph[class].parents());
            front = parents
                .map(|parent| graph.find(parent))
                .filter(|&parent| !std::mem::replace(&mut stirred[usize::from(parent)], true))
                .collect();
        }
        stirred
    }
}

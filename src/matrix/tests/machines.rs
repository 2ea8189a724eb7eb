//! Simulated machines and the lists that they get.

use crate::case::{Case, Legality};
use crate::machine::Facts;
use crate::matrix::{Level, Scope, cells};

pub const GIB: u64 = 1 << 30;

/// A machine, and a scope that selects all its GPUs.
pub fn machine(gpus: u32, gib: u64, level: Level) -> (Facts, Scope) {
    let facts = Facts::simulated(&format!("gpus={gpus},memory={}", gib * GIB));
    let scope = Scope { level, seed: 1, gpus: facts.ordinals(), lanes: None, managed: false };
    (facts, scope)
}

/// The cases of the cells whose names end in `suffix`.
pub fn cases(facts: &Facts, scope: &Scope, suffix: &str) -> Vec<Case> {
    cells(facts, scope).iter().filter(|cell| cell.name.ends_with(suffix)).flat_map(|cell| cell.cases()).collect()
}

/// What must hold for any case from the matrix.
pub fn assert_sound(case: &Case, facts: &Facts, scope: &Scope) {
    let id = case.to_string();
    assert_eq!(id.parse().as_ref(), Ok(case), "{id}");
    assert!(!case.gpus.is_empty(), "{id}");
    assert!(case.contexts().iter().all(|seat| scope.gpus.contains(&seat.gpu)), "{id}");
    let legality = case.legality(facts);
    assert!(!matches!(legality, Legality::Invalid(_)), "{id}: {legality:?}");
    assert!(scope.managed || !id.contains("managed"), "{id}");
    assert!(scope.lanes.is_none_or(|lanes| lanes == case.lanes), "{id}");
    let (footprint, percent) = (case.footprint(), if scope.level == Level::Quick { 15 } else { 40 });
    assert!(footprint.on_host(case) <= 5 * GIB / 2, "{id}");
    assert!(facts.gpus.iter().all(|gpu| footprint.on(case, gpu.ordinal) <= gpu.total_memory * percent / 100), "{id}");
}

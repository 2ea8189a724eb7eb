//! A crew on a machine: the gate that every case passes on its way into the matrix.

use std::sync::Arc;

use super::crew::Crew;
use super::{Level, Scope};
use crate::case::{Case, Legality};
use crate::machine::{ComputeMode, Facts, Features, Gpu};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// What all the lanes of a case may take on the host: well under the default cap of a run.
const HOST_SHARE: u64 = 5 * GIB / 2;

/// Cases that are made as they are asked for.
pub type Cases = Box<dyn Iterator<Item = Case> + Send>;

/// Everything that a generator knows.
#[derive(Clone, Debug)]
pub struct Site {
    pub facts: Arc<Facts>,
    pub scope: Arc<Scope>,
    pub crew: Crew,
}

/// The same machine with every feature. What the real one lacks becomes a skip, and never changes the list.
pub fn with_every_feature(facts: &Facts) -> Facts {
    let mut ideal = Facts { api_version: u32::MAX, has_batches: true, gpus: facts.gpus.clone() };
    for gpu in &mut ideal.gpus {
        gpu.compute_mode = ComputeMode::Default;
        gpu.features = Features { memory_pools: true, virtual_memory: true, host_register: true, managed_memory: true };
        gpu.peers = facts.ordinals();
    }
    ideal
}

fn power_below(number: u64) -> u64 {
    1 << number.max(1).ilog2()
}

impl Site {
    /// A maker of sites on one machine.
    pub fn on(facts: &Facts, scope: &Scope) -> impl Fn(Crew) -> Site + Send + use<> {
        let (facts, scope) = (Arc::new(with_every_feature(facts)), Arc::new(scope.clone()));
        move |crew| Site { facts: facts.clone(), scope: scope.clone(), crew }
    }

    /// The same machine, with one lane on `gpu`.
    pub fn alone(&self, gpu: Gpu) -> Site {
        Site { crew: Crew::alone(gpu), ..self.clone() }
    }

    pub fn level(&self) -> Level {
        self.scope.level
    }

    fn total_memory(&self, gpu: Gpu) -> u64 {
        self.facts.gpu(gpu).map_or(0, |gpu| gpu.total_memory)
    }

    /// What a case may take on a GPU.
    fn share(&self, gpu: Gpu) -> u64 {
        self.total_memory(gpu) / 100 * self.level().pick(15, 40)
    }

    /// What one lane may take on its GPU.
    pub fn lane_share(&self) -> u64 {
        self.crew.gpus.iter().map(|&gpu| self.share(gpu)).min().unwrap_or(0) / self.crew.crowding()
    }

    /// The bytes in a large box on the device: a power of two.
    pub fn large(&self) -> u64 {
        let total = self.crew.gpus.iter().map(|&gpu| self.total_memory(gpu)).min().unwrap_or(0);
        power_below(total / 64 / self.crew.crowding()).clamp(16 * KIB, GIB)
    }

    /// The same for a box that the host fills or checks, which is far slower.
    pub fn large_on_host(&self) -> u64 {
        (self.large() / self.level().pick(16, 1)).min(power_below(2 * GIB / u64::from(self.crew.lanes)))
    }

    /// The least and most bytes in a medium box.
    pub fn medium(&self) -> (u64, u64) {
        let most = (self.large() / 32).clamp(128 * KIB, self.level().pick(2, 8) * MIB);
        (64 * KIB, most)
    }

    /// Gives the case to the crew, unless it is impossible or too large here, or drivers are known to fail it.
    pub fn admit(&self, case: Case) -> Option<Case> {
        self.place(case).filter(|case| case.known_defect().is_none())
    }

    /// The same, whatever drivers are known to make of it.
    pub fn place(&self, case: Case) -> Option<Case> {
        let Crew { gpus, lanes, context, .. } = &self.crew;
        let case = Case { gpus: gpus.clone(), lanes: *lanes, context: *context, ..case };
        case.validate().ok()?;
        let footprint = case.footprint();
        let fits = footprint.on_host(&case) <= HOST_SHARE
            && self.scope.gpus.iter().all(|&gpu| footprint.on(&case, gpu) <= self.share(gpu));
        (fits && matches!(case.legality(&self.facts), Legality::Legal | Legality::Refusal)).then_some(case)
    }

    /// The cases with these IDs that the crew can run.
    pub fn admit_ids(&self, ids: Vec<String>) -> Cases {
        let site = self.clone();
        Box::new(ids.into_iter().filter_map(move |id| site.admit(Case::parse(&id, Some(site.crew.lanes)).ok()?)))
    }
}

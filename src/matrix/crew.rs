//! Crews: the lanes that run a case together, and where they sit.

use super::Scope;
use crate::case::{ContextKind, MAX_LANES};
use crate::machine::Gpu;
use crate::text::join;

/// Lanes that take `gpus` in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crew {
    /// The first part of its cells' names.
    pub name: String,
    pub gpus: Vec<Gpu>,
    pub lanes: u32,
    pub context: ContextKind,
}

impl Crew {
    fn new(gpus: &[Gpu], lanes: usize, scope: &Scope) -> Crew {
        let place = match gpus {
            [gpu] => format!("gpu{gpu}"),
            _ if gpus == scope.gpus => "all".to_owned(),
            _ => format!("gpus{}", join(gpus, "+")),
        };
        let name = if lanes > gpus.len() { format!("{place}-x{lanes}") } else { place };
        Crew { name, gpus: gpus.to_vec(), lanes: lanes as u32, context: ContextKind::Primary }
    }

    /// One lane on one GPU.
    pub fn alone(gpu: Gpu) -> Crew {
        Crew { name: format!("gpu{gpu}"), gpus: vec![gpu], lanes: 1, context: ContextKind::Primary }
    }

    /// The most lanes that share a GPU.
    pub fn crowding(&self) -> u64 {
        u64::from(self.lanes).div_ceil(self.gpus.len() as u64)
    }
}

/// Crews of `lanes` lanes that between them use every GPU. The last one wraps round.
fn groups(scope: &Scope, lanes: usize) -> Vec<Crew> {
    let all = &scope.gpus;
    let group = |first| all.iter().copied().cycle().skip(first).take(lanes.min(all.len())).collect::<Vec<_>>();
    (0..all.len()).step_by(lanes).map(|first| Crew::new(&group(first), lanes, scope)).collect()
}

/// Several contexts on each GPU.
fn crowds(scope: &Scope) -> impl Iterator<Item = Crew> {
    scope.gpus.iter().flat_map(move |&gpu| [2, 4].map(|lanes| Crew::new(&[gpu], lanes, scope)))
}

/// The crews that get the broad coverage.
pub fn broad(scope: &Scope) -> Vec<Crew> {
    groups(scope, scope.lanes.map_or(scope.gpus.len(), |lanes| lanes as usize).clamp(1, MAX_LANES as usize))
}

/// The crews that get a sample of it.
pub fn light(scope: &Scope) -> Vec<Crew> {
    let broad = broad(scope);
    let mut crews = Vec::new();
    if scope.lanes.is_none() {
        let most = broad.first().map_or(0, |crew| crew.lanes as usize);
        let counts = (0..).map(|power| 1 << power).take_while(|&lanes| lanes < most);
        let disjoint = |lanes| scope.gpus.chunks_exact(lanes).map(move |gpus| Crew::new(gpus, lanes, scope));
        crews.extend(counts.flat_map(disjoint).chain(crowds(scope)));
    }
    let created = |crew: Crew| Crew { name: format!("{}-created", crew.name), context: ContextKind::Created, ..crew };
    crews.extend(broad.into_iter().map(created));
    crews
}

/// One lane on each GPU, unless every case is to have more.
pub fn alone(scope: &Scope) -> Vec<Crew> {
    scope.gpus.iter().filter(|_| scope.lanes.is_none_or(|lanes| lanes == 1)).map(|&gpu| Crew::alone(gpu)).collect()
}

/// The crews whose lanes all copy to one another at once.
pub fn meshes(scope: &Scope) -> Vec<Crew> {
    match (scope.lanes, scope.gpus.len()) {
        (None, 1) => crowds(scope).collect(),
        _ => broad(scope).into_iter().filter(|crew| crew.lanes > 1).collect(),
    }
}

/// Each lane's GPU and its peer, for the cases of one lane. A lone GPU is its own peer, through a second context.
pub fn ordered_pairs(scope: &Scope) -> Vec<(Gpu, Gpu)> {
    let gpus = if scope.lanes.is_none_or(|lanes| lanes == 1) { &scope.gpus[..] } else { &[] };
    let pairs = gpus.iter().flat_map(|&near| gpus.iter().map(move |&far| (near, far)));
    pairs.filter(|(near, far)| near != far || gpus.len() == 1).collect()
}

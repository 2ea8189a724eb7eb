//! Cuts the matrix into cells. A cell is one nextest test and one group of the report.

use super::crew::{self, Crew};
use super::dice::Dice;
use super::draw::Draw;
use super::site::{Cases, Site};
use super::{Level, Scope, bandwidth, cover, fixed, limits, peers, sizes, themes};
use crate::case::Case;
use crate::machine::Facts;

/// Which crews run a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Audience {
    Broad,
    /// The broad crews in `full`, where their GPUs have the memory.
    Roomy,
    Light,
    /// One lane at a time, for each ordered pair of GPUs.
    Pairs,
    Meshes,
    /// One lane on each GPU in turn, with nothing else going on.
    Alone,
}

type Generator = fn(Draw) -> Cases;

/// The `SIZE/KIND` of each cell, who runs it, and where its cases come from.
const TOPICS: &[(&str, Audience, &[Generator])] = &[
    ("small/reported", Audience::Broad, &[fixed::reported]),
    ("small/sizes", Audience::Broad, &[sizes::awkward]),
    ("small/pairs", Audience::Broad, &[cover::pairs, cover::triples]),
    ("small/copies", Audience::Broad, &[themes::small]),
    ("small/crossings", Audience::Broad, &[themes::crossings]),
    ("small/mipmaps", Audience::Broad, &[fixed::mipmaps]),
    ("small/ordering", Audience::Broad, &[themes::ordering]),
    ("small/leaks", Audience::Broad, &[themes::leaks]),
    ("small/refusals", Audience::Broad, &[limits::refused]),
    ("medium/copies", Audience::Broad, &[themes::medium]),
    ("medium/batches", Audience::Broad, &[fixed::batches]),
    ("large/limits", Audience::Broad, &[limits::reached]),
    ("large/copies", Audience::Broad, &[sizes::large, themes::large]),
    ("large/host-copies", Audience::Broad, &[sizes::large_on_host]),
    ("huge/copies", Audience::Roomy, &[sizes::huge]),
    ("small/copies", Audience::Light, &[themes::sample]),
    ("large/copies", Audience::Light, &[themes::medium_sample, sizes::large_sample]),
    ("small/peers", Audience::Pairs, &[peers::small, peers::varied]),
    ("small/peer-ordering", Audience::Pairs, &[peers::ordering]),
    ("large/peers", Audience::Pairs, &[peers::large]),
    ("small/peers-at-once", Audience::Meshes, &[peers::at_once]),
    ("small/known-defects", Audience::Broad, &[fixed::known_defects]),
    ("large/bandwidth", Audience::Alone, &[bandwidth::timed]),
];

/// A salt is a case's number in its cell, then two digits for its topic, so that no two cells share an ID.
const SALT_STEP: u64 = 100;
const _: () = assert!(TOPICS.len() as u64 <= SALT_STEP);

/// The cases of one crew, size class and kind.
#[derive(Clone, Debug)]
pub struct Cell {
    /// `CREW/SIZE/KIND`, such as `gpus0+1/large/copies`.
    pub name: String,
    site: Site,
    topic: usize,
}

impl Cell {
    /// Its cases: the same each time, whatever other cells are run.
    pub fn cases(&self) -> Box<dyn Iterator<Item = Case> + Send> {
        let Cell { name, site, topic } = self.clone();
        let cases = TOPICS[topic].2.iter().enumerate().flat_map(move |(part, generate)| {
            generate(Draw { site: site.clone(), dice: Dice::new(site.scope.seed, &format!("{name}/{part}")) })
        });
        Box::new(cases.zip(0..).map(move |(case, number)| Case { salt: number * SALT_STEP + topic as u64, ..case }))
    }
}

/// The cells for a machine, with those of one crew together. No case is made until a cell is asked for its own.
pub fn cells(facts: &Facts, scope: &Scope) -> Vec<Cell> {
    let site = Site::on(facts, scope);
    let pairs = crew::ordered_pairs(scope);
    let paired = pairs.first().map(|&(gpu, _)| Crew { name: "all".to_owned(), ..Crew::alone(gpu) });
    let crews = [
        (Audience::Broad, crew::broad(scope)),
        (Audience::Light, crew::light(scope)),
        (Audience::Alone, crew::alone(scope)),
        (Audience::Pairs, paired.into_iter().collect()),
        (Audience::Meshes, crew::meshes(scope)),
    ];
    let mut cells = Vec::new();
    for (role, crews) in crews {
        for site in crews.into_iter().map(&site) {
            let is_roomy =
                role == Audience::Broad && scope.level == Level::Full && site.lane_share() >= sizes::HUGE_SHARE;
            for (topic, &(name, audience, _)) in TOPICS.iter().enumerate() {
                if audience == role || (audience == Audience::Roomy && is_roomy) {
                    cells.push(Cell { name: format!("{}/{name}", site.crew.name), site: site.clone(), topic });
                }
            }
        }
    }
    cells
}

//! Random cases without end.

use super::crew::{self, Crew};
use super::dice::Dice;
use super::draw::Draw;
use super::recipe::Mix;
use super::site::Site;
use super::{Scope, peers, themes};
use crate::case::{Access, Case};
use crate::machine::Facts;

/// The cases that one crew runs before the next takes over.
const RUN: usize = 300;

fn copy(draw: &mut Draw) -> Option<(&'static str, Case)> {
    match draw.dice.between(0, 999) {
        0 => {
            let bytes = draw.dice.scale(draw.site.large() / 16, draw.site.large());
            Some(("soak/large/copies", themes::large_box(draw, bytes)?))
        }
        1..=20 => Some(("soak/medium/copies", draw.medium(&[], Mix::Even)?)),
        21..=500 => Some(("soak/small/crossings", draw.small(&[], Mix::Even)?)),
        _ => Some(("soak/small/copies", draw.small(&[], Mix::Cheap)?)),
    }
}

/// Seeded random cases and their groups, in constant memory. It ends only if the scope has no room for any case.
pub fn soak(facts: &Facts, scope: &Scope) -> Box<dyn Iterator<Item = (String, Case)> + Send> {
    let (site, seed) = (Site::on(facts, scope), scope.seed);
    let (broad, light, pairs) = (crew::broad(scope), crew::light(scope), crew::ordered_pairs(scope));
    if broad.is_empty() {
        return Box::new(std::iter::empty());
    }
    let runs = (0usize..).map(move |run| {
        let dice = Dice::new(seed, &format!("soak/{run}"));
        // The first runs are short enough to reach every GPU within the length of one.
        let Some(turn) = run.checked_sub(broad.len()) else {
            let mut draw = Draw { site: site(broad[run].clone()), dice };
            return (0..RUN.div_ceil(broad.len())).filter_map(|_| copy(&mut draw)).collect();
        };
        // Of each eight runs, one goes to a light crew, one to a pair of peers, and the rest to the broad crews.
        let (lap, step) = (turn / 8, turn % 8);
        if step == 7 && !pairs.is_empty() {
            let (near, far) = pairs[lap % pairs.len()];
            let access = [Access::Off, Access::On, Access::Revoked][lap / pairs.len() % 3];
            let mut draw = Draw { site: site(Crew::alone(near)), dice };
            let cases = (0..RUN / 3).filter_map(|_| peers::random(&mut draw, far, access));
            return cases.map(|case| ("soak/small/peers", case)).collect();
        }
        let crew = if step == 6 { &light[lap % light.len()] } else { &broad[(lap * 6 + step) % broad.len()] };
        let mut draw = Draw { site: site(crew.clone()), dice };
        (0..RUN).filter_map(|_| copy(&mut draw)).collect::<Vec<_>>()
    });
    let cases = runs.take_while(|run| !run.is_empty()).flatten();
    Box::new(cases.zip(1..).map(|((group, case), salt)| (group.to_owned(), Case { salt, ..case })))
}

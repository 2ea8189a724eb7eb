//! Covers every legal pair of axis values, and the triples where driver bugs have been found.

use super::draw::Draw;
use super::recipe::{Fit, Mix, Pin};
use super::site::Cases;

/// A case for each pair of values that no earlier case shows.
pub fn pairs(mut draw: Draw) -> Cases {
    let pins = Pin::all(draw.site.scope.managed);
    let count = pins.len();
    let mut is_shown = vec![false; count * count];
    let wanted = (0..count).flat_map(move |first| (first + 1..count).map(move |second| (first, second)));
    Box::new(wanted.filter_map(move |(first, second)| {
        if is_shown[first * count + second] || pins[first].shares_axis(pins[second]) {
            return None;
        }
        let bytes = draw.small_bytes();
        let (recipe, case) = draw.sized(&[pins[first], pins[second]], Mix::Cheap, bytes)?;
        let shown: Vec<usize> = (0..count).filter(|&index| recipe.has(pins[index])).collect();
        for first in &shown {
            shown.iter().for_each(|second| is_shown[first * count + second] = true);
        }
        Some(case)
    }))
}

/// Each memory at each end, by each call and each submission, with and without an offset in that memory.
pub fn wanted_triples(managed: bool) -> Vec<[Pin; 3]> {
    let pins = Pin::all(managed);
    let mut wanted = Vec::new();
    for &end in &pins {
        let fit = match end {
            Pin::Source(_) => Pin::SourceFit,
            Pin::Destination(_) => Pin::DestinationFit,
            _ => continue,
        };
        for &call in pins.iter().filter(|pin| matches!(pin, Pin::Api(_) | Pin::Submit(_))) {
            wanted.extend([Fit::Whole, Fit::Inside].map(|place| [end, call, fit(place)]));
        }
    }
    wanted
}

/// A case for each of those triples.
pub fn triples(mut draw: Draw) -> Cases {
    let wanted = wanted_triples(draw.site.scope.managed);
    Box::new(wanted.into_iter().filter_map(move |pins| draw.small(&pins, Mix::Cheap)))
}

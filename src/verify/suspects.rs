//! Proposes the theories that are worth a trial: the usual ones, and those that decoded words point to.

use super::pattern::unmix;
use super::scene::Piece;
use super::theory::Theory;
use super::{Act, Contents, Provenance, Role, Scene, differ};
use crate::case::Rows;

/// The byte offsets at which a word is tried. They span every alignment, and the masked half of special floats.
const OFFSETS: usize = 40;

/// What a wrong word turns out to be.
enum Clue {
    /// It starts at that byte of that row of the right data.
    Data(u64, u64),
    /// It is the background at that offset of the source.
    Source(u64),
    Foreign(Provenance),
}

/// The first word near the start of a piece's damage that can be decoded, and its byte in the row.
fn decode(scene: &Scene, piece: Piece, may_trace: bool) -> Option<(u64, Clue)> {
    let (rows, first) = (scene.expected.rows(), differ::first(piece.found, piece.wanted)?);
    let stride = rows.width.div_ceil(8);
    let counters = (first.saturating_sub(7)..piece.found.len().saturating_sub(7))
        .take(OFFSETS)
        .map(|at| piece.part(at, 8))
        .filter(|word| word.found != word.wanted)
        .filter_map(|word| Some((word.x, unmix(differ::words(word.found).next()?))));
    let own = counters.clone().find_map(|(x, counter)| {
        let index = counter.wrapping_sub(scene.expected.paint.key);
        if index < stride * rows.height * rows.depth {
            return Some((x, Clue::Data(index / stride, index % stride * 8)));
        }
        let source = scene.source?;
        let index = counter.wrapping_sub(source.background);
        (index < source.layout.size / 8).then(|| (x, Clue::Source(index * 8)))
    });
    // The case's own backgrounds name no earlier copy.
    let is_foreign =
        |whose: &Provenance| whose.case.is_some() || whose.lane.is_some() || matches!(whose.role, Role::Data(_));
    let trace = |(x, counter)| Some((x, Clue::Foreign((scene.trace)(counter).filter(is_foreign)?)));
    own.or_else(|| counters.filter(|_| may_trace).find_map(trace))
}

/// The theories by which byte `x` of `row` was read from `offset` of the source.
fn misreadings(from: Rows, row: u64, x: u64, offset: u64) -> Vec<Theory> {
    let (y, z, lines) = (row % from.height, row / from.height, from.slice / from.pitch);
    let mut theories = vec![Theory::ReadFrom(offset as i64 - (from.row_start(row) + x) as i64)];
    if let Some(distance) = offset.checked_sub(from.start + x) {
        theories.extend(distance.checked_div(z * lines + y).map(|pitch| Theory::ReadPitch(pitch, pitch * lines)));
        let slice = distance.checked_sub(y * from.pitch).and_then(|distance| distance.checked_div(z));
        theories.extend(slice.map(|slice| Theory::ReadPitch(from.pitch, slice)));
    }
    theories
}

/// The theories by which byte `x` of `row` holds byte `other_x` of `other` row of the data.
fn displacements(own: Rows, (row, x): (u64, u64), (other, other_x): (u64, u64)) -> Vec<Theory> {
    let place = |row: u64, x: u64| [x, row % own.height, row / own.height].map(|at| at as i64);
    let (here, there) = (place(row, x), place(other, other_x));
    let mut theories = vec![
        Theory::Packed((other * own.width + other_x) as i64 - (row * own.width + x) as i64),
        Theory::Moved([0, 1, 2].map(|axis| there[axis] - here[axis])),
    ];
    theories.extend([own.height, 1].map(|rows| Theory::Swap { rows, pair: [row / rows, other / rows] }));
    let line = other / own.height * (own.slice / own.pitch) + other % own.height;
    let pitch =
        (own.row_start(row) + x).checked_sub(own.start + other_x).and_then(|distance| distance.checked_div(line));
    theories.extend(pitch.filter(|&pitch| pitch >= own.width).map(Theory::WritePitch));
    theories
}

/// Theories that need no decoding, which rows under 8 bytes do not allow. `row` is the first damaged one.
fn usual(scene: &Scene, row: u64) -> Vec<Theory> {
    let (own, element) = (scene.expected.rows(), scene.expected.layout.element);
    let mut theories = Vec::new();
    for rows in [own.height, 1].into_iter().filter(|rows| (row / rows + 2) * rows <= own.height * own.depth) {
        theories.push(Theory::Swap { rows, pair: [row / rows, row / rows + 1] });
    }
    let steps = [element, own.width, own.width * own.height].map(|step| step as i64);
    theories.extend(steps.into_iter().flat_map(|step| [step, -step]).map(Theory::Packed));
    if let Some(source) = scene.source {
        let (from, has_offset) = (source.rows(), source.at.0.map(|at| at > 0));
        let axes = (1..8).map(|bits| [0, 1, 2].map(|axis| bits >> axis & 1 == 1 && has_offset[axis]));
        theories.extend(axes.filter(|axes| axes.contains(&true)).map(Theory::OffsetIgnored));
        let pitches = [from.pitch + element, from.pitch - element, own.width, own.pitch];
        theories.extend(pitches.map(|pitch| Theory::ReadPitch(pitch, pitch * (from.slice / from.pitch))));
        theories.extend([Theory::ReadPitch(from.pitch, from.pitch * own.height), Theory::Unfilled]);
    }
    theories
}

/// Where several theories fit equally well, the lowest is named.
fn rank(theory: &Theory) -> u8 {
    match theory {
        Theory::Prior => 0,
        Theory::Zeros | Theory::Unfilled | Theory::Foreign(_) => 1,
        Theory::Swap { rows: 2.., .. } | Theory::OffsetIgnored(_) => 2,
        Theory::Swap { .. } => 3,
        Theory::ReadPitch(..) | Theory::WritePitch(_) => 4,
        Theory::Packed(_) => 5,
        Theory::Moved(_) => 6,
        Theory::ReadFrom(_) => 7,
        Theory::Words { .. } => 8,
    }
}

/// The theories for damage that starts with these pieces, the likeliest first.
pub fn propose(scene: &Scene, damaged: &[Piece]) -> Vec<Theory> {
    let (own, mut theories) = (scene.expected.rows(), vec![Theory::Zeros]);
    theories.extend((scene.prior != Contents::Unknown).then_some(Theory::Prior));
    if !matches!(scene.act, Act::Memset | Act::HeldMemset) {
        theories.extend(damaged.first().into_iter().flat_map(|piece| usual(scene, piece.row)));
    }
    for (nth, &piece) in damaged.iter().enumerate() {
        let Some((x, clue)) = decode(scene, piece, nth == 0) else { continue };
        let misread = |offset: &dyn Fn(Rows) -> u64| {
            scene.source.map_or(Vec::new(), |source| misreadings(source.rows(), piece.row, x, offset(source.rows())))
        };
        match clue {
            Clue::Data(row, at) => {
                let (key, words) = (scene.expected.paint.key, own.width.div_ceil(8) * own.height * own.depth);
                theories.extend(displacements(own, (piece.row, x), (row, at)));
                theories.extend(misread(&|from| from.row_start(row) + at));
                theories.push(Theory::Words { key, words, phase: x % 8, whose: None });
            }
            Clue::Source(offset) => theories.extend(misread(&|_| offset)),
            Clue::Foreign(whose) => {
                let (key, words) = (whose.paint.key, whose.words);
                theories.push(Theory::Foreign(whose.clone()));
                theories.push(Theory::Words { key, words, phase: x % 8, whose: Some(whose) });
            }
        }
    }
    theories.sort_by_key(rank);
    let mut distinct = Vec::new();
    for theory in theories {
        if !distinct.contains(&theory) {
            distinct.push(theory);
        }
    }
    distinct
}

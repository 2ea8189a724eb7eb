//! Says what is wrong with a memory whose check failed.
//!
//! The first damage suggests theories. One pass over the box maps the damage and drops each theory
//! that leaves a wrong byte unexplained, so a cause is named only if it predicts the bytes found.

use super::scene::Piece;
use super::strips::{Budget, Strips};
use super::survey::Survey;
use super::theory::Trial;
use super::{Cause, Contents, Excerpt, Failure, Scene, Stray, Window, Wrong, first_offset};
use super::{differ, naming, remains, suspects};
use crate::driver::kernel::Paint;
use crate::text::{counted, grouped, join};

/// How many of the first damaged rows are decoded.
const PROBED_ROWS: usize = 4;
/// The bytes in an excerpt.
const EXCERPT: usize = 16;

/// A strip as it was found, and as it should be.
struct Strip {
    window: Window,
    found: Vec<u8>,
    wanted: Vec<u8>,
}

impl Strip {
    fn read(scene: &Scene, window: Window) -> Option<Strip> {
        let (found, expected) = ((scene.read)(&window)?, scene.expected);
        let mut wanted = vec![0; found.len()];
        for (row, out) in window.rows.clone().zip(wanted.chunks_mut((window.bytes.end - window.bytes.start) as usize)) {
            expected.write_box(Contents::Painted(expected.paint), row, window.bytes.start, out);
        }
        Some(Strip { window, found, wanted })
    }

    fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let (x, width) = (self.window.bytes.start, (self.window.bytes.end - self.window.bytes.start) as usize);
        let rows = self.window.rows.clone().zip(self.found.chunks(width).zip(self.wanted.chunks(width)));
        rows.map(move |(row, (found, wanted))| Piece { row, x, found, wanted })
    }
}

fn hex(bytes: impl DoubleEndedIterator<Item = Option<u8>>) -> String {
    let digits = bytes.rev().map(|byte| byte.map_or("??".to_owned(), |byte| format!("{byte:02x}")));
    format!("0x{}", digits.collect::<String>())
}

fn unrecognised() -> Failure {
    Failure::new(Cause::Unrecognised, "unrecognised damage: the bytes are wrong, though every call returned success")
}

/// Describes the damage that a tally counts.
pub fn examine(scene: &Scene, budget: &mut Budget) -> Failure {
    let (expected, tally) = (scene.expected, scene.tally);
    let (rows, element) = (expected.rows(), expected.layout.element);
    let stray = (tally.stray > 0).then(|| {
        let ((offset, found), mut wanted) = (first_offset(tally.first_stray), [0]);
        Paint::random(expected.background).write(0, offset, &mut wanted);
        let (first, place) = (offset as i64 - rows.start as i64, naming::place(expected, scene.act, offset));
        Stray { count: tally.stray, first, place, expected: wanted[0], found }
    });
    if let Some(first) = stray.as_ref().filter(|_| tally.wrong == 0) {
        let failure = Failure::new(Cause::OutsideBox, format!("a write outside the box, in {}", first.place));
        return Failure { stray, ..failure };
    }
    let (offset, byte) = first_offset(tally.first_wrong);
    if offset >= rows.bytes() {
        return Failure::new(Cause::Unrecognised, "the check reported a mismatch at an impossible place");
    }

    let (row, x, within) = (offset / rows.width, offset % rows.width / element * element, (offset % element) as usize);
    // The budget is spent only if there is something to read.
    let mut rest = *budget;
    let strips = rest.strips(&rows);
    let strip = Strip::read(scene, strips.holding(row, x));
    let start = strip.iter().flat_map(Strip::pieces).find(|piece| piece.row == row);
    let start = start.map(|piece| piece.part((x - piece.x) as usize, EXCERPT));
    // The check's own record of the byte outranks a later read, which may find it changed.
    let kept = start.filter(|start| start.found[within] == byte && start.wanted[within] != byte);

    let mut wanted = vec![0; element as usize];
    expected.write_box(Contents::Painted(expected.paint), row, x, &mut wanted);
    let recorded = |index: usize| if index == within { Some(byte) } else { (index < within).then(|| wanted[index]) };
    let wrong = Wrong {
        count: tally.wrong,
        total: expected.region.count(),
        first: [x / element, row % rows.height, row / rows.height],
        expected: hex(wanted.iter().copied().map(Some)),
        found: hex((0..wanted.len()).map(|index| kept.map_or_else(|| recorded(index), |kept| Some(kept.found[index])))),
    };
    let spell = |bytes: &[u8]| join(bytes.iter().map(|byte| format!("{byte:02x}")), " ");
    let excerpt = kept.map(|kept| Excerpt { expected: spell(kept.wanted), found: spell(kept.found) });
    let scanned = kept.and(strip.as_ref()).and_then(|strip| {
        *budget = rest;
        scan(scene, strips, strip)
    });
    let failure = scanned.unwrap_or_else(|| {
        let note = match start {
            Some(start) if start.found == start.wanted => {
                "a second read found the first wrong element right: it came late, or the check misread it"
            }
            Some(_) if kept.is_none() => "a second read found other bytes than the check did",
            _ => "the bytes could not be read again, so this rests on the check's sum and first wrong byte",
        };
        Failure { notes: vec![note.to_owned()], ..remains::infer(scene, budget).unwrap_or_else(unrecognised) }
    });
    Failure { wrong: Some(wrong), stray, excerpt, ..failure }
}

/// Maps the damage and tries the theories. `first` is the strip with the first damage.
fn scan(scene: &Scene, strips: Strips, first: &Strip) -> Option<Failure> {
    let damaged: Vec<Piece> = first.pieces().filter(|piece| piece.found != piece.wanted).take(PROBED_ROWS).collect();
    let mut buffer = vec![0; scene.expected.rows().width.min(1 << 20) as usize];
    // Most theories fall at the first few wrong bytes, which spares them a pass over the right ones before.
    let start = damaged.first().and_then(|piece| Some(piece.part(differ::first(piece.found, piece.wanted)?, 64)))?;
    let theories = suspects::propose(scene, &damaged).into_iter().map(Trial::new);
    let mut trials: Vec<Trial> = theories.filter(|trial| trial.clone().survives(scene, start, &mut buffer)).collect();

    let mut survey = Survey::new(scene.expected);
    let mut visit = |strip: &Strip| {
        survey.note_read(&strip.window);
        for piece in strip.pieces() {
            survey.add(piece);
            trials.retain_mut(|trial| trial.survives(scene, piece, &mut buffer));
        }
    };
    visit(first);
    for window in strips.all().filter(|window| *window != first.window) {
        visit(&Strip::read(scene, window)?);
    }

    trials.sort_by_key(|trial| (trial.is_vague(), trial.spared + trial.unknown));
    let named = trials.iter().find_map(|trial| naming::name(scene, &survey, trial));
    let flips = || survey.flips().map(|(count, positions)| naming::flipped(count, positions));
    let mut failure = named.or_else(flips).unwrap_or_else(unrecognised);
    let (seen, wrong) = (survey.wrong_elements(), scene.tally.wrong);
    if strips.is_sample() && seen != wrong {
        failure.notes.push(format!(
            "only a sample of the box was read, to save time: the cause, bounds and map rest on {} of the {}",
            grouped(seen),
            counted(wrong, "wrong element")
        ));
    } else if seen != wrong {
        failure.notes.push(format!("a second read, on which the map rests, found {}", counted(seen, "wrong element")));
    }
    Some(Failure { damage: Some(survey.damage()), ..failure })
}

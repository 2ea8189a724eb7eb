//! The heat map of the test matrix: a tile for each cell, which is darker the more of its cases failed.
//!
//! A cell's name has the form `PLACEMENT/SIZE/KIND`, such as `gpu0/small/copies`. Its placement says which GPUs and
//! contexts run it.

use std::collections::BTreeMap;

use itertools::Itertools;
use maud::{Markup, html};

use super::tone::Tone;
use super::widgets::{limit_to, omission_note};
use crate::report::{Counts, Group};
use crate::text::with_commas;

/// The most cells that get a tile.
const MAX_TILES: usize = 1500;
/// A placement with more cells than this gets rows of its own.
const MAX_CELLS_IN_SHARED_ROWS: usize = 4;
/// The sizes of cells, in the order of their rows.
const SIZES: [&str; 4] = ["small", "medium", "large", "huge"];

/// The value of `data-heat`, which picks a shade of red, where under a tenth of the cases failed.
const HEAT_LOW: u8 = 1;
/// The value of `data-heat` where under half failed.
const HEAT_MEDIUM: u8 = 2;
/// The value of `data-heat` where half or more failed.
pub const HEAT_HIGH: u8 = 3;

/// One cell as it is drawn.
pub struct Tile<'a> {
    name: &'a str,
    /// `None` if only the earlier run of a diff has the cell.
    counts: Option<Counts>,
    /// How it differs from the earlier run of a diff.
    change: Option<String>,
}

/// The parts of a cell's name.
struct CellName<'a> {
    /// This includes the prefix that names a MIG instance, if there is one.
    placement: &'a str,
    size: &'a str,
    kind: &'a str,
}

/// A row of the map. Rows are drawn in the order of this type.
///
/// The matrix is sparse: a few placements run every kind of cell, and many placements run only a few kinds. Giving each
/// placement its own rows would leave most rows nearly empty.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Row<'a> {
    /// The cells of one size, of a placement that has many.
    OfPlacement { placement: &'a str, size_order: Option<usize>, glob: String },
    /// The cells of one size and kind, of all the placements that have few.
    Shared { size_order: Option<usize>, glob: String },
    /// The groups of cases that are not cells of the matrix, such as `named`.
    Other,
}

/// A tile, with the part of its name that its row does not give.
struct LabelledTile<'a> {
    label: &'a str,
    tile: &'a Tile<'a>,
}

impl<'a> Tile<'a> {
    pub fn new(name: &'a str, counts: Counts) -> Tile<'a> {
        Tile { name, counts: Some(counts), change: None }
    }

    /// The cells of both runs of a diff, with the later run's counts and with what changed.
    pub fn compared(before: &'a [Group], after: &'a [Group]) -> Vec<Tile<'a>> {
        let mut unmatched: BTreeMap<&str, &Group> = before.iter().map(|old| (old.name.as_str(), old)).collect();
        let mut tiles = Vec::new();
        for new in after {
            let change = match unmatched.remove(new.name.as_str()) {
                Some(old) => describe_change(old, new),
                None => Some("new cell".to_owned()),
            };
            tiles.push(Tile { name: &new.name, counts: Some(new.counts), change });
        }
        for old in unmatched.into_values() {
            tiles.push(Tile {
                name: &old.name,
                counts: None,
                change: Some(format!("was {}", main_count(&old.counts))),
            });
        }
        tiles
    }

    fn tone(&self) -> Tone {
        self.counts.as_ref().map_or(Tone::Doubt, Tone::of_counts)
    }

    fn cell_name(&self) -> Option<CellName<'a>> {
        let (rest, kind) = self.name.rsplit_once('/')?;
        let (placement, size) = rest.rsplit_once('/')?;
        Some(CellName { placement, size, kind })
    }

    /// The text in the middle of the tile.
    fn summary(&self) -> String {
        let Some(counts) = &self.counts else { return "gone".to_owned() };
        match self.tone() {
            Tone::Pass => with_commas(counts.passed),
            Tone::Fail => match counts.failed * 100 / counts.checked() {
                0 => format!("{} (<1%)", with_commas(counts.failed)),
                percent => format!("{} ({percent}%)", with_commas(counts.failed)),
            },
            Tone::Waived | Tone::Doubt | Tone::Plain => main_count(counts),
        }
    }

    fn draw(&self, label: &str) -> Markup {
        let tone = self.tone();
        let counts = self.counts.unwrap_or_default();
        let tooltip = format!("{}: {counts}", self.name);
        html! {
            .tile.(tone.class()).changed[self.change.is_some()] data-heat=[heat(&counts)] title=(tooltip) {
                span { (label) }
                b { (tone.sign()) " " (self.summary()) }
                @if counts.waived > 0 && tone != Tone::Waived { small { (with_commas(counts.waived)) " waived" } }
                @if let Some(change) = &self.change { small { "Δ " (change) } }
            }
        }
    }
}

impl Row<'_> {
    fn heading(&self) -> &str {
        match self {
            Row::OfPlacement { glob, .. } | Row::Shared { glob, .. } => glob,
            Row::Other => "cases",
        }
    }
}

/// The map and its legend.
pub fn heat_map(tiles: Vec<Tile>) -> Markup {
    if tiles.is_empty() {
        return html! { p { (Tone::Doubt.badge("No case was run")) } };
    }
    let has_changes = tiles.iter().any(|tile| tile.change.is_some());
    // The groups of a health check, of a workload and of named cases are not cells of the matrix.
    let has_matrix_cells = tiles.iter().filter_map(Tile::cell_name).any(|name| SIZES.contains(&name.size));
    let shown = limit_to(tiles, MAX_TILES, |tile| tile.tone() != Tone::Pass || tile.change.is_some());
    html! {
        .map {
            @for (row, tiles) in arrange_in_rows(&shown.items) {
                code { (row.heading()) }
                .tiles { @for labelled in tiles { (labelled.tile.draw(labelled.label)) } }
            }
        }
        (omission_note(shown.omitted, "cells"))
        p.legend {
            (Tone::Pass.badge("passed"))
            span.badge.fail data-heat=(HEAT_LOW) { "✕ under 10% failed" }
            span.badge.fail data-heat=(HEAT_MEDIUM) { "✕ under half" }
            span.badge.fail data-heat=(HEAT_HIGH) { "✕ half or more" }
            (Tone::Waived.badge("waived")) (Tone::Doubt.badge("not run")) (Tone::Plain.badge("skipped"))
            @if has_changes { span.badge.plain.changed { "Δ changed" } }
            @if has_matrix_cells { span { "Cells are PLACEMENT/SIZE/KIND, as --cell takes them." } }
        }
    }
}

fn arrange_in_rows<'a>(tiles: &'a [Tile<'a>]) -> BTreeMap<Row<'a>, Vec<LabelledTile<'a>>> {
    let cells_per_placement = tiles.iter().filter_map(Tile::cell_name).counts_by(|name| name.placement);
    let mut rows = BTreeMap::<Row, Vec<LabelledTile>>::new();
    for tile in tiles {
        let Some(CellName { placement, size, kind }) = tile.cell_name() else {
            rows.entry(Row::Other).or_default().push(LabelledTile { label: tile.name, tile });
            continue;
        };
        let size_order = SIZES.iter().position(|known| *known == size);
        if cells_per_placement[placement] > MAX_CELLS_IN_SHARED_ROWS {
            let row = Row::OfPlacement { placement, size_order, glob: format!("{placement}/{size}/*") };
            rows.entry(row).or_default().push(LabelledTile { label: kind, tile });
        } else {
            let row = Row::Shared { size_order, glob: format!("*/{size}/{kind}") };
            rows.entry(row).or_default().push(LabelledTile { label: placement, tile });
        }
    }
    for row in rows.values_mut() {
        row.sort_by_key(|labelled| labelled.label);
    }
    rows
}

/// The shade for the share of the checked cases that failed, if any did.
pub fn heat(counts: &Counts) -> Option<u8> {
    match counts.failed {
        0 => None,
        failed if failed * 2 >= counts.checked() => Some(HEAT_HIGH),
        failed if failed * 10 >= counts.checked() => Some(HEAT_MEDIUM),
        _ => Some(HEAT_LOW),
    }
}

/// The count that matters most, such as "3 failed".
fn main_count(counts: &Counts) -> String {
    match Tone::of_counts(counts) {
        Tone::Fail => format!("{} failed", with_commas(counts.failed)),
        Tone::Doubt if counts.not_run == 0 => "no case".to_owned(),
        Tone::Doubt => format!("{} not run", with_commas(counts.not_run)),
        Tone::Waived => format!("{} waived", with_commas(counts.waived)),
        Tone::Pass => format!("{} passed", with_commas(counts.passed)),
        Tone::Plain => format!("{} skipped", with_commas(counts.skipped)),
    }
}

/// The shortest words that show how a cell differs between two runs, or `None` if it does not.
fn describe_change(old: &Group, new: &Group) -> Option<String> {
    let was_passing = Tone::of_counts(&old.counts) == Tone::Pass && old.counts.passed == new.counts.checked();
    if was_passing && new.counts.passed < old.counts.passed {
        Some("was passing".to_owned())
    } else if main_count(&old.counts) != main_count(&new.counts) {
        Some(format!("was {}", main_count(&old.counts)))
    } else if old.counts != new.counts {
        Some(format!("was {}", old.counts))
    } else if old.failed_digest != new.failed_digest {
        Some("other failures".to_owned())
    } else if old.checked_digest != new.checked_digest {
        Some("other cases".to_owned())
    } else {
        None
    }
}

//! Holds the cases of the matrix, and the programs that sequence IDs stand for, to [`MATRIX_VERSION`].
//!
//! Stored reports are compared cell by cell, and people keep the IDs of failures. Neither may change unannounced.

use std::fmt::Write;

use itertools::Itertools;
use rstest::rstest;

use crate::case::{Case, Peer, Rows};
use crate::machine::Facts;
use crate::matrix::{Level, Scope, cells};
use crate::plan::BatchApi;
use crate::report::{MATRIX_VERSION, Report, is_cell_shortened};
use crate::sequence::{Op, Program, Region, World};
use crate::text::digest;

/// The version of which the digests in this file were taken.
const PINNED_VERSION: u32 = 2;

/// The `full` level is too long to list in a test, so only this many cases of each of its cells count.
const FULL_CASES_PER_CELL: usize = 200;

#[track_caller]
fn assert_pinned(what: &str, found: u64, pinned: u64) {
    assert_eq!(
        MATRIX_VERSION, PINNED_VERSION,
        "MATRIX_VERSION has changed. Set PINNED_VERSION to it, and then update each digest that fails."
    );
    assert!(
        found == pinned,
        "{what} changed. If that was not meant, undo it: one more random draw changes all that follows it. If it was \
         meant, write the digest {found:#018x} in this test. If version {MATRIX_VERSION} of the matrix has been \
         released, also raise MATRIX_VERSION in src/report/model.rs, and PINNED_VERSION here."
    );
}

#[rstest]
#[case::quick_on_one_gpu(Level::Quick, 1, 0xfe2b2990f69430d6)]
#[case::quick_on_two_gpus(Level::Quick, 2, 0x88e65e5d1ee07eca)]
#[case::full_on_two_gpus(Level::Full, 2, 0x5e94721dcec7c2aa)]
fn the_cells_and_their_cases_are_those_of_the_version(#[case] level: Level, #[case] gpus: u32, #[case] pinned: u64) {
    let facts = Facts::simulated(&format!("gpus={gpus},memory=80GiB"));
    let scope = Scope { level, seed: 1, gpus: facts.ordinals(), lanes: None, managed: false };
    let most_cases = if level == Level::Full { FULL_CASES_PER_CELL } else { usize::MAX };
    let mut list = String::new();
    for cell in cells(&facts, &scope) {
        writeln!(list, "{}\n{}", cell.name, cell.cases().take(most_cases).format("\n")).unwrap();
    }
    assert_pinned("The cells or their cases", digest(&list), pinned);
}

/// `diff` takes a cell that is gone, or has fewer cases than in a baseline, for a regression of the driver, unless
/// it knows that the cell was shortened.
#[test]
fn each_cell_of_a_released_report_still_has_as_many_cases() {
    let released: Report = serde_json::from_str(include_str!("../../tests/fixtures/v1/h100-580.178.04.json")).unwrap();
    let facts = Facts::simulated(&format!("gpus=1,memory={}", released.gpus[0].memory));
    let scope = Scope { level: Level::Quick, seed: released.seed, gpus: facts.ordinals(), lanes: None, managed: false };
    let cells = cells(&facts, &scope);
    for old in &released.groups {
        let cell = cells.iter().find(|cell| cell.name == old.name).unwrap_or_else(|| panic!("{} is gone", old.name));
        let count = cell.cases().count() as u64;
        let may_be_shorter = is_cell_shortened(&old.name, released.level, released.matrix_version, MATRIX_VERSION)
            && old.planned > 10_000;
        let least = if may_be_shorter { 10_000 } else { old.planned };
        assert!(count >= least, "{} has {count} cases, and had {}", old.name, old.planned);
    }
}

/// The memory and the box of a region, as numbers.
fn numbers_of(Region { memory, rows }: Region) -> [u64; 7] {
    let Rows { start, width, height, depth, pitch, slice } = rows;
    [memory as u64, start, width, height, depth, pitch, slice]
}

/// What a step does, in terms that renaming a type or rewording a description leaves alone.
fn outline(op: &Op, world: &World) -> String {
    let mut calls = Vec::new();
    op.add_calls(world, BatchApi::Cuda13, &mut calls);
    let mut regions = Vec::new();
    for work in op.works() {
        regions.extend(work.source(world));
        regions.push(work.destination(world));
    }
    let mut objects = Vec::new();
    match *op {
        Op::HostWrite { region, .. } | Op::HostCheck { region } => regions.push(region),
        Op::Join { thread } => objects.push(thread),
        Op::Create { memory, .. } | Op::Free { memory, .. } => objects.push(memory),
        Op::RecordEvent { event, stream } | Op::WaitEvent { event, stream } => objects.extend([event, stream]),
        Op::SynchronizeEvent { event } | Op::QueryEvent { event } => objects.push(event),
        Op::Submit { stream, .. }
        | Op::LaunchGraph { stream, .. }
        | Op::SynchronizeStream { stream }
        | Op::QueryStream { stream }
        | Op::LaunchHostFunction { stream, .. } => objects.push(stream),
        _ => {}
    }
    let symbols = calls.iter().map(|call| call.symbol()).join(" ");
    format!("{symbols} {objects:?} {:?}", regions.into_iter().map(numbers_of).collect_vec())
}

#[rstest]
#[case("sequence=1", 0xb9e4e7fd3eced28d)]
#[case("sequence=3,actions=120,lanes=2,peer=all", 0xd1d0e37405a7477b)]
#[case("sequence=4,actions=120,live=20,threads=4", 0x5228bc429d61d6f6)]
#[case("sequence=4000000000,actions=400,threads=1", 0x9fe3f5341ad3d1c1)]
fn a_sequence_id_stands_for_the_program_of_the_version(#[case] id: &str, #[case] pinned: u64) {
    let case: Case = id.parse().unwrap();
    let contexts = if case.peer == Peer::None { 1 } else { 2 };
    let Program { world, steps } = Program::of(case.sequence.as_ref().unwrap(), contexts);
    let outlines = steps.iter().map(|step| format!("{} {}", step.thread, outline(&step.op, &world))).join("\n");
    assert_pinned(&format!("The program of `{id}`"), digest(&outlines), pinned);
}

//! Tests the video formats: their keys, their cell, and the machines that lack them.

use rstest::rstest;

use crate::support::{counts, on, sim};

const CELL: &str = "--cell gpu0/small/video --devices 0";

#[rstest]
#[case("format=nv12", "shape=2d,format=nv12,extent=32x32,api")]
#[case("format=NV12,plane=1,extent=64x48", "format=nv12,plane=1,extent=64x48,api")]
#[case("format=p210,plane=1,extent=32x48-64x48-32x48,region=32x47", "extent=32x48-64x48-32x48,region=32x47,api")]
#[case("format=u8x1,plane=0,extent=3x3", "format=u8x1,extent=3x3,api")]
fn an_id_gives_the_size_of_the_picture(#[case] id: &str, #[case] printed: &str) {
    let listed = sim(&format!("list --case {id}")).exits(0).says(printed).stdout;
    assert_eq!(sim(&format!("list --case {}", listed.trim())).stdout, listed);
}

#[rstest]
#[case("format=nv12,plane=2", "nv12 has 2 planes")]
#[case("format=ayuv,plane=1", "ayuv has 1 plane")]
#[case("format=nv12,plane=1,extent=63x48", "an even width and height, not 63x48")]
#[case("format=nv12,plane=1,extent=64x48,region=33x24", "does not fit in 32x24x1")]
#[case("format=p010,extent=8x8x2", "2d or 2d-layered, not 3d")]
#[case("format=p010,extent=8x8,mips=2", "no mip levels")]
#[case("format=nv12,path=device-device", "needs an array")]
#[case("format=nv12,extent=18446744073709551614x2", "1 TiB")]
#[case("format=ayuv,witness=surface", "no surfaces")]
#[case("format=nv21", "nv12")]
fn an_impossible_picture_is_refused(#[case] id: &str, #[case] words: &str) {
    sim(&format!("list --case {id}")).exits(2).says(words);
}

#[test]
fn the_cell_passes_and_notices_a_change_to_another_plane() {
    let [passed, failed, _] = counts(&sim(&format!("run --json - {CELL}")).exits(0).json()["totals"]);
    assert!(passed > 150 && failed == 0);
    sim(&format!("run --inject shared-plane {CELL}")).exits(1).says("format=yuv444p");
}

#[rstest]
#[case("no-video", "the driver declines a small array of the video format ayuv")]
#[case("api=12040", "the format needs a driver for CUDA 12.5")]
fn a_machine_without_the_formats_skips_them(#[case] machine: &str, #[case] reason: &str) {
    let cases = "--case format=nv12,plane=1 --case path=pinned-array,format=ayuv --case format=u8x2";
    let outcome = on(&format!("gpus=1,{machine}"), &format!("run --json - {cases}")).says(reason);
    assert_eq!(counts(&outcome.json()["totals"]), [1, 0, 2]);
}

//! Tests of `copycheck export`. Its C programs are compiled and run against the stand-in driver library.
//!
//! The tests that compile are ignored unless asked for, as they need `cc` and the `cuda.h` in `CUDA_INCLUDE`.
//! `scripts/test-programs` finds one and runs them.

mod sequences;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use copycheck::driver::kernel::Paint;
use rstest::rstest;
use tempfile::TempDir;

use crate::common::{Outcome, binary, clean_command, standin};
use crate::support::{WorkDir, command_on, loaded, on, sim};

const MACHINE: &str = "gpus=2";
const ROUND_TRIP: &str = "extent=100x37,api=2d,lanes=2";

/// A known word of the test pattern, which the Rust and C versions must both give.
#[derive(Clone, Copy)]
struct Vector {
    key: u64,
    row: u64,
    /// The bytes in a row.
    width: u64,
    column: u64,
    word: u64,
}

const VECTORS: [Vector; 3] = [
    Vector { key: 0x1, row: 0, width: 8, column: 0, word: 0x17fb89ee9dcab42a },
    Vector { key: 0x123456789abcdef, row: 5, width: 20, column: 2, word: 0xbe45b60227319d29 },
    Vector { key: 0xffffffffffffffff, row: 7, width: 4099, column: 511, word: 0x4a6ea78d23c701ca },
];

fn include() -> PathBuf {
    let advice = "set CUDA_INCLUDE to a folder with cuda.h; `scripts/check-reproducers --print-include` prints one";
    env::var_os("CUDA_INCLUDE").expect(advice).into()
}

fn source(case: &str) -> String {
    loaded(&format!("export --managed --case {case}")).exits(0).stdout
}

/// A compiled program, beside a link to the stand-in library.
struct Program(TempDir);

impl Program {
    fn of(case: &str) -> Program {
        Program::compiled(&source(case))
    }

    fn compiled(source: &str) -> Program {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("repro.c"), source).unwrap();
        std::os::unix::fs::symlink(standin(), folder.path().join("libcuda.so")).unwrap();
        let mut cc = Command::new("cc");
        cc.args("-std=c11 -Wall -Wextra -Werror repro.c -L. -lcuda -pthread -o repro -I".split(' ')).arg(include());
        Outcome::of(cc.current_dir(&folder)).exits(0);
        Program(folder)
    }

    fn run(&self, variables: &[(&str, &str)]) -> Outcome {
        let mut command = clean_command(self.0.path().join("repro"));
        command.env("LD_LIBRARY_PATH", self.0.path()).env("STANDIN_MACHINE", MACHINE);
        Outcome::of(command.envs(variables.iter().copied()))
    }
}

#[test]
fn a_case_of_the_runtime_is_a_cu_file_with_the_runtimes_calls() {
    let case = "--backend sim --case path=device-array-device,extent=32x9,via=runtime,api=flat";
    let folder = WorkDir::new();
    folder.run(&format!("export {case} --out repro.c")).exits(2).says("--out repro.cu");
    assert!(!folder.path("repro.c").exists());
    folder.run(&format!("export {case} --out repro.cu")).exits(0);
    let source = folder.read("repro.cu");
    for words in ["nvcc repro.cu", "CU(cudaSetDevice(0))", "CU(cudaMallocArray(", "CU(cudaMemcpyFromArray("] {
        assert!(source.contains(words), "{words}");
    }
    assert!(
        source.contains("CU(cudaMemcpyToArray((cudaArray_t)array, 0, 0, (void *)(device + 512), 1152, cudaMemcpyD")
    );

    folder.run(&format!("run {case} --repro out")).exits(0);
    let written: Vec<_> = fs::read_dir(folder.path("out")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(matches!(&written[..], [only] if only.extension().unwrap() == "cu"), "{written:?}");
}

#[test]
fn a_file_holds_what_standard_output_would() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("repro.c");
    Outcome::of(command_on(MACHINE, &format!("export --case {ROUND_TRIP}")).arg("--out").arg(&path)).exits(0);
    assert_eq!(fs::read_to_string(path).unwrap(), source(ROUND_TRIP));
}

#[test]
fn a_program_has_only_the_helpers_and_kernels_that_it_uses() {
    let outcome = sim(&format!("export --case {ROUND_TRIP}")).exits(0).says("cuMemcpy2D(").says(".entry cc_check(");
    outcome.never_says("cc_twins").never_says("cc_dump").never_says("map_memory").never_says("steps2");
}

#[rstest]
#[case::rounds("extent=64x64,lanes=2,rounds=1000", 80_000)]
#[case::memsets("path=device-device,format=u8x1,extent=9x202x202,region=8x200x200,memset=d8", 800_000)]
#[case::pieces("path=device-array,extent=64x64x32,api=batch,pieces=20000,submit=stream", 800_000)]
fn repeated_steps_give_a_short_program(#[case] case: &str, #[case] most: usize) {
    // The kernels' text, in lines that start with a quote, is the same however long the plan is.
    let bytes: usize = source(case).lines().filter(|line| !line.starts_with('"')).map(str::len).sum();
    assert!(bytes < most, "{bytes} bytes");
}

#[rstest]
#[case::no_case("export", 2, "--case")]
#[case::bad_case("export --case extent=0", 2, "extent")]
#[case::managed("export --case path=managed-array", 2, "--managed")]
#[case::no_folder("export --case extent=8 --out /no/such/folder/repro.c", 2, "does not exist")]
#[case::missing_gpu("export --case extent=8,gpus=5", 3, "GPU 5")]
fn what_cannot_be_exported_is_refused(#[case] arguments: &str, #[case] code: i32, #[case] words: &str) {
    loaded(arguments).exits(code).says(words).never_says("#include");
}

#[test]
fn a_case_that_the_machine_lacks_is_not_exported() {
    on("gpus=1,mode=exclusive", "export --case extent=8,lanes=2").exits(3).says("cannot run on this machine");
}

#[test]
fn the_pattern_in_rust_matches_the_vectors() {
    for Vector { key, row, width, column, word } in VECTORS {
        assert_eq!(Paint::random(key).word(row * width.div_ceil(8), column), word);
    }
}

#[test]
#[ignore = "needs cc and cuda.h"]
fn the_pattern_in_c_matches_the_vectors() {
    let print = |Vector { key, row, width, column, .. }: Vector| {
        format!("printf(\"%llx\\n\", pattern_word(&RANDOM({key:#x}), {row}, {width}, {column}));")
    };
    let program = source(ROUND_TRIP);
    let calls = VECTORS.map(print).concat();
    let harness = format!("#define main exported\n{program}\n#undef main\nint main(void) {{ {calls} }}\n");
    let printed = Program::compiled(&harness).run(&[]).exits(0).stdout;
    assert_eq!(printed, VECTORS.map(|vector| format!("{:x}\n", vector.word)).concat());
}

fn check_reproducers(variables: &[(&str, &str)]) -> Outcome {
    let root = env::var_os("CARGO_MANIFEST_DIR").expect("cargo and nextest set CARGO_MANIFEST_DIR");
    let mut command = clean_command(Path::new(&root).join("scripts/check-reproducers"));
    // The real runtime, which `nvcc` links, cannot run on the stand-in driver.
    command.env("NVCC", "no-such-compiler");
    command.arg(binary()).arg("--driver-lib").arg(standin()).env("CUDA_INCLUDE", include());
    Outcome::of(command.envs(variables.iter().copied()))
}

#[test]
#[ignore = "needs cc and cuda.h"]
fn the_reproducer_script_passes_on_one_good_gpu() {
    check_reproducers(&[("STANDIN_MACHINE", "gpus=1")]).exits(0).says(" 0 failed, 0 not tested");
}

#[test]
#[ignore = "needs cc and cuda.h"]
fn the_reproducer_script_fails_on_a_faulty_driver() {
    check_reproducers(&[("STANDIN_MACHINE", "gpus=1"), ("STANDIN_FAULT", "flip-bit")]).exits(1).says("FAILED");
}

#[rstest]
#[case::drop_copy("drop-copy:gpu=1", ROUND_TRIP, &["lane 1, GPU 1, copy from array: wrong elements: 3700;", "cleared 0, after 0", "lane 0, GPU 0: right"])]
#[case::flip_bit("flip-bit", ROUND_TRIP, &["copy from array: wrong elements: 1;"])]
#[case::on_the_host("flip-bit", "path=pinned-array-pinned,extent=64x64", &["copy from array: wrong elements: 1;"])]
#[case::swap_rows("swap-rows", ROUND_TRIP, &["wrong elements: 200; first at byte 0 of row 0"])]
#[case::cancelling_swap("cancelling-swap", ROUND_TRIP, &["copy to array: wrong elements: 200;"])]
#[case::twin("drop-upload", "path=pinned-array,format=bc1,extent=16x16", &["copy to array"])]
#[case::skip_kernel("skip-kernel", ROUND_TRIP, &["never ran"])]
#[case::skip_witness("skip-witness", ROUND_TRIP, &["copy to array: the checking kernel never ran"])]
#[case::padding_write("padding-write", "extent=100x37,pitch=512", &["outside the box: 1; first at offset 912"])]
#[case::drop_memset("drop-memset", ROUND_TRIP, &["FAIL"])]
#[case::peer_zeros("peer-zeros", "path=device-device,extent=64,api=1d,gpus=0,peer=1,side=near-far", &["found 0x00"])]
#[case::pool_offset("pool-offset", "path=pool-pinned,extent=4x4x4,region=2x2x2,at=1x1x1-0x0x0", &["copy pool to pinned"])]
#[case::ignore_order("ignore-order", "extent=64x64,submit=stream,order=event", &["copy to array: wrong"])]
#[case::late_round("flip-bit:every=7", "extent=64x64,rounds=20", &["WRONG in round"])]
#[case::error("copy-error", ROUND_TRIP, &["copy from array: cuMemcpy2D (line", "(12345)"])]
#[case::sticky("sticky-error", ROUND_TRIP, &["CUDA_ERROR_ILLEGAL_ADDRESS"])]
#[case::others_go_on(
    "copy-error:gpu=1",
    "path=array-device,extent=8x8,api=3d-peer,lanes=2,peer=all,side=near-far,rounds=5",
    &["WRONG in round 1", "right in round 5"]
)]
#[case::shared("flip-bit", "extent=64x64,lanes=4,context=shared", &["copy from array: wrong elements: 1;"])]
#[case::sweep("aliased-page", "sweep=90,hold-mib=13", &["copy to array: wrong elements: 256;"])]
#[case::read_back("flip-bit", "path=device-array,extent=64x64", &["check on the host: wrong elements: 1;"])]
#[ignore = "needs cc and cuda.h"]
fn a_program_passes_on_a_good_driver_and_shows_a_fault(
    #[case] fault: &str,
    #[case] case: &str,
    #[case] words: &[&str],
) {
    let program = Program::of(case);
    program.run(&[]).exits(0).says("PASS");
    let mut outcome = program.run(&[("STANDIN_FAULT", fault)]).exits(1);
    for phrase in words {
        outcome = outcome.says(phrase);
    }
}

#[test]
#[ignore = "needs cc and cuda.h"]
fn a_program_that_lacks_a_gpu_could_not_test() {
    let program = Program::of(ROUND_TRIP);
    program.run(&[("STANDIN_MACHINE", "gpus=1")]).exits(2).says("COULD NOT TEST: cuDeviceGet");
    program.run(&[("CUDA_VISIBLE_DEVICES", "")]).exits(2).says("COULD NOT TEST: cuInit");
}

#[test]
#[ignore = "needs cc and cuda.h"]
fn a_program_accepts_any_refusal_of_a_box_but_a_sticky_error() {
    let program = Program::of("path=device-array,extent=8x8,region=8x8,at=0x0-1x0,expect=refused");
    program.run(&[("STANDIN_MACHINE", "box-error=801")]).exits(0).says("refused with CUDA_ERROR_NOT_SUPPORTED");
    program.run(&[("STANDIN_MACHINE", "box-error=700")]).exits(1).says("CUDA_ERROR_ILLEGAL_ADDRESS");
}

#[rstest]
#[case("CUDA_ERROR_INVALID_VALUE", 2)]
#[case("CUDA_ERROR_NOT_SUPPORTED", 2)]
#[case("CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", 2)]
#[case("CUDA_ERROR_UNKNOWN", 1)]
#[ignore = "needs cc and cuda.h"]
fn a_program_lets_a_captured_batch_be_declined_as_a_run_does(#[case] error: &str, #[case] exit: i32) {
    let source = source("extent=8x8,api=batch,submit=capture");
    let refusal =
        format!("#undef cuMemcpy3DBatchAsync\n#define cuMemcpy3DBatchAsync(n, ops, ...) ((void)ops, {error})");
    let steps = "static void steps";
    let last = source.rfind(steps).unwrap();
    Program::compiled(&format!("{}\n{refusal}\n{}", &source[..last], &source[last..])).run(&[]).exits(exit).says(error);
}

/// Reads a trace, without the version of each batched copy. Which version a program calls follows from its header.
fn read_trace(trace: &Path) -> String {
    fs::read_to_string(trace).unwrap().replace("BatchAsync_v2", "BatchAsync")
}

/// Reads the calls in a trace. Addresses and handles differ between processes, so each is replaced by its order of
/// appearance and its alignment.
fn calls(trace: &Path) -> Vec<String> {
    let names = "dst src host device array context dst_context src_context handle stream event executable base image other tally";
    let is_handle_field = |label: &str| names.split(' ').any(|name| label.strip_suffix(':') == Some(name));
    let mut seen = HashMap::new();
    let mut calls = Vec::new();
    for line in read_trace(trace).lines() {
        let mut words = Vec::new();
        let mut previous = "";
        for word in line.split([' ', ',']) {
            match word.parse::<u64>() {
                // Values up to 2 are null or a default stream, and are the same in every process.
                Ok(value) if value > 2 && is_handle_field(previous) => {
                    let next = seen.len();
                    words.push(format!("#{}+{}", seen.entry(value).or_insert(next), value % 16));
                }
                _ => words.push(word.to_owned()),
            }
            previous = word;
        }
        calls.push(words.join(" "));
    }
    calls
}

#[rstest]
#[case::plain("extent=32x32x32,submit=stream,rounds=5")]
#[case::small_box("path=pinned-device-pinned,format=u8x1,extent=3,api=1d,rounds=9")]
#[case::flat("path=registered-array-pitched,extent=33x9,region=7x4,at=1x2,api=2d,submit=per-thread")]
#[case::special("path=managed-array-vmm,format=f16x2,extent=64x64,data=special,witness=surface")]
#[case::memsets("path=pageable-device,extent=8x8x8,region=4x4x4,at=2x2x2,misalign=3-4,memset=d32,rounds=4")]
#[case::graph("path=device-pool,format=u8x1,extent=28x5,pitch=32,submit=graph,memset=d2d16,rounds=2")]
#[case::mips("extent=16x16-64x64-16x16,mips=7,mip=2,submit=capture")]
#[case::twins("format=bc3-srgb,extent=8x8x4")]
#[case::batch("extent=9x7x5,api=batch,pieces=100,submit=stream")]
#[case::linear_batch("path=pinned-device,format=u8x1,extent=4099,api=batch,pieces=7,submit=stream")]
#[case::unified("path=write-combined-device-pageable,extent=333,api=1d,addressing=unified,submit=stream")]
#[case::unified_rows("path=pinned-array-write-combined,extent=33x9,api=2d,addressing=unified,symbols=per-thread")]
#[case::per_thread_batch("path=pinned-device-array-pinned,extent=333,api=batch,submit=per-thread,symbols=per-thread")]
#[case::order("extent=64x64,submit=stream,order=event")]
#[case::peer("path=array-device,extent=8x8,api=3d-peer,submit=stream,gpus=0,peer=1,side=far-near,access=on")]
#[ignore = "needs cc and cuda.h"]
fn a_program_makes_the_calls_of_a_run(#[case] case: &str) {
    let folder = TempDir::new().unwrap();
    let run = folder.path().join("run");
    let exported = folder.path().join("exported");
    let mut command = command_on(MACHINE, &format!("run --window 1 --managed --case {case}"));
    Outcome::of(command.env("STANDIN_TRACE", &run)).exits(0);
    Program::of(case).run(&[("STANDIN_TRACE", exported.to_str().unwrap())]).exits(0);
    let run = calls(&run);
    let exported = calls(&exported);
    for (run_call, exported_call) in run.iter().zip(&exported) {
        assert_eq!(run_call, exported_call);
    }
    assert!(run.len() == exported.len() && run.len() > 10, "{} and {} calls", run.len(), exported.len());
}

/// The compiler turns each format's name into the code that the driver then sees.
#[test]
#[ignore = "needs cc and cuda.h"]
fn each_format_has_its_name_in_the_header() {
    let codes = [
        ("u8x1", 0x01),
        ("u16x2", 0x02),
        ("u32x4", 0x03),
        ("i8x1", 0x08),
        ("i16x1", 0x09),
        ("i32x1", 0x0a),
        ("f16x1", 0x10),
        ("f32x1", 0x20),
        ("unorm8x2", 0xc1),
        ("unorm16x4", 0xc5),
        ("snorm8x1", 0xc6),
        ("snorm16x2", 0xca),
        ("unorm10-10-10-2", 0x50),
        ("bc1", 0x91),
        ("bc2-srgb", 0x94),
        ("bc4", 0x97),
        ("bc5-snorm", 0x9a),
        ("bc6h", 0x9b),
        ("bc6h-signed", 0x9c),
        ("bc7-srgb", 0x9e),
    ];
    let claim = |(format, code): (&str, u32)| {
        let program = source(&format!("format={format},extent=4x4"));
        let name = program.split(".Format = ").nth(1).and_then(|rest| rest.split(',').next()).unwrap();
        format!("_Static_assert({name} == {code}, \"{format}\");\n")
    };
    Program::compiled(&[source("format=unorm10-10-10-2,extent=4x4"), codes.map(claim).concat()].concat());
}

//! Tests of which entry points of the driver a run uses, judged by the calls that reach the stand-in library.
//!
//! The test that reads `cuda.h` is ignored unless asked for, as it needs `cc` and the header of CUDA 13.0 in
//! `CUDA_INCLUDE`. `scripts/test-programs` finds one and runs it.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::{env, fs};

use copycheck::driver::CallId;
use copycheck::driver::abi::{HOST_PORTABLE, HOST_WRITE_COMBINED, MEMORY_UNIFIED, STREAM_PER_THREAD};
use rstest::rstest;
use tempfile::TempDir;

use crate::common::{Outcome, copycheck, standin_without};
use crate::support::{command_on, sim};

const PAGE: &str = include_str!("../../docs/entry-points.md");
/// A function counts if its name has one of these words.
const SUBJECTS: [&str; 6] = ["Memcpy", "Memset", "Array", "Tex", "Surf", "TensorMap"];
/// The parameters that hold a `CUmemorytype` for the driver to read.
const TYPED_COPIES: [&str; 2] = ["const CUDA_MEMCPY2D", "const CUDA_MEMCPY3D"];
/// The parameter of a batch, whose name starts the same way, but whose operands have no such field.
const BATCH_OPERATION: &str = "CUDA_MEMCPY3D_BATCH_OP";

/// The calls that a passing run made.
struct Calls {
    /// The symbol of every call, in order.
    symbols: Vec<String>,
    /// A line for each call that moves data, which starts with its name and goes on with its arguments.
    trace: String,
}

impl Calls {
    fn of_run(arguments: &str) -> Calls {
        let folder = TempDir::new().unwrap();
        let trace = folder.path().join("trace");
        let symbols = folder.path().join("symbols");
        let mut command = command_on("gpus=1", &format!("run {arguments}"));
        Outcome::of(command.env("STANDIN_TRACE", &trace).env("STANDIN_SYMBOLS", &symbols)).exits(0);
        Calls {
            symbols: fs::read_to_string(symbols).unwrap().lines().map(str::to_owned).collect(),
            trace: fs::read_to_string(trace).unwrap(),
        }
    }

    fn count(&self, symbol: &str) -> usize {
        self.symbols.iter().filter(|&called| called == symbol).count()
    }

    /// The arguments of each call through the symbol.
    fn arguments(&self, symbol: &str) -> Vec<&str> {
        let name = symbol.trim_end_matches("_v2");
        self.trace.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).collect()
    }

    /// How many sources and destinations were passed to the symbol as `CU_MEMORYTYPE_UNIFIED`.
    fn unified_operands(&self, symbol: &str) -> usize {
        let field = format!("memory_type: {MEMORY_UNIFIED},");
        self.arguments(symbol).iter().map(|arguments| arguments.matches(&field).count()).sum()
    }
}

#[rstest]
#[case("submit=sync", "cuMemcpy")]
#[case("submit=stream", "cuMemcpyAsync")]
#[case("submit=sync,symbols=per-thread", "cuMemcpy_ptds")]
#[case("submit=capture,symbols=per-thread", "cuMemcpyAsync_ptsz")]
fn unified_rows_go_through_the_calls_that_name_no_direction(#[case] keys: &str, #[case] symbol: &str) {
    let calls = Calls::of_run(&format!("--case path=pinned-device-pinned,extent=99,api=1d,addressing=unified,{keys}"));
    assert_eq!(calls.count(symbol), 2);
}

#[rstest]
#[case("api=2d", "cuMemcpy2D_v2")]
#[case("api=3d,submit=stream", "cuMemcpy3DAsync_v2")]
#[case("api=3d,submit=graph", "cuGraphAddMemcpyNode")]
fn unified_boxes_give_every_linear_end_that_type(#[case] keys: &str, #[case] symbol: &str) {
    let case = format!("--case path=pinned-array-device,extent=9x7,{keys}");
    assert_eq!(Calls::of_run(&case).unified_operands(symbol), 0);
    let unified = Calls::of_run(&format!("{case},addressing=unified"));
    assert_eq!(unified.unified_operands(symbol), 2);
    for symbol in ["cuArrayCreate_v2", "cuArrayGetDescriptor_v2", "cuArray3DGetDescriptor_v2"] {
        assert_eq!(unified.count(symbol), 1, "{symbol}");
    }
}

#[test]
fn synchronous_per_thread_calls_share_a_stream_with_the_kernels() {
    let calls = Calls::of_run("--case extent=9x7,api=2d,memset=d2d16,symbols=per-thread");
    assert_eq!([calls.count("cuMemcpy2D_v2_ptds"), calls.count("cuMemcpy2D_v2")], [2, 0]);
    assert_eq!([calls.count("cuMemsetD2D16_v2_ptds"), calls.count("cuMemsetD2D16_v2")], [2, 0]);
    let launches = calls.arguments("cuLaunchKernel");
    let stream = format!(" stream: {STREAM_PER_THREAD} ");
    assert!(!launches.is_empty() && launches.iter().all(|launch| launch.contains(&stream)), "{launches:?}");
}

#[test]
fn per_thread_symbols_name_the_threads_stream_by_the_null_handle() {
    let calls = Calls::of_run("--case extent=9x7,api=2d,submit=per-thread,symbols=per-thread");
    let copies = calls.arguments("cuMemcpy2DAsync_v2_ptsz");
    assert!(copies.len() == 2 && copies.iter().all(|copy| copy.ends_with(" stream: 0")), "{copies:?}");
}

#[test]
fn a_library_without_a_per_thread_symbol_cannot_test_the_case() {
    let folder = TempDir::new().unwrap();
    let library = standin_without(&["cuMemcpy2D_v2_ptds"], folder.path());
    let mut command = copycheck("run --case extent=9x7,api=2d,symbols=per-thread");
    command.arg("--driver-lib").arg(library).env("STANDIN_MACHINE", "gpus=1");
    Outcome::of(&mut command).exits(3).says("cuMemcpy2D_v2_ptds");
}

#[rstest]
#[case::from_an_arena("")]
#[case::allocated_for_the_case("--window 1")]
fn write_combined_memory_is_allocated_with_its_flag(#[case] options: &str) {
    let flags = format!("flags: {}", HOST_PORTABLE | HOST_WRITE_COMBINED);
    let has_flag = |path: &str| {
        let calls = Calls::of_run(&format!("{options} --case path={path},extent=9x7"));
        calls.arguments("cuMemHostAlloc").contains(&flags.as_str())
    };
    assert!(has_flag("write-combined-array-device"));
    assert!(has_flag("device-array-write-combined"));
    assert!(!has_flag("pinned-array-pinned"));
}

#[test]
fn wrong_bytes_in_write_combined_memory_fail_the_case() {
    sim("run --case path=device-array-write-combined,extent=99x37 --inject flip-bit").exits(1).says("write-combined");
}

#[test]
fn lanes_that_share_a_context_create_none_and_use_different_tokens() {
    let calls = Calls::of_run("--case extent=9x7,lanes=3,context=shared,submit=stream");
    assert_eq!(calls.count("cuCtxCreate_v2"), 0);
    assert_eq!(calls.count("cuDevicePrimaryCtxRetain"), 3);
    assert_eq!(calls.count("cuDevicePrimaryCtxRelease_v2"), 3);
    let launches = calls.arguments("cuLaunchKernel");
    let tokens = launches.iter().filter_map(|launch| launch.split_once("token: ")?.1.split([',', ' ']).next());
    // The kernels that only fill have no token.
    let tokens: Vec<&str> = tokens.filter(|&token| token != "0").collect();
    assert!(tokens.len() >= 3 && BTreeSet::from_iter(&tokens).len() == tokens.len(), "{tokens:?}");
}

#[rstest]
#[case("extent=9x7,lanes=2,context=shared,submit=capture", "submit=capture")]
#[case("path=write-combined-device,format=u8x1,extent=16777217", "16 MiB")]
fn what_could_not_run_reliably_is_refused(#[case] case: &str, #[case] words: &str) {
    sim(&format!("run --case {case}")).exits(2).says(words);
}

/// The symbol and the parameters of each function in `cuda.h` that is about one of the [`SUBJECTS`].
///
/// The preprocessor turns each name into its symbol. It runs once for each kind of default stream.
fn declared_entry_points() -> BTreeMap<String, String> {
    let include =
        env::var("CUDA_INCLUDE").expect("`scripts/check-reproducers --print-include 13.0` gives CUDA_INCLUDE");
    let header = format!("{include}/cuda.h");
    assert!(fs::read_to_string(&header).unwrap().contains("#define CUDA_VERSION 13000"), "{header} is not of 13.0");
    let mut entry_points = BTreeMap::new();
    for setting in ["-UCUDA_API_PER_THREAD_DEFAULT_STREAM", "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"] {
        let code = Outcome::of(Command::new("cc").args(["-E", "-P", setting, &header])).exits(0).stdout;
        for declaration in code.split(';') {
            let Some((_, function)) = declaration.split_once("CUresult ") else { continue };
            let Some((symbol, parameters)) = function.trim().split_once('(') else { continue };
            if symbol.starts_with("cu") && SUBJECTS.iter().any(|subject| symbol.contains(subject)) {
                entry_points.insert(symbol.trim().to_owned(), parameters.to_owned());
            }
        }
    }
    entry_points
}

/// The symbols in the first column of the table under a heading of the page. Each row must give a reason.
fn listed_under(heading: &str) -> BTreeSet<&'static str> {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(heading)).expect(heading);
    let mut listed = BTreeSet::new();
    for row in section.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        assert!(!cells[2].is_empty(), "{row} gives no reason");
        listed.extend(cells[1].split('`').skip(1).step_by(2));
    }
    listed
}

#[test]
#[ignore = "needs cc and cuda.h"]
fn quick_uses_every_entry_point_that_is_not_listed_with_a_reason() {
    let entry_points = declared_entry_points();
    let declared: BTreeSet<&str> = entry_points.keys().map(String::as_str).collect();
    let calls = Calls::of_run(
        "--level quick --cell gpu0/small/entry-points --cell gpu0/small/sequences --cell gpu0/small/video --cell gpu0/small/sparse",
    );
    let called: BTreeSet<&str> = calls.symbols.iter().map(String::as_str).collect();
    assert_eq!(listed_under("Not called"), &declared - &called, "the page must list exactly what is never called");

    // No other cell can call a listed symbol either, as the loader looks up only those of its table.
    let loaded = CallId::ALL.iter().flat_map(|call| [Some(call.symbol()), call.per_thread_symbol()]).flatten();
    assert_eq!(&listed_under("Not called") & &loaded.collect(), BTreeSet::new());

    let takes_memory_types = |symbol: &&str| {
        let parameters = &entry_points[*symbol];
        TYPED_COPIES.iter().any(|name| parameters.contains(name)) && !parameters.contains(BATCH_OPERATION)
    };
    let typed_copies = (&declared & &called).into_iter().filter(takes_memory_types);
    let never_unified: BTreeSet<&str> = typed_copies.filter(|symbol| calls.unified_operands(symbol) == 0).collect();
    assert_eq!(listed_under("Never given a unified address"), never_unified);
}

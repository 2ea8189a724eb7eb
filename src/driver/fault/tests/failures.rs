//! Faults that drop other work than copies, return errors, or end the thread or the process.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use rstest::rstest;

use super::rig::*;
use crate::driver::abi::*;
use crate::driver::fault::decode::device;
use crate::driver::kernel::{Kernel, PTX};
use crate::driver::{Call, Status};

fn download(rig: &Rig) -> Status {
    let (dst, src) = (rig.buffer(&[BLANK; 8]), rig.array([8, 1, 1], &[1; 8]).array);
    call(&rig.faulty, Call::MemcpyAtoD { dst, src, src_offset: 0, bytes: 8 })
}

#[test]
fn a_dropped_memset_leaves_the_old_bytes() {
    let rig = Rig::new("drop-memset:times=2");
    let dst = rig.buffer(&[BLANK; 16]);
    rig.run(Call::MemsetD32 { dst, value: 0, count: 4 });
    rig.run(Call::MemsetD2D8Async { dst, pitch: 8, value: 0, width: 8, height: 2, stream: rig.stream() });
    rig.run(Call::MemsetD8 { dst, value: 1, count: 8 });
    assert_eq!(rig.read(device(dst), [16, 1, 1]), [[1; 8], [BLANK; 8]].concat());
}

#[rstest]
#[case("skip-kernel", &[Kernel::Check])]
#[case("skip-witness", &[Kernel::Witness, Kernel::WitnessWhole])]
fn only_the_named_kernels_are_skipped(#[case] name: &str, #[case] expected: &[Kernel]) {
    let rig = Rig::new(name);
    let module = rig.make(|out| Call::ModuleLoadData { out, image: PTX.as_ptr().cast() });
    // The driver refuses an empty grid, so a success means that it never saw the launch.
    let is_skipped = |kernel: &Kernel| {
        let mut argument = [0u64; 64];
        let launch = Call::LaunchKernel {
            function: rig.make(|out| Call::ModuleGetFunction { out, module, name: kernel.symbol().as_ptr() }),
            grid_x: 0,
            grid_y: 1,
            grid_z: 1,
            block_x: 1,
            block_y: 1,
            block_z: 1,
            shared_bytes: 0,
            stream: STREAM_NULL,
            params: &mut argument.as_mut_ptr().cast(),
            extra: std::ptr::null_mut(),
        };
        call(&rig.faulty, launch) == Status::SUCCESS
    };
    let all = <Kernel as strum::VariantArray>::VARIANTS.iter().copied();
    assert_eq!(all.filter(is_skipped).collect::<Vec<_>>(), expected);
    assert_eq!(rig.strikes(), expected.len() as u64);
}

#[test]
fn a_copy_error_has_no_name_and_does_not_stick() {
    let rig = Rig::new("copy-error:times=1");
    assert_eq!(download(&rig).to_string(), "unknown error code 12345");
    assert_eq!(download(&rig), Status::SUCCESS);
}

#[test]
fn a_sticky_error_stays_with_its_context() {
    let rig = Rig::new("sticky-error:times=1");
    let (healthy, poisoned) = (rig.context(0), rig.context(0));
    assert_eq!(download(&rig), Status::ILLEGAL_ADDRESS);
    rig.bind(healthy);
    assert_eq!(download(&rig), Status::SUCCESS);
    rig.bind(poisoned);
    for made in [Call::CtxSynchronize {}, Call::MemAlloc { out: &mut 0, bytes: 8 }] {
        assert_eq!(call(&rig.faulty, made), Status::ILLEGAL_ADDRESS);
    }
}

/// Starts the driver and makes one copy.
fn start_and_download(rig: &Rig) {
    rig.run(Call::Init { flags: 0 });
    rig.context(0);
    download(rig);
}

#[rstest]
fn a_hang_holds_only_the_calling_thread(#[values("hang:times=1", "init-hang:times=1")] spec: &str) {
    let rig = Arc::new(Rig::cold(spec));
    let theirs = Arc::clone(&rig);
    let hung = thread::spawn(move || start_and_download(&theirs));
    while rig.strikes() == 0 && !hung.is_finished() {
        thread::yield_now();
    }
    hung.thread().unpark();
    start_and_download(&rig);
    assert!(!hung.is_finished());
}

/// Runs itself again in a child process, which is the one that crashes.
#[test]
fn a_crash_is_a_real_segmentation_fault() {
    const VARIABLE: &str = "COPYCHECK_TEST_CRASH";
    if let Ok(spec) = std::env::var(VARIABLE) {
        return start_and_download(&Rig::cold(&spec));
    }
    for (spec, signal) in [("crash", Some(11)), ("init-crash", Some(11)), ("crash:after=1", None)] {
        let mut child = Command::new("sh");
        child.args(["-c", "ulimit -c 0; exec \"$0\" a_crash_is_a_real_segmentation_fault"]);
        let output = child.arg(std::env::current_exe().unwrap()).env(VARIABLE, spec).output().unwrap();
        assert_eq!((output.status.signal(), output.status.success()), (signal, signal.is_none()), "{spec}");
    }
}

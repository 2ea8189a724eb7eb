//! Machines, contexts, and handles under the wrong context.

use std::os::unix::process::ExitStatusExt;

use rstest::rstest;

use super::rig::*;
use crate::driver::abi::*;
use crate::driver::kernel::{Kernel, LinearArgs};
use crate::driver::sim::Machine;
use crate::driver::{CallId, Driver, Status};

#[rstest]
#[case("gpus=two")]
#[case("gpus=1000")]
#[case("memory=lots")]
#[case("mode=shared-ish")]
#[case("sick=4")]
#[case("no-gpus")]
fn a_bad_setting_is_named(#[case] setting: &str) {
    assert!(format!("api=12000,{setting}").parse::<Machine>().unwrap_err().to_string().contains(setting));
}

#[rstest]
#[case("gpus=0", Status::NO_DEVICE)]
#[case("init-error=803", Status::SYSTEM_DRIVER_MISMATCH)]
#[case("init-error=4242", Status(4242))]
fn nothing_works_after_a_failed_start(#[case] machine: &str, #[case] status: Status) {
    let rig = Rig::uninitialised(machine);
    assert_eq!(call!(rig, Init { flags: 0 }), status);
    assert_eq!(call!(rig, DeviceGetCount { out: &mut 0 }), Status::NOT_INITIALIZED);
}

#[rstest]
#[case("mode=exclusive", [false, true, false])]
#[case("mode=held,sick=1", [true, false, false])]
#[case("mode=prohibited,sick=1", [true, false, false])]
fn the_compute_mode_limits_contexts(#[case] machine: &str, #[case] allowed: [bool; 3]) {
    let rig = Rig::new(machine);
    let statuses = [0, 1, 1].map(|device| call!(rig, CtxCreate { out: &mut 0, flags: 0, device }));
    assert_eq!(statuses, allowed.map(|yes| if yes { Status::SUCCESS } else { Status::DEVICE_UNAVAILABLE }));
}

#[rstest]
#[case(13000, [true, true], [true, true])]
#[case(12080, [false, true], [true, true])]
#[case(12060, [false, false], [true, false])]
#[case(11040, [false, false], [false, false])]
fn an_older_driver_lacks_calls_and_formats(#[case] api: u32, #[case] calls: [bool; 2], #[case] formats: [bool; 2]) {
    let rig = Rig::new(&format!("api={api}"));
    assert_eq!([CallId::MemcpyBatchAsync, CallId::MemcpyBatchAsync12].map(|call| rig.driver.has(call)), calls);
    let exists = |format| {
        let descriptor = ArrayDescriptor { width: 4, height: 4, format, channels: 4, ..Default::default() };
        call!(rig, ArrayCreate { out: &mut 0, descriptor: &descriptor }) == Status::SUCCESS
    };
    assert_eq!([format::BC1, format::UNORM_10_10_10_2].map(exists), formats);
}

#[test]
fn only_the_sick_gpu_is_short_of_memory() {
    let rig = Rig::new("memory=64MiB,free=4096,sick=1");
    assert_eq!(rig.free_memory(), 64 << 20);
    rig.context(1);
    assert_eq!(call!(rig, MemAlloc { out: &mut 0, bytes: 4097 }), Status::OUT_OF_MEMORY);
    let address = get!(rig, MemAlloc { bytes: 4096 });
    assert_eq!(rig.free_memory(), 0);
    ok!(rig, MemFree { address });
    assert_eq!(rig.free_memory(), 4096);
}

#[test]
fn each_thread_has_its_own_stack() {
    let rig = Rig::new("");
    let (first, second) = (rig.current(), rig.context(1));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(call!(rig, MemAlloc { out: &mut 0, bytes: 1 }), Status::INVALID_CONTEXT);
            ok!(rig, CtxDestroy { context: first });
        });
    });
    let popped: Handle = get!(rig, CtxPopCurrent {});
    assert_eq!((popped, rig.current()), (second, first));
    assert_eq!(call!(rig, CtxSynchronize {}), Status::CONTEXT_IS_DESTROYED);
}

#[test]
fn a_reset_keeps_the_primary_handle_and_takes_its_memory() {
    let rig = Rig::new("");
    let context = get!(rig, PrimaryCtxRetain { device: 0 });
    ok!(rig, CtxSetCurrent { context });
    let (dst, _array) = (rig.upload(&[1]), rig.array([8, 8, 0], format::U8, 1));
    ok!(rig, PrimaryCtxReset { device: 0 });
    assert_eq!(call!(rig, MemsetD8 { dst, value: 0, count: 1 }), Status::CONTEXT_IS_DESTROYED);
    let again: Handle = get!(rig, PrimaryCtxRetain { device: 0 });
    assert_eq!((again, rig.free_memory()), (context, 1 << 30));
    assert_eq!(call!(rig, MemsetD8 { dst, value: 0, count: 1 }), Status::INVALID_VALUE);
}

#[test]
fn functions_and_events_work_only_in_streams_of_their_context() {
    let rig = Rig::new("");
    let (function, home, event) = (rig.function(Kernel::Delay), rig.stream(0), get!(rig, EventCreate { flags: 0 }));
    rig.context(0);
    assert_eq!(rig.launch_function(function, 1u64, STREAM_NULL), Status::INVALID_HANDLE);
    assert_eq!(rig.launch_function(function, 1u64, home), Status::SUCCESS);
    assert_eq!(call!(rig, EventRecord { event, stream: rig.stream(0) }), Status::INVALID_HANDLE);
    ok!(rig, StreamWaitEvent { stream: rig.stream(0), event, flags: 0 });
}

#[rstest]
fn a_kernel_reaches_another_gpu_only_with_peer_access(#[values(false, true)] enabled: bool) {
    let rig = Rig::new("");
    let (peer, base) = (rig.current(), rig.upload(&[0; 16]));
    rig.context(1);
    if enabled {
        ok!(rig, CtxEnablePeerAccess { peer, flags: 0 });
    }
    rig.launch(Kernel::Fill, LinearArgs { base, size: 16, ..Default::default() }, STREAM_NULL);
    let status = if enabled { Status::SUCCESS } else { Status::ILLEGAL_ADDRESS };
    assert_eq!(call!(rig, CtxSynchronize {}), status);
    assert_eq!(call!(rig, MemAlloc { out: &mut 0, bytes: 1 }), status);
}

#[test]
fn a_stream_of_a_destroyed_context_crashes_the_process() {
    const CHILD: &str = "SIMULATOR_TEST_CRASH";
    if std::env::var_os(CHILD).is_some() {
        let rig = Rig::new("");
        let stream = rig.stream(0);
        ok!(rig, CtxDestroy { context: rig.current() });
        call!(rig, MemcpyDtoDAsync { dst: 0, src: 0, bytes: 1, stream });
        return;
    }
    // A core dump, where those are on, lands in the working folder.
    let folder = tempfile::tempdir().unwrap();
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.arg("a_stream_of_a_destroyed_context_crashes").env(CHILD, "1").current_dir(&folder);
    assert_eq!(child.output().unwrap().status.signal(), Some(11));
}

//! A stand-in for `libcuda.so.1` over the simulator, so that tests reach the real loader with no GPU.
//!
//! `STANDIN_MACHINE` describes the machine, as [`Machine`] parses it, and `STANDIN_FAULT` names a fault for it to have.
//! It stands in for NVML too; see [`nvml`].
#![allow(unsafe_code, non_snake_case)]

mod nvml;
mod trace;

use std::ffi::{CString, c_char, c_void};
use std::sync::{Arc, LazyLock};

use copycheck::driver::abi::*;
use copycheck::driver::fault::Injector;
use copycheck::driver::sim::{Machine, Simulator};
use copycheck::driver::{Call, Driver, Status};

static DRIVER: LazyLock<Box<dyn Driver>> = LazyLock::new(build_driver);

fn build_driver() -> Box<dyn Driver> {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn() -> !) -> i32;
        safe fn abort() -> !;
    }
    // A driver that breaks in its exit handlers.
    if std::env::var_os("STANDIN_ABORT_AT_EXIT").is_some() {
        atexit(abort);
    }
    let instance = nvml::visible_instance();
    let simulator = Simulator::new(machine(&instance.map(nvml::instance_settings).unwrap_or_default()));
    let is_sick = nvml::setting("sick-instance").is_none_or(|sick| Some(sick) == instance);
    match std::env::var("STANDIN_FAULT") {
        Ok(fault) if is_sick => {
            Box::new(Injector::new(Arc::new(simulator), fault.parse().expect("STANDIN_FAULT"), Box::new(|| ())))
        }
        _ => Box::new(simulator),
    }
}

/// A description that does not parse gives a driver that will not start, never a healthy default.
fn machine(more_settings: &str) -> Machine {
    let mut settings = std::env::var_os("STANDIN_MACHINE").unwrap_or_default().to_string_lossy().into_owned();
    settings += &format!(",{more_settings}");
    if std::env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|devices| devices.is_empty()) {
        // First, because a driver that cannot start never gets as far as looking for devices.
        settings.insert_str(0, &format!("init-error={},", Status::NO_DEVICE.0));
    }
    settings.parse().unwrap_or_else(|error| {
        eprintln!("STANDIN_MACHINE: {error}");
        Machine::new(0)
    })
}

macro_rules! export {
    ($($name:ident $symbol:ident($($arg:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol($($arg: $type),*) -> Status {
            let call = Call::$name { $($arg),* };
            // SAFETY: whoever calls the C function makes the promises that `cuda.h` asks for.
            unsafe {
                let status = DRIVER.call(call);
                trace::record(call);
                status
            }
        }
    )*};
}
copycheck::driver_calls!(export);

/// What the `cuda.h` of CUDA 13 means by `cuCtxCreate`. Reproducers call it, with no parameters.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuCtxCreate_v4(out: *mut Handle, parameters: *const c_void, flags: u32, device: i32) -> Status {
    // SAFETY: the caller's promises are those of the older call.
    if parameters.is_null() { unsafe { cuCtxCreate_v2(out, flags, device) } } else { Status::NOT_SUPPORTED }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorName(status: Status, out: *mut *const c_char) -> Status {
    static NAMES: LazyLock<Vec<(Status, CString)>> = LazyLock::new(|| {
        let prefix = |status| if status == Status::SUCCESS { "CUDA_" } else { "CUDA_ERROR_" };
        let spell = |&(status, name)| Some((status, CString::new([prefix(status), name].concat()).ok()?));
        Status::NAMED.iter().filter_map(spell).collect()
    });
    if out.is_null() {
        return Status::INVALID_VALUE;
    }
    let name = NAMES.iter().find(|(known, _)| *known == status).map(|(_, name)| name.as_ptr());
    // SAFETY: the caller vouches for a pointer that is not null.
    unsafe { out.write(name.unwrap_or(std::ptr::null())) };
    if name.is_some() { Status::SUCCESS } else { Status::INVALID_VALUE }
}

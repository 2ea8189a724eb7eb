//! The calls of NVML that copycheck makes, over the same machine as the driver's.
//!
//! `STANDIN_NVML` holds comma-separated settings:
//!
//! | setting | meaning |
//! |---|---|
//! | `driver=VERSION` | the kernel module's version; 580.1.2 by default |
//! | `hidden=N` | so many more GPUs than CUDA shows |
//! | `lost=GPU`, `forbidden=GPU` | that GPU has fallen off the bus, or belongs to another job |
//! | `mig=N` | the machine is one GPU with N instances, of which CUDA shows one at a time |
//! | `sick-instance=N` | only that instance has `STANDIN_FAULT` |
//! | `width=N` | the lanes of each link, out of 16 |
//! | `corrected=N`, `uncorrected=N` | so many ECC errors come between any two surveys |
//! | `init-error=CODE`, `hang=1` | NVML does not start |

use std::ffi::c_char;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

// NVML's return codes.
const SUCCESS: u32 = 0;
const NO_PERMISSION: u32 = 4;
const NOT_FOUND: u32 = 6;
const GPU_IS_LOST: u32 = 15;

/// A handle is a GPU's index, or this much more than an instance's.
const INSTANCE: usize = 100;
const MOST_INSTANCES: u32 = 7;

static SURVEYS: AtomicU64 = AtomicU64::new(0);

fn text(name: &str) -> Option<String> {
    let settings = std::env::var("STANDIN_NVML").ok()?;
    settings.split(',').find_map(|setting| Some(setting.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

pub fn setting(name: &str) -> Option<u32> {
    text(name).map(|value| value.parse().expect("STANDIN_NVML"))
}

fn uuid(handle: usize) -> String {
    let bytes = super::machine("").uuid(handle as u32);
    let hex = |part: std::ops::Range<usize>| bytes[part].iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    format!(
        "{}-{}",
        if handle < INSTANCE { "GPU" } else { "MIG" },
        [0..4, 4..6, 6..8, 8..10, 10..16].map(hex).join("-")
    )
}

/// The instance that CUDA shows under MIG: the first one named, or else the first.
pub fn visible_instance() -> Option<u32> {
    let mask = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or_default();
    Some((0..setting("mig")?).find(|&index| mask.starts_with(&uuid(INSTANCE + index as usize))).unwrap_or(0))
}

pub fn instance_settings(instance: u32) -> String {
    format!("gpus=1,serial={}", INSTANCE as u32 + instance)
}

/// Defines calls that write their results through references, which is what C's pointers are here.
macro_rules! calls {
    ($($name:ident($($argument:tt)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument)*) -> u32 $body
    )*};
}

fn put<T>(out: &mut T, value: T) -> u32 {
    *out = value;
    SUCCESS
}

/// NVML's buffers for text have at least 80 bytes.
fn put_text(out: &mut [c_char; 80], text: &str) -> u32 {
    out.iter_mut().zip(text.bytes().chain([0])).for_each(|(place, byte)| *place = byte as c_char);
    SUCCESS
}

calls! {
    nvmlInit_v2() {
        while setting("hang").is_some() {
            std::thread::park();
        }
        setting("init-error").unwrap_or(SUCCESS)
    }
    nvmlShutdown() { SUCCESS }
    nvmlSystemGetDriverVersion(out: &mut [c_char; 80], _length: u32) {
        put_text(out, &text("driver").unwrap_or("580.1.2".to_owned()))
    }
    nvmlDeviceGetCount_v2(out: &mut u32) {
        SURVEYS.fetch_add(1, Relaxed);
        put(out, if setting("mig").is_some() { 1 } else { super::machine("").gpus() } + setting("hidden").unwrap_or(0))
    }
    nvmlDeviceGetHandleByIndex_v2(index: u32, out: &mut usize) {
        match Some(index) {
            gpu if gpu == setting("lost") => GPU_IS_LOST,
            gpu if gpu == setting("forbidden") => NO_PERMISSION,
            _ => put(out, index as usize),
        }
    }
    nvmlDeviceGetUUID(handle: usize, out: &mut [c_char; 80], _length: u32) { put_text(out, &uuid(handle)) }
    nvmlDeviceGetMigMode(_handle: usize, current: &mut u32, _pending: &mut u32) {
        put(current, setting("mig").is_some().into())
    }
    nvmlDeviceGetMaxMigDeviceCount(_handle: usize, out: &mut u32) { put(out, MOST_INSTANCES) }
    nvmlDeviceGetMigDeviceHandleByIndex(_handle: usize, index: u32, out: &mut usize) {
        if Some(index) < setting("mig") { put(out, INSTANCE + index as usize) } else { NOT_FOUND }
    }
    nvmlDeviceGetCurrPcieLinkGeneration(_handle: usize, out: &mut u32) { put(out, 5) }
    nvmlDeviceGetMaxPcieLinkGeneration(_handle: usize, out: &mut u32) { put(out, 5) }
    nvmlDeviceGetCurrPcieLinkWidth(_handle: usize, out: &mut u32) { put(out, setting("width").unwrap_or(16)) }
    nvmlDeviceGetMaxPcieLinkWidth(_handle: usize, out: &mut u32) { put(out, 16) }
    nvmlDeviceGetTotalEccErrors(_handle: usize, kind: u32, _counter: u32, out: &mut u64) {
        let rate = setting(if kind == 0 { "corrected" } else { "uncorrected" }).unwrap_or(0);
        put(out, u64::from(rate) * (SURVEYS.load(Relaxed) - 1))
    }
}

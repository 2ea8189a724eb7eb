//! Times the kernels with events, for the benchmark. A timed check must also come out right.
#![allow(unsafe_code)]

use std::error::Error;
use std::sync::Arc;

use super::launch::{Launch, array_resource, point_sampling};
use super::resource::{Owned, Resource};
use super::{ArenaSizes, Lane, Post, Watched};
use crate::case::{Api, Case, Dims, Kind, Seat};
use crate::driver::kernel::{Kernel, Paint};
use crate::driver::{Call, CallError, Library};
use crate::machine::{Facts, Gpu};
use crate::plan::{self, End, Image, Refusal, Slot, StreamKind, Transfer};
use crate::verify::Expectation;

/// How often each kernel is timed.
pub const RUNS: usize = 15;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// The name of GPU 0, and the GB/s of a memset and then of each kernel on it.
pub fn kernels() -> Outcome<(String, Vec<(String, f64)>)> {
    let driver = Arc::new(Library::load(None)?);
    let facts = Arc::new(Facts::query(&*driver)?);
    let watched = Watched::new(driver, Arc::new([Post::default()]), 0);
    let mut lane = Lane::open(watched, facts.clone(), Seat { gpu: Gpu(0), number: 0 }, ArenaSizes::default())?;
    let mut timings = Vec::new();
    for (name, id) in [
        ("aligned", "path=device-device,extent=16384x16384"),
        ("odd pitch and base", "path=device-device,extent=16383x16385,pitch=65539,misalign=3"),
        ("2d f32x1", "extent=16384x16384"),
        ("2d f32x2", "extent=8192x16384,format=f32x2"),
        ("2d u32x4", "extent=8192x8192,format=u32x4"),
        ("2d u8x4", "extent=16384x16384,format=u8x4"),
        ("3d f32x1", "extent=1024x512x512"),
        ("3d u32x4", "extent=256x512x512,format=u32x4"),
    ] {
        let mut owned = Owned::default();
        // SAFETY: each launch covers the layout that is allocated for it, and every timing ends in a wait.
        unsafe {
            lane.time_case(name, &id.parse()?, &mut owned, &mut timings)?;
            owned.release(lane.calls())?;
        }
    }
    lane.close()?;
    Ok((facts.gpus[0].name.clone(), timings))
}

impl Lane {
    unsafe fn time_case(
        &mut self,
        name: &str,
        case: &Case,
        owned: &mut Owned,
        timings: &mut Vec<(String, f64)>,
    ) -> Outcome<()> {
        let (layout, stream) = (case.usual_layout(case.first()), self.stations[0].stream(StreamKind::NonBlocking));
        let expected =
            Expectation { layout, at: Dims::ZERO, region: case.region, paint: Paint::random(1), background: 1 << 60 };
        let (bytes, array) = (case.box_bytes(), case.memories[1]);
        // SAFETY: the caller's promise; the descriptors outlive the calls that take them.
        unsafe {
            let base =
                owned.acquire(self.calls(), Resource::Device, |out| Call::MemAlloc { out, bytes: layout.size })?;
            let fill = Launch::linear(Kernel::Fill, base, &expected);
            if timings.is_empty() {
                let memset = Call::MemsetD8Async { dst: base, value: 0x5a, count: bytes, stream };
                timings.push(("memset".to_owned(), self.time(bytes, owned, |lane| lane.calls().check(memset))?));
            }
            let filling =
                self.time(bytes, owned, |lane| lane.stations[0].kernels.launch(lane.calls(), fill, stream))?;
            if !array.is_array() {
                timings.push((format!("fill, {name}"), filling));
                let check = Launch::linear(Kernel::Check, base, &expected);
                timings.push((format!("compare, {name}"), self.time_check(check, bytes, layout.size, owned)?));
                return Ok(());
            }

            let descriptor = &array.shape.descriptor(array.extent, case.format, false);
            let handle = owned.acquire(self.calls(), Resource::Array, |out| Call::ArrayCreate { out, descriptor })?;
            let packed = case.usual_layout(&array);
            let end = |kind, slot, layout| End { kind, handle: Slot(slot), context: Slot(0), layout, at: Dims::ZERO };
            let (from, to) = (end(Kind::Device, 0, layout), end(Kind::Array, 1, packed));
            let copy = Transfer { api: Api::D3, from, to, region: case.region, pieces: 1, refusal: Refusal::Never };
            self.calls().check(Call::Memcpy3DAsync { copy: &copy.solid(&|slot| [base, handle][slot.0]), stream })?;
            let (resource, texture, view) = (
                &array_resource(handle),
                &point_sampling(case.format, &plan::Resource::Array(Slot(1), array.shape)),
                std::ptr::null(),
            );
            let object = owned.acquire(self.calls(), Resource::Texture, |out| Call::TexObjectCreate {
                out,
                resource,
                texture,
                view,
            })?;
            let image = Image {
                object: Slot(0),
                view: array.shape.view(),
                format: case.format,
                is_surface: false,
                level: None,
            };
            let witness =
                Launch::image(Kernel::Witness, object, 0, &image, &Expectation { layout: packed, ..expected });
            timings.push((format!("witness, {name}"), self.time_check(witness, bytes, bytes, owned)?));
        }
        Ok(())
    }

    unsafe fn time_check(&mut self, launch: Launch, bytes: u64, examined: u64, owned: &mut Owned) -> Outcome<f64> {
        let ((slot, address), stream) =
            (self.stations[0].tally_slot(), self.stations[0].stream(StreamKind::NonBlocking));
        // SAFETY: the caller's promise.
        let run = |lane: &Lane| unsafe {
            lane.stations[0].kernels.launch(lane.calls(), launch.reporting(address, 1), stream)
        };
        let speed = self.time(bytes, owned, run)?;
        self.stations[0].settle(&self.driver)?;
        let tally = self.stations[0].tally(slot);
        if (tally.wrong, tally.stray, tally.examined) != (0, 0, examined * RUNS as u64) {
            return Err(format!("a timed check came out wrong: {tally:?}").into());
        }
        Ok(speed)
    }

    /// The median GB/s of work that moves `bytes`.
    fn time(&self, bytes: u64, owned: &mut Owned, work: impl Fn(&Lane) -> Result<(), CallError>) -> Outcome<f64> {
        let (driver, stream, mut events) = (self.calls(), self.stations[0].stream(StreamKind::NonBlocking), Vec::new());
        // SAFETY: the calls take only this context's handles.
        unsafe {
            for run in 0..=RUNS {
                let event = owned.acquire(driver, Resource::Event, |out| Call::EventCreate { out, flags: 0 })?;
                driver.check(Call::EventRecord { event, stream })?;
                events.push(event);
                if run < RUNS {
                    work(self)?;
                }
            }
            driver.check(Call::CtxSynchronize {})?;
            let elapsed = |pair: &[u64]| {
                driver.get(|milliseconds| Call::EventElapsedTime { milliseconds, start: pair[0], end: pair[1] })
            };
            let mut times: Vec<f32> = events.windows(2).map(elapsed).collect::<Result<_, _>>()?;
            times.sort_by(f32::total_cmp);
            Ok(bytes as f64 / f64::from(times[RUNS / 2]) / 1e6)
        }
    }
}

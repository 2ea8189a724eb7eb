//! The calls on arrays of the video formats, of which `cuda.h` promises little.
//!
//! No attribute says which of these formats a GPU has. So when a call is refused, the lane makes one *trial* with a
//! small picture. If that is refused too, the GPU lacks the format and the case is skipped. Otherwise the refusal fails.
#![allow(unsafe_code)]

use std::ptr;

use super::execution::{Execution, Stop};
use super::launch::array_resource;
use super::resource::{OwnedResources, Resource};
use super::slots::SlotValue;
use super::{Declined, Lane};
use crate::case::{Case, Plane};
use crate::driver::abi::ArrayDescriptor;
use crate::driver::handle::ArrayHandle;
use crate::driver::{Call, CallError, Driver, Status, expecting_refusal};
use crate::geometry::Dims;
use crate::plan::{SampledTexture, Slot, Stage, Step};
use crate::verify::{Cause, Failure};

/// The size of the copied plane in a trial.
pub const TRIAL_EXTENT: Dims = Dims([64, 64, 1]);

pub fn is_refusal(error: &CallError) -> bool {
    matches!(error.status, Status::INVALID_VALUE | Status::NOT_SUPPORTED)
}

/// Gets a plane, and asks the driver to describe it.
///
/// # Safety
///
/// The picture must be live.
pub unsafe fn plane_with_descriptor(
    driver: &dyn Driver,
    picture: ArrayHandle,
    plane: u32,
) -> Result<(ArrayHandle, ArrayDescriptor), CallError> {
    // SAFETY: the caller vouches for the picture, and the call writes one handle.
    let array = unsafe { driver.get(|out| Call::ArrayGetPlane { out, array: picture.raw(), plane }) }?;
    // SAFETY: the plane lives as long as its picture, and the call writes one descriptor.
    let found = unsafe { driver.get(|out| Call::ArrayGetDescriptor { out, array }) }?;
    Ok((ArrayHandle(array), found))
}

/// Says how a plane differs from what is expected, if it does. Nothing says which flags it has, so they do not count.
pub fn misdescription(plane: u32, found: &ArrayDescriptor, expected: &ArrayDescriptor) -> Option<String> {
    let is_same = found.to_2d() == expected.to_2d() && found.depth == expected.depth;
    (!is_same).then(|| format!("plane {plane} is {found:?}, where cuda.h promises {:?}", expected.to_2d()))
}

impl Lane {
    /// Gets a plane of a live picture, and makes sure that it has the size and the elements that the plan counts on.
    pub(super) unsafe fn get_plane(
        &self,
        execution: &mut Execution,
        stage: Stage,
        picture: ArrayHandle,
        plane: u32,
        expected: &ArrayDescriptor,
    ) -> Result<SlotValue, Stop> {
        // SAFETY: the caller vouches for the picture.
        let (array, found) = unsafe { plane_with_descriptor(self.driver(), picture, plane) }?;
        let Some(diagnosis) = misdescription(plane, &found, expected) else { return Ok(SlotValue::Array(array)) };
        let video = execution.case.and_then(|case| case.format.plane).map(|plane| plane.video);
        if let Some(video) = video.filter(|video| !video.has_documented_planes()) {
            let declined = Declined::PlaneLayout(video);
            execution.findings.observe(&declined.to_string(), "differs");
            return Err(Stop::Declined(declined));
        }
        execution.fail_in_call(stage, Failure::new(Cause::Unrecognised, diagnosis));
        Err(Stop::Failed)
    }

    /// Turns the refusal of a step that sets up a picture into a skip, if a trial shows that the GPU lacks the format.
    pub(super) fn excuse_missing_video_format(&self, execution: &mut Execution, step: &Step, stop: Stop) -> Stop {
        let (Stop::Error(error), Some(case)) = (stop, execution.case) else { return stop };
        let Some(plane) = case.format.plane else { return stop };
        let is_set_up = matches!(
            step,
            Step::CreateArray { .. }
                | Step::GetPlane { .. }
                | Step::CreateTexture { .. }
                | Step::CreateSurface { .. }
                | Step::Sampling(_)
        );
        if !is_set_up || !is_refusal(&error) {
            return stop;
        }
        let mut owned = OwnedResources::default();
        let trial = expecting_refusal(true, || self.try_small_pictures(case, plane, &mut owned));
        // SAFETY: the trial queued no work, and nothing else knows of its objects.
        let released = unsafe { owned.release(self.driver()) };
        match trial {
            Err(in_trial) if released.is_ok() && in_trial.call == error.call && is_refusal(&in_trial) => {
                let declined = Declined::VideoFormat(plane.video);
                let behaviour = format!("refused by {} with {}", in_trial.call.name(), in_trial.status);
                execution.findings.observe(&declined.to_string(), behaviour);
                Stop::Declined(declined)
            }
            _ => stop,
        }
    }

    /// Makes a small picture like each of the case's, with the textures and surfaces that the case needs of it.
    fn try_small_pictures(&self, case: &Case, copied: Plane, owned: &mut OwnedResources) -> Result<(), CallError> {
        let driver = self.driver();
        for (index, memory) in case.memories.iter().enumerate().filter(|(_, memory)| memory.is_array()) {
            let descriptor = &memory.shape.descriptor(TRIAL_EXTENT, case.format, case.needs_surface(index));
            // SAFETY: every descriptor outlives its call, and every handle comes from an earlier call of the trial.
            unsafe {
                let picture = owned.acquire(driver, Resource::Array, |out| Call::ArrayCreate { out, descriptor })?;
                for plane in 0..copied.video.planes().len() as u32 {
                    let mut array = picture.raw();
                    if !copied.video.is_packed() {
                        array = driver.get(|out| Call::ArrayGetPlane { out, array: picture.raw(), plane })?;
                    }
                    let resource = &array_resource(ArrayHandle(array));
                    if case.needs_surface(index) {
                        owned.acquire(driver, Resource::Surface, |out| Call::SurfObjectCreate { out, resource })?;
                    }
                    let SampledTexture { descriptor: ref texture, view, .. } =
                        SampledTexture::plain_view(Slot(0), Slot(0), memory.shape, TRIAL_EXTENT, copied.element());
                    let view = view.as_ref().filter(|_| copied.video.is_packed()).map_or(ptr::null(), ptr::from_ref);
                    owned.acquire(driver, Resource::Texture, |out| Call::TexObjectCreate {
                        out,
                        resource,
                        texture,
                        view,
                    })?;
                }
            }
        }
        Ok(())
    }
}

//! Creates the arrays of a program, with their memory, their textures and their surfaces.

use std::ptr;

use super::memories::MemoryHandles;
use super::thread::{Problem, ThreadRunner};
use crate::driver::handle::{ArrayHandle, StreamHandle, SurfaceHandle, TextureHandle};
use crate::driver::{Call, CallError, expecting_refusal};
use crate::gpu::picture::{self, TRIAL_EXTENT};
use crate::gpu::{Allocator, Declined, OwnedResources, Resource, array_resource};
use crate::sequence::Array;

#[derive(Clone, Copy)]
pub struct ArrayHandles {
    /// What `cuArray3DCreate` gave. It differs from `array` only for a plane, and is then its picture.
    created: ArrayHandle,
    pub array: ArrayHandle,
    pub texture: Option<TextureHandle>,
    pub surface: Option<SurfaceHandle>,
}

impl ThreadRunner<'_> {
    /// Creates the array that is `memory`. The first plane of a picture creates the picture, and owns it.
    pub(super) unsafe fn create_array(
        &self,
        memory: usize,
        spec: Array,
        stream: Option<usize>,
        owned: &mut OwnedResources,
    ) -> Result<ArrayHandles, Problem> {
        let first_plane = self.shared.program.world.siblings(memory).start;
        let picture = (first_plane < memory).then(|| match self.shared.memories[first_plane].get() {
            MemoryHandles::Array(handles) => handles.created,
            MemoryHandles::Linear(_) => unreachable!("a plane is an array"),
        });
        let stream = stream.map_or(StreamHandle::NULL, |stream| self.stream(stream));
        // SAFETY: the caller vouches for the stream, and for the picture.
        let outcome = unsafe { self.make_array(spec, picture, stream, owned) };
        if let Err(Problem::Call(error)) = outcome
            && let Some(plane) = spec.format.plane
            && self.lacks_video_format(spec, error)
        {
            return Err(Problem::Declined(Declined::VideoFormat(plane.video)));
        }
        outcome
    }

    unsafe fn make_array(
        &self,
        spec: Array,
        picture: Option<ArrayHandle>,
        stream: StreamHandle,
        owned: &mut OwnedResources,
    ) -> Result<ArrayHandles, Problem> {
        let driver = self.driver;
        let mut allocator = Allocator { driver, gpu: self.loan.context.context_id.gpu, owned };
        // SAFETY: the descriptors outlive the calls, `owned` releases the objects before their array, and the caller
        // vouches for the stream and the picture.
        unsafe {
            let created = match picture {
                Some(picture) => picture,
                None => {
                    allocator.create_backed_array(spec.as_case_memory(), spec.format, spec.has_surface(), stream)?
                }
            };
            let array = if spec.plane().is_some() { self.plane_of(created, spec)? } else { created };
            let resource = &array_resource(array);
            let texture = &spec.texture_descriptor();
            let create_texture = |out| Call::TexObjectCreate { out, resource, texture, view: ptr::null() };
            let create_surface = |out| Call::SurfObjectCreate { out, resource };
            let texture = spec.has_objects.then(|| owned.acquire(driver, Resource::Texture, create_texture));
            let texture = texture.transpose()?;
            let surface = spec.has_surface().then(|| owned.acquire(driver, Resource::Surface, create_surface));
            Ok(ArrayHandles { created, array, texture, surface: surface.transpose()? })
        }
    }

    /// Gets a plane, and makes sure that it has the size and the elements that the program counts on.
    unsafe fn plane_of(&self, picture: ArrayHandle, spec: Array) -> Result<ArrayHandle, Problem> {
        let plane = spec.format.plane.expect("the array is a plane");
        // SAFETY: the caller vouches for the picture.
        let (array, found) = unsafe { picture::plane_with_descriptor(self.driver, picture, plane.index) }?;
        match picture::misdescription(plane.index, &found, &spec.plane_descriptor()) {
            None => Ok(array),
            Some(diagnosis) if plane.video.has_documented_planes() => Err(Problem::WrongPlane(diagnosis)),
            Some(_) => Err(Problem::Declined(Declined::PlaneLayout(plane.video))),
        }
    }

    /// Whether the same call refuses a small picture of the array's video format too. No attribute says which of these
    /// formats a GPU has.
    fn lacks_video_format(&self, spec: Array, error: CallError) -> bool {
        if !picture::is_refusal(&error) {
            return false;
        }
        let small = Array { extent: TRIAL_EXTENT, ..spec };
        let mut owned = OwnedResources::default();
        // SAFETY: the trial queues no work, and nothing else knows of its objects.
        let (trial, released) = unsafe {
            let trial = expecting_refusal(true, || self.make_array(small, None, StreamHandle::NULL, &mut owned));
            (trial, owned.release(self.driver))
        };
        let is_same_refusal = |in_trial: CallError| in_trial.call == error.call && picture::is_refusal(&in_trial);
        released.is_ok() && matches!(trial, Err(Problem::Call(in_trial)) if is_same_refusal(in_trial))
    }
}

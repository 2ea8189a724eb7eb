//! Texture and surface objects. A handle is a small index into its context's table, so under another
//! context it silently means another object, or none.

use std::collections::BTreeSet;

use super::context::Context;
use super::device::{ALIGNMENT, TEXTURE_PITCH_ALIGNMENT, within};
use super::format::{Format, Number};
use super::memory::{Kind, User};
use super::state::{INVALID, Outcome, State, require, require_or};
use super::store::Span;
use crate::driver::Status;
use crate::driver::abi::{self, Handle, ResourceDescriptor, TextureDescriptor, attribute, format};
use crate::driver::kernel::view;

#[derive(Clone, Copy)]
enum Source {
    Array(Handle),
    /// A whole mipmap, and the last level that may be read.
    Mipmap(Handle, u32),
    Linear(u64),
}

#[derive(Clone, Copy)]
pub struct Image {
    source: Source,
    pub is_surface: bool,
    /// One of [`view`].
    pub shape: u32,
    pub format: Format,
    /// In elements or blocks.
    pub size: [u64; 3],
    pub pitch: u64,
    /// Those of the texture descriptor.
    flags: u32,
}

impl Image {
    /// Whether a fetch gives floats that are not the stored bits.
    pub fn is_decoded(&self) -> bool {
        match self.format.number {
            Number::Integer => self.format.channel_bytes < 4 && self.flags & abi::TEXTURE_READ_AS_INTEGER == 0,
            Number::Float => false,
            Number::Encoded => true,
        }
    }

    /// Whether coordinates run from 0 to 1. A cubemap takes a direction, and linear memory an index.
    pub fn is_normalised(&self) -> bool {
        self.flags & abi::TEXTURE_NORMALIZED_COORDINATES != 0 && self.shape < view::CUBEMAP
    }
}

/// A context's objects. The lowest free handle is the next one used.
#[derive(Default)]
pub struct Images {
    slots: Vec<Option<Image>>,
    vacant: BTreeSet<usize>,
}

impl Images {
    fn add(&mut self, image: Image) -> Handle {
        let slot = self.vacant.pop_first().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some(image);
        slot as Handle + 1
    }

    pub fn get(&self, handle: Handle, is_surface: bool) -> Option<Image> {
        self.slots.get(handle.checked_sub(1)? as usize)?.filter(|image| image.is_surface == is_surface)
    }
}

impl State {
    fn array_image(&self, context: &Context, handle: Handle) -> Outcome<Image> {
        let array = self.arrays.get(&handle).ok_or(Status::INVALID_HANDLE)?;
        let is_reachable = array.context == context.handle || context.peers.contains(&array.context);
        require_or(is_reachable, Status::PEER_ACCESS_NOT_ENABLED)?;
        let (shape, format, size, pitch) = (array.shape, array.format, array.size, array.pitch());
        Ok(Image { source: Source::Array(handle), is_surface: false, shape, format, size, pitch, flags: 0 })
    }

    fn linear_image(&self, context: &Context, resource: &ResourceDescriptor) -> Outcome<Image> {
        let &ResourceDescriptor { handle: address, width, height, pitch, .. } = resource;
        let format = Format::new(resource.format, resource.channels, self.machine.api)?;
        require(!format.is_compressed() && address.is_multiple_of(ALIGNMENT))?;
        let (region, _) = self.region_at(address).ok_or(INVALID)?;
        let is_reachable = !matches!(region.kind, Kind::Device) || region.admits(User::Kernel(context));
        require_or(is_reachable, Status::PEER_ACCESS_NOT_ENABLED)?;
        let (shape, size, pitch) = if resource.kind == abi::RESOURCE_LINEAR {
            require(within(&[width / format.element], &attribute::TEXTURE_1D_LINEAR))?;
            (view::LINEAR, [width / format.element, 1, 1], width)
        } else {
            require(within(&[width, height, pitch], &attribute::TEXTURE_2D_LINEAR))?;
            require(pitch.is_multiple_of(TEXTURE_PITCH_ALIGNMENT))?;
            (view::D2, [width, height, 1], pitch)
        };
        require(!size.contains(&0))?;
        Ok(Image { source: Source::Linear(address), is_surface: false, shape, format, size, pitch, flags: 0 })
    }

    pub fn create_texture(&mut self, resource: ResourceDescriptor, texture: TextureDescriptor) -> Outcome<Handle> {
        self.forbid_unsafe_call()?;
        let context = self.current()?;
        require(resource.flags == 0 && texture.filter_mode <= 1 && texture.address_mode.iter().all(|mode| *mode <= 3))?;
        let image = match resource.kind {
            abi::RESOURCE_ARRAY => self.array_image(context, resource.handle)?,
            abi::RESOURCE_LINEAR | abi::RESOURCE_PITCH_2D => self.linear_image(context, &resource)?,
            abi::RESOURCE_MIPMAPPED => {
                let source = Source::Mipmap(resource.handle, texture.mipmap_clamp[1] as u32);
                Image { source, ..self.array_image(context, self.mipmap_level(resource.handle, 0)?)? }
            }
            _ => return Err(INVALID),
        };
        let code = match image.source {
            Source::Array(array) => self.array_descriptor(array)?.format,
            Source::Mipmap(mipmap, _) => self.array_descriptor(self.mipmap_level(mipmap, 0)?)?.format,
            Source::Linear(_) => resource.format,
        };
        let is_srgb = matches!(code, format::BC1_SRGB | format::BC2_SRGB | format::BC3_SRGB | format::BC7_SRGB);
        require(!is_srgb || texture.flags & abi::TEXTURE_SRGB != 0)?;
        let image = Image { flags: texture.flags, ..image };
        Ok(self.context_mut(context.handle)?.images.add(image))
    }

    pub fn create_surface(&mut self, resource: ResourceDescriptor) -> Outcome<Handle> {
        let context = self.current()?;
        require(resource.kind == abi::RESOURCE_ARRAY && resource.flags == 0)?;
        let image = Image { is_surface: true, ..self.array_image(context, resource.handle)? };
        require(!image.format.is_compressed())?;
        Ok(self.context_mut(context.handle)?.images.add(image))
    }

    /// A kernel that is already queued still reads the object, as on a real driver, though nothing promises that.
    pub fn destroy_image(&mut self, handle: Handle, is_surface: bool) -> Outcome {
        let context = self.current()?.handle;
        self.finish(context)?;
        let images = &mut self.context_mut(context)?.images;
        if handle != 0 {
            images.get(handle, is_surface).ok_or(INVALID)?;
            images.slots[handle as usize - 1] = None;
            images.vacant.insert(handle as usize - 1);
        }
        Ok(())
    }

    /// What a kernel reads that asks for `level` with coordinates from 0 to 1, or for no level with plain ones.
    pub fn at_level(&self, image: Image, level: Option<u32>) -> Option<Image> {
        let Source::Mipmap(mipmap, last) = image.source else { return Some(image) };
        let handle = self.mipmap_level(mipmap, level.unwrap_or(0).min(last)).ok()?;
        let (array, normalised) = (self.arrays.get(&handle)?, abi::TEXTURE_NORMALIZED_COORDINATES);
        // A mipmap's coordinates are always normalised, which only a kernel that names a level allows for.
        let flags = if level.is_some() { image.flags & !normalised } else { image.flags | normalised };
        Some(Image { source: Source::Array(handle), size: array.size, pitch: array.pitch(), flags, ..image })
    }

    /// An object's memory, if it is still there.
    pub fn image_span(&self, context: &Context, image: &Image) -> Option<Span<'_>> {
        match image.source {
            Source::Array(array) => Some(self.arrays.get(&array)?.block.span()),
            Source::Mipmap(..) => None,
            Source::Linear(address) => {
                let len = (image.size[1] - 1) * image.pitch + image.size[0] * image.format.element;
                self.span(address, len, User::Kernel(context))
            }
        }
    }
}

//! Arrays and mipmaps: which descriptors are legal, and their storage as tightly packed rows.

use super::context::Context;
use super::device::{Heap, within};
use super::format::Format;
use super::state::{INVALID, Outcome, State, require};
use super::store::Block;
use crate::driver::Status;
use crate::driver::abi::{ARRAY_CUBEMAP, ARRAY_LAYERED, ARRAY_SURFACE, ArrayDescriptor, Handle, attribute as a};
use crate::driver::kernel::view;

pub struct Array {
    pub descriptor: ArrayDescriptor,
    pub format: Format,
    /// One of [`view`].
    pub shape: u32,
    /// In elements or blocks, with no zeros. Layers and faces count along the third.
    pub size: [u64; 3],
    pub block: Block,
    pub context: Handle,
    gpu: usize,
    is_level: bool,
}

impl Array {
    pub fn pitch(&self) -> u64 {
        self.size[0] * self.format.element
    }
}

pub struct Mipmap {
    context: Handle,
    levels: Vec<Handle>,
}

fn shape_of(descriptor: &ArrayDescriptor) -> Outcome<u32> {
    let &ArrayDescriptor { width, height, depth, flags, .. } = descriptor;
    require(width > 0 && flags & !(ARRAY_LAYERED | ARRAY_SURFACE | ARRAY_CUBEMAP) == 0)?;
    match (flags & ARRAY_CUBEMAP != 0, flags & ARRAY_LAYERED != 0, height, depth) {
        (false, false, 0, 0) => Ok(view::D1),
        (false, false, 1.., 0) => Ok(view::D2),
        (false, false, 1.., 1..) => Ok(view::D3),
        (false, true, 0, 1..) => Ok(view::D1_LAYERED),
        (false, true, 1.., 1..) => Ok(view::D2_LAYERED),
        (true, false, _, 6) if width == height => Ok(view::CUBEMAP),
        (true, true, _, 1..) if width == height && depth % 6 == 0 => Ok(view::CUBEMAP_LAYERED),
        _ => Err(INVALID),
    }
}

fn fits(descriptor: &ArrayDescriptor, shape: u32, mipmapped: bool) -> bool {
    let &ArrayDescriptor { width, height, depth, flags, .. } = descriptor;
    let (whole, layers) = ([width, height, depth], [width, depth]);
    let (sizes, texture, surface): (&[u64], &[u32], &[u32]) = match shape {
        view::D1 if mipmapped => (&whole, &a::TEXTURE_1D_MIPMAPPED, &a::SURFACE_1D),
        view::D2 if mipmapped => (&whole, &a::TEXTURE_2D_MIPMAPPED, &a::SURFACE_2D),
        view::D1 => (&whole, &a::TEXTURE_1D, &a::SURFACE_1D),
        view::D2 => (&whole, &a::TEXTURE_2D, &a::SURFACE_2D),
        view::D3 if within(&whole, &a::TEXTURE_3D) => (&whole, &a::TEXTURE_3D, &a::SURFACE_3D),
        view::D3 => (&whole, &a::TEXTURE_3D_ALTERNATE, &a::SURFACE_3D),
        view::D1_LAYERED => (&layers, &a::TEXTURE_1D_LAYERED, &a::SURFACE_1D_LAYERED),
        view::D2_LAYERED => (&whole, &a::TEXTURE_2D_LAYERED, &a::SURFACE_2D_LAYERED),
        view::CUBEMAP => (&whole, &a::TEXTURE_CUBEMAP, &a::SURFACE_CUBEMAP),
        _ => (&layers, &a::TEXTURE_CUBEMAP_LAYERED, &a::SURFACE_CUBEMAP_LAYERED),
    };
    within(sizes, texture) && (flags & ARRAY_SURFACE == 0 || within(sizes, surface))
}

impl State {
    /// Creates an array, or a level of a mipmap.
    pub fn create_array(&mut self, descriptor: ArrayDescriptor, is_level: bool) -> Outcome<Handle> {
        let &Context { handle: context, gpu, .. } = self.current()?;
        let format = Format::new(descriptor.format, descriptor.channels, self.machine.api)?;
        let shape = shape_of(&descriptor)?;
        require(fits(&descriptor, shape, is_level))?;
        require(!format.is_compressed() || (descriptor.height > 0 && descriptor.flags & ARRAY_SURFACE == 0))?;
        let ArrayDescriptor { width, height, depth, .. } = descriptor;
        let size = [width.div_ceil(format.side), height.div_ceil(format.side).max(1), depth.max(1)];
        let block = self.gpus[gpu].allocate(Heap::Arrays, size[0] * size[1] * size[2] * format.element)?;
        let handle = self.new_handle();
        self.arrays.insert(handle, Array { descriptor, format, shape, size, block, context, gpu, is_level });
        Ok(handle)
    }

    pub fn array_descriptor(&self, array: Handle) -> Outcome<ArrayDescriptor> {
        Ok(self.arrays.get(&array).ok_or(Status::INVALID_HANDLE)?.descriptor)
    }

    fn remove_array(&mut self, array: Handle) {
        if let Some(array) = self.arrays.remove(&array) {
            self.gpus[array.gpu].release(Heap::Arrays, array.block);
        }
    }

    pub fn destroy_array(&mut self, handle: Handle) -> Outcome {
        let array = self.arrays.get(&handle).ok_or(Status::INVALID_HANDLE)?;
        require(!array.is_level)?;
        self.finish(array.context)?;
        self.remove_array(handle);
        Ok(())
    }

    pub fn drop_arrays_of(&mut self, context: Handle) {
        self.mipmaps.retain(|_, mipmap| mipmap.context != context);
        let owned = self.arrays.iter().filter(|(_, array)| array.context == context);
        for array in owned.map(|(handle, _)| *handle).collect::<Vec<_>>() {
            self.remove_array(array);
        }
    }

    pub fn create_mipmap(&mut self, top: ArrayDescriptor, count: u32) -> Outcome<Handle> {
        let context = self.current()?.handle;
        // Layers and faces do not shrink.
        let is_volume = shape_of(&top)? == view::D3;
        let longest = top.width.max(top.height).max(if is_volume { top.depth } else { 0 });
        let mut levels = Vec::new();
        for level in 0..count.clamp(1, 1 + longest.ilog2()) {
            let halved = |size: u64| (size >> level).max(size.min(1));
            let depth = if is_volume { halved(top.depth) } else { top.depth };
            let descriptor = ArrayDescriptor { width: halved(top.width), height: halved(top.height), depth, ..top };
            match self.create_array(descriptor, true) {
                Ok(array) => levels.push(array),
                Err(status) => {
                    levels.into_iter().for_each(|array| self.remove_array(array));
                    return Err(status);
                }
            }
        }
        let handle = self.new_handle();
        self.mipmaps.insert(handle, Mipmap { context, levels });
        Ok(handle)
    }

    pub fn mipmap_level(&self, mipmap: Handle, level: u32) -> Outcome<Handle> {
        self.mipmaps.get(&mipmap).ok_or(Status::INVALID_HANDLE)?.levels.get(level as usize).copied().ok_or(INVALID)
    }

    pub fn destroy_mipmap(&mut self, handle: Handle) -> Outcome {
        self.finish(self.mipmaps.get(&handle).ok_or(Status::INVALID_HANDLE)?.context)?;
        for array in self.mipmaps.remove(&handle).into_iter().flat_map(|mipmap| mipmap.levels) {
            self.remove_array(array);
        }
        Ok(())
    }
}

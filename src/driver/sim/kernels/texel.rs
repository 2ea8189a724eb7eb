//! `texel.cuh` a run of elements at a time: reading and writing through a texture or surface handle.

use super::launch::Scope;
use super::pattern::mix;
use crate::driver::Status;
use crate::driver::abi::Handle;
use crate::driver::kernel::{ImageArgs, view};
use crate::driver::sim::format::{Format, Number};
use crate::driver::sim::image::Image;
use crate::driver::sim::state::Outcome;
use crate::driver::sim::store::Span;

/// What a handle means to a kernel. Without an object of the shape that the kernel's instructions
/// are for, reads give zeros and writes are lost, with no error.
pub struct Port<'a> {
    target: Option<(Image, Span<'a>)>,
    /// The sizes that the kernel takes elements and channels to have.
    element: usize,
    channel_bytes: usize,
    /// Whether packing a fetched channel gives back its stored bits.
    is_exact: bool,
}

impl<'a> Port<'a> {
    pub fn open(scope: Scope<'a>, handle: Handle, a: &ImageArgs) -> Outcome<Self> {
        let is_surface = a.is_surface != 0;
        // Surfaces address a cubemap as 2D layers.
        let addressed = |shape: u32| if is_surface { shape.min(view::D2_LAYERED) } else { shape };
        let image = scope.context.images.get(handle, is_surface).filter(|it| addressed(it.shape) == addressed(a.view));
        let image = image.and_then(|image| scope.state.at_level(image, (a.is_mipmapped != 0).then_some(a.level)));
        let is_exact = image.is_some_and(|image| {
            let is_half = image.format.number == Number::Float && image.format.channel_bytes == 2;
            !image.is_decoded() && is_half == (a.is_float != 0 && a.channel_bytes == 2)
        });
        let target = match image {
            Some(it) => Some((it, scope.state.image_span(scope.context, &it).ok_or(Status::ILLEGAL_ADDRESS)?)),
            None => None,
        };
        let channel_bytes = if matches!(a.channel_bytes, 1 | 2) { a.channel_bytes as usize } else { 4 };
        Ok(Self { target, element: a.element as usize, channel_bytes, is_exact })
    }

    pub fn format(&self) -> Option<Format> {
        self.target.as_ref().map(|(image, _)| image.format)
    }

    /// Reads stored bytes as elements of `format`, standing in for whatever a fetch decodes them to.
    pub fn undecoded(self, format: Format) -> Self {
        Self { element: format.element as usize, channel_bytes: format.channel_bytes as usize, is_exact: true, ..self }
    }

    /// Where a run starts in memory, and how many of its `len` bytes are inside the image.
    fn clip(&self, image: &Image, [x, y, z]: [u64; 3], len: usize) -> (u64, usize) {
        let (column, width) = (x * self.element as u64, image.size[0] * image.format.element);
        if column >= width || y >= image.size[1] || z >= image.size[2] {
            return (0, 0);
        }
        ((z * image.size[1] + y) * image.pitch + column, len.min((width - column) as usize))
    }

    pub fn write(&self, at: [u64; 3], bytes: &[u8]) {
        if let Some((image, memory)) = &self.target {
            let (offset, inside) = self.clip(image, at, bytes.len());
            memory.write(offset, &bytes[..inside]);
        }
    }

    /// Reads the elements from `at` along x.
    pub fn read(&self, at: [u64; 3], into: &mut [u8]) {
        let Some((image, memory)) = &self.target else { return into.fill(0) };
        let (offset, inside) = self.clip(image, at, into.len());
        let is_plain = self.is_exact
            && inside == into.len()
            && image.format.element == self.element as u64
            && image.format.channel_bytes == self.channel_bytes as u64
            && !image.is_normalised();
        if image.is_surface || is_plain {
            memory.read(offset, &mut into[..inside]);
            into[inside..].fill(0);
        } else {
            for (x, element) in (at[0]..).zip(into.chunks_mut(self.element)) {
                self.sample(image, memory, [x, at[1], at[2]], element);
            }
        }
    }

    /// One fetch from a texture that is not what the kernel takes it for, or from beyond its edge.
    fn sample(&self, image: &Image, memory: &Span, at: [u64; 3], into: &mut [u8]) {
        into.fill(0);
        if image.shape == view::LINEAR && at[0] >= image.size[0] {
            return;
        }
        let [x, y, z] = [0, 1, 2].map(|axis| {
            let is_scaled = image.is_normalised() && (axis < 2 || image.shape == view::D3);
            let size = image.size[axis];
            (if is_scaled { at[axis] * size + size / 2 } else { at[axis] }).min(size - 1)
        });
        let Format { element, channel_bytes, .. } = image.format;
        let mut stored = [0; 16];
        let stored = &mut stored[..element as usize];
        memory.read((z * image.size[1] + y) * image.pitch + x * element, stored);
        for (from, to) in stored.chunks(channel_bytes as usize).zip(into.chunks_mut(self.channel_bytes)) {
            let bits = from.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
            // Any other number will do for a decoded value: all that matters is that it is not the bits.
            let value = if self.is_exact { bits } else { mix(bits) };
            to.copy_from_slice(&value.to_le_bytes()[..to.len()]);
        }
    }
}

//! The timed cases, from which a report gets the bandwidth of each GPU.

use super::draw::Draw;
use super::site::{Cases, MIB};
use super::sizes::{cube, square};

/// How often each copy is timed.
const SAMPLES: u32 = 9;

/// One case for each family of copies. A box on the device is several times the size of any GPU's cache.
pub fn timed(draw: Draw) -> Cases {
    let site = &draw.site;
    let (bytes, gpus) = ((site.large() / 4).min(256 * MIB), &site.scope.gpus);
    let ((w, h), (x, y, z)) = (square(bytes / 4), cube(bytes / 4));
    let ((pinned_w, pinned_h), (pageable_w, pageable_h)) = (square(bytes / 64), square(bytes / 128));
    let mut ids = vec![
        format!("path=device-device,format=u8x1,extent={bytes},api=1d"),
        format!("path=device-array-array-device,extent={w}x{h},api=2d"),
        format!("extent={x}x{y}x{z}"),
        format!("path=pinned-device-pinned,format=u8x1,extent={},api=1d", bytes / 16),
        format!("path=pinned-array-pinned,extent={pinned_w}x{pinned_h},api=2d"),
        format!("path=pageable-array-pageable,extent={pageable_w}x{pageable_h},api=2d"),
    ];
    // A ring uses every GPU's link in both directions, at a cost that grows only with the number of GPUs.
    let next = gpus.iter().cycle().skip_while(|&gpu| *gpu != site.crew.gpus[0]).nth(1).filter(|_| gpus.len() > 1);
    ids.extend(next.map(|peer| {
        format!("path=device-device,side=near-far,format=u8x1,extent={},api=1d,peer={peer},access=on", bytes / 4)
    }));
    site.admit_ids(ids.into_iter().map(|id| format!("{id},submit=stream,timed={SAMPLES}")).collect())
}

//! Copies between contexts: for each ordered pair of GPUs, and among all the lanes of a crew at once.

use super::crew::ordered_pairs;
use super::draw::Draw;
use super::recipe::{Mix, Pin, every};
use super::site::{Cases, Site};
use super::sizes::square;
use crate::case::{Access, Api, Case, Kind, Peer, Side, Submit};
use crate::machine::Gpu;

/// Pushed and pulled, linear and array. Switching access is slow, so `quick` runs only these in every state.
const CORE: [&str; 4] = [
    "path=device-device,side=near-far,format=u8x1,extent=8,api=1d",
    "path=device-device,side=far-near,format=u8x1,extent=262144,api=1d,submit=stream",
    "path=device-array,side=near-far,extent=256x256,api=3d-peer,submit=stream",
    "path=array-device,side=far-near,format=u16x2,extent=13x7x5,api=3d-peer",
];

const MORE: [&str; 5] = [
    "path=device-device,side=far-near,format=u8x1,extent=8,api=1d",
    "path=device-device,side=near-far,format=u8x1,extent=262144,api=1d",
    "path=pitched-device,side=near-far,format=u8x1,extent=67x9x3,at=3x1x1-1x2x0,pitch=71,api=3d-peer,submit=per-thread",
    "path=device-array-array-device,side=near-near-far-far,shape=2d-layered,format=u32x4,extent=9x5x3,api=3d-peer",
    "path=device-array-device,side=near-far-near,format=u8x4,extent=33x17,api=3d-peer,submit=blocking",
];

/// The same data by way of the host, which tells a bad link from a bad GPU.
const CONTROL: &str = "path=device-pinned-device,side=near-near-far,format=u8x1,extent=262144,api=1d";

/// The control, then the copies with access off, on and revoked.
fn states(site: &Site, peer: Peer) -> Vec<String> {
    let mut ids = vec![format!("{CONTROL},peer={peer}")];
    for access in every::<Access>() {
        let more = if access == Access::Off { &MORE[..] } else { site.level().pick(&[][..], &MORE) };
        ids.extend(CORE.iter().chain(more).map(|keys| format!("{keys},peer={peer},access={access}")));
    }
    ids
}

fn for_each_pair(site: &Site, ids: impl Fn(&Site, Gpu) -> Vec<String> + Send + 'static) -> Cases {
    let site = site.clone();
    Box::new(ordered_pairs(&site.scope).into_iter().flat_map(move |(near, far)| {
        let site = site.alone(near);
        site.admit_ids(ids(&site, far))
    }))
}

pub fn small(draw: Draw) -> Cases {
    for_each_pair(&draw.site, |site, far| states(site, Peer::Gpu(far)))
}

pub fn large(draw: Draw) -> Cases {
    for_each_pair(&draw.site, |site, far| {
        let bytes = site.large().min(site.alone(far).large()) / site.level().pick(4, 1);
        let (width, height) = square(bytes / 8);
        let copies = [
            format!("path=device-device,side=near-far,format=u8x1,extent={},api=1d", bytes / 8 * 5),
            format!("path=array-device,side=far-near,extent={width}x{height},api=3d-peer,submit=stream"),
        ];
        let ids = every::<Access>().flat_map(|access| copies.iter().map(move |keys| (keys, access)));
        let ids = ids.map(|(keys, access)| format!("{keys},peer={far},access={access}"));
        ids.take(site.level().pick(1, usize::MAX)).collect()
    })
}

/// Copies that wait for an event in the peer's context. In `quick`, each GPU waits for the next one only.
pub fn ordering(draw: Draw) -> Cases {
    for_each_pair(&draw.site, |site, far| {
        let gpus = &site.scope.gpus;
        let next = gpus.iter().cycle().skip_while(|&&gpu| gpu != site.crew.gpus[0]).nth(1);
        let copies = [
            "path=device-device,extent=1000,api=1d,submit=stream,memset=d32",
            "path=device-array,extent=33x9,api=3d-peer,submit=blocking",
            "path=array-pitched,extent=9x5x3,api=3d-peer,submit=per-thread,memset=d2d16",
        ];
        let wanted = copies.iter().filter(|_| site.level().pick(next == Some(&far), true));
        wanted.map(|keys| format!("{keys},side=far-near,order=context,peer={far}")).collect()
    })
}

/// Every lane to every other, all at once.
pub fn at_once(draw: Draw) -> Cases {
    draw.site.admit_ids(states(&draw.site, Peer::All))
}

/// A random copy between the crew's one lane and `far`.
pub fn random(draw: &mut Draw, far: Gpu, access: Access) -> Option<Case> {
    let kinds = [Kind::Device, Kind::Pitched, Kind::Array];
    let pins = [
        Pin::Api(Api::D3Peer),
        Pin::Source(draw.dice.pick(&kinds)),
        Pin::Destination(draw.dice.pick(&kinds)),
        Pin::Submit(draw.dice.pick(&[Submit::Sync, Submit::Stream, Submit::Blocking, Submit::PerThread])),
    ];
    let mut case = if draw.dice.percent(5) { draw.medium(&pins, Mix::Cheap) } else { draw.small(&pins, Mix::Cheap) }?;
    let crossing = draw.dice.between(1, case.memories.len() as u64 - 1) as usize;
    let (before, after) = case.memories.split_at_mut(crossing);
    (if draw.dice.percent(50) { before } else { after }).iter_mut().for_each(|memory| memory.side = Side::Far);
    draw.site.admit(Case { peer: Peer::Gpu(far), access, ..case })
}

/// Random copies for each ordered pair: fewer each as the pairs grow in number.
pub fn varied(mut draw: Draw) -> Cases {
    let pairs = ordered_pairs(&draw.site.scope);
    let each = (draw.site.level().pick(24, 600) / pairs.len().max(1)).max(1);
    Box::new(pairs.into_iter().flat_map(move |(near, far)| {
        draw.site = draw.site.alone(near);
        (0..each).filter_map(|_| random(&mut draw, far, Access::Off)).collect::<Vec<_>>()
    }))
}

//! Device limits, which arrays exist, their mip levels, and textures and surfaces over them.

use copycheck::driver::Status;
use copycheck::driver::abi::{attribute as a, format as f, *};

use super::session::*;

const CUBEMAP_LAYERED: u32 = ARRAY_CUBEMAP | ARRAY_LAYERED;

const SHAPES: [(&str, [u64; 3], u32); 7] = [
    ("1d", [16, 0, 0], 0),
    ("2d", [16, 8, 0], 0),
    ("3d", [16, 8, 4], 0),
    ("1d-layered", [16, 0, 3], ARRAY_LAYERED),
    ("2d-layered", [16, 8, 3], ARRAY_LAYERED),
    ("cubemap", [16, 16, 6], ARRAY_CUBEMAP),
    ("cubemap-layered", [16, 16, 12], CUBEMAP_LAYERED),
];

/// Each with its natural channel count.
const FORMATS: [(&str, u32, u32); 16] = [
    ("u8x1", f::U8, 1),
    ("f16x2", f::F16, 2),
    ("f32x4", f::F32, 4),
    ("unorm8x1", f::UNORM8, 1),
    ("unorm16x4", f::UNORM16 + 2, 4),
    ("snorm8x2", f::SNORM8 + 1, 2),
    ("unorm-10-10-10-2", f::UNORM_10_10_10_2, 4),
    ("bc1", f::BC1, 4),
    ("bc1-srgb", f::BC1_SRGB, 4),
    ("bc2", f::BC2, 4),
    ("bc3", f::BC3, 4),
    ("bc4", f::BC4, 1),
    ("bc5-snorm", f::BC5_SNORM, 2),
    ("bc6h", f::BC6H, 3),
    ("bc7", f::BC7, 4),
    ("bc7-srgb", f::BC7_SRGB, 4),
];

const LIMITS: [(&str, &[u32]); 21] = [
    ("pitch", &[a::MAX_PITCH]),
    ("texture alignments", &[a::TEXTURE_ALIGNMENT, a::TEXTURE_PITCH_ALIGNMENT]),
    ("texture 1d", &a::TEXTURE_1D),
    ("texture 2d", &a::TEXTURE_2D),
    ("texture 3d", &a::TEXTURE_3D),
    ("texture 3d alternate", &a::TEXTURE_3D_ALTERNATE),
    ("texture 1d-layered", &a::TEXTURE_1D_LAYERED),
    ("texture 2d-layered", &a::TEXTURE_2D_LAYERED),
    ("texture cubemap", &a::TEXTURE_CUBEMAP),
    ("texture cubemap-layered", &a::TEXTURE_CUBEMAP_LAYERED),
    ("texture 1d mipmapped", &a::TEXTURE_1D_MIPMAPPED),
    ("texture 2d mipmapped", &a::TEXTURE_2D_MIPMAPPED),
    ("texture 1d linear", &a::TEXTURE_1D_LINEAR),
    ("texture 2d linear", &a::TEXTURE_2D_LINEAR),
    ("surface 1d", &a::SURFACE_1D),
    ("surface 2d", &a::SURFACE_2D),
    ("surface 3d", &a::SURFACE_3D),
    ("surface 1d-layered", &a::SURFACE_1D_LAYERED),
    ("surface 2d-layered", &a::SURFACE_2D_LAYERED),
    ("surface cubemap", &a::SURFACE_CUBEMAP),
    ("surface cubemap-layered", &a::SURFACE_CUBEMAP_LAYERED),
];

fn create(s: &Session, descriptor: ArrayDescriptor) -> Status {
    let mut array = 0;
    match call!(s, ArrayCreate { out: &mut array, descriptor: &descriptor }) {
        Status::SUCCESS => call!(s, ArrayDestroy { array }),
        refusal => refusal,
    }
}

/// The size of each level.
fn levels(s: &Session, descriptor: ArrayDescriptor, levels: u32) -> Outcome<String> {
    let (mipmapped, mut array, mut sizes) =
        (get!(s, MipmappedArrayCreate { descriptor: &descriptor, levels }), 0, vec![]);
    for level in 0..32 {
        if call!(s, MipmappedArrayGetLevel { out: &mut array, mipmapped, level }) != Status::SUCCESS {
            break;
        }
        let ArrayDescriptor { width, height, depth, .. } = get!(s, ArrayGetDescriptor { array });
        sizes.push(format!("{width}x{height}x{depth}"));
    }
    ok!(s, MipmappedArrayDestroy { mipmapped });
    Ok(sizes.join(" "))
}

pub fn probe(s: &Session) {
    limits(s);
    formats(s);
    mipmaps(s);
    images(s);
}

fn limits(s: &Session) {
    for (name, attributes) in LIMITS {
        let value = |&attribute| Ok(get!(s, DeviceGetAttribute { attribute, device: 0 }));
        s.probe(&format!("limit {name}"), || attributes.iter().map(value).collect::<Outcome<Vec<i32>>>().map(show));
    }
    // The size at the limit, and the step that takes it past.
    let edges = [
        ("1d width", [131072, 0, 0], [1, 0, 0], 0),
        ("1d surface width", [32768, 0, 0], [1, 0, 0], ARRAY_SURFACE),
        ("2d width", [131072, 1, 0], [1, 0, 0], 0),
        ("2d height", [1, 65536, 0], [0, 1, 0], 0),
        ("3d width", [16384, 1, 1], [1, 0, 0], 0),
        ("3d height", [1, 16384, 1], [0, 1, 0], 0),
        ("3d alternate depth", [1, 1, 32768], [0, 0, 1], 0),
        ("3d surface depth", [1, 1, 16384], [0, 0, 1], ARRAY_SURFACE),
        ("1d-layered width", [32768, 0, 1], [1, 0, 0], ARRAY_LAYERED),
        ("1d-layered layers", [1, 0, 2048], [0, 0, 1], ARRAY_LAYERED),
        ("2d-layered height", [1, 32768, 1], [0, 1, 0], ARRAY_LAYERED),
        ("2d-layered layers", [1, 1, 2048], [0, 0, 1], ARRAY_LAYERED),
        ("cubemap-layered faces", [1, 1, 2046], [0, 0, 6], CUBEMAP_LAYERED),
    ];
    for (name, size, step, flags) in edges {
        let past = [0, 1, 2].map(|axis| size[axis] + step[axis]);
        let both = || Ok([size, past].map(|size| create(s, descriptor(size, f::U8, 1, flags))));
        s.probe(&format!("array at and past {name}"), both);
    }
    let odd = [
        ("of width 0", [0, 4, 0], 0),
        ("with depth but no height", [4, 0, 4], 0),
        ("layered with no layers", [4, 4, 0], ARRAY_LAYERED),
        ("cubemap not square", [4, 8, 6], ARRAY_CUBEMAP),
        ("cubemap 12 deep", [4, 4, 12], ARRAY_CUBEMAP),
        ("cubemap-layered 7 deep", [4, 4, 7], CUBEMAP_LAYERED),
    ];
    for (name, size, flags) in odd {
        s.probe(&format!("array {name}"), || Ok(create(s, descriptor(size, f::U8, 1, flags))));
    }
}

fn formats(s: &Session) {
    for (name, format, channels) in FORMATS {
        s.probe(&format!("array {name} with 1 to 4 channels"), || {
            Ok([1, 2, 3, 4].map(|channels| create(s, descriptor([16, 8, 0], format, channels, 0))))
        });
        for (kind, extra) in [("shapes", 0), ("surface shapes", ARRAY_SURFACE)] {
            s.probe(&format!("array {name} {kind}"), || {
                let exists =
                    |size, flags| create(s, descriptor(size, format, channels, flags | extra)) == Status::SUCCESS;
                Ok(show(SHAPES.iter().filter(|it| exists(it.1, it.2)).map(|it| it.0).collect::<Vec<_>>()))
            });
        }
        s.probe(&format!("array {name} of 16x8 takes bytes and rows"), || {
            let (array, src) = (in_array(s.array([16, 8, 0], format, channels, 0)?), in_device(s.zeros(512)?));
            let fits = |size| s.copy(array, src, size) == Status::SUCCESS;
            let bytes = [16, 32, 64, 128, 256].into_iter().take_while(|bytes| fits([*bytes, 1, 1])).last();
            Ok(show(
                [bytes, [2, 8].into_iter().take_while(|rows| fits([16, *rows, 1])).last()].map(|it| it.unwrap_or(0)),
            ))
        });
        s.probe(&format!("texture of {name} plain, as integer, as srgb"), || {
            let resource = over_array(s.array([16, 8, 0], format, channels, 0)?);
            Ok([0, TEXTURE_READ_AS_INTEGER, TEXTURE_SRGB].map(|flags| s.texture(resource, flags)))
        });
    }
    s.probe("array of an unknown format", || Ok(create(s, descriptor([16, 8, 0], 0x07, 1, 0))));
    s.probe("array bc1 of part of a block", || Ok(create(s, descriptor([6, 5, 0], f::BC1, 4, 0))));
}

fn mipmaps(s: &Session) {
    for (name, size, flags) in SHAPES {
        s.probe(&format!("mip levels {name}"), || levels(s, descriptor(size, f::U8, 1, flags), 99));
    }
    let others = [
        ("of odd sizes", descriptor([13, 7, 3], f::U8, 1, 0), 99),
        ("deeper than wide", descriptor([2, 2, 16], f::U8, 1, 0), 99),
        ("with more layers than width", descriptor([2, 2, 16], f::U8, 1, ARRAY_LAYERED), 99),
        ("with the surface flag", descriptor([8, 8, 0], f::U8, 1, ARRAY_SURFACE), 2),
        ("when none is asked for", descriptor([8, 8, 0], f::U8, 1, 0), 0),
        ("bc1", descriptor([16, 8, 0], f::BC1, 4, 0), 99),
        ("at the 2d limit", descriptor([32768, 1, 0], f::U8, 1, 0), 2),
        ("past the 2d limit", descriptor([32769, 1, 0], f::U8, 1, 0), 2),
        ("past the 1d limit", descriptor([32769, 0, 0], f::U8, 1, 0), 2),
    ];
    for (name, descriptor, count) in others {
        s.probe(&format!("mip levels {name}"), || levels(s, descriptor, count));
    }
}

fn images(s: &Session) {
    let surfaces = [("with", f::U8, 1, ARRAY_SURFACE), ("without", f::U8, 1, 0), ("of bc1 without", f::BC1, 4, 0)];
    for (name, format, channels, flags) in surfaces {
        s.probe(&format!("surface {name} the flag"), || {
            let resource = over_array(s.array([16, 8, 0], format, channels, flags)?);
            Ok(call!(s, SurfObjectDestroy { surface: get!(s, SurfObjectCreate { resource: &resource }) }))
        });
    }
    let linear = [
        ("linear", RESOURCE_LINEAR, 0, [64, 0, 0]),
        ("linear at 256 bytes", RESOURCE_LINEAR, 256, [64, 0, 0]),
        ("pitched by 96", RESOURCE_PITCH_2D, 0, [24, 2, 96]),
        ("pitched by 108", RESOURCE_PITCH_2D, 0, [24, 2, 108]),
        ("pitched below its width", RESOURCE_PITCH_2D, 0, [24, 2, 64]),
        ("pitched at 256 bytes", RESOURCE_PITCH_2D, 256, [24, 2, 96]),
    ];
    for (name, kind, offset, [width, height, pitch]) in linear {
        s.probe(&format!("texture {name}"), || {
            let (handle, format, channels) = (s.zeros(1024)? + offset, f::U32, 1);
            let resource = ResourceDescriptor { kind, handle, format, channels, width, height, pitch, ..over_array(0) };
            Ok(s.texture(resource, TEXTURE_READ_AS_INTEGER))
        });
    }
}

//! The driver's structs as C initialisers, with the names of `cuda.h`. Fields that are zero are left out.

use super::code::{indented, wrapped};
use super::names::Names;
use crate::case::Format;
use crate::driver::abi::{self, *};
use crate::text::join;

/// Fields with their values, of which those that are "0" will be dropped.
pub type Fields = Vec<(String, String)>;

pub fn fields<T: ToString>(list: impl IntoIterator<Item = (&'static str, T)>) -> Fields {
    list.into_iter().map(|(name, value)| (name.to_owned(), value.to_string())).collect()
}

/// Designated initialisers in braces, each group on lines of its own.
pub fn braced(groups: &[Fields]) -> String {
    let line = |group: &Fields| {
        wrapped(group.iter().filter(|(_, value)| value != "0").map(|(name, value)| format!(".{name} = {value}")), ", ")
    };
    format!("{{\n{}}}", indented(&join(groups.iter().map(line).filter(|line| !line.is_empty()), ",\n")))
}

fn literal(kind: &str, groups: &[Fields]) -> String {
    format!("&({kind}){}", braced(groups))
}

fn flags(value: u32, names: &[(u32, &str)]) -> String {
    let rest = names.iter().fold(value, |rest, (flag, _)| rest & !flag);
    let named = names.iter().filter(|(flag, _)| value & flag != 0).map(|(_, name)| (*name).to_owned());
    join(named.chain((rest != 0 || value == 0).then(|| rest.to_string())), " | ")
}

/// The name of a `CUarray_format`.
fn format_name(code: u32) -> String {
    let Some(format) = Format::ALL.iter().find(|format| format.code == code) else { return code.to_string() };
    let name = format.name.to_uppercase();
    let (family, rest) = name.split_at(name.find(|letter: char| letter.is_ascii_digit()).unwrap_or(0));
    let bits = 8 * format.channel_bytes();
    let name = match (code, family) {
        (format::F16, _) => "HALF".to_owned(),
        (format::F32, _) => "FLOAT".to_owned(),
        (format::UNORM_10_10_10_2, _) => "UNORM_INT_101010_2".to_owned(),
        (format::BC6H, _) => "BC6H_UF16".to_owned(),
        (format::BC6H_SIGNED, _) => "BC6H_SF16".to_owned(),
        (_, "U") => format!("UNSIGNED_INT{bits}"),
        (_, "I") => format!("SIGNED_INT{bits}"),
        (_, "BC") if rest.contains('-') => name.replace("-SRGB", "_UNORM_SRGB").replace('-', "_"),
        (_, "BC") => format!("{name}_UNORM"),
        _ => format!("{family}_INT{rest}"),
    };
    format!("CU_AD_FORMAT_{name}")
}

pub fn array(array: &ArrayDescriptor) -> String {
    let names = [
        (ARRAY_LAYERED, "CUDA_ARRAY3D_LAYERED"),
        (ARRAY_CUBEMAP, "CUDA_ARRAY3D_CUBEMAP"),
        (ARRAY_SURFACE, "CUDA_ARRAY3D_SURFACE_LDST"),
    ];
    let size = fields([("Width", array.width), ("Height", array.height), ("Depth", array.depth)]);
    let rest = [
        ("Format", format_name(array.format)),
        ("NumChannels", array.channels.to_string()),
        ("Flags", flags(array.flags, &names)),
    ];
    literal("CUDA_ARRAY3D_DESCRIPTOR", &[[size, fields(rest)].concat()])
}

pub fn resource(names: &mut Names, resource: &ResourceDescriptor) -> String {
    let ResourceDescriptor { format, channels, width, height, pitch, .. } = *resource;
    let handle = names.value(resource.handle);
    let linear =
        fields([("devPtr", handle.clone()), ("format", format_name(format)), ("numChannels", channels.to_string())]);
    let (kind, member, inner) = match resource.kind {
        RESOURCE_ARRAY => ("ARRAY", "array", fields([("hArray", handle)])),
        RESOURCE_MIPMAPPED => ("MIPMAPPED_ARRAY", "mipmap", fields([("hMipmappedArray", handle)])),
        RESOURCE_LINEAR => ("LINEAR", "linear", [linear, fields([("sizeInBytes", width)])].concat()),
        _ => (
            "PITCH2D",
            "pitch2D",
            [linear, fields([("width", width), ("height", height), ("pitchInBytes", pitch)])].concat(),
        ),
    };
    let kind = fields([("resType", format!("CU_RESOURCE_TYPE_{kind}"))]);
    literal("CUDA_RESOURCE_DESC", &[[kind, prefixed(&format!("res.{member}."), inner)].concat()])
}

pub fn texture(texture: &TextureDescriptor) -> String {
    let names = [
        (TEXTURE_READ_AS_INTEGER, "CU_TRSF_READ_AS_INTEGER"),
        (TEXTURE_NORMALIZED_COORDINATES, "CU_TRSF_NORMALIZED_COORDINATES"),
        (TEXTURE_SRGB, "CU_TRSF_SRGB"),
    ];
    let mode = |mode| if mode == ADDRESS_CLAMP { "CU_TR_ADDRESS_MODE_CLAMP".to_owned() } else { format!("{mode}") };
    let list = [
        ("addressMode", format!("{{{}}}", join(texture.address_mode.map(mode), ", "))),
        ("filterMode", texture.filter_mode.to_string()),
        ("flags", flags(texture.flags, &names)),
        ("minMipmapLevelClamp", texture.mipmap_clamp[0].to_string()),
        ("maxMipmapLevelClamp", texture.mipmap_clamp[1].to_string()),
    ];
    literal("CUDA_TEXTURE_DESC", &[fields(list)])
}

fn prefixed(prefix: &str, fields: Fields) -> Fields {
    fields.into_iter().map(|(name, value)| (format!("{prefix}{name}"), value)).collect()
}

fn side(names: &mut Names, prefix: &str, side: &Side3D) -> Fields {
    let Side3D { x_bytes, y, z, lod, memory_type, host, device, array, context, pitch, height } = *side;
    let kind = match memory_type {
        abi::MEMORY_HOST => "HOST",
        abi::MEMORY_DEVICE => "DEVICE",
        abi::MEMORY_ARRAY => "ARRAY",
        _ => "UNIFIED",
    };
    let handles = [("Host", host), ("Device", device), ("Array", array), ("Context", context)];
    let list = [
        fields([("MemoryType", format!("CU_MEMORYTYPE_{kind}"))]),
        fields(handles.map(|(name, handle)| (name, names.value(handle)))),
        fields([("XInBytes", x_bytes), ("Y", y), ("Z", z), ("LOD", lod), ("Pitch", pitch), ("Height", height)]),
    ];
    prefixed(prefix, list.concat())
}

/// `kind` is the struct's name, as several share these fields.
pub fn copy_3d(names: &mut Names, kind: &str, copy: &Memcpy3D) -> String {
    let size = fields([("WidthInBytes", copy.width_bytes), ("Height", copy.height), ("Depth", copy.depth)]);
    literal(kind, &[side(names, "src", &copy.src), side(names, "dst", &copy.dst), size])
}

pub fn copy_2d(names: &mut Names, copy: &Memcpy2D) -> String {
    let [src, dst] = [copy.src, copy.dst].map(|Side2D { x_bytes, y, memory_type, host, device, array, pitch }| {
        Side3D { x_bytes, y, memory_type, host, device, array, pitch, ..Side3D::default() }
    });
    copy_3d(
        names,
        "CUDA_MEMCPY2D",
        &Memcpy3D { src, dst, width_bytes: copy.width_bytes, height: copy.height, depth: 0 },
    )
}

pub fn memset_node(names: &mut Names, node: &MemsetParams) -> String {
    let list = [
        fields([("dst", names.value(node.dst)), ("value", memset_value(node.value))]),
        fields([("elementSize", node.element_size.into()), ("width", node.width), ("height", node.height)]),
        fields([("pitch", node.pitch)]),
    ];
    literal("CUDA_MEMSET_NODE_PARAMS", &[list.concat()])
}

pub fn memset_value(value: u32) -> String {
    if value == 0 { "0".to_owned() } else { format!("{value:#x}") }
}

fn access_order(order: u32) -> String {
    if order == ACCESS_IN_STREAM_ORDER { "CU_MEMCPY_SRC_ACCESS_ORDER_STREAM".to_owned() } else { order.to_string() }
}

pub fn batch_attributes(attributes: &BatchAttributes) -> String {
    let list = [("srcAccessOrder", access_order(attributes.access_order)), ("flags", attributes.flags.to_string())];
    literal("CUmemcpyAttributes", &[fields(list)])
}

/// One piece of a batch. Its position and size stay in even when zero, so that all pieces fit one loop.
pub fn batch_op(names: &mut Names, op: &BatchOp) -> String {
    let triple = |names: &mut Names, values: [u64; 3]| format!("{{{}}}", join(values.map(|n| names.number(n)), ", "));
    let mut operand = |prefix, operand: &BatchOperand| {
        let handle = names.value(operand.handle);
        let list = match operand.kind {
            OPERAND_ARRAY => fields([
                ("type", "CU_MEMCPY_OPERAND_TYPE_ARRAY".to_owned()),
                ("op.array.array", handle),
                ("op.array.offset", triple(names, operand.fields)),
            ]),
            _ => fields([
                ("type", "CU_MEMCPY_OPERAND_TYPE_POINTER".to_owned()),
                ("op.ptr.ptr", format!("(CUdeviceptr)({handle})")),
                ("op.ptr.rowLength", operand.fields[0].to_string()),
                ("op.ptr.layerHeight", operand.fields[1].to_string()),
            ]),
        };
        prefixed(prefix, list)
    };
    let (src, dst) = (operand("src.", &op.src), operand("dst.", &op.dst));
    let rest = [
        ("extent", triple(names, op.extent)),
        ("srcAccessOrder", access_order(op.access_order)),
        ("flags", op.flags.to_string()),
    ];
    format!("(CUDA_MEMCPY3D_BATCH_OP){}", braced(&[src, dst, fields(rest)]))
}

//! A step as calls of the real runtime API, which is left to choose the device of an unbound thread.

use super::cast::Cast;
use super::driver::{self, submitted, tried};
use crate::case::{Class, Format};
use crate::lab::{Name, Op, Storage, Type};
use crate::text::join;

/// Steps that the runtime has no call for, such as `push` and the launch of PTX, stay calls of the driver.
pub fn statements(cast: &Cast, op: &Op) -> String {
    own_call(cast, op).unwrap_or_else(|| {
        let binding = if op.needs_context(|name| cast.type_of(name)) { "TRY(let_runtime_bind());\n" } else { "" };
        format!("{binding}{}", driver::statements(cast, op))
    })
}

fn own_call(cast: &Cast, op: &Op) -> Option<String> {
    let (the, stream) = (|name: &Name| cast.thing(name), cast.member(op.stream(), "stream"));
    let call = match op {
        Op::SetDevice(0) => "cudaSetDevice(0)".to_owned(),
        Op::SetDevice(gpu) => {
            return Some(format!("if (is_stood_in_for({gpu})) return bind_stand_in();\nTRY(cudaSetDevice({gpu}));"));
        }
        Op::DeviceReset => {
            let text = "if (is_on_stand_in()) return reset_stand_in();\nTRY(cudaDeviceReset());\nnotice_reset();";
            return Some(text.to_owned());
        }
        Op::Destroy(name) => match cast.type_of(name)? {
            Type::Memory(Storage::Device) => format!("cudaFree({}.pointer)", the(name)),
            Type::Memory(Storage::Pinned) => format!("cudaFreeHost({}.pointer)", the(name)),
            Type::Memory(Storage::Array) => format!("cudaFreeArray({}.runtime_array)", the(name)),
            Type::Stream => format!("cudaStreamDestroy({}.stream)", the(name)),
            Type::Event => format!("cudaEventDestroy({}.event)", the(name)),
            Type::Texture => format!("cudaDestroyTextureObject({}.texture)", the(name)),
            Type::Context | Type::Module | Type::Memory(Storage::Pageable) => return None,
        },
        Op::Alloc { name, storage: Storage::Device } => format!("cudaMalloc(&{}.pointer, BYTES)", the(name)),
        Op::Alloc { name, storage: Storage::Pinned } => format!("cudaMallocHost(&{}.pointer, BYTES)", the(name)),
        Op::Alloc { name, storage: Storage::Array } => {
            let (geometry, array) = (cast.scenario.geometry, the(name));
            let call = match geometry.rank {
                1 => format!("cudaMallocArray(&{array}.runtime_array, &format, WIDTH, 0)"),
                2 => format!("cudaMallocArray(&{array}.runtime_array, &format, WIDTH, HEIGHT)"),
                _ => {
                    format!("cudaMalloc3DArray(&{array}.runtime_array, &format, make_cudaExtent(WIDTH, HEIGHT, DEPTH))")
                }
            };
            return Some(format!("cudaChannelFormatDesc format = {};\n{}", channels(geometry.format()), tried(call)));
        }
        Op::Stream { name, is_blocking } => {
            let flags = if *is_blocking { "cudaStreamDefault" } else { "cudaStreamNonBlocking" };
            format!("cudaStreamCreateWithFlags(&{}.stream, {flags})", the(name))
        }
        Op::Event(name) => format!("cudaEventCreateWithFlags(&{}.event, cudaEventDisableTiming)", the(name)),
        Op::Texture { name, over } => {
            return Some(format!(
                "cudaResourceDesc resource = {{}};\n\
                 resource.resType = cudaResourceTypeArray, resource.res.array.array = {}.runtime_array;\n\
                 cudaTextureDesc sampling = {{}};\n\
                 sampling.addressMode[0] = sampling.addressMode[1] = sampling.addressMode[2] = cudaAddressModeClamp;\n\
                 TRY(cudaCreateTextureObject(&{}.texture, &resource, &sampling, NULL));",
                the(over),
                the(name)
            ));
        }
        Op::Copy { from, to, is_peer, .. } => return Some(copy(cast, op, [from, to], *is_peer)),
        Op::LegacyCopy { from, to, is_to_array } => {
            let (from, to, rest) = (the(from), the(to), "BYTES, cudaMemcpyDeviceToDevice");
            match is_to_array {
                true => format!("cudaMemcpyToArray({to}.runtime_array, 0, 0, {from}.pointer, {rest})"),
                false => format!("cudaMemcpyFromArray({to}.pointer, {from}.runtime_array, 0, 0, {rest})"),
            }
        }
        Op::Memset { memory, .. } => {
            return Some(submitted(cast, op, "cudaMemset", &format!("{}.pointer, 0, BYTES", the(memory))));
        }
        Op::Record { event, .. } => format!("cudaEventRecord({}.event, {stream})", the(event)),
        Op::Wait { event, .. } => format!("cudaStreamWaitEvent({stream}, {}.event, 0)", the(event)),
        Op::Sync(Some(_)) => format!("cudaStreamSynchronize({stream})"),
        Op::Sync(None) => "cudaDeviceSynchronize()".to_owned(),
        _ => return None,
    };
    Some(tried(call))
}

fn channels(format: Format) -> String {
    let bits = (0..4).map(|channel| if channel < format.channels { 8 * format.channel_bytes() } else { 0 });
    let kind = match format.class {
        Class::Float => "Float",
        _ if format.name.starts_with('i') => "Signed",
        _ => "Unsigned",
    };
    format!("cudaCreateChannelDesc({}, cudaChannelFormatKind{kind})", join(bits, ", "))
}

fn copy(cast: &Cast, op: &Op, ends: [&Name; 2], is_peer: bool) -> String {
    // `cudaMemcpyDefault` would take a stale device pointer for pageable memory, and read it.
    let sides = ends.map(|name| if cast.is_on_host(name) { "Host" } else { "Device" });
    let (kind, [from, to]) = (format!("cudaMemcpy{}", sides.join("To")), ends.map(|name| cast.thing(name)));
    let solid = |function: &str, parameters: String| {
        format!("{function}Parms copy = {parameters};\n{}", submitted(cast, op, function, "&copy"))
    };
    let plane = |function, ends: String| submitted(cast, op, function, &format!("{ends}, ROW_BYTES, HEIGHT, {kind}"));
    let is_flat = cast.scenario.geometry.rank < 3;
    match ends.map(|name| cast.type_of(name) == Some(Type::Memory(Storage::Array))) {
        _ if is_peer => solid("cudaMemcpy3DPeer", format!("parms_3d_peer(&{from}, &{to})")),
        [false, false] if is_flat => plane("cudaMemcpy2D", format!("{to}.pointer, PITCH, {from}.pointer, PITCH")),
        [false, true] if is_flat => {
            plane("cudaMemcpy2DToArray", format!("{to}.runtime_array, 0, 0, {from}.pointer, PITCH"))
        }
        [true, false] if is_flat => {
            plane("cudaMemcpy2DFromArray", format!("{to}.pointer, PITCH, {from}.runtime_array, 0, 0"))
        }
        // The 2D copy between arrays has no asynchronous form.
        _ => solid("cudaMemcpy3D", format!("parms_3d(&{from}, &{to}, {kind})")),
    }
}

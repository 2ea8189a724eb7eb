//! A step as calls of the driver API: those that `lab::perform` makes.

use super::cast::Cast;
use crate::export::descriptors;
use crate::gpu::point_sampling;
use crate::lab::{Name, Op, Storage, Type};
use crate::plan::{Resource, Slot};

/// The statement that makes a call, and ends the step if it fails.
pub fn tried(call: impl AsRef<str>) -> String {
    format!("TRY({});", call.as_ref())
}

/// The synchronous call, or its asynchronous form if the step names a stream.
pub fn submitted(cast: &Cast, op: &Op, function: &str, arguments: &str) -> String {
    tried(match op.stream() {
        None => format!("{function}({arguments})"),
        stream => format!("{function}Async({arguments}, {})", cast.member(stream, "stream")),
    })
}

fn copy(cast: &Cast, op: &Op, [from, to]: [&Name; 2], [kind, describe, function]: [&str; 3]) -> String {
    let call = submitted(cast, op, function, "&copy");
    format!("{kind} copy = {describe}(&{}, &{});\n{call}", cast.thing(from), cast.thing(to))
}

pub fn statements(cast: &Cast, op: &Op) -> String {
    const PLANE: [&str; 3] = ["CUDA_MEMCPY2D", "copy_2d", "cuMemcpy2D"];
    let (geometry, stream) = (cast.scenario.geometry, cast.member(op.stream(), "stream"));
    let the = |name: &Name| cast.thing(name);
    tried(match op {
        Op::Create { name, gpu } => {
            let context = cast.member(Some(name), "context");
            return format!(
                "TRY(cuCtxCreate(&{context}, 0, devices[{gpu}]));\nenrol({context}, \"{name}\", {gpu}, 0);"
            );
        }
        Op::Retain { name, gpu } => format!("retain_primary(&{}.context, \"{name}\", {gpu})", the(name)),
        Op::Set(name) => format!("cuCtxSetCurrent({})", cast.member(name.as_ref(), "context")),
        Op::Push(name) => format!("cuCtxPushCurrent({}.context)", the(name)),
        Op::Pop => return "CUcontext popped;\nTRY(cuCtxPopCurrent(&popped));".to_owned(),
        Op::Reset(name) => format!("end_context({}.context, 1)", the(name)),
        Op::Destroy(name) => match (cast.type_of(name), the(name)) {
            (Some(Type::Context), it) => format!("end_context({it}.context, 0)"),
            (Some(Type::Memory(Storage::Device)), it) => format!("cuMemFree({it}.address)"),
            (Some(Type::Memory(Storage::Pinned)), it) => format!("cuMemFreeHost({it}.pointer)"),
            (Some(Type::Memory(Storage::Array)), it) => format!("cuArrayDestroy({it}.array)"),
            (Some(Type::Stream), it) => format!("cuStreamDestroy({it}.stream)"),
            (Some(Type::Event), it) => format!("cuEventDestroy({it}.event)"),
            (Some(Type::Texture), it) => format!("cuTexObjectDestroy({it}.texture)"),
            (Some(Type::Module), it) => format!("cuModuleUnload({it}.kernels ? {it}.kernels->module : NULL)"),
            (Some(Type::Memory(Storage::Pageable)) | None, _) => {
                return "// It stays allocated: misuse of the heap would show nothing about the driver.".to_owned();
            }
        },

        Op::Alloc { name, storage } => match storage {
            Storage::Device => format!("cuMemAlloc(&{}.address, BYTES)", the(name)),
            Storage::Pinned => format!("cuMemHostAlloc(&{}.pointer, BYTES, CU_MEMHOSTALLOC_PORTABLE)", the(name)),
            Storage::Pageable => return format!("{}.pointer = host_memory(BYTES);", the(name)),
            Storage::Array => {
                let descriptor = geometry.shape().descriptor(geometry.extent, geometry.format(), false);
                format!("cuArray3DCreate(&{}.array, {})", the(name), descriptors::array(&descriptor))
            }
        },
        Op::Stream { name, is_blocking } => {
            let flags = if *is_blocking { "CU_STREAM_DEFAULT" } else { "CU_STREAM_NON_BLOCKING" };
            format!("cuStreamCreate(&{}.stream, {flags})", the(name))
        }
        Op::Event(name) => format!("cuEventCreate(&{}.event, CU_EVENT_DISABLE_TIMING)", the(name)),
        Op::Texture { name, over } => {
            let sampling = point_sampling(geometry.format(), &Resource::Array(Slot(0), geometry.shape()));
            return format!(
                "CUDA_RESOURCE_DESC resource = {{.resType = CU_RESOURCE_TYPE_ARRAY, .res.array.hArray = {}.array}};\n\
                 TRY(cuTexObjectCreate(&{}.texture, &resource, {}, NULL));",
                the(over),
                the(name),
                descriptors::texture(&sampling)
            );
        }
        Op::Load(name) => format!("load_kernels(&{}.kernels)", the(name)),

        Op::Fill { memory, data, .. } if cast.is_on_host(memory) => {
            format!("fill_on_host(&{}, &{})", the(memory), cast.data(data))
        }
        Op::Fill { memory, data, module, .. } => {
            let module = module.as_ref().map_or("NULL".to_owned(), |name| format!("&{}", the(name)));
            format!("fill_by_kernel(&{}, &{}, {module}, {stream})", the(memory), cast.data(data))
        }
        Op::Sum { memory, .. } if cast.is_on_host(memory) => format!("sum_on_host(&{})", the(memory)),
        Op::Sum { memory, .. } => format!("sum_by_kernel(&{}, {stream})", the(memory)),
        Op::Copy { from, to, is_peer, .. } => {
            let form = match (is_peer, geometry.rank) {
                (true, _) => ["CUDA_MEMCPY3D_PEER", "copy_3d_peer", "cuMemcpy3DPeer"],
                (false, ..3) => PLANE,
                (false, _) => ["CUDA_MEMCPY3D", "copy_3d", "cuMemcpy3D"],
            };
            return copy(cast, op, [from, to], form);
        }
        Op::Memset { memory, .. } => {
            return submitted(cast, op, "cuMemsetD8", &format!("{}.address, 0, BYTES", the(memory)));
        }
        Op::Fetch { texture, to, .. } => format!("fetch_texels(&{}, &{}, {stream})", the(texture), the(to)),
        Op::Hold { milliseconds, .. } => format!("hold_back({milliseconds}, {stream})"),
        Op::Record { event, .. } => format!("cuEventRecord({}.event, {stream})", the(event)),
        Op::Wait { event, .. } => format!("cuStreamWaitEvent({stream}, {}.event, 0)", the(event)),
        Op::Sync(Some(_)) => format!("cuStreamSynchronize({stream})"),
        Op::Sync(None) => "cuCtxSynchronize()".to_owned(),

        Op::Verify { memory, holds } => {
            let data = holds.as_ref().map_or("NULL".to_owned(), |name| format!("&{}", cast.data(name)));
            format!("verify_memory(&{}, {data})", the(memory))
        }
        Op::ExpectContext(name) => return format!("expect_context({});", cast.member(name.as_ref(), "context")),
        Op::ExpectIdle(gpu) => format!("expect_idle({gpu})"),
        Op::Fork { is_fresh } => format!("start_in_child({})", u8::from(*is_fresh)),
        // The parser makes any scenario with one of these a runtime one.
        Op::SetDevice(_) | Op::DeviceReset | Op::LegacyCopy { .. } => {
            return "#error \"this step needs the runtime API\"".to_owned();
        }
    })
}

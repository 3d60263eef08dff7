// Stands in for libamdhip64 and libhiprtc. AMD's headers give the functions their types.
#include "driver.h"

#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

using namespace driver;
using Result = hipError_t;
using CompilerResult = hiprtcResult;

static Status properties(hipDeviceProp_t *p, int device) {
  *p = {};
  strcpy(p->name, "Stand-in for gfx000");
  strcpy(p->gcnArchName, device ? "gfx1100" : "gfx942:sramecc+:xnack-");
  return ok;
}

static Status describe(Launch &l, const hipKernelNodeParams *p) {
  return describe(l, p->func, {p->gridDim.x, p->gridDim.y, p->gridDim.z}, {p->blockDim.x, p->blockDim.y, p->blockDim.z}, p->sharedMemBytes, p->kernelParams, p->extra);
}

static Launch l;

hipError_t hipInit(unsigned flags) FIRST(initialized = true, devices[0].warp = 64, devices[1].warp = 32, flags ? invalidValue : ok)
hipError_t hipDriverGetVersion(int *version) FIRST(*version = 60342134, ok)
const char *hipGetErrorString(hipError_t status) { return statusName(status); }
hipError_t hipGetDeviceCount(int *count) LATER(*count = 2, ok)
hipError_t hipDeviceGet(hipDevice_t *device, int number) LATER(*device = number, number == 0 || number == 1 ? ok : invalidDevice)
hipError_t hipDeviceGetName(char *name, int size, hipDevice_t) LATER(snprintf(name, size, "Stand-in"), ok)
hipError_t hipDeviceTotalMem(size_t *size, hipDevice_t) LATER(*size = capacity, ok)
hipError_t hipGetDeviceProperties(hipDeviceProp_t *p, int device) LATER(properties(p, device))
hipError_t hipSetDevice(int device) LATER(choose(device))

hipError_t hipMalloc(void **address, size_t size) ON_DEVICE(allocate(address, size))
hipError_t hipFree(void *address) ON_DEVICE(release(address))
hipError_t hipHostMalloc(void **address, size_t size, unsigned) ON_DEVICE(pin(address, size))
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t size, hipStream_t s) ON_DEVICE(copy(to, true, from, false, size, (Stream *)s))
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t size, hipStream_t s) ON_DEVICE(copy(to, false, from, true, size, (Stream *)s))
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t size, hipStream_t s) ON_DEVICE(copy(to, true, from, true, size, (Stream *)s))

hipError_t hipStreamCreateWithFlags(hipStream_t *s, unsigned) ON_DEVICE(*s = hipStream_t(newStream()), ok)
hipError_t hipStreamSynchronize(hipStream_t s) ON_DEVICE(await((Stream *)s, end((Stream *)s)))
hipError_t hipStreamWaitEvent(hipStream_t s, hipEvent_t e, unsigned) ON_DEVICE(follow((Stream *)s, *(Event *)e))
hipError_t hipEventCreateWithFlags(hipEvent_t *e, unsigned) ON_DEVICE(*e = hipEvent_t(new Event{}), ok)
hipError_t hipEventRecord(hipEvent_t e, hipStream_t s) ON_DEVICE(record((Event *)e, (Stream *)s))
hipError_t hipEventQuery(hipEvent_t e) ON_DEVICE(query((Event *)e))
hipError_t hipEventSynchronize(hipEvent_t e) ON_DEVICE(await(((Event *)e)->stream, ((Event *)e)->position))
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t from, hipEvent_t to) ON_DEVICE(elapsed(milliseconds, (Event *)from, (Event *)to))

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) ON_DEVICE((*module = hipModule_t(emulator::load(image))) ? ok : invalidImage)
hipError_t hipModuleUnload(hipModule_t module) ON_DEVICE(dlclose(module), ok)
hipError_t hipModuleGetFunction(hipFunction_t *f, hipModule_t module, const char *name) ON_DEVICE(findFunction((Function **)f, module, name))
hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned x, unsigned y, unsigned z, unsigned i, unsigned j, unsigned k, unsigned shared, hipStream_t s,
                                 void **params, void **extra)
    ON_DEVICE(describe(l, f, {x, y, z}, {i, j, k}, shared, params, extra) ?: launch(l, (Stream *)s))

hipError_t hipGraphCreate(hipGraph_t *g, unsigned flags) ON_DEVICE(*g = hipGraph_t(new Graph), flags ? invalidValue : ok)
hipError_t hipGraphDestroy(hipGraph_t g) ON_DEVICE(delete (Graph *)g, ok)
hipError_t hipGraphAddKernelNode(hipGraphNode_t *node, hipGraph_t g, const hipGraphNode_t *after, size_t count, const hipKernelNodeParams *p)
    ON_DEVICE(describe(l, p) ?: addNode((Launch **)node, (Graph *)g, (Launch *const *)after, count, l))
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *e, hipGraph_t g, unsigned long long) ON_DEVICE(*e = hipGraphExec_t(instantiate((Graph *)g)), ok)
hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t e, hipGraphNode_t node, const hipKernelNodeParams *p)
    ON_DEVICE(describe(l, p) ?: update((Executable *)e, (Launch *)node, l))
hipError_t hipGraphLaunch(hipGraphExec_t e, hipStream_t s) ON_DEVICE(launchGraph((Executable *)e, (Stream *)s))
hipError_t hipGraphExecDestroy(hipGraphExec_t e) ON_DEVICE(delete (Executable *)e, ok)

struct _hiprtcProgram : Program {};

const char *hiprtcGetErrorString(hiprtcResult) { return "refused"; }
hiprtcResult hiprtcCreateProgram(hiprtcProgram *p, const char *source, const char *, int, const char **, const char **) COMPILER(*p = new _hiprtcProgram{{source}}, 0)
hiprtcResult hiprtcDestroyProgram(hiprtcProgram *p) COMPILER(delete *p, 0)
hiprtcResult hiprtcCompileProgram(hiprtcProgram p, int count, const char **options)
    COMPILER(p->compile(count, options, "-ffp-contract=off", "-DHIP") ? HIPRTC_SUCCESS : HIPRTC_ERROR_COMPILATION)
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram p, size_t *size) COMPILER(*size = p->log.size(), 0)
hiprtcResult hiprtcGetProgramLog(hiprtcProgram p, char *log) COMPILER(p->log.copy(log, p->log.size()), 0)
hiprtcResult hiprtcGetCodeSize(hiprtcProgram p, size_t *size) COMPILER(*size = p->image.size(), 0)
hiprtcResult hiprtcGetCode(hiprtcProgram p, char *image) COMPILER(p->image.copy(image, p->image.size()), 0)

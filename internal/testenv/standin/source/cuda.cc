// Stands in for libcuda and libnvrtc. NVIDIA's headers give the functions their types and their versioned names.
#include "driver.h"

#include <cuda.h>
#include <nvrtc.h>

using namespace driver;
using Result = CUresult;
using CompilerResult = nvrtcResult;

// Device 0 is an sm_80. Device 1 is newer than the compiler.
static Status attribute(int *value, CUdevice_attribute which, CUdevice device) {
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return *value = device ? 99 : 8, ok;
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return *value = 0, ok;
  return invalidValue;
}

static Status describe(Launch &l, const CUDA_KERNEL_NODE_PARAMS *p) {
  return describe(l, p->func, {p->gridDimX, p->gridDimY, p->gridDimZ}, {p->blockDimX, p->blockDimY, p->blockDimZ}, p->sharedMemBytes, p->kernelParams, p->extra);
}

static Launch l;

CUresult cuInit(unsigned flags) FIRST(initialized = true, devices[0].warp = devices[1].warp = 32, flags ? invalidValue : ok)
CUresult cuDriverGetVersion(int *version) FIRST(*version = CUDA_VERSION, ok)
CUresult cuGetErrorString(CUresult status, const char **text) FIRST(*text = statusName(status), ok)
CUresult cuDeviceGetCount(int *count) LATER(*count = 2, ok)
CUresult cuDeviceGet(CUdevice *device, int number) LATER(*device = number, number == 0 || number == 1 ? ok : invalidDevice)
CUresult cuDeviceGetName(char *name, int size, CUdevice) LATER(snprintf(name, size, "Stand-in"), ok)
CUresult cuDeviceTotalMem(size_t *size, CUdevice) LATER(*size = capacity, ok)
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) LATER(attribute(value, which, device))
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) LATER(*context = CUcontext(devices + device), ok)
CUresult cuCtxSetCurrent(CUcontext context) LATER(choose((Device *)context - devices))

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) ON_DEVICE(allocate((void **)address, size))
CUresult cuMemFree(CUdeviceptr address) ON_DEVICE(release((void *)address))
CUresult cuMemHostAlloc(void **address, size_t size, unsigned) ON_DEVICE(pin(address, size))
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream s) ON_DEVICE(copy((void *)to, true, from, false, size, (Stream *)s))
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream s) ON_DEVICE(copy(to, false, (void *)from, true, size, (Stream *)s))
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream s) ON_DEVICE(copy((void *)to, true, (void *)from, true, size, (Stream *)s))

CUresult cuStreamCreate(CUstream *s, unsigned) ON_DEVICE(*s = CUstream(newStream()), ok)
CUresult cuStreamSynchronize(CUstream s) ON_DEVICE(await((Stream *)s, end((Stream *)s)))
CUresult cuStreamWaitEvent(CUstream s, CUevent e, unsigned) ON_DEVICE(follow((Stream *)s, *(Event *)e))
CUresult cuEventCreate(CUevent *e, unsigned) ON_DEVICE(*e = CUevent(new Event{}), ok)
CUresult cuEventRecord(CUevent e, CUstream s) ON_DEVICE(record((Event *)e, (Stream *)s))
CUresult cuEventQuery(CUevent e) ON_DEVICE(query((Event *)e))
CUresult cuEventSynchronize(CUevent e) ON_DEVICE(await(((Event *)e)->stream, ((Event *)e)->position))
CUresult cuEventElapsedTime(float *milliseconds, CUevent from, CUevent to) ON_DEVICE(elapsed(milliseconds, (Event *)from, (Event *)to))

CUresult cuModuleLoadData(CUmodule *module, const void *image) ON_DEVICE((*module = CUmodule(emulator::load(image))) ? ok : invalidImage)
CUresult cuModuleUnload(CUmodule module) ON_DEVICE(dlclose(module), ok)
CUresult cuModuleGetFunction(CUfunction *f, CUmodule module, const char *name) ON_DEVICE(findFunction((Function **)f, module, name))
CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute which, int value)
    ON_DEVICE(((Function *)f)->shared = value, which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= 163 << 10 ? ok : invalidValue)
CUresult cuLaunchKernel(CUfunction f, unsigned x, unsigned y, unsigned z, unsigned i, unsigned j, unsigned k, unsigned shared, CUstream s, void **params, void **extra)
    ON_DEVICE(describe(l, f, {x, y, z}, {i, j, k}, shared, params, extra) ?: launch(l, (Stream *)s))

CUresult cuGraphCreate(CUgraph *g, unsigned flags) ON_DEVICE(*g = CUgraph(new Graph), flags ? invalidValue : ok)
CUresult cuGraphDestroy(CUgraph g) ON_DEVICE(delete (Graph *)g, ok)
CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph g, const CUgraphNode *after, size_t count, const CUDA_KERNEL_NODE_PARAMS *p)
    ON_DEVICE(describe(l, p) ?: addNode((Launch **)node, (Graph *)g, (Launch *const *)after, count, l))
CUresult cuGraphInstantiate(CUgraphExec *e, CUgraph g, unsigned long long) ON_DEVICE(*e = CUgraphExec(instantiate((Graph *)g)), ok)
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec e, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *p)
    ON_DEVICE(describe(l, p) ?: update((Executable *)e, (Launch *)node, l))
CUresult cuGraphLaunch(CUgraphExec e, CUstream s) ON_DEVICE(launchGraph((Executable *)e, (Stream *)s))
CUresult cuGraphExecDestroy(CUgraphExec e) ON_DEVICE(delete (Executable *)e, ok)

// Code for a virtual architecture comes as PTX only.
struct _nvrtcProgram : Program {
  bool real = false;

  int build(int count, const char *const *options) {
    bool known = false;
    for (int i = 0; i < count; i++) {
      real |= !strcmp(options[i], "--gpu-architecture=sm_80");
      known |= real || !strcmp(options[i], "--gpu-architecture=compute_90");
    }
    return !known ? NVRTC_ERROR_INVALID_OPTION : compile(count, options, "--fmad=false", "") ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
  }
};

// A copy of the library that has the name of release 12 still knows Pascal.
static int oldestArch() {
  Dl_info self;
  return dladdr((void *)oldestArch, &self) && strstr(self.dli_fname, "libnvrtc.so.12") ? 61 : 75;
}

const char *nvrtcGetErrorString(nvrtcResult) { return "refused"; }
nvrtcResult nvrtcVersion(int *major, int *minor) COMPILER(*major = CUDA_VERSION / 1000, *minor = 0)
nvrtcResult nvrtcGetNumSupportedArchs(int *count) COMPILER(*count = 3, 0)
nvrtcResult nvrtcGetSupportedArchs(int *archs) COMPILER(archs[0] = oldestArch(), archs[1] = 80, archs[2] = 90, 0)
nvrtcResult nvrtcCreateProgram(nvrtcProgram *p, const char *source, const char *, int, const char *const *, const char *const *)
    COMPILER(*p = new _nvrtcProgram{{source}}, 0)
nvrtcResult nvrtcDestroyProgram(nvrtcProgram *p) COMPILER(delete *p, 0)
nvrtcResult nvrtcCompileProgram(nvrtcProgram p, int count, const char *const *options) COMPILER(p->build(count, options))
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram p, size_t *size) COMPILER(*size = p->log.size() + 1, 0)
nvrtcResult nvrtcGetProgramLog(nvrtcProgram p, char *log) COMPILER(strcpy(log, p->log.c_str()), 0)
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram p, size_t *size) COMPILER(*size = p->real * p->image.size(), 0)
nvrtcResult nvrtcGetCUBIN(nvrtcProgram p, char *image) COMPILER(p->image.copy(image, p->real * p->image.size()), 0)
nvrtcResult nvrtcGetPTXSize(nvrtcProgram p, size_t *size) COMPILER(*size = p->image.size(), 0)
nvrtcResult nvrtcGetPTX(nvrtcProgram p, char *image) COMPILER(p->image.copy(image, p->image.size()), 0)

// Compiles a GPU's source as C++, and runs it with a fiber for each thread.
// SOURCES is the folder of these files. The caller holds a lock throughout.
#pragma once

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "thread.h"
#include "translate.h"
#include "watch.h"

namespace emulator {

constexpr unsigned maxThreads = 1024, stackBytes = 256 << 10, maxShared = 256 << 10;

// A Gate opens when enough threads have come to it.
struct Gate {
  unsigned waiting, opened;
};

// A Place is where a fiber has stopped.
struct Place {
  void *stack, *frame, *code;
};

// jump stops at one place and goes on at another. It is no call, so the processor's prediction of returns stays in step.
[[gnu::always_inline]] static inline void jump(Place *from, Place *to) {
  asm volatile("lea 1f(%%rip), %%rax; mov %%rsp, (%0); mov %%rbp, 8(%0); mov %%rax, 16(%0);"
               "mov (%1), %%rsp; mov 8(%1), %%rbp; jmp *16(%1); 1:"
               : "+D"(from), "+S"(to)
               :
               : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "memory", "cc", "xmm0", "xmm1", "xmm2", "xmm3",
                 "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}

// A Transfer is a copy that has been started.
struct Transfer {
  void *to;
  const void *from;
  unsigned size, filled, batch;
};

struct Fiber {
  Place place;
  bool done;
  const Gate *gate; // it waits until this has opened again
  unsigned opened, gathers, batches;
  std::vector<Transfer> transfers;
};

static Thread thread;
static Fiber fibers[maxThreads];
static Gate groupGate, warpGates[maxThreads];
static Parcel parcels[2][maxThreads];
static Place scheduler;
static const Kernel *kernel;
static void **buffers;
static unsigned threads, groupsRun;
static const char *faulted;
alignas(128) static char shared[maxShared];

static void yield() { jump(&fibers[thread.number].place, &scheduler); }

static void pass(Gate &gate, unsigned needed) {
  Fiber &f = fibers[thread.number];
  f.gate = &gate, f.opened = gate.opened;
  if (++gate.waiting == needed) gate = {0, gate.opened + 1};
  yield();
}

static const Parcel *gather(const void *bytes, unsigned size) {
  Parcel *all = parcels[fibers[thread.number].gathers++ % 2];
  size == 4 ? memcpy(all[thread.number].bytes, bytes, 4) : memcpy(all[thread.number].bytes, bytes, size);
  if (size > 8 && called("matrices")) all[thread.number] = {};
  pass(warpGates[thread.number / thread.warp], std::min(thread.warp, threads));
  return all + thread.number / thread.warp * thread.warp;
}

// A copy's target is spoilt as early, and filled as late, as a device may do so.
static void startCopy(void *to, const void *from, unsigned size, unsigned filled) {
  Fiber &f = fibers[thread.number];
  if ((size_t)to % size || (filled && (size_t)from % size)) faulted = "a copy is misaligned";
  f.transfers.push_back({memset(to, 0xff, size), from, size, filled, f.batches});
}

static void commitCopies() { fibers[thread.number].batches++; }

static void awaitCopies(unsigned but) {
  Fiber &f = fibers[thread.number];
  auto t = f.transfers.begin();
  for (; t != f.transfers.end() && t->batch + but < f.batches; t++) memcpy(memset(t->to, 0, t->size), t->from, t->filled);
  f.transfers.erase(f.transfers.begin(), t);
}

static void serve() {
  for (;; yield()) {
    kernel->entry(buffers);
    fibers[thread.number].done = true;
  }
}

// resume runs a thread until it waits or ends, and reports whether it could run.
static bool resume(unsigned number) {
  Fiber &f = fibers[number];
  if (f.done || (f.gate && f.gate->opened == f.opened)) return false;
  thread.number = number, f.gate = nullptr;
  if (!f.place.code) f.place = {(char *)malloc(stackBytes) + stackBytes - 8 - number % 64 * 576, nullptr, (void *)serve}; // staggered, for the cache's sake
  jump(&scheduler, &f.place);
  return true;
}

// runGroup takes each warp as far as it can go before the next, and every other group backwards,
// since a missing barrier may show in one order only.
static void runGroup() {
  unsigned flip = groupsRun++ % 2 * (threads - 1), warp = std::min(thread.warp, threads);
  for (unsigned i = 0; i < threads; i++) fibers[i].done = false, fibers[i].gathers = 0, fibers[i].transfers.clear();
  for (bool moved = true; moved;) {
    moved = false;
    for (unsigned first = 0; first < threads; first += warp)
      for (bool again = true; again; moved |= again) {
        again = false;
        for (unsigned i = first; i < first + warp; i++) again |= resume(i ^ flip);
      }
  }
  for (unsigned i = 0; i < threads; i++)
    if (!fibers[i].done) fibers[i] = {}, warpGates[i / warp] = groupGate = {}, faulted = "some threads wait for others that never come";
}

// run returns what went wrong, or null.
static const char *run(const Kernel *k, void **args, unsigned groups, unsigned size, unsigned warp, unsigned sharedBytes = 0) {
  if (size > k->threads || size & (size - 1)) return "a group has the wrong size";
  kernel = k, buffers = args, threads = size, faulted = nullptr;
  thread = {0, 0, groups, warp, threads, [] { pass(groupGate, threads); }, gather, [](const char *why) { faulted = why; }, startCopy, commitCopies, awaitCopies, shared};
  char *margin = (char *)memset(shared, 0xfe, sharedBytes + 256) + sharedBytes;
  for (; thread.group < groups && !faulted; thread.group++) runGroup();
  if (std::count(margin, margin + 256, '\xfe') != 256) return "a kernel uses more shared memory than its launch has";
  return faulted;
}

static std::string readAll(FILE *file) {
  std::string all;
  char piece[1 << 16];
  while (size_t size = file ? fread(piece, 1, sizeof piece, file) : 0) all.append(piece, size);
  return all;
}

// A Scratch is a file that goes with its scope.
struct Scratch {
  std::string path = std::string(getenv("TMPDIR") ?: "/tmp") + "/standinXXXXXX";
  explicit Scratch(const std::string &content) {
    FILE *file = fdopen(mkstemp(path.data()), "w");
    fwrite(content.data(), 1, content.size(), file);
    fclose(file);
  }
  ~Scratch() { unlink(path.c_str()); }
};

// entries writes a Kernel for each function whose line has the marker, and the given text before its most threads.
static std::string entries(const std::string &source, const char *marker, const char *bound, const std::string &lastArgs) {
  std::string text;
  for (size_t at = 0; (at = source.find(marker, at)) != source.npos; at++) {
    size_t start = source.rfind('\n', at) + 1;
    std::string line = source.substr(start, source.find('\n', at) - start), args;
    size_t nameAt = line.find("void ") + 5;
    std::string name = line.substr(nameAt, line.find('(', nameAt) - nameAt);
    int count = 0;
    for (char c : line)
      if (c == '*') args += std::string(count ? ", " : "") + "Any{b[" + std::to_string(count) + "]}", count++;
    text += "extern \"C\" const Kernel kernel_" + name + " = {[](void **b) { " + name + "(" + args + lastArgs + "); }, " + std::to_string(count) +
            ", " + std::to_string(atoi(line.c_str() + line.find(bound) + strlen(bound))) + "};\n";
  }
  return text;
}

// compile returns an image for load, which starts with its size; or "" and a log.
static std::string compile(const std::string &source, const std::string &command, std::string &log) {
  Scratch input(translate(source)), output("");
  FILE *compiler = popen((command + " -I'" SOURCES "' -std=c++17 -w -shared -fPIC -pipe -ffp-contract=off -fno-strict-aliasing -fno-exceptions" +
                          " -nodefaultlibs -x c++ '" + input.path + "' -o '" + output.path + "' -lm -lc 2>&1").c_str(), "r");
  log = readAll(compiler);
  if (pclose(compiler)) return "";
  FILE *file = fopen(output.path.c_str(), "r");
  std::string library = readAll(file);
  fclose(file);
  size_t size = library.size();
  return std::string((char *)&size, sizeof size) + library;
}

static void *load(const void *image) {
  Scratch file(std::string((const char *)image + sizeof(size_t), *(const size_t *)image));
  void *library = dlopen(file.path.c_str(), RTLD_NOW);
  if (library) *(const Thread **)dlsym(library, "emulated") = &thread;
  return library;
}

static const Kernel *find(void *library, const char *name) { return (const Kernel *)dlsym(library, (std::string("kernel_") + name).c_str()); }

} // namespace emulator

// A driver and a compiler of the kind that CUDA and HIP both have, for two devices. It is as strict as their
// documentation allows: the device is the thread's, new memory holds rubbish, and work is put off until someone waits for it.
// A device breaks if two streams use the same memory, one of them writing, with no event between them,
// or if the host changes what a copy is still to read.
#pragma once

#include "emulator.h"

#include <sys/mman.h>

#include <deque>
#include <functional>
#include <string_view>
#include <vector>

namespace driver {

// The two vendors give these the same numbers.
enum Status { ok = 0, invalidValue = 1, outOfMemory = 2, notInitialized = 3, invalidDevice = 101, invalidImage = 200, invalidContext = 201,
              invalidHandle = 400, notFound = 500, notReady = 600, launchFailed = 719, unknown = 999 };

constexpr size_t capacity = 1 << 30, page = 1 << 16;

struct Stream;

// A Clock says how much of each stream's work comes before something.
using Clock = std::map<Stream *, long>;

struct Device {
  unsigned warp;
  std::map<char *, size_t> blocks;
  size_t used;
  bool broken;
  std::vector<Stream *> streams;
  std::pair<Stream *, long> lastGraph; // where it ends
};

struct Access {
  long position; // after the work that makes it
  const char *start, *end;
  bool writes;
};

struct Stream {
  Device *device;
  std::deque<std::function<void()>> queue;
  long done;
  Clock follows; // of the work that comes next
  std::deque<Access> accesses; // of the work that is not done
};

struct Event {
  Stream *stream;
  long position; // of the work that it follows
  Clock follows;
};

struct Function {
  Device *device;
  const Kernel *kernel;
  unsigned shared; // the most dynamic shared memory that it may be given
};

struct Launch {
  Function *function;
  unsigned groups, threads, shared;
  std::vector<void *> buffers;
};

struct Graph {
  std::deque<Launch> nodes;
};

using Executable = std::map<const Launch *, std::pair<size_t, Launch>>; // the place and the launch of each node

static Device devices[2];
static std::map<const char *, size_t> pinned;
static bool initialized;
static thread_local Device *current;

static const char *statusName(int status) { return status == outOfMemory ? "out of memory" : status == launchFailed ? "launch failed" : "refused"; }

static Status choose(int number) {
  if (number < 0 || number > 1) return invalidDevice;
  current = devices + number;
  return ok;
}

// A block ends near a page that cannot be touched.
static size_t padded(size_t size) { return (size + 255) / 256 * 256; }
static size_t paged(size_t size) { return (size + page - 1) / page * page; }

static Status allocate(void **address, size_t size) {
  if (size == 0) return invalidValue;
  if (size > capacity - current->used) return outOfMemory;
  char *end = (char *)mmap(nullptr, paged(size) + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + paged(size);
  mprotect(end, page, PROT_NONE);
  *address = memset(end - padded(size), 0xfe, std::min<size_t>(size, 1 << 20));
  current->blocks[(char *)*address] = size, current->used += size;
  return ok;
}

static Status release(void *address) {
  auto block = current->blocks.find((char *)address);
  if (block == current->blocks.end()) return invalidValue;
  size_t size = block->second;
  munmap(block->first + padded(size) - paged(size), paged(size) + page);
  current->used -= size, current->blocks.erase(block);
  return ok;
}

static bool holds(Device *d, const void *address, size_t size) {
  auto block = d->blocks.upper_bound((char *)address);
  return block != d->blocks.begin() && (--block, (char *)address + size <= block->first + block->second);
}

static void fault(Device *d, const char *why) {
  if (why) fprintf(stderr, "stand-in: %s\n", why), d->broken = true;
}

static Status enqueue(Stream *s, std::function<void()> work) {
  if (!s || s->device != current) return invalidHandle;
  s->queue.push_back(work);
  return ok;
}

static long end(Stream *s) { return s->done + s->queue.size(); }

static Status await(Stream *s, long position) {
  for (; s && s->done < position; s->done++, s->queue.pop_front())
    if (!s->device->broken) s->queue.front()();
  while (s && !s->accesses.empty() && s->accesses.front().position <= s->done) s->accesses.pop_front();
  return current->broken ? launchFailed : ok;
}

static Stream *newStream() { return current->streams.emplace_back(new Stream{current}); }

// precedes reports whether a position in a stream is certain to come before what another is given next.
static bool precedes(Stream *first, long position, Stream *s) {
  auto known = s->follows.find(first);
  return first == s || position <= first->done || (known != s->follows.end() && position <= known->second);
}

// touch notes that the work which a stream is given next uses some of the device's memory.
static void touch(Stream *s, const void *address, size_t size, bool writes) {
  Access access{end(s) + 1, (const char *)address, (const char *)address + size, writes};
  for (Stream *other : s->device->streams)
    for (auto a = other->accesses.rbegin(); a != other->accesses.rend() && !precedes(other, a->position, s); a++)
      if ((writes || a->writes) && a->start < access.end && access.start < a->end) return fault(s->device, "two streams use the same memory in no order");
  s->accesses.push_back(access);
}

static Status record(Event *e, Stream *s) { return s && s->device == current ? (*e = {s, end(s), s->follows}, ok) : invalidHandle; }

static Status query(Event *e) { return e->stream && e->position > e->stream->done ? notReady : ok; }

static Status follow(Stream *s, Event e) {
  if (!e.stream) return ok; // it was never recorded
  e.follows[e.stream] = e.position;
  for (auto [other, position] : e.follows) s->follows[other] = std::max(s->follows[other], position);
  return enqueue(s, [first = e.stream, position = e.position] { await(first, position); });
}

static Status pin(void **address, size_t size) { return pinned[(char *)(*address = malloc(size))] = size, ok; }

static bool isPinned(const void *address, size_t size) {
  auto block = pinned.upper_bound((const char *)address);
  return block != pinned.begin() && (--block, (const char *)address + size <= block->first + block->second);
}

static Status copy(void *to, bool toDevice, const void *from, bool fromDevice, size_t size, Stream *s) {
  auto valid = [=] { return holds(s->device, to, size) == toDevice && holds(s->device, from, size) == fromDevice; };
  if (!s || !valid()) return invalidValue;
  if (fromDevice) touch(s, from, size, false);
  if (toDevice) touch(s, to, size, true);
  if (!fromDevice && !isPinned(from, size)) called("a copy from pageable memory");
  if (auto [graph, position] = s->device->lastGraph; !fromDevice && graph && graph != s && s->follows[graph] < position) called("a copy beside a graph");
  auto hash = [=] { return fromDevice ? 0 : std::hash<std::string_view>()({(const char *)from, size}); };
  return enqueue(s, [=, given = hash()] {
    if (!valid()) return fault(s->device, "a copy touches memory that was freed");
    if (hash() != given) return fault(s->device, "the host has changed what a copy was still to read");
    memcpy(to, from, size);
  });
}

static Status elapsed(float *milliseconds, Event *from, Event *to) {
  if (!from->stream || !to->stream) return invalidHandle;
  if (from->position > from->stream->done || to->position > to->stream->done) return notReady;
  *milliseconds = to->position - from->position; // one for each piece of work
  return ok;
}

static Status findFunction(Function **function, void *module, const char *name) {
  *function = new Function{current, emulator::find(module, name)};
  return (*function)->kernel ? ok : notFound;
}

static Status describe(Launch &l, void *function, const unsigned (&grid)[3], const unsigned (&group)[3], unsigned shared, void **params, void **extra) {
  l = {(Function *)function, grid[0], group[0], shared};
  if (l.function->device != current) return invalidHandle;
  if (!l.groups || l.groups >> 31 || !l.threads || grid[1] != 1 || grid[2] != 1 || group[1] != 1 || group[2] != 1 || shared > l.function->shared || extra) return invalidValue;
  for (int i = 0; i < l.function->kernel->buffers; i++) l.buffers.push_back(*(void **)params[i]);
  return ok;
}

// Of a kernel's buffers only the starts are known, and any may be written.
static Status launch(Launch l, Stream *s) {
  if (!s) return invalidHandle;
  for (void *buffer : l.buffers) touch(s, buffer, 1, true);
  return enqueue(s, [=]() mutable {
    for (void *buffer : l.buffers)
      if (!holds(s->device, buffer, 0)) return fault(s->device, "a kernel is given memory that is not its device's");
    fault(s->device, emulator::run(l.function->kernel, l.buffers.data(), l.groups, l.threads, s->device->warp, l.shared));
  });
}

// addNode takes only a chain, since nodes that do not depend on each other might run at once.
static Status addNode(Launch **node, Graph *g, Launch *const *after, size_t count, const Launch &l) {
  if (count != !g->nodes.empty() || (count && *after != &g->nodes.back())) return invalidValue;
  *node = &g->nodes.emplace_back(l);
  return ok;
}

static Executable *instantiate(Graph *g) {
  auto *e = new Executable;
  for (const Launch &node : g->nodes) e->insert({&node, {e->size(), node}});
  return e;
}

static Status update(Executable *e, const Launch *node, const Launch &l) {
  if (!e->count(node) || node->function != l.function) return invalidValue;
  e->at(node).second = l;
  return ok;
}

static Status launchGraph(Executable *e, Stream *s) {
  std::vector<Launch> chain(e->size());
  for (auto &node : *e) chain[node.second.first] = node.second.second;
  for (const Launch &l : chain)
    if (Status status = launch(l, s)) return status;
  return s->device->lastGraph = {s, end(s)}, ok;
}

struct Program {
  std::string source, image, log;

  // compile insists on an option that forbids contraction.
  bool compile(int count, const char *const *options, const char *exact, const std::string &flags) {
    log = std::string("the options lack ") + exact;
    for (int i = 0; i < count; i++)
      if (!strcmp(options[i], exact))
        image = emulator::compile(source + emulator::entries(source, "__global__", "__launch_bounds__(", ""), "${CXX:-c++} -include cuda_kernel.h " + flags, log);
    return !image.empty();
  }
};

} // namespace driver

// These make the body of a function of the vendor's: one that may come first, one that follows the call that
// initializes, one that needs a device, and one of the compiler's.
#define FIRST(...) { std::lock_guard held(lock); return Result(called(__func__) ? driver::unknown : (__VA_ARGS__)); }
#define LATER(...) FIRST(!driver::initialized ? driver::notInitialized : (__VA_ARGS__))
#define ON_DEVICE(...) LATER(!driver::current ? driver::invalidContext : (__VA_ARGS__))
#define COMPILER(...) { return CompilerResult(called(__func__) ? 11 : (__VA_ARGS__)); }

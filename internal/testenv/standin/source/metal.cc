// Stands in for Objective-C's runtime and Metal, with two devices, of which the first is Apple's. It ends the process
// at a message that its receiver does not know, or has not lived to see. Work is put off until someone waits for it.
#include "emulator.h"

#include <stdarg.h>

#include <deque>
#include <functional>
#include <optional>
#include <vector>

using std::string;

struct Size {
  unsigned long width, height, depth;
};

// An Object has the fields of every class. It is never freed, so that a use after its last release shows.
struct Object {
  string kind, text;
  Object *parent;
  int references = 1;
  std::vector<Object *> held;

  long number = 0;              // a device's index, a buffer's size, a language's version or a command buffer's status
  void *address = nullptr;      // a buffer's contents, a library or a kernel
  bool fastMath = true, encoding = false;
  std::deque<Object *> waiting; // in a queue
  std::vector<std::function<const char *()>> work;
  Object *pipeline = nullptr;
  std::vector<void *> buffers;
  std::optional<unsigned> bytes; // in the last entry of an encoder's table
};

enum { committed = 2, completed = 4, failed = 5 };

// The watchdog stops a command buffer of more dispatches, which take a millisecond each.
constexpr size_t patience = 100, tableSize = 31;

static long maxBufferLength() { return failing == "large buffers" ? 1 << 20 : 800 << 20; }

static thread_local std::vector<std::vector<Object *>> pools;

static void require(bool holds, const string &rule) {
  if (!holds) fprintf(stderr, "stand-in: %s\n", rule.c_str()), abort();
}

static bool isCounted(Object *o) { return o->kind != "device" && o->kind != "queue" && o->kind != "array" && o->kind != "class"; }

static Object *make(const string &kind, Object *parent = nullptr, const string &text = "") {
  auto *o = new Object{kind, text, parent};
  calls["live objects"] += isCounted(o);
  return o;
}

static void release(Object *o) {
  require(o->references > 0, "a " + o->kind + " was released too often");
  if (--o->references) return;
  calls["live objects"] -= isCounted(o);
  if (o->kind == "buffer") free(o->address);
  for (Object *held : o->held) release(held);
  o->held = {}, o->work.clear();
}

static Object *autoreleased(Object *o) { return pools.back().emplace_back(o); }

static Object *alive(Object *o, const string &kind) {
  require(o && o->references > 0 && o->kind == kind, "an argument is not a live " + kind);
  return o;
}

static Object *hold(Object *holder, Object *o) { return o->references++, holder->held.emplace_back(o); }

static Object *refuse(Object **error, const string &why) { return *error = autoreleased(make("error", nullptr, why)), nullptr; }

static Object *newLibrary(string source, Object *options, Object **error) {
  require(!options->fastMath && options->number >= (2 << 16 | 3), "the options allow fast math, or lack 64-bit buffers");
  require(source.find("#pragma METAL fp contract(off)") != source.npos, "the source allows contraction");
  require(source.find(", float &") == source.npos, "a reference has no address space");
  if (source.find("[[buffer(" + std::to_string(tableSize) + ")]]") != source.npos) return refuse(error, "'buffer' attribute parameter is out of bounds");
  for (size_t at = 0; (at = source.find("\tthreadgroup ", at)) != source.npos;) source.replace(at, 1, "static "); // groups run one after another
  static std::map<string, void *> libraries;
  void *&library = libraries[source];
  if (!library) {
    string log, entries = emulator::entries(source, " kernel void ", "max_total_threads_per_threadgroup(", ", emulated->group, emulated->number");
    string image = emulator::compile(source + entries, "clang++", log);
    if (image.empty()) return refuse(error, log);
    library = emulator::load(image.data());
  }
  Object *o = make("library");
  return o->address = library, o;
}

static void finish(Object *commands) {
  require(commands->number >= committed, "commands are awaited before they are committed");
  for (auto &waiting = commands->parent->waiting; commands->number == committed; waiting.pop_front()) {
    Object *next = waiting.front();
    if (called("work")) next->text = "refused";
    if (next->work.size() > patience) next->text = "timeout";
    for (auto &work : next->work)
      if (const char *fault = next->text.empty() ? work() : nullptr) next->text = fault;
    next->number = next->text.empty() ? completed : failed;
    release(next);
  }
}

static void dispatch(Object *encoder, Size groups, Size threads) {
  auto *kernel = (const Kernel *)alive(encoder->pipeline, "pipeline")->address;
  require(groups.width && groups.height == 1 && groups.depth == 1 && threads.height == 1 && threads.depth == 1, "a dispatch has the wrong shape");
  require((int)encoder->buffers.size() == kernel->buffers - 1 && encoder->bytes, "a kernel lacks a buffer");
  unsigned warp = encoder->pipeline->number;
  encoder->parent->work.push_back([=, buffers = encoder->buffers, bytes = *encoder->bytes]() mutable {
    buffers.push_back(&bytes);
    return emulator::run(kernel, buffers.data(), groups.width, threads.width, warp);
  });
}

// Arguments are taken in the order of the statements.
struct Arguments {
  va_list list;
  template <class T = long> T next() { return va_arg(list, T); }
  Object *object(const string &kind) { return alive(next<Object *>(), kind); }

  // place takes a buffer and an offset.
  char *place(Object *commands, long &room) {
    Object *buffer = hold(commands, object("buffer"));
    long offset = next();
    require(offset % 4 == 0, "an offset is not of whole words");
    return room = std::min(room, buffer->number - offset), (char *)buffer->address + offset;
  }
};

static long receive(Object *self, const string &selector, Arguments &args, double &real) {
  auto is = [&](const char *kind, const char *name) { return selector == name && self->kind == kind; };
  auto made = [&](const char *kind, void *address, long number) {
    Object *o = make(kind, self);
    return o->address = address, o->number = number, (long)o;
  };
  bool fails = called(selector.c_str());
  if (selector == "retain") return self->references++, (long)self;
  if (selector == "release") return release(self), 0;
  if (is("class", "alloc") && self->text == "MTLCompileOptions") return (long)make("raw options");
  if (is("raw options", "init")) return self->kind = "options", (long)self;
  if (is("class", "stringWithCString:encoding:") && self->text == "NSString") return (long)autoreleased(make("string", nullptr, args.next<char *>()));
  if (is("string", "UTF8String")) return (long)self->text.c_str();
  if (is("error", "localizedDescription") || is("device", "name")) return (long)autoreleased(make("string", nullptr, self->text));
  if (is("array", "count")) return self->held.size();
  if (is("array", "objectAtIndex:")) return (long)self->held.at(args.next());
  if (is("options", "setFastMathEnabled:")) return self->fastMath = args.next<int>() & 0xff, 0;
  if (is("options", "setLanguageVersion:")) return self->number = args.next(), 0;

  if (is("device", "recommendedMaxWorkingSetSize")) return 1 << 30;
  if (is("device", "maxBufferLength")) return maxBufferLength();
  if (is("device", "supportsFamily:")) return self->number == 0;
  if (is("device", "newLibraryWithSource:options:error:")) {
    Object *source = args.object("string"), *options = args.object("options"), **error = args.next<Object **>();
    return (long)(fails ? refuse(error, "refused") : newLibrary(source->text, options, error));
  }
  if (is("device", "newComputePipelineStateWithFunction:error:")) {
    Object *function = args.object("function");
    return fails ? (long)refuse(args.next<Object **>(), "refused") : made("pipeline", function->address, self->number ? 16 : 32);
  }
  if (fails) return 0;
  if (is("device", "newCommandQueue")) return made("queue", nullptr, 0);
  if (is("device", "newBufferWithLength:options:")) {
    long size = args.next();
    require(size > 0 && args.next() == 0, "a buffer is empty, or not shared");
    if (size > maxBufferLength()) return 0;
    return made("buffer", memset(malloc(size), 0xfe, std::min(size, 1l << 20)), size);
  }
  if (is("buffer", "contents")) return (long)self->address;
  if (is("library", "newFunctionWithName:")) {
    auto *kernel = emulator::find(self->address, args.object("string")->text.c_str());
    return kernel ? made("function", (void *)kernel, 0) : 0;
  }
  if (is("pipeline", "maxTotalThreadsPerThreadgroup")) return ((Kernel *)self->address)->threads;
  if (is("pipeline", "threadExecutionWidth")) return self->number;

  if (is("queue", "commandBuffer")) {
    if (self->waiting.size() >= 64) finish(self->waiting.front());
    return (long)autoreleased(make("commands", self));
  }
  if (is("commands", "computeCommandEncoder") || is("commands", "blitCommandEncoder") || is("commands", "commit")) {
    require(!self->encoding && self->number < committed, "commands are being encoded, or have been committed");
    if (selector != "commit") return self->encoding = true, (long)autoreleased(make(selector, self));
    return self->number = committed, self->references++, self->parent->waiting.push_back(self), 0;
  }
  if (is("commands", "waitUntilCompleted")) return finish(self), 0;
  if (is("commands", "status")) return self->number;
  if (is("commands", "error")) return self->number == failed ? (long)autoreleased(make("error", nullptr, self->text)) : 0;
  if (is("commands", "GPUStartTime")) return real = 0, 0;
  if (is("commands", "GPUEndTime")) return real = self->number == completed ? self->work.size() / 1000.0 : 0, 0;

  if (is("computeCommandEncoder", "endEncoding") || is("blitCommandEncoder", "endEncoding")) return self->parent->encoding = false, self->kind = "ended encoder", 0;
  if (is("computeCommandEncoder", "setComputePipelineState:")) return self->pipeline = hold(self->parent, args.object("pipeline")), 0;
  if (is("computeCommandEncoder", "setBuffers:offsets:withRange:")) {
    Object **buffers = args.next<Object **>();
    long *offsets = args.next<long *>(), first = args.next(), count = args.next();
    require(first == 0 && count < (long)tableSize, "buffers are out of range, or take the place of the bytes");
    self->buffers.resize(count);
    for (int i = 0; i < count; i++) self->buffers[i] = (char *)hold(self->parent, alive(buffers[i], "buffer"))->address + offsets[i];
    return 0;
  }
  if (is("computeCommandEncoder", "setBytes:length:atIndex:")) {
    self->bytes = *args.next<unsigned *>();
    return require(args.next() == 4 && args.next() == tableSize - 1, "the bytes are not a word in the last entry"), 0;
  }
  if (is("computeCommandEncoder", "dispatchThreadgroups:threadsPerThreadgroup:")) {
    Size groups = args.next<Size>();
    return dispatch(self, groups, args.next<Size>()), 0;
  }
  if (is("blitCommandEncoder", "copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:")) {
    long room = 1l << 62;
    char *from = args.place(self->parent, room), *to = args.place(self->parent, room);
    long size = args.next();
    require(size > 0 && size % 4 == 0 && size <= room, "a copy is not of whole words within its buffers");
    return self->parent->work.push_back([=] { return memcpy(to, from, size), nullptr; }), 0;
  }
  return require(false, "a " + self->kind + " does not know " + selector), 0;
}

// On amd64 this comes back in the registers of both an integer and a float.
struct Reply {
  long integer;
  double real;
};

extern "C" {

Reply objc_msgSend(Object *self, const char *selector, ...) {
  std::lock_guard held(lock);
  Reply reply = {};
  if (!self) return reply;
  require(!pools.empty(), string(selector) + " is sent on a thread that has no pool");
  require(self->references > 0, string(selector) + " is sent to a released " + self->kind);
  Arguments args;
  va_start(args.list, selector);
  reply.integer = receive(self, selector, args, reply.real);
  va_end(args.list);
  return reply;
}

const char *sel_registerName(const char *name) { return strdup(name); }

Object *objc_getClass(const char *name) {
  std::lock_guard held(lock);
  return make("class", nullptr, name);
}

void *objc_autoreleasePoolPush() { return pools.emplace_back(), (char *)&pools + pools.size(); }

void objc_autoreleasePoolPop(void *pool) {
  std::lock_guard held(lock);
  require(pool == (char *)&pools + pools.size(), "a pool is not this thread's latest");
  for (Object *o : pools.back()) release(o);
  pools.pop_back();
}

Object *MTLCopyAllDevices() {
  std::lock_guard held(lock);
  Object *all = make("array");
  for (int i = 0; i < 2; i++) all->held.emplace_back(make("device", nullptr, "Stand-in"))->number = i;
  return all;
}
}

// What an emulated kernel and the emulator know of each other.
#pragma once

struct Thread {
  unsigned number, group, groups, warp, threads;
  void (*barrier)();
  // Waits until each thread of the warp has brought a parcel, and returns them all.
  const struct Parcel *(*gather)(const void *bytes, unsigned size);
  void (*fault)(const char *why);
  // Starts a copy to shared memory, of some bytes and then zeros up to a size; ends a batch of those; and awaits all but the latest batches.
  void (*copy)(void *to, const void *from, unsigned size, unsigned filled), (*commit)(), (*await)(unsigned but);
  char *shared; // the dynamic shared memory
};

struct alignas(16) Parcel {
  unsigned char bytes[128];
};

struct Kernel {
  void (*entry)(void **buffers);
  int buffers;
  unsigned threads; // the most in a group
};

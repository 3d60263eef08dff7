// Lets a test count a stand-in's calls, and make them fail.
#pragma once

#include <map>
#include <mutex>
#include <string>

static std::recursive_mutex lock;
static std::map<std::string, int> calls;
static thread_local std::map<std::string, int> ownCalls;
static std::string failing;

extern "C" int standin_calls(const char *name) {
  std::lock_guard held(lock);
  return calls[name];
}

extern "C" int standin_own_calls(const char *name) { return ownCalls[name]; }

extern "C" void standin_fail(const char *name) {
  std::lock_guard held(lock);
  failing = name;
}

// called counts a call, and reports whether it is to fail.
static bool called(const char *name) {
  std::lock_guard held(lock);
  calls[name]++, ownCalls[name]++;
  return failing == name;
}

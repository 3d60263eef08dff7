// Rewrites what CUDA has and C++ lacks.
#pragma once

#include <ctype.h>

#include <string>
#include <vector>

namespace emulator {

// call returns an asm statement's instruction as a call of a function in ptx.h:
//
//	"ex2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(a)    becomes    ptx_ex2_approx_ftz_f32((r), (a))
static std::string call(const std::string &statement) {
  size_t end = statement.find(";\"");
  std::vector<std::string> operands;
  for (size_t at = end + 2; (at = statement.find("\"(", at)) != statement.npos;) {
    size_t start = ++at;
    for (int depth = 0; depth += (statement[at] == '(') - (statement[at] == ')'), at++, depth;) continue;
    operands.push_back(statement.substr(start, at - start));
  }
  std::string text = "ptx_";
  size_t at = 1;
  for (; at < end && statement[at] != ' '; at++) text += statement[at] == '.' ? '_' : statement[at];
  for (text += '('; at < end; at++) {
    if (statement[at] == '%') {
      text += operands.at(atoi(&statement[at + 1]));
      while (isdigit(statement[at + 1])) at++;
    } else if (!strchr("{}[]", statement[at])) {
      text += statement[at];
    }
  }
  return text + ")";
}

// translate replaces each asm statement, and the declaration of dynamic shared memory.
static std::string translate(std::string source) {
  for (std::string opening : {"asm volatile(", "asm("})
    for (size_t at = 0; (at = source.find(opening, at)) != source.npos;) {
      size_t start = at + opening.size(), end = source.find(");", start);
      source.replace(at, end + 1 - at, call(source.substr(start, end - start)));
    }
  if (size_t at = source.find("extern __shared__"); at != source.npos) source.replace(at, source.find('\n', at) - at, "#define scratch (emulated->shared)");
  return source;
}

} // namespace emulator

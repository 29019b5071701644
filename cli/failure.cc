#include "failure.h"

#include <atomic>
#include <cstdio>
#include <string>

#include "printing.h"

namespace octile::cli {
namespace {

const char* kind_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::input:
      return "input";
    case ErrorKind::limit:
      return "limit";
    case ErrorKind::interrupted:
      return "interrupted";
    case ErrorKind::internal:
      break;
  }
  return "internal";
}

}  // namespace

int report_failure(ErrorKind kind, std::string_view message, bool json) {
  static std::atomic_flag reported;  // the work and the Ctrl-C timer may both get here
  const int code = static_cast<int>(kind);
  if (reported.test_and_set()) return code;
  print_message("error", message);
  if (json) {
    std::printf("{\"error\": %s, \"kind\": \"%s\", \"exit_code\": %d}\n", json_string(message).c_str(), kind_name(kind),
                code);
    std::fflush(stdout);
  }
  return code;
}

}  // namespace octile::cli

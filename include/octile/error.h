#pragma once

#include <stdexcept>
#include <string>

#include "octile/export.h"

namespace octile {

/// The values are the command's exit codes.
enum class ErrorKind {
  internal = 1,      ///< a fault of octile's
  input = 2,         ///< bad usage, model or data
  limit = 3,         ///< a limit or a requested quality cannot be met
  interrupted = 130  ///< the stop token fired
};

/// Everything that octile throws. The message names the file, node or option, and the remedy.
class OCTILE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace octile

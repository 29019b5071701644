#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace octile {

/// A regular expression that matches bytes, in bounded time. One thread at a time may use it.
class Pattern {
 public:
  /// Throws an input error if it is not valid. Errors start with `rule`.
  Pattern(std::string_view regex, std::string rule);
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  ~Pattern();

  /// Whether it matches anywhere in `name`. Throws a limit error if that takes too many steps to tell.
  bool is_found_in(std::string_view name);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace octile

#pragma once

#include <exception>
#include <vector>

#include "runtime/ort.h"
#include "runtime/session.h"

namespace octile {

inline constexpr const char* kTapDomain = "octile";

/// Puts a custom operator inline after each tapped value. An observer on a side branch would run last, and so keep
/// every value alive.
void insert_taps(Graph& graph, const std::vector<Tap>& taps);

/// What the taps of the run on this thread share.
struct TapRun {
  explicit TapRun(void* run_context);
  TapRun(const TapRun&) = delete;
  TapRun& operator=(const TapRun&) = delete;
  ~TapRun();

  void* context;
  std::exception_ptr failure;  ///< exceptions must not cross the C API
  TapRun* outer;
};

/// The operators that `insert_taps` names, bound to their callbacks. Must outlive the session.
class TapOperators {
 public:
  explicit TapOperators(std::vector<Tap> taps);
  TapOperators(const TapOperators&) = delete;
  TapOperators& operator=(const TapOperators&) = delete;
  ~TapOperators() = default;

  OrtCustomOpDomain* domain() const { return domain_.get(); }

  struct Operator : OrtCustomOp {
    const std::vector<Tap>* taps = nullptr;
    const char* name = nullptr;
  };

 private:
  std::vector<Tap> taps_;
  Operator observe_, rewrite_;
  ort::Owned<OrtCustomOpDomain> domain_;
};

}  // namespace octile

#include "plan/scopes/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <vector>

#include "base/fail.h"

namespace octile {
namespace {

// For one name. Ordinary patterns take a few hundred.
constexpr std::uint32_t kMostMatchSteps = 100'000;
constexpr std::size_t kMatchWorkspace = 1 << 15;
// With these, what ECMAScript accepts means the same here.
constexpr std::uint32_t kPatternSyntax = PCRE2_ALT_BSUX | PCRE2_ALLOW_EMPTY_CLASS | PCRE2_DOLLAR_ENDONLY;

template <typename T>
using Pcre2Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR code_units(std::string_view letters) {
  return reinterpret_cast<PCRE2_SPTR>(letters.empty() ? "" : letters.data());
}

std::string pcre2_words(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

struct Pattern::State {
  std::string rule;
  Pcre2Owned<pcre2_code> code{nullptr, pcre2_code_free};
  Pcre2Owned<pcre2_match_data> match{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Pcre2Owned<pcre2_match_context> limits{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  std::vector<int> workspace;  ///< empty until backtracking has proved too slow
};

Pattern::Pattern(std::string_view regex, std::string rule) : state_(std::make_unique<State>()) {
  state_->rule = std::move(rule);
  const Pcre2Owned<pcre2_compile_context> context(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  pcre2_set_compile_extra_options(context.get(), PCRE2_EXTRA_BAD_ESCAPE_IS_LITERAL);
  int error = 0;
  PCRE2_SIZE offset = 0;
  state_->code.reset(pcre2_compile(code_units(regex), regex.size(), kPatternSyntax, &error, &offset, context.get()));
  if (!state_->code) {
    fail_input("{}: the pattern is not valid ({}, at character {}). The syntax is PCRE2's", state_->rule,
               pcre2_words(error), offset);
  }
  pcre2_set_match_limit(state_->limits.get(), kMostMatchSteps);
}

Pattern::~Pattern() = default;

bool Pattern::is_found_in(std::string_view name) {
  State& state = *state_;
  int outcome = PCRE2_ERROR_MATCHLIMIT;
  if (state.workspace.empty()) {
    outcome = pcre2_match(state.code.get(), code_units(name), name.size(), 0, 0, state.match.get(), state.limits.get());
  }
  // PCRE2's other matcher never backtracks, so it settles patterns like (.*)*x. It cannot do back-references.
  if (outcome == PCRE2_ERROR_MATCHLIMIT) {
    state.workspace.resize(kMatchWorkspace);
    outcome = pcre2_dfa_match(state.code.get(), code_units(name), name.size(), 0, PCRE2_DFA_SHORTEST, state.match.get(),
                              state.limits.get(), state.workspace.data(), state.workspace.size());
  }
  if (outcome < 0 && outcome != PCRE2_ERROR_NOMATCH) {
    fail_limit("{}: matching '{}' takes over {} steps. Simplify the pattern: avoid repeats inside repeats", state.rule,
               name, kMostMatchSteps);
  }
  return outcome >= 0;
}

}  // namespace octile

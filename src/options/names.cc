#include "options/names.h"

#include "octile/option_table.h"

namespace octile {

template <>
inline constexpr auto kNamesOf<Command> = names("quantize", "calibrate", "table", "compare", "inspect", "evaluate",
                                                "kv-scales");

namespace {

template <typename Enum>
std::string_view spelling(Enum value) {
  return kNamesOf<Enum>.at(static_cast<std::size_t>(value));
}

}  // namespace

std::string_view name_of(Mode mode) { return spelling(mode); }
std::string_view name_of(Effort effort) { return spelling(effort); }
std::string_view name_of(Method method) { return spelling(method); }
std::string_view name_of(Activations activations) { return spelling(activations); }
std::string_view name_of(Weights weights) { return spelling(weights); }
std::string_view name_of(Format format) { return spelling(format); }
std::string_view name_of(Layout layout) { return spelling(layout); }
std::string_view name_of(FloatType type) { return spelling(type); }
std::string_view name_of(Refinement refinement) { return spelling(refinement); }
std::string_view name_of(ResizeFilter filter) { return spelling(filter); }
std::string_view name_of(Task task) { return spelling(task); }
std::string_view name_of(Command command) { return spelling(command); }

}  // namespace octile

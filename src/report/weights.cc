#include "report/weights.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

namespace octile {

std::string describe(const WeightGroup& group) {
  const std::string size =
      text("{} in {}", size_text(group.bytes), group.form == "small" ? "scales and small constants" : group.form);
  return group.reason.empty() ? size : text("{}, as {}: {}", size, listed(group.names, 2), group.reason);
}

std::string weights_line(std::span<const WeightGroup> account) {
  std::vector<WeightGroup> forms;
  for (const WeightGroup& group : account) {
    const auto found = std::ranges::find(forms, group.form, &WeightGroup::form);
    (found != forms.end() ? *found : forms.emplace_back(WeightGroup{.form = group.form})).bytes += group.bytes;
  }
  std::vector<std::string> parts;
  std::ranges::transform(forms, std::back_inserter(parts), [](const WeightGroup& form) { return describe(form); });
  return joined(parts);
}

nlohmann::ordered_json weights_json(std::span<const WeightGroup> account) {
  auto json = nlohmann::ordered_json::array();
  for (const WeightGroup& group : account) {
    json.push_back({{"form", group.form},
                    {"bytes", group.bytes},
                    {"weights", group.weights},
                    {"reason", group.reason},
                    {"names", group.names}});
  }
  return json;
}

}  // namespace octile

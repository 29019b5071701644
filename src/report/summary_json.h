#pragma once

// What the JSON of a run, of a comparison and of the HTML report share.

#include <nlohmann/json.hpp>

#include "octile/compare.h"
#include "octile/report.h"

namespace octile {

struct ChangedSample;

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <typename T, typename Convert>
Json array_of(const std::vector<T>& items, Convert convert) {
  Json result = Json::array();
  for (const T& item : items) result.push_back(convert(item));
  return result;
}

/// The members that scripts read first: the task's figure, the speed-ups and the SQNR.
void add_headline(Json& json, const std::optional<Verification>& given);
Json verification_json(const Verification& check);
Json harm_json(const LayerHarm& layer);
Json report_json(const Report& report);
Json comparison_json(const Comparison& comparison);
Json changed_sample_json(const ChangedSample& sample);

/// Indented. Names in a model need not be valid UTF-8, and are mended.
std::string written(const Json& json);

}  // namespace octile

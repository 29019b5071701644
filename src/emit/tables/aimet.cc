#include "emit/tables/aimet.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "format/element.h"

namespace octile {
namespace {

/// An offset is minus the zero point, counted from the type's lowest code.
nlohmann::ordered_json encoding_of(const std::string& name, const Quantizer& quantizer) {
  std::vector<std::int32_t> offsets;
  for (const std::int32_t zero_point : quantizer.zero_points)
    offsets.push_back(element_of(quantizer.type).lowest - zero_point);
  return {{"name", name},
          {"dtype", "INT"},
          {"bw", bits_of(quantizer.type)},
          {"enc_type", quantizer.granularity == Granularity::channel ? "PER_CHANNEL" : "PER_TENSOR"},
          {"is_sym", quantizer.symmetric},
          {"scale", quantizer.scales},
          {"offset", offsets}};
}

/// The number, or a list's only one. Nothing for a list of several.
std::optional<double> single(const nlohmann::json& numbers) {
  if (!numbers.is_array()) return numbers.get<double>();
  return numbers.size() == 1 ? single(numbers.front()) : std::nullopt;
}

void add_span(RangeTable& ranges, const std::string& name, std::optional<double> scale, std::optional<double> offset,
              int bits) {
  if (!scale || !offset) return;
  const double low = *scale * *offset, high = *scale * (*offset + std::exp2(bits) - 1);
  if (!(low < high) || !(std::max(-low, high) < std::numeric_limits<float>::max()))
    fail_input("the scale or offset of {:?} is out of range", name);
  ranges[name] = {static_cast<float>(low), static_cast<float>(high)};
}

void read_version_2(const nlohmann::json& entry, RangeTable& ranges) {
  const std::optional<DataType> type = data_type_named(entry.at("output_dtype").get<std::string>());
  const Element* element = type ? find_element(*type) : nullptr;
  if (element == nullptr || !element->is_integer() || !entry.contains("y_scale")) return;
  const nlohmann::json point = entry.value("y_zero_point", nlohmann::json());
  const std::optional<double> zero_point = point.is_null() ? 0 : single(point);
  if (zero_point)
    add_span(ranges, entry.at("name"), single(entry.at("y_scale")), element->lowest - *zero_point, bits_of(*type));
}

/// A tensor that is left in float has no scale.
void read_earlier(const std::string& name, const nlohmann::json& entry, const char* bits, RangeTable& ranges) {
  if (entry.contains("scale")) {
    add_span(ranges, name, single(entry.at("scale")), single(entry.at("offset")), entry.at(bits));
  } else if (entry.contains("min")) {
    const double low = entry.at("min"), step = (entry.at("max").get<double>() - low) / 255;
    add_span(ranges, name, step, low / step, 8);
  }
}

}  // namespace

std::string aimet_encodings(const Plan& plan, const Graph& model) {
  nlohmann::ordered_json activations = nlohmann::ordered_json::array(), weights = activations;
  std::set<std::string> written;
  for (const Site& site : plan.sites) {
    const Quantizer& quantizer = plan.quantizers[site.quantizer];
    const ValueId id = model.find_value(site.value);
    if (id == kNone || quantizer.kind == QuantizerKind::bias || !written.insert(site.value).second) continue;
    const Node* maker = model.producer(id);
    if (quantizer.kind == QuantizerKind::activation) {
      activations.push_back(encoding_of(site.value, quantizer));
    } else if (maker == nullptr || maker->is("Constant")) {
      (quantizer.symmetric ? weights : activations).push_back(encoding_of(site.value, quantizer));
    }
  }
  if (activations.empty())
    fail_input("'{}' has no float32 activation to encode. AIMET takes only float32 models", model.facts.label);
  const nlohmann::ordered_json arguments = {{"activation_bitwidth", 8},
                                            {"param_bitwidth", 8},
                                            {"dtype", "int"},
                                            {"is_symmetric", true},
                                            {"per_channel_quantization", true},
                                            {"quant_scheme", "post_training_tf"}};
  const nlohmann::ordered_json all = {{"version", "1.0.0"},
                                      {"activation_encodings", activations},
                                      {"param_encodings", weights},
                                      {"quantizer_args", arguments}};
  try {
    return all.dump(1) + '\n';
  } catch (const nlohmann::json::exception&) {
    fail_input("a tensor's name in '{}' is not UTF-8, so JSON cannot hold it. Rename it", model.facts.label);
  }
}

bool is_aimet(const nlohmann::json& document) {
  return document.contains("activation_encodings") || (document.contains("encodings") && document.contains("version"));
}

RangeTable aimet_ranges(const nlohmann::json& document) {
  RangeTable ranges;
  try {
    if (document.contains("encodings")) {
      for (const nlohmann::json& entry : document.at("encodings")) read_version_2(entry, ranges);
    } else if (const nlohmann::json& all = document.at("activation_encodings"); all.is_array()) {
      for (const nlohmann::json& entry : all) read_earlier(entry.at("name"), entry, "bw", ranges);
    } else {
      for (const auto& entry : all.items()) read_earlier(entry.key(), entry.value().at(0), "bitwidth", ranges);
    }
  } catch (const nlohmann::json::exception& error) {
    fail_input("an AIMET encoding is incomplete ({})", error.what());
  }
  return ranges;
}

}  // namespace octile

#include "api/provider.h"

#include <atomic>
#include <sstream>

#include "base/fail.h"
#include "base/text.h"
#include "octile/statistics.h"
#include "runtime/session.h"

namespace octile {
namespace {

constexpr std::string_view kCpu = "CPUExecutionProvider";

std::atomic<bool> runtime_is_shared = false;

/// Empty if ONNX Runtime lacks it.
std::string full_name(const std::string& asked) {
  const std::string wanted = lower_case(asked);
  for (const std::string& name : available_providers()) {
    if (lower_case(name) == wanted || lower_case(name) == wanted + "executionprovider") return name;
  }
  return "";
}

/// A word with '=' is an option of the provider before it. The names stay as they were typed.
std::vector<Provider> parse_providers(std::string asked) {
  std::erase_if(asked, [](char each) { return std::string_view("[]'\"").find(each) != std::string_view::npos; });
  std::vector<Provider> providers;
  std::string* value = nullptr;
  std::istringstream words(asked);
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    word.erase(word.find_last_not_of(' ') + 1);
    if (const std::size_t equals = word.find('='); equals != std::string::npos) {
      if (providers.empty() || equals == 0)
        fail_input("--provider must be NAME[,KEY=VALUE], such as cuda,device_id=1, not '{}'", asked);
      value = &(providers.back().options[word.substr(0, equals)] = word.substr(equals + 1));
    } else if (value != nullptr && word.find(':') != std::string::npos) {
      // TensorRT's lists of shapes hold commas.
      *value += "," + word;
    } else if (!word.empty()) {
      providers.push_back({word});
      value = nullptr;
    }
  }
  return providers;
}

/// Why a model cannot be loaded on the provider. Empty if it can.
std::string failure_of(const Provider& provider) {
  Graph graph;
  graph.facts.opsets[""] = 13;
  graph.facts.label = "a model of one node";
  const ValueId input = graph.add_value("x", DataType::float32);
  graph.value(input).shape = Dimensions{{.size = 1}};
  graph.set_inputs(kMainBlock, {input});
  graph.set_outputs(kMainBlock, {graph.add_op(kMainBlock, "y", "Relu", {input}, DataType::float32)});
  try {
    const Session session(graph, {.provider = provider});
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

void set_runtime_is_shared(bool shared) { runtime_is_shared = shared; }

bool is_accelerator(const std::string& provider) {
  for (const Provider& each : parse_providers(provider)) {
    if (const std::string name = full_name(each.name); !name.empty()) return name != kCpu;
  }
  return false;
}

Provider usable_provider(const std::string& asked, Monitor& monitor) {
  const std::vector<Provider> providers = parse_providers(asked);
  for (std::size_t i = 0; i < providers.size(); ++i) {
    Provider provider{full_name(providers[i].name), providers[i].options};
    const std::string next =
        i + 1 < providers.size() ? text("'{}' is tried", providers[i + 1].name) : "calibration runs on the CPU";
    if (provider.name == kCpu) {
      if (!provider.options.empty()) fail_input("--provider {} takes no options; leave them out", providers[i].name);
      break;
    }
    if (provider.name.empty()) {
      monitor.warn(text("ONNX Runtime {} has no provider '{}', so {}. It has {}", onnxruntime_version(),
                        providers[i].name, next, joined(available_providers())));
      continue;
    }
    if (runtime_is_shared) {
      fail_input(
          "the provider '{}' cannot share a process with Python's ONNX Runtime. Give it to octile.calibrate(), which "
          "starts a process of its own, and pass the result here as stats",
          providers[i].name);
    }
    const std::string failure = failure_of(provider);
    if (failure.empty()) return provider;
    monitor.warn(text("'{}' does not load, so {}: {}", providers[i].name, next, failure));
  }
  return {};
}

}  // namespace octile

#include "backends/kendryte/nncase.h"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/fail.h"
#include "base/files.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "runtime/python_child.h"

namespace octile {
namespace {

using Json = nlohmann::json;
using platform::ProcessResult;
using End = ProcessResult::End;

constexpr int kUnusableInstallation = 3;
constexpr double kProbeSeconds = 120;

[[noreturn]] void fail_to_find(const Nncase& nncase, const ProcessResult& result) {
  fail_input(
      "the {0} target needs {1}, and '{2}' will not do: {3}. Name a Python that has it with --nncase-python or "
      "OCTILE_NNCASE_PYTHON; `scripts/setup-nncase DIR {0}` in octile's source makes one, DIR/{0}/bin/python",
      nncase.chip,
      nncase.chip == "k210" ? "nncase 1.9, which runs on Python 3.10 at most"
                            : "nncase and nncase-kpu 2.11 with .NET 7",
      utf8(nncase.python), last_words(result, 2));
}

/// nncase's complaint, without its progress lines and .NET's stack.
std::string complaint(ProcessResult result) {
  std::istringstream stream(result.output);
  result.output.clear();
  for (std::string line; std::getline(stream, line);) {
    const bool stack = line.starts_with("   at ") || line.find("--- End of") != std::string::npos;
    const bool chatter = line.ends_with("...") || line.starts_with(" |") || line.starts_with("WARN: Cannot find a") ||
                         line.find("PluginLoader") != std::string::npos ||
                         line.find("NNCASE_PLUGIN_PATH") != std::string::npos;
    if (!stack && !chatter) result.output += line + '\n';
  }
  return last_words(result, 4);
}

[[noreturn]] void fail_to(std::string_view action, const Nncase& nncase, const ProcessResult& result,
                          const std::string& memory_hint = "") {
  if (result.end == End::timed_out) {
    fail_limit("nncase did not {} the model within {} s. Raise --compile-timeout, or use fewer --samples", action,
               nncase.seconds);
  }
  const std::string words = complaint(result), lower = lower_case(words);
  if (lower.find("ran out of memory") != std::string::npos) {
    fail_limit(
        "the model's feature maps do not fit in the {}'s KPU memory{}. Use a smaller input or fewer channels. "
        "nncase says: {}",
        nncase.chip, memory_hint, words);
  }
  if (lower.find("not support") != std::string::npos || lower.find("unsupported") != std::string::npos) {
    fail_input(
        "nncase cannot {} part of the model for the {}. Replace that part, or cut the model before it and run "
        "the rest in your program. nncase says: {}",
        action, nncase.chip, words);
  }
  fail_input("nncase cannot {} the model for the {}: {}", action, nncase.chip, words);
}

/// A folder through which a request and its answer pass. nncase_child.py describes the files.
class Exchange {
 public:
  explicit Exchange(const Nncase& nncase) : nncase_(nncase) { request["chip"] = nncase.chip; }

  Json request;

  std::filesystem::path file(const std::string& name) const { return folder_.path() / name; }

  void put_feeds(std::span<const Tensors> feeds) {
    request["samples"] = feeds.size();
    request["inputs"] = Json::array();
    for (std::size_t input = 0; input < feeds.front().size(); ++input) {
      AtomicFile stack(file(text("input{}", input)));
      for (const Tensors& feed : feeds) stack.write(feed[input].bytes());
      stack.commit();
      const Tensor& first = feeds.front()[input];
      request["inputs"].push_back({{"type", name_of(first.type())}, {"shape", first.shape()}});
    }
  }

  /// All runs of one exchange share the time limit.
  ProcessResult run(const std::string& action) const {
    write_file(file("request.json"), request.dump(-1, ' ', false, Json::error_handler_t::replace));
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
    ProcessResult result = run_python({.interpreter = nncase_.python,
                                       .script = "backends/kendryte/nncase_child.py",
                                       .arguments = {action, utf8(folder_.path())},
                                       .seconds = nncase_.seconds - spent.count(),
                                       .stop = nncase_.stop});
    if (result.end == End::not_started || (result.end == End::exited && result.code == kUnusableInstallation)) {
      fail_to_find(nncase_, result);
    }
    return result;
  }

  bool answered(const ProcessResult& result) const {
    return result.succeeded() && std::filesystem::exists(file("answer.json"));
  }
  Json answer() const { return Json::parse(MappedFile(file("answer.json")).text()); }

 private:
  const Nncase& nncase_;
  TemporaryFolder folder_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

Json to_json(const NncasePreprocess& preprocess, const Shape& shape) {
  return {{"input_type", name_of(preprocess.type)},
          {"input_layout", preprocess.layout == Layout::nhwc ? "NHWC" : "NCHW"},
          {"input_shape", shape},
          {"input_range", {0.0F, preprocess.top}},
          {"swapRB", preprocess.swap_rb},
          {"letterbox_value", preprocess.pad},
          {"mean", preprocess.mean},
          {"std", preprocess.std}};
}

void put_switches(Json& request, const NncaseSwitches& switches) {
  request["quant_type"] = switches.quant_type;
  request["w_quant_type"] = switches.w_quant_type;
  request["dump_dir"] = switches.dump_dir.empty() ? "" : utf8(std::filesystem::absolute(switches.dump_dir));
  request["dump_ir"] = switches.dump_ir;
  request["dump_asm"] = switches.dump_asm;
  request["dump_quant_error"] = switches.dump_quant_error;
}

}  // namespace

Nncase find_nncase(const std::string& chip, const Options& options, std::stop_token stop) {
  if (chip != "k210" && chip != "k230") fail_input("nncase compiles for the k210 and the k230, not for '{}'", chip);
  Nncase nncase{.chip = chip, .python = options.nncase_python, .stop = std::move(stop)};
  if (nncase.python.empty()) nncase.python = path_from_utf8(platform::environment("OCTILE_NNCASE_PYTHON"));
  if (nncase.python.empty()) nncase.python = default_python();
  nncase.seconds = options.compile_timeout.value_or(nncase.seconds);
  if (!(nncase.seconds > 0)) fail_input("--compile-timeout must be a positive number of seconds");
  return nncase;
}

std::string nncase_version(const Nncase& nncase) {
  Nncase patient = nncase;
  patient.seconds = kProbeSeconds;
  const Exchange exchange(patient);
  ProcessResult result = exchange.run("probe");
  if (!exchange.answered(result)) fail_to_find(nncase, result);
  return exchange.answer().at("version");
}

NncaseBuild compile_with_nncase(const Nncase& nncase, const NncaseJob& job) {
  Exchange exchange(nncase);
  write_file(exchange.file("model.onnx"), job.model);
  exchange.put_feeds(job.feeds);
  put_switches(exchange.request, job.switches);
  exchange.request["preprocess"] = job.preprocess ? to_json(*job.preprocess, job.feeds[0][0].shape()) : Json::object();
  exchange.request["ranges"] = Json::object();
  for (const auto& [name, range] : job.ranges) exchange.request["ranges"][name] = {range.low, range.high};

  NncaseBuild build;
  ProcessResult result = exchange.run("compile");
  if (!exchange.answered(result) && result.end != End::timed_out && !job.ranges.empty() &&
      std::filesystem::exists(exchange.file("scheme.json"))) {
    // nncase aborts if one of its own tensors has no name, since no scheme can then give it a range.
    build.scheme_failure = complaint(result);
    exchange.request["ranges"].clear();
    result = exchange.run("compile");
  }
  if (!exchange.answered(result)) fail_to("compile", nncase, result, job.memory_hint);

  const Json answer = exchange.answer();
  build.kmodel = MappedFile(exchange.file("model.kmodel")).text();
  build.kpu_operations = answer.value("kpu_operations", build.kpu_operations);
  build.quantized_weights = answer.value("quantized_weights", build.quantized_weights);
  build.memory = answer.value("memory", build.memory);
  build.ranges_given = answer.value("ranges_given", build.ranges_given);
  build.ranges_measured = answer.value("ranges_measured", build.ranges_measured);
  return build;
}

std::vector<Tensors> simulate_with_nncase(const Nncase& nncase, std::string_view kmodel, std::span<const Tensors> feeds,
                                          std::span<const TensorForm> outputs) {
  if (feeds.empty()) return {};
  Exchange exchange(nncase);
  write_file(exchange.file("model.kmodel"), kmodel);
  exchange.put_feeds(feeds);
  for (const TensorForm& output : outputs) {
    exchange.request["outputs"].push_back({{"type", name_of(output.type)}, {"shape", output.shape}});
  }
  const ProcessResult result = exchange.run("simulate");
  if (!exchange.answered(result)) fail_to("simulate", nncase, result);

  std::vector<Tensors> results(feeds.size());
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    const MappedFile stack(exchange.file(text("output{}", output)));
    const std::size_t each = stack.bytes().size() / feeds.size();
    for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
      results[feed].push_back(
          Tensor::copy_of(outputs[output].type, outputs[output].shape, stack.bytes().subspan(feed * each, each)));
    }
  }
  return results;
}

}  // namespace octile

#include "backends/compiler.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "io/onnx.h"
#include "runtime/python_child.h"

namespace octile {
namespace {

/// The folder through which a request and its answer pass. python/compiler_exchange.py describes the files.
class CompilerCall {
 public:
  CompilerCall(const Target& target, const Options& options, const Monitor& monitor)
      : runtime_(target.runtime),
        call_{.interpreter = options.compiler_python.empty() ? default_python() : options.compiler_python,
              .script = runtime_.compiler_script,
              .arguments = {utf8(folder.path())},
              .stop = monitor.stop_token(),
              .modules = "backends/python/"} {
    request["chip"] = options.chip;
    call_.seconds = options.compile_timeout.value_or(call_.seconds);
  }

  /// The script's last answer, which it writes at each stage.
  nlohmann::json run() {
    write_file(folder.path() / "request.json", request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    result = run_python(call_);
    const std::filesystem::path file = folder.path() / "answer.json";
    if (!std::filesystem::exists(file)) return {{"missing", last_words(result, 1)}};
    return nlohmann::json::parse(MappedFile(file).text());
  }

  std::string absence(const nlohmann::json& answer) const {
    return text("'{}' does not load {} ({}). {}", utf8(call_.interpreter), runtime_.title,
                answer.at("missing").get<std::string>(), runtime_.compiler_remedy);
  }
  double seconds() const { return call_.seconds; }

  const TemporaryFolder folder;
  nlohmann::json request;
  platform::ProcessResult result;

 private:
  const RuntimeFacts& runtime_;
  PythonCall call_;
};

nlohmann::json put_feed(const Graph& graph, const Sample& sample, const std::filesystem::path& folder,
                        std::size_t index) {
  nlohmann::json feed = nlohmann::json::array();
  for (const ValueId id : graph.inputs()) {
    const Tensor& tensor = sample.at(graph.value(id).name());
    const std::string file = text("input{}_{}", index, feed.size());
    write_file(folder / file, {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()});
    feed.push_back({{"name", graph.value(id).name()},
                    {"type", name_of(tensor.type())},
                    {"shape", tensor.shape()},
                    {"file", file}});
  }
  return feed;
}

Tensor take_output(const nlohmann::json& entry, const std::filesystem::path& folder) {
  const MappedFile file(folder / entry.at("file").get<std::string>());
  return Tensor::copy_of(data_type_named(entry.at("type").get<std::string>()).value_or(DataType::undefined),
                         entry.at("shape"), file.bytes());
}

}  // namespace

void check_compiler_options(const Target& target, const Options& options, Monitor& monitor) {
  const char* flag = !options.chip.empty()              ? "--chip"
                     : !options.compiler_python.empty() ? "--compiler-python"
                     : options.compile_timeout          ? "--compile-timeout"
                                                        : nullptr;
  if (target.runtime.compiler_script.empty() || flag == nullptr) return;
  Options patient = options;
  patient.compile_timeout.reset();
  CompilerCall call(target, patient, monitor);
  const nlohmann::json answer = call.run();
  if (answer.contains("missing")) fail_input("{} has no effect, since {}", flag, call.absence(answer));
  if (answer.contains("refusal")) fail_input("--chip {}: {}", options.chip, answer["refusal"].get<std::string>());
}

std::optional<Compiled> compile_for_check(const Graph& quantized, const Sample& example,
                                          std::span<const Sample> samples, const Build& build) {
  const Stage stage(build.monitor, "Compiling");
  CompilerCall call(build.target, build.options, build.monitor);
  const std::filesystem::path& folder = call.folder.path();
  write_onnx(quantized, folder / "model.onnx", build.monitor);
  call.request["shapes"] = nlohmann::json::object();
  for (const auto& [name, tensor] : example) call.request["shapes"][name] = tensor.shape();
  call.request["feeds"] = nlohmann::json::array();
  for (std::size_t i = 0; i < samples.size(); ++i)
    call.request["feeds"].push_back(put_feed(quantized, samples[i], folder, i));

  const nlohmann::json answer = call.run();
  if (call.result.end == platform::ProcessResult::End::timed_out) {
    build.monitor.warn(
        text("{} did not finish within {} s. Raise --compile-timeout", build.target.runtime.title, call.seconds()));
    if (!answer.contains("on_cpu")) return std::nullopt;
  } else if (answer.contains("missing")) {
    build.monitor.note("the result was not compiled, since " + call.absence(answer));
    return std::nullopt;
  } else if (answer.contains("on_cpu") && !answer.contains("outputs")) {
    build.monitor.warn(text("the simulator of {} failed: {}", build.target.runtime.title,
                            answer.value("refusal", last_words(call.result, 2))));
  }
  Compiled compiled{{.compiler = answer.at("compiler"), .chip = answer.value("chip", "")}};
  if (!answer.contains("on_cpu")) compiled.report.refusal = answer.value("refusal", last_words(call.result, 3));
  compiled.report.on_cpu = answer.value("on_cpu", compiled.report.on_cpu);
  for (const nlohmann::json& outputs : answer.value("outputs", nlohmann::json::array())) {
    std::vector<Tensor>& tensors = compiled.outputs.emplace_back();
    for (const nlohmann::json& entry : outputs) tensors.push_back(take_output(entry, folder));
  }
  return compiled;
}

}  // namespace octile

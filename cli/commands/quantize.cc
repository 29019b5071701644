#include "octile/quantize.h"

#include "checkpoint.h"
#include "html_samples.h"
#include "job.h"
#include "octile/error.h"
#include "octile/folder.h"
#include "octile/html.h"
#include "octile/plan_file.h"
#include "printing.h"

namespace octile::cli {
namespace {

std::string type_in_name(const Options& options) {
  if (options.weights != Weights::automatic) return std::string(name_of(options.weights));
  return std::string(options.mode == Mode::weights4 ? "int4" : name_of(options.activations));
}

std::filesystem::path default_output(const std::filesystem::path& model, const Options& options) {
  if (options.target == "k210" || options.target == "k230") return model.stem().concat(".kmodel");
  return model.stem().concat("." + type_in_name(options) + ".onnx");
}

void add_side_outputs(const Job& job) {
  for (const std::string flag : {"--html", "--save-plan"}) {
    if (job.has(flag) && job.is_on("--dry-run"))
      throw Error(ErrorKind::input, flag + " has no effect with --dry-run; leave one out");
  }
  if (job.has("--html")) job.files().add_output("--html", job.path("--html"));
  if (job.has("--save-plan")) add_plan_output(job.files(), job.path("--save-plan"));
}

/// Returns what the summary should say of them.
std::string save_side_outputs(const Job& job, const Result& result, const std::string& page) {
  std::string saved;
  if (job.has("--save-plan")) {
    save_plan(result, job.path("--save-plan"));
    saved += ", the plan in " + job.word("--save-plan");
  }
  if (job.has("--html")) {
    save_html(page, job.path("--html"));
    saved += ", the report in " + job.word("--html");
  }
  return saved;
}

void run_quantize_folder(Job& job) {
  const std::filesystem::path folder = job.path("MODEL");
  Options options = with_mode_settled(job.options());
  std::filesystem::path output = job.output();
  if (output.empty()) output = std::filesystem::canonical(folder).filename().concat("-" + type_in_name(options));
  if (!output.has_filename()) output = output.parent_path();
  const std::size_t shown = html_samples(job);
  const Checkpoint checkpoint(options, job.data(), output);
  job.require_one_model("MODEL", {"--html", "--save-plan"});
  add_side_outputs(job);
  if (job.is_on("--dry-run")) return job.answer(dry_run_folder(folder, !job.data().empty(), options, job.control()));

  std::optional<Result> only;
  std::string page;
  const auto keep = [&](const std::string&, const Result& result) {
    if (job.has("--html")) page = to_html(result, job.control(), shown);
    if (job.has("--html") || job.has("--save-plan")) only = result;
  };
  const FolderReport report = quantize_folder(folder, job.data(), output, options, job.control(), keep);
  job.begin_writing();
  const std::string saved = "\nSaved " + utf8(output) + (only ? save_side_outputs(job, *only, page) : "");
  checkpoint.remove();
  job.summarise(to_text(report) + saved, with_member(to_json(report), "output", json_string(utf8(output))));
}

void run_quantize(Job& job) {
  if (job.names_folder("MODEL")) return run_quantize_folder(job);
  const ModelSource model = job.path("MODEL");
  Options options = with_mode_settled(job.options());
  const std::filesystem::path output = job.output().empty() ? default_output(model.path, options) : job.output();
  const std::size_t shown = html_samples(job);
  const Checkpoint checkpoint(options, job.data(), output);
  if (!job.is_on("--dry-run") || !job.output().empty()) add_result_output(job.files(), output, options);
  add_side_outputs(job);
  if (job.is_on("--dry-run")) return job.answer(dry_run(model, options, job.control()));

  const Result result = quantize(model, job.data(), options, job.control());
  const std::string page = job.has("--html") ? to_html(result, job.control(), shown) : "";
  job.begin_writing();
  result.save(output, job.control());
  const std::string saved = "\nSaved " + utf8(output) + save_side_outputs(job, result, page);
  checkpoint.remove();
  job.summarise(to_text(result.report()) + saved,
                with_member(to_json(result.report()), "output", json_string(utf8(output))));
}

Subcommand describe_quantize() {
  return {
      .name = "quantize",
      .summary = "Quantize a model, then compare it with the float one and time both.",
      .example = "quantize resnet.onnx --data photos/ --preprocess imagenet -o resnet.int8.onnx",
      .rank = 0,
      .options = Command::quantize,
      .parameters = {{"MODEL", "", "The float ONNX model, or a model folder."},
                     data_parameter(),
                     output_parameter(
                         "Where to save the result: .onnx, .xml for OpenVINO IR, .kmodel, or a folder for a folder. "
                         "Default: the model's name with .int8.onnx or -int8, in the current folder."),
                     {"--html", "FILE", "Also measure each layer, and write a report: one page that works offline."},
                     html_samples_parameter(),
                     {"--save-plan", "FILE", "Also write the plan, to edit and give to 'octile apply'."},
                     {"--dry-run", "", "Show what each rule matches, the plan and the memory needed, and stop."}},
      .run = run_quantize};
}

const Registration kQuantizeCommand(describe_quantize);

}  // namespace
}  // namespace octile::cli

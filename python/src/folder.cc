#include "octile/folder.h"

#include "binding.h"
#include "call.h"
#include "convert.h"
#include "octile/error.h"
#include "octile/kv_scales.h"

namespace octile::python {
namespace {

/// The folder's text and JSON, and each file's text.
nb::tuple folder_summary(const FolderReport& report) {
  if (!report.shortfall.empty()) throw Error(ErrorKind::limit, report.shortfall);
  const auto text_of = [](const FolderFile& file) {
    return to_message(std::visit([](const auto& answer) { return to_text(answer); }, file.answer));
  };
  return nb::make_tuple(to_message(to_text(report)), to_message(to_json(report)), to_list(report.files, text_of));
}

/// `work` takes the folder, the other folders, the data, the options and the control.
template <auto Work>
nb::tuple run_on_folder(nb::handle folder, nb::handle others, nb::handle data, nb::handle options,
                        nb::handle observer) {
  const Call call(observer);
  const std::filesystem::path path = to_path(folder);
  std::vector<std::filesystem::path> paths;
  for (const nb::handle other : others) paths.push_back(to_path(other));
  const Data samples = call.data(data);
  const Options settings = call.options(options);
  return folder_summary(
      call.run([&](const Control& control) { return Work(path, paths, samples, settings, control); }));
}

using Paths = std::vector<std::filesystem::path>;

FolderReport quantize_into(const std::filesystem::path& folder, const Paths& output, const Data& data,
                           const Options& options, const Control& control) {
  return quantize_folder(folder, data, output.at(0), options, control);
}

FolderReport compare_with(const std::filesystem::path& folder, const Paths& result, const Data& data,
                          const Options& options, const Control& control) {
  return compare_folder(folder, result.at(0), data, options, control);
}

nb::tuple run_inspect_folder(nb::handle folder, nb::handle at, nb::handle target) {
  const std::filesystem::path path = to_path(folder);
  const InspectOptions options{.at = to_string(at), .target = to_string(target)};
  return folder_summary(
      Call(nb::none()).run([&](const Control& control) { return inspect_folder(path, options, control); }));
}

nb::list names_of_models(nb::handle folder) {
  const std::filesystem::path path = to_path(folder);
  return to_list(Call(nb::none()).run([&](const Control& control) { return models_in(path, control); }), to_str);
}

void write_kv_scales(nb::handle model, nb::handle data, nb::handle output, bool per_tensor, nb::handle options,
                     nb::handle observer) {
  const Call call(observer);
  const ModelSource source = to_model(model);
  const std::filesystem::path path = to_path(output);
  const Data samples = call.data(data);
  const Options settings = call.options(options);
  call.run([&](const Control& control) {
    control.files->add_output("the output", path);
    save_kv_scales(kv_scales(source, samples, per_tensor, settings, control), path);
  });
}

void bind_folder(nb::module_& module) {
  const auto define = [&](const char* name, auto function) {
    module.def(name, function, nb::arg("folder"), nb::arg("others"), nb::arg("data").none(), nb::arg("options"),
               nb::arg("observer"));
  };
  define("quantize", run_on_folder<quantize_into>);
  define("evaluate", run_on_folder<evaluate_folder>);
  define("compare", run_on_folder<compare_with>);
  module.def("inspect", run_inspect_folder);
  module.def("models_in", names_of_models);
  module.def("write_kv_scales", write_kv_scales, nb::arg("model"), nb::arg("data").none(), nb::arg("output"),
             nb::arg("per_tensor"), nb::arg("options"), nb::arg("observer"));
}

const Binding kFolderBinding("folder", bind_folder);

}  // namespace
}  // namespace octile::python

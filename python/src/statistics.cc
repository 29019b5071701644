#include "octile/statistics.h"

#include "binding.h"
#include "call.h"
#include "convert.h"

namespace octile::python {
namespace {

/// For work that shows no progress, but is too long to hold the GIL.
template <typename Work>
auto quietly(Work work) {
  return Call(nb::none()).run([&](const Control&) { return work(); });
}

nb::dict from_ranges(const std::map<std::string, Range>& ranges) {
  nb::dict result;
  for (const auto& [name, range] : ranges) result[to_str(name)] = nb::make_tuple(range.low, range.high);
  return result;
}

nb::dict counts_of(const Statistics& statistics) {
  nb::dict result;
  for (const auto& [name, counts] : statistics.counts())
    result[to_str(name)] = nb::make_tuple(counts.finite, counts.zeros, counts.non_finite);
  return result;
}

nb::dict statistics_ranges(const Statistics& statistics, nb::handle options, bool symmetric) {
  const Call call{nb::none()};
  const Options settings = call.options(options);
  const RangeRule rule{settings.method, settings.percentile, symmetric};
  return from_ranges(call.run([&](const Control& control) { return statistics.ranges(rule, control); }));
}

nb::bytes statistics_bytes(const Statistics& statistics) {
  const std::string bytes = quietly([&] { return statistics.bytes(); });
  return nb::bytes(bytes.data(), bytes.size());
}

Statistics from_bytes(const nb::bytes& bytes) {
  const std::string_view view(bytes.c_str(), bytes.size());
  return quietly([&] { return Statistics::from_bytes(view); });
}

void save_statistics_to(const Statistics& statistics, nb::handle path) {
  quietly([&, file = to_path(path)] { statistics.save(file); });
}

Statistics load(nb::handle path) {
  return quietly([file = to_path(path)] { return Statistics::load(file); });
}

Statistics run_calibrate(nb::handle model, nb::handle data, nb::handle options, nb::handle scope, nb::handle observer) {
  const Call call(observer);
  const ModelSource source = to_model(model);
  const Data samples = call.data(data);
  const Options settings = call.options(options);
  if (scope.is_none())
    return call.run([&](const Control& control) { return calibrate(source, samples, settings, control); });
  TableScope part{.histograms = nb::cast<bool>(scope[1])};
  for (const nb::handle name : nb::object(scope[0])) part.operators.push_back(to_string(name));
  return call.run(
      [&](const Control& control) { return calibrate_for_table(source, samples, part, settings, control); });
}

Statistics run_merge(const nb::list& parts) {
  std::vector<Statistics> all;
  for (const nb::handle part : parts) all.push_back(nb::cast<Statistics>(part));
  return Call(nb::none()).run([&](const Control& control) { return merge(all, control); });
}

Statistics run_merge_files(const nb::list& paths, nb::handle observer) {
  std::vector<std::filesystem::path> files;
  for (const nb::handle path : paths) files.push_back(to_path(path));
  return Call(observer).run([&](const Control& control) { return merge_files(files, control); });
}

nb::tuple run_table(nb::handle model, nb::handle data, nb::handle options, nb::handle observer) {
  const Call call(observer);
  const ModelSource source = to_model(model);
  const Data samples = call.data(data);
  const Options settings = call.options(options);
  const CalibrationTable table =
      call.run([&](const Control& control) { return make_table(source, samples, settings, control); });
  return nb::make_tuple(from_ranges(table.ranges), to_str(name_of(table.method)), table.samples,
                        to_list(table.notes, to_message), SharedFiles{call.files().files, table.encodings});
}

nb::list run_save_table(const nb::dict& ranges, nb::handle options, nb::handle format, nb::handle path,
                        nb::handle header, const SharedFiles& read) {
  CalibrationTable table{
      .method = Call(nb::none()).options(options).method, .files = read.files, .encodings = read.encodings};
  for (const auto [name, ends] : ranges)
    table.ranges[to_string(name)] = {nb::cast<float>(ends[0]), nb::cast<float>(ends[1])};
  const TableOutput output{to_string(format), to_path(path), to_string(header)};
  return to_list(quietly([&] { return save_table(table, output); }), from_path);
}

void bind_statistics(nb::module_& module) {
  set_runtime_is_shared(true);
  nb::class_<Statistics>(module, "Statistics")
      .def("samples", &Statistics::samples)
      .def("model", [](const Statistics& self) { return to_str(self.model()); })
      .def("preprocessing", [](const Statistics& self) { return to_str(self.preprocessing()); })
      .def("summary", [](const Statistics& self) { return to_message(to_text(self)); })
      .def("counts", counts_of)
      .def("ranges", statistics_ranges)
      .def("to_bytes", statistics_bytes)
      .def("save", save_statistics_to);
  module.def("load", load);
  module.def("from_bytes", from_bytes);
  module.def("calibrate", run_calibrate, nb::arg("model"), nb::arg("data").none(), nb::arg("options"),
             nb::arg("scope").none(), nb::arg("observer"));
  module.def("merge", run_merge);
  module.def("merge_files", run_merge_files);
  module.def("make_table", run_table, nb::arg("model"), nb::arg("data").none(), nb::arg("options"),
             nb::arg("observer"));
  module.def("save_table", run_save_table);
  module.def("set_runtime_is_shared", set_runtime_is_shared);
  module.def("is_accelerator", [](nb::handle provider) { return is_accelerator(to_string(provider)); });
}

const Binding kStatisticsBinding("statistics", bind_statistics);

}  // namespace
}  // namespace octile::python

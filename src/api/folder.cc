#include "octile/folder.h"

#include <algorithm>

#include "api/folder_data.h"
#include "api/folder_options.h"
#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "folder/staged_folder.h"
#include "options/check.h"

namespace octile {
namespace {

namespace fs = std::filesystem;

/// Where a folder holds several models, each message and stage says which it is about.
Control control_for(const FolderLayout& layout, const ModelFile& file, Control control) {
  if (layout.models.size() == 1) return control;
  if (control.on_warning)
    control.on_warning = [warn = control.on_warning, name = file.label()](const std::string& message) {
      warn(name + ": " + message);
    };
  if (control.on_progress) {
    control.on_progress = [show = control.on_progress, name = utf8(file.name.stem())](Progress progress) {
      progress.stage = name + ": " + progress.stage;
      show(progress);
    };
  }
  return control;
}

template <typename Work>
auto for_file(const FolderLayout& layout, const ModelFile& file, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (layout.models.size() == 1 || error.kind() == ErrorKind::interrupted) throw;
    throw Error(error.kind(), text("{}: {}", file.label(), error.what()));
  }
}

FolderReport finished(FolderReport report, const Monitor& monitor) {
  report.notes = monitor.notes();
  report.warnings = monitor.warnings();
  return report;
}

/// Each file has a checkpoint of its own, which is kept until the whole folder is written.
fs::path checkpoint_for(const FolderLayout& layout, const ModelFile& file, fs::path named) {
  return named.empty() || layout.models.size() == 1 ? named : named.concat(text(".{}", &file - layout.models.data()));
}

void set_checkpoint(const FolderLayout& layout, const ModelFile& file, bool has_data, Options& options) {
  const bool saves = has_data && !(options.mode >= Mode::weights8 && options.effort == Effort::quick);
  options.checkpoint = saves ? checkpoint_for(layout, file, options.checkpoint) : fs::path();
  std::error_code absent;
  options.resume &= saves && (layout.models.size() == 1 || fs::exists(options.checkpoint, absent));
}

void copy_the_rest(const FolderLayout& layout, const StagedFolder& staged, Monitor& monitor) {
  for (const fs::path& name : layout.others) {
    monitor.check();
    monitor.files()->add_input("part of the model's folder", layout.root / name);
    std::error_code absent;
    // A stray file must not take the place of a result's own external data.
    if (!fs::exists(staged.path() / name, absent)) staged.copy(layout.root / name, name);
  }
  std::vector<std::string> names;
  for (const fs::path& name : layout.left_out) names.push_back(utf8(name));
  if (!names.empty())
    monitor.note(text("{} only other forms of the same weights, and {} left out",
                      listed(names, 4) + (names.size() == 1 ? " holds" : " hold"), names.size() == 1 ? "was" : "were"));
}

fs::path counterpart(const ModelFile& file, const fs::path& result) {
  std::error_code absent;
  if (!fs::is_directory(result, absent))
    fail_input("'{}' is not a folder, as the float model is. Give two folders, or two files", utf8(result));
  if (!fs::exists(result / file.name, absent))
    fail_input("'{}' has no '{}', as the float folder has. Give two files instead", utf8(result), file.label());
  return result / file.name;
}

/// Calls `measure` for each model that the data feeds, and checks each result's transcripts.
template <typename Measure>
FolderReport measure_folders(const fs::path& floats, const std::vector<fs::path>& results, const Data& data,
                             const Options& options, const Control& control, Measure measure) {
  if (data.empty()) fail_input("measuring needs samples to run the models on. Give --data");
  Monitor monitor(control);
  const FolderLayout layout(floats, Variants::left_out, monitor);
  check_folder_options(layout, options);
  for (const ModelFile& file : layout.models) {
    for (const fs::path& result : results) counterpart(file, result);
  }
  const FolderData shared = share_data(layout, data, options, FolderUse::measuring, monitor);
  FolderReport report{.folder = utf8(floats)};
  for (const ModelFile& file : layout.models) {
    const FolderData::ForFile& share = shared.files.at(&file);
    if (share.data.empty()) {
      monitor.warn(text("'{}' was not measured, since {}", file.label(), share.why_none));
      continue;
    }
    report.files.push_back({file.label(), file.role_name(), "", for_file(layout, file, [&] {
                              return measure(file, share.data, options_with(share, file, options),
                                             control_for(layout, file, control));
                            })});
  }
  for (const fs::path& result : shared.to_check.empty() ? std::vector<fs::path>() : results)
    report.transcripts.push_back(check_transcripts(layout, result, shared, options, monitor));
  return finished(std::move(report), monitor);
}

}  // namespace

FolderReport quantize_folder(const fs::path& folder, const Data& data, const fs::path& output, const Options& given,
                             const Control& control, const ResultObserver& observe) {
  const Options options = with_mode_settled(given);
  check_options(options, Command::quantize);
  check_options_for_data(options, !data.empty());
  Monitor monitor(control);
  const FolderLayout layout(folder, Variants::left_out, monitor);
  check_folder_options(layout, options);
  StagedFolder staged(output, folder);
  const FolderData shared = share_data(layout, data, options, FolderUse::calibrating, monitor);
  FolderReport report{.folder = utf8(folder)};
  for (const ModelFile& file : layout.models) {
    const FolderData::ForFile& share = shared.files.at(&file);
    std::optional<Options> own = with_own_scopes(layout, file, options_with(share, file, options));
    if (!own) {
      staged.copy(file.path, file.name);
      for (const fs::path& name : file.data_files) staged.copy(folder / name, name);
      monitor.note(text("'{}' was copied as it is, since no include rule matches it", file.label()));
      continue;
    }
    const std::string choice = choose_mode(file, share.why_none, *own);
    set_checkpoint(layout, file, !share.data.empty(), *own);
    const Control own_control = control_for(layout, file, control);
    const Result result = for_file(layout, file, [&] { return quantize(file.path, share.data, *own, own_control); });
    result.save(staged.place_for(file.name), own_control);
    if (observe) observe(file.label(), result);
    report.files.push_back({file.label(), file.role_name(), choice, result.report()});
  }
  platform::trim_heap();
  copy_the_rest(layout, staged, monitor);
  if (!options.no_verify && !shared.to_check.empty())
    report.transcripts.emplace_back(check_transcripts(layout, staged.path(), shared, options, monitor)).result =
        utf8(output);
  monitor.check();
  staged.commit();
  for (const ModelFile& file : layout.models) {
    if (layout.models.size() > 1 && !options.checkpoint.empty())
      remove_checkpoint(checkpoint_for(layout, file, options.checkpoint));
  }
  return finished(std::move(report), monitor);
}

FolderReport dry_run_folder(const fs::path& folder, bool has_data, const Options& given, const Control& control) {
  const Options options = with_mode_settled(given);
  check_options(options, Command::quantize);
  Monitor monitor(control);
  const FolderLayout layout(folder, Variants::left_out, monitor);
  check_folder_options(layout, options);
  FolderReport report{.folder = utf8(folder)};
  for (const ModelFile& file : layout.models) {
    std::optional<Options> own = with_own_scopes(layout, file, options_with({.is_raw = true}, file, options));
    if (!own) continue;
    const std::string choice = choose_mode(file, has_data ? "" : "there is no data", *own);
    own->checkpoint.clear();
    own->resume = false;
    report.files.push_back({file.label(), file.role_name(), choice, for_file(layout, file, [&] {
                              return dry_run(file.path, *own, control_for(layout, file, control));
                            })});
  }
  return finished(std::move(report), monitor);
}

FolderReport evaluate_folder(const fs::path& floats, const std::vector<fs::path>& results, const Data& data,
                             const Options& options, const Control& control) {
  check_options(options, Command::evaluate);
  Options all = options;
  all.samples = options.samples.value_or(kAllSamples);
  FolderReport report =
      measure_folders(floats, results, data, all, control,
                      [&](const ModelFile& file, const Data& feeds, const Options& own, const Control& watched) {
                        std::vector<ModelSource> models;
                        for (const fs::path& result : results) models.emplace_back(counterpart(file, result));
                        return evaluate(file.path, models, feeds, own, watched);
                      });
  for (const FolderFile& file : report.files) {
    if (report.shortfall.empty()) report.shortfall = std::get<Evaluation>(file.answer).shortfall;
  }
  return report;
}

FolderReport compare_folder(const fs::path& floats, const fs::path& result, const Data& data, const Options& options,
                            const Control& control) {
  check_options(options, Command::compare);
  return measure_folders(floats, {result}, data, options, control,
                         [&](const ModelFile& file, const Data& feeds, const Options& own, const Control& watched) {
                           return compare(file.path, counterpart(file, result), feeds, own, watched);
                         });
}

FolderReport inspect_folder(const fs::path& folder, const InspectOptions& options, const Control& control) {
  Monitor monitor(control);
  const FolderLayout layout(folder, Variants::kept, monitor);
  FolderReport report{.folder = utf8(folder)};
  for (const ModelFile& file : layout.models) {
    try {
      report.files.push_back(
          {file.label(), file.role_name(), "", inspect(file.path, options, control_for(layout, file, control))});
    } catch (const Error& error) {
      // A name need be in only one of the models.
      const bool searches = !options.at.empty() || options.quantizer;
      if (error.kind() != ErrorKind::input || !searches || (&file == &layout.models.back() && report.files.empty()))
        throw;
    }
  }
  return finished(std::move(report), monitor);
}

std::vector<std::string> models_in(const fs::path& folder, const Control& control) {
  Monitor monitor(control);
  const FolderLayout layout(folder, Variants::left_out, monitor);
  std::vector<std::string> names;
  for (const ModelFile& file : layout.models) names.push_back(file.label());
  return names;
}

}  // namespace octile

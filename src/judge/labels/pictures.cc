#include "judge/labels/pictures.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

namespace octile::judging {
namespace {

template <typename Read>
auto naming_label_file(const std::filesystem::path& file, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    fail_input("cannot use the label '{}': {}", utf8(file), error.what());
  }
}

/// "cat_mask.png" belongs to "cat.jpg".
std::string without_label_suffix(const std::filesystem::path& file) {
  const std::string stem = utf8(file.stem());
  for (const std::string_view suffix : {"_mask", "_gt", "_label"}) {
    if (lower_case(stem).ends_with(suffix))
      return utf8(file.parent_path()) + "/" + stem.substr(0, stem.size() - suffix.size()) + utf8(file.extension());
  }
  return utf8(file);
}

}  // namespace

LabelPictures::LabelPictures(const MetricSetup& setup) : path_(setup.options.labels), names_(path_) {
  if (ending_of(path_) == ".npy") {
    stack_ = naming_label_file(path_, [&] { return std::make_unique<ArrayFile>(path_); });
    const Shape shape = stack_->arrays().empty() ? Shape() : stack_->arrays().front().shape();
    if (shape.size() < 3)
      fail_input("--labels '{}' has the shape {}, which is no stack of images", utf8(path_), shape_text(shape));
    order_.emplace(setup, static_cast<std::size_t>(shape.front()));
    return;
  }
  if (std::filesystem::is_directory(path_)) files_ = files_under(path_, setup.monitor);
  std::erase_if(files_, [](const std::filesystem::path& file) {
    constexpr std::string_view kEndings[] = {".png", ".jpg",  ".jpeg", ".bmp", ".webp",
                                             ".tif", ".tiff", ".gif",  ".pgm", ".ppm"};
    return std::ranges::count(kEndings, ending_of(file)) == 0;
  });
  if (files_.empty()) {
    fail_input(
        "the task is {}, so --labels '{}' must be a folder of images that are named as the samples are, or a .npy "
        "stack",
        name_of(setup.judge.task()), utf8(path_));
  }
  // Where masks lie beside their images, only the masks are labels.
  const auto is_plain = [](const std::filesystem::path& file) { return without_label_suffix(file) == utf8(file); };
  if (2 * std::ranges::count_if(files_, is_plain) <= std::ssize(files_)) std::erase_if(files_, is_plain);
  for (const std::filesystem::path& file : files_) names_.add(without_label_suffix(file));
}

Tensor LabelPictures::find(const Subject& subject, const std::function<Tensor(const std::filesystem::path&)>& read) {
  if (order_) {
    const auto row = static_cast<std::int64_t>(order_->find(subject));
    return naming_label_file(path_, [&] { return stack_->arrays().front().read_row(row); });
  }
  const std::vector<std::size_t> found = names_.find(subject);
  if (found.empty()) return {};
  return naming_label_file(files_[found.front()], [&] { return read(files_[found.front()]); });
}

void LabelPictures::check_all_used() const {
  if (order_) order_->check_all_used();
}

}  // namespace octile::judging

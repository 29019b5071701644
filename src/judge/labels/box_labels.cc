#include "judge/labels/box_labels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/fail.h"
#include "base/text.h"
#include "base/text_file.h"
#include "judge/labels/cells.h"
#include "judge/labels/matching.h"

namespace octile::judging {
namespace {

class CocoLabels final : public BoxLabels {
 public:
  CocoLabels(const std::filesystem::path& path, const Monitor& monitor) : path_(path), names_(path) {
    using Parsed = nlohmann::json;
    // Outlines are most of the file, and are dropped as they are read.
    const auto is_needed = [&](int depth, Parsed::parse_event_t event, const Parsed& parsed) {
      if (depth > kDeepestJson) fail_input("--labels '{}' is nested too deeply to be COCO JSON", utf8(path));
      if (event != Parsed::parse_event_t::key) return true;
      monitor.check();
      return parsed != "segmentation" && parsed != "keypoints";
    };
    try {
      read(Parsed::parse(read_text(path), is_needed));
    } catch (const Parsed::exception& error) {
      const std::string_view cause = error.what();
      fail_input("--labels '{}' is not COCO JSON with images, annotations and categories: {}", utf8(path),
                 cause.substr(cause.find(' ') + 1));
    }
  }

  std::optional<LabelledImage> find(const Subject& subject) override {
    const std::vector<std::size_t> found = names_.find(subject);
    if (found.size() > 1)
      fail_input("'{}' lists the image '{}' twice. Keep one", utf8(path_), utf8(subject.origin.file));
    return found.empty() ? std::nullopt : std::optional(images_[found.front()]);
  }
  std::map<int, std::string> categories() const override { return categories_; }

 private:
  static constexpr int kDeepestJson = 32;

  void read(const nlohmann::json& file) {
    std::map<nlohmann::json, std::size_t> by_id;
    for (const nlohmann::json& image : file.at("images")) {
      const nlohmann::json& id = image.at("id");
      if (!by_id.emplace(id, images_.size()).second)
        fail_input("'{}' has two images with the id {}", utf8(path_), id.dump());
      names_.add(image.at("file_name").get<std::string>());
      images_.push_back(
          {{image.value("height", 0), image.value("width", 0)}, id.is_number() ? id.get<std::int64_t>() : 0});
    }
    for (const nlohmann::json& category : file.at("categories"))
      categories_[category.at("id").get<int>()] = category.value("name", "");
    for (const nlohmann::json& object : file.at("annotations")) {
      const auto image = by_id.find(object.at("image_id"));
      const int category = object.at("category_id").get<int>();
      if (image == by_id.end() || !categories_.contains(category)) continue;
      const auto [left, top, width, height] = object.at("bbox").get<std::array<double, 4>>();
      const nlohmann::json crowd = object.value("iscrowd", nlohmann::json(0));
      images_[image->second].objects.push_back(
          {{left, top, left + width, top + height}, category, crowd == 1 || crowd == true});
    }
  }

  std::filesystem::path path_;
  FileNames names_;
  std::vector<LabelledImage> images_;
  std::map<int, std::string> categories_;
};

/// A class and a box's centre and size, with perhaps a score or keypoints after them; or a class and a polygon.
TrueBox yolo_object(const std::string& line, const std::string& place) {
  std::vector<double> numbers;
  std::istringstream words(line);
  for (std::string word; words >> word;) numbers.push_back(number_in(word).value_or(NAN));
  const bool numeric = std::ranges::none_of(numbers, [](double number) { return std::isnan(number); });
  if (!numeric || numbers.size() < 5 || numbers[0] < 0 || numbers[0] > 1e9 || numbers[0] != std::floor(numbers[0]))
    fail_input("{} is not a YOLO label. Write a class, then a box's centre x, centre y, width and height", place);
  Box box{numbers[1] - numbers[3] / 2, numbers[2] - numbers[4] / 2, numbers[1] + numbers[3] / 2,
          numbers[2] + numbers[4] / 2};
  if (numbers.size() > 5 && numbers.size() % 2 == 1) {
    box = {numbers[1], numbers[2], numbers[1], numbers[2]};
    for (std::size_t i = 3; i < numbers.size(); i += 2) {
      box = {std::min(box.left, numbers[i]), std::min(box.top, numbers[i + 1]), std::max(box.right, numbers[i]),
             std::max(box.bottom, numbers[i + 1])};
    }
  }
  if (std::max(box.right, box.bottom) > 2)
    fail_input("{} has a box in pixels. YOLO's are shares of the image, from 0 to 1", place);
  return {box, static_cast<int>(numbers[0])};
}

class YoloLabels final : public BoxLabels {
 public:
  YoloLabels(const std::filesystem::path& folder, const Monitor& monitor)
      : files_(files_under(folder, monitor)), names_(folder) {
    std::erase_if(files_, [](const std::filesystem::path& file) { return ending_of(file) != ".txt"; });
    if (files_.empty())
      fail_input("--labels '{}' holds no YOLO .txt file. Give their folder, or COCO JSON", utf8(folder));
    for (const std::filesystem::path& file : files_) names_.add(utf8(file));
  }

  /// An image without a file holds no object, as in YOLO's own data sets.
  std::optional<LabelledImage> find(const Subject& subject) override {
    LabelledImage image;
    for (const std::size_t index : names_.find(subject)) {
      std::string content = read_text(files_[index]);
      if (content.find('\n') == std::string::npos) std::ranges::replace(content, '\r', '\n');
      std::istringstream lines(content);
      std::size_t number = 0;
      for (std::string line; std::getline(lines, line);) {
        ++number;
        if (line.find_first_not_of(" \t\r\x1a") == std::string::npos || line.starts_with('#')) continue;
        image.objects.push_back(yolo_object(line, text("line {} of '{}'", number, utf8(files_[index]))));
      }
    }
    return image;
  }

 private:
  std::vector<std::filesystem::path> files_;
  FileNames names_;
};

}  // namespace

std::unique_ptr<BoxLabels> open_box_labels(const std::filesystem::path& path, const Monitor& monitor) {
  if (std::filesystem::is_directory(path)) return std::make_unique<YoloLabels>(path, monitor);
  return std::make_unique<CocoLabels>(path, monitor);
}

}  // namespace octile::judging

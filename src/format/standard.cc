#include "format/standard.h"

#include <array>

namespace octile {
namespace {

template <typename Test>
const StandardFormat* find_standard(Test matches) {
  static const std::array kFormats = {nvfp4_format(), mxfp4_format()};
  for (const StandardFormat& format : kFormats) {
    if (matches(format)) return &format;
  }
  return nullptr;
}

}  // namespace

const StandardFormat* standard_format(Weights name) {
  return find_standard([&](const StandardFormat& format) { return format.name == name; });
}

const StandardFormat* standard_format(DataType type, std::size_t block) {
  return find_standard([&](const StandardFormat& format) { return format.type == type && format.block == block; });
}

}  // namespace octile

#pragma once

#include <map>
#include <string_view>

namespace octile {

using Resources = std::map<std::string_view, std::string_view>;

/// The .json, .html, .css, .js and .py files under src/, compiled in, by path such as "targets/builtin/npu.json".
const Resources& resources();

}  // namespace octile

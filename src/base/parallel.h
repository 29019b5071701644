#pragma once

#include <cstddef>
#include <functional>

namespace octile {

/// Calls `body(index)` for each index below `count` on up to `threads` threads, the caller's among them. Indices are
/// handed out in order. The first exception stops that, and is thrown again once every thread has ended.
void parallel_for(std::size_t count, int threads, const std::function<void(std::size_t)>& body);

}  // namespace octile

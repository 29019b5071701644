#include "base/parallel.h"

#include <atomic>
#include <latch>
#include <thread>

#include "base/fail.h"
#include "support/errors.h"

namespace octile {
namespace {

TEST(Parallel, EachIndexRunsOnce) {
  for (const int threads : {0, 1, 3, 16}) {
    for (const std::size_t count : {0, 1, 2, 500}) {
      std::vector<std::atomic<int>> calls(count);
      parallel_for(count, threads, [&](std::size_t index) { ++calls.at(index); });
      for (const auto& times : calls) ASSERT_EQ(times, 1);
    }
  }
}

TEST(Parallel, BodiesReallyOverlap) {
  std::latch together(3);
  std::vector<std::thread::id> threads(3);
  parallel_for(3, 3, [&](std::size_t index) {
    threads[index] = std::this_thread::get_id();
    together.arrive_and_wait();
  });
  EXPECT_THAT(threads, testing::Contains(std::this_thread::get_id()).Times(1));
}

TEST(Parallel, AFailureStopsTheRestAndKeepsItsKind) {
  for (const int threads : {1, 4}) {
    std::atomic<int> calls = 0;
    const auto body = [&](std::size_t index) {
      ++calls;
      if (index >= 10) fail_limit("full");
    };
    EXPECT_EQ(error_of([&] { parallel_for(1000, threads, body); }, ErrorKind::limit), "full");
    EXPECT_LE(calls, 10 + threads);
  }
}

}  // namespace
}  // namespace octile

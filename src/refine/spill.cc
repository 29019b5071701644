#include "refine/spill.h"

#include <fstream>

#include "base/fail.h"

namespace octile {
namespace {

constexpr std::uint64_t kMostHeld = 16'000'000;
constexpr std::uint64_t kLeastSpilled = 1'000'000;

struct Spilled {
  Spilled(std::shared_ptr<TemporaryFolder> in, const std::filesystem::path& path) : folder(std::move(in)), file(path) {}

  std::shared_ptr<TemporaryFolder> folder;
  MappedFile file;
};

}  // namespace

void Spiller::offer(Graph& graph, ValueId weight) {
  const Tensor& tensor = graph.value(weight).constant;
  const std::span<const std::byte> bytes = tensor.bytes();
  held_ += bytes.size();
  if (held_ <= kMostHeld || bytes.size() < kLeastSpilled || tensor.origin() != nullptr) return;
  if (!folder_) folder_ = std::make_shared<TemporaryFolder>();
  const std::filesystem::path path = std::filesystem::canonical(folder_->path()) / text("{}.data", files_++);
  std::ofstream stream(path, std::ios::binary);
  stream.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  stream.close();
  if (!stream) return;  // with the disk full, memory will have to do
  const auto spilled = std::make_shared<const Spilled>(folder_, path);
  graph.set_constant(weight, {tensor.type(), tensor.shape(), spilled->file.bytes().data(), spilled,
                              std::make_shared<const FileSlice>(FileSlice{path})});
}

}  // namespace octile

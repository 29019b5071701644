#include "graph/spill.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "graph/convert.h"

namespace octile {
namespace {

constexpr std::size_t kLeastBytes = 1 << 16;
constexpr std::int64_t kSlabElements = 1 << 20;

/// One folder serves all spilled tensors that are alive, since a runtime maps weights from one folder only.
std::shared_ptr<const TemporaryFolder> shared_folder() {
  static std::mutex mutex;
  static std::weak_ptr<const TemporaryFolder> current;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<const TemporaryFolder> folder = current.lock();
  if (!folder) current = folder = std::make_shared<const TemporaryFolder>();
  return folder;
}

class SpillFile {
 public:
  SpillFile(const Tensor& tensor, DataType type) : folder_(shared_folder()) {
    static std::atomic<std::uint64_t> count = 0;
    path_ = std::filesystem::canonical(folder_->path()) / text("{}.bin", count++);
    std::ofstream stream(path_, std::ios::binary);
    const auto write = [&](const Tensor& part) {
      stream.write(reinterpret_cast<const char*>(part.bytes().data()), std::ssize(part.bytes()));
    };
    if (type == tensor.type()) write(tensor);
    const Tensor flat = tensor.reshaped({static_cast<std::int64_t>(tensor.size())});
    for (std::int64_t first = 0, size = flat.shape()[0]; type != tensor.type() && first < size; first += kSlabElements)
      write(converted(flat.rows(first, std::min(kSlabElements, size - first)), type));
    release_mapped(tensor);
    stream.close();
    if (!stream) fail_limit("cannot write '{}'. Free some space there, or set TMPDIR to a larger disk", utf8(path_));
    mapped_.emplace(path_);
  }
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile() {
    mapped_.reset();
    std::error_code ignored;
    std::filesystem::remove(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  const std::byte* data() const { return mapped_->bytes().data(); }  // NOLINT(bugprone-unchecked-optional-access)

 private:
  std::shared_ptr<const TemporaryFolder> folder_;
  std::filesystem::path path_;
  std::optional<MappedFile> mapped_;
};

}  // namespace

Tensor spilled_as(const Tensor& tensor, DataType type) {
  if (tensor.bytes().size() < kLeastBytes) return converted(tensor, type);
  const auto file = std::make_shared<const SpillFile>(tensor, type);
  return {type, tensor.shape(), file->data(), file, std::make_shared<const FileSlice>(FileSlice{file->path()})};
}

Tensor spilled(const Tensor& tensor) {
  return tensor.bytes().size() < kLeastBytes || tensor.origin() != nullptr ? tensor : spilled_as(tensor, tensor.type());
}

}  // namespace octile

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
  using Write = std::function<void(std::span<const std::byte>)>;

  explicit SpillFile(const std::function<void(const Write&)>& fill) : folder_(shared_folder()) {
    static std::atomic<std::uint64_t> count = 0;
    path_ = std::filesystem::canonical(folder_->path()) / text("{}.bin", count++);
    std::ofstream stream(path_, std::ios::binary);
    fill([&](std::span<const std::byte> bytes) {
      stream.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    });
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

Tensor mapped_from(DataType type, Shape shape, const std::function<void(const SpillFile::Write&)>& fill) {
  const auto file = std::make_shared<const SpillFile>(fill);
  return {type, std::move(shape), file->data(), file, std::make_shared<const FileSlice>(FileSlice{file->path()})};
}

}  // namespace

Tensor spilled_as(const Tensor& tensor, DataType type) {
  if (tensor.bytes().size() < kLeastBytes) return converted(tensor, type);
  return mapped_from(type, tensor.shape(), [&](const SpillFile::Write& write) {
    if (type == tensor.type()) write(tensor.bytes());
    const Tensor flat = tensor.reshaped({static_cast<std::int64_t>(tensor.size())});
    for (std::int64_t first = 0, size = flat.shape()[0]; type != tensor.type() && first < size; first += kSlabElements)
      write(converted(flat.rows(first, std::min(kSlabElements, size - first)), type).bytes());
    release_mapped(tensor);
  });
}

Tensor spilled_rows(const Shape& shape, const std::function<std::vector<float>(std::int64_t, std::int64_t)>& rows) {
  if (element_count(shape) * sizeof(float) < kLeastBytes) return Tensor::of(shape, rows(0, shape[0]));
  const std::int64_t slab = std::max<std::int64_t>(kSlabElements / shape[1], 1);
  return mapped_from(DataType::float32, shape, [&](const SpillFile::Write& write) {
    for (std::int64_t first = 0; first < shape[0]; first += slab) {
      const std::vector<float> values = rows(first, std::min(slab, shape[0] - first));
      write(std::as_bytes(std::span(values)));
    }
  });
}

Tensor spilled(const Tensor& tensor) {
  return tensor.bytes().size() < kLeastBytes || tensor.origin() != nullptr ? tensor : spilled_as(tensor, tensor.type());
}

}  // namespace octile

#pragma once

// What kind of sample a file holds.

#include <filesystem>
#include <string>
#include <string_view>

namespace octile {

enum class Content {
  image,
  array,    ///< .npy or .npz
  archive,  ///< a zip file with another ending
  onnx_tensor,
  raw_tensor,
  unsupported_image,
  other,
};

/// By a name's ending alone, such as ".JPG".
Content content_by_ending(std::string_view ending);
/// A usual ending is trusted, so that listing opens few files and a damaged one is named when it is read.
Content content_of(const std::filesystem::path& file);

/// The first bytes of a file without any that are zero, which is enough to find names' endings in UTF-16 too.
std::string start_of_text(const std::filesystem::path& file, std::size_t bytes);

/// Throws an input error, without the file's name, if the file is only Git LFS's placeholder for its content.
void refuse_lfs_pointer(const std::filesystem::path& file);

}  // namespace octile

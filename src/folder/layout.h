#pragma once

// Which files of a model folder are models, and what each of those is for.

#include <filesystem>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "graph/graph.h"

namespace octile {

struct ModelFile {
  enum class Role { model, encoder, decoder };

  std::filesystem::path name;  ///< from the folder
  std::filesystem::path path;
  Graph graph;
  std::vector<std::filesystem::path> data_files;  ///< its external data, from the folder
  Role role = Role::model;

  /// The name with forward slashes.
  std::string label() const;
  std::string role_name() const;
};

/// Whether the forms that other tools made of a model, such as model_fp16.onnx beside model.onnx, count as models.
enum class Variants { left_out, kept };

struct FolderLayout {
  /// Throws if the folder holds no model.
  FolderLayout(const std::filesystem::path& folder, Variants variants, Monitor& monitor);
  FolderLayout(const FolderLayout&) = delete;
  FolderLayout& operator=(const FolderLayout&) = delete;
  ~FolderLayout() = default;

  std::filesystem::path root;
  std::vector<ModelFile> models;
  std::vector<std::filesystem::path> others;    ///< configs, tokenizers and the like, which a result needs too
  std::vector<std::filesystem::path> left_out;  ///< variants, and the same weights for other frameworks

  // Set where an encoder feeds a decoder. The first decoder takes the prompt, and the next, which may be the same or
  // absent, every later token.
  const ModelFile* encoder = nullptr;
  const ModelFile* first_decoder = nullptr;
  const ModelFile* next_decoder = nullptr;
};

inline constexpr const char* kEncodedInput = "encoder_hidden_states";
inline constexpr const char* kEncodedMask = "encoder_attention_mask";
/// Lists what octile wrote into a folder.
inline constexpr const char* kManifestName = "octile_files.json";

bool takes_input(const Graph& model, const std::string& name);

}  // namespace octile

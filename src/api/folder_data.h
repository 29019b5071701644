#pragma once

// Shares the user's data out among the models of a folder.

#include <map>
#include <vector>

#include "folder/encoder_decoder.h"
#include "octile/folder.h"

namespace octile {

/// One input of an encoder, and what the float models write for it.
struct Transcript {
  Sample feed;
  Tokens tokens;
};

struct FolderData {
  struct ForFile {
    Data data;
    bool is_raw = false;  ///< it is the user's own, still to be read with their options
    std::string why_none;
  };

  std::map<const ModelFile*, ForFile> files;
  std::vector<Transcript> to_check;
  bool held_out = false;
};

enum class FolderUse { calibrating, measuring };

/// Throws if the data suits none of the models.
FolderData share_data(const FolderLayout& layout, const Data& data, const Options& options, FolderUse use,
                      Monitor& monitor);

/// The options that are left for a file once its data has been read, or where it has none.
Options options_with(const FolderData::ForFile& share, const ModelFile& file, Options options);

/// Runs the result's encoder and decoder together on their own runtime, and times them beside the float ones.
TranscriptCheck check_transcripts(const FolderLayout& floats, const std::filesystem::path& result,
                                  const FolderData& data, const Options& options, Monitor& monitor);

}  // namespace octile

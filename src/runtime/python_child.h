#pragma once

// Runs the compiled-in Python scripts, for tools that have no C interface or that cannot be interrupted.

#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/platform/process.h"

namespace octile {

/// The variable OCTILE_PYTHON, or else the system's Python.
std::filesystem::path default_python();

struct PythonCall {
  std::filesystem::path interpreter;
  std::string_view script;  ///< a resource, such as "backends/openvino/write_ir.py"
  std::vector<std::string> arguments;
  double seconds = 600;
  std::stop_token stop;
  std::string_view modules;  ///< a folder of resources, such as "feed/python/", whose files the script may import
};

/// Throws on a stop request. Every other end is the caller's to explain.
platform::ProcessResult run_python(const PythonCall& call);

/// The last lines that are not blank, with how the child ended if it did not simply exit.
std::string last_words(const platform::ProcessResult& result, std::size_t lines = 6);

}  // namespace octile

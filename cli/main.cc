#include <algorithm>
#include <cstdio>
#include <new>

#include "console.h"
#include "failure.h"
#include "help.h"
#include "job.h"
#include "octile/quantize.h"
#include "printing.h"

namespace octile::cli {
namespace {

const Subcommand& subcommand_named(const std::vector<Subcommand>& all, const std::string& name) {
  const auto found = std::ranges::find(all, name, &Subcommand::name);
  if (found != all.end()) return *found;
  if (name.ends_with(".onnx")) {
    throw Error(ErrorKind::input, "a command must come first, as in 'octile quantize " + name + "'");
  }
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Subcommand& each : all) names.emplace_back(each.name);
  const std::string meant = likely_meant(name, names);
  throw Error(ErrorKind::input, "there is no command '" + name + "'; " +
                                    (meant.empty() ? "see 'octile --help'" : "did you mean '" + meant + "'?"));
}

void run_job(const Subcommand& subcommand, Job& job) {
  try {
    subcommand.run(job);
  } catch (const std::exception&) {
    job.files().require_unchanged();  // a model that is half written can cause any error, so name the real cause
    throw;
  }
}

int run(const std::vector<std::string>& words) {
  const std::vector<Subcommand> all = subcommands();
  if (words.empty()) {
    std::fputs(program_help(all).c_str(), stderr);
    return static_cast<int>(ErrorKind::input);
  }
  if (words[0] == "--version" || words[0] == "-V") {
    print("octile " + std::string(version()));
  } else if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    print(words.size() > 1 ? subcommand_help(subcommand_named(all, words[1])) : program_help(all));
  } else {
    const Subcommand& subcommand = subcommand_named(all, words[0]);
    Arguments arguments = parse(subcommand, std::span(words).subspan(1));
    if (arguments.contains("--help")) {
      print(subcommand_help(subcommand));
    } else {
      Job job(subcommand, std::move(arguments));
      run_job(subcommand, job);
    }
  }
  return 0;
}

}  // namespace
}  // namespace octile::cli

int main(int argc, char** argv) {
  using octile::ErrorKind;
  namespace cli = octile::cli;
  bool json = false;
  try {
    cli::console::prepare();
    const std::vector<std::string> words = cli::console::arguments(argc, argv);
    json = std::ranges::count(words, "--json") > 0;
    return cli::run(words);
  } catch (const octile::Error& error) {
    return cli::report_failure(error.kind(), error.what(), json);
  } catch (const std::bad_alloc&) {
    return cli::report_failure(ErrorKind::limit, "out of memory; set --max-memory to what the machine can spare", json);
  } catch (const std::filesystem::filesystem_error& error) {
    return cli::report_failure(ErrorKind::input, error.what(), json);
  } catch (const std::exception& error) {
    return cli::report_failure(ErrorKind::internal, error.what(), json);
  }
}

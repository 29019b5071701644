#include "octile/folder.h"

#include "base/fail.h"
#include "base/text.h"
#include "report/summary_json.h"
#include "report/summary_text.h"

namespace octile {
namespace {

std::pair<std::uint64_t, std::uint64_t> bytes_before_and_after(const FolderReport& report) {
  std::pair<std::uint64_t, std::uint64_t> bytes;
  for (const FolderFile& file : report.files) {
    if (const auto* made = std::get_if<Report>(&file.answer))
      bytes = {bytes.first + made->float_bytes, bytes.second + made->bytes};
  }
  return bytes;
}

std::optional<double> speedup_of(const TranscriptCheck& check) {
  return check.float_ms && check.quantized_ms ? std::optional(*check.float_ms / *check.quantized_ms) : std::nullopt;
}

std::vector<std::string> transcript_lines(const TranscriptCheck& check) {
  std::vector<std::string> lines = {text("{} in {}, against the float models' own text for {}",
                                         counted(check.errors, check.unit + " error"), check.length,
                                         counted(check.samples, check.held_out ? "held-out sample" : "sample"))};
  if (const std::optional<double> speedup = speedup_of(check)) {
    lines.push_back(text("{:.0f} ms -> {:.0f} ms from input to last token: {:.2f} times float's speed",
                         check.float_ms.value_or(0), check.quantized_ms.value_or(0), *speedup));
  }
  return lines;
}

}  // namespace

std::string to_text(const FolderReport& report) {
  std::string page;
  for (const FolderFile& file : report.files) {
    if (report.files.size() > 1) page += text("== {} ({})\n", printable(file.name), file.role);
    page += std::visit([](const auto& answer) { return to_text(answer); }, file.answer);
    if (!page.ends_with('\n')) page += '\n';
    if (!file.choice.empty()) page += text("Mode: {}\n", file.choice);
    page += '\n';
  }
  const std::size_t before_totals = page.size();
  if (const auto [before, after] = bytes_before_and_after(report); report.files.size() > 1 && after > 0)
    add_rows(page, "Size",
             {text("{} -> {} for {}", size_text(before), size_text(after), counted(report.files.size(), "model"))});
  for (const TranscriptCheck& check : report.transcripts) {
    std::vector<std::string> lines = transcript_lines(check);
    if (report.transcripts.size() > 1) lines.insert(lines.begin(), printable(check.result));
    add_rows(page, "Together", lines);
  }
  add_messages(page, report.notes, report.warnings);
  if (page.size() > before_totals && report.files.size() > 1)
    page.insert(before_totals, text("== {}\n", printable(report.folder)));
  while (page.ends_with("\n\n")) page.pop_back();
  return page;
}

std::string to_json(const FolderReport& report) {
  const auto file_json = [](const FolderFile& file) {
    const std::string answer = std::visit([](const auto& each) { return to_json(each); }, file.answer);
    return Json{{"name", file.name}, {"role", file.role}, {"choice", file.choice}, {"summary", Json::parse(answer)}};
  };
  const auto check_json = [](const TranscriptCheck& check) {
    return Json{{"result", check.result},
                {"samples", check.samples},
                {"held_out", check.held_out},
                {"unit", check.unit},
                {"length", check.length},
                {"errors", check.errors},
                {"float_ms", or_null(check.float_ms)},
                {"quantized_ms", or_null(check.quantized_ms)},
                {"speedup", or_null(speedup_of(check))}};
  };
  return written({{"folder", report.folder},
                  {"files", array_of(report.files, file_json)},
                  {"transcripts", array_of(report.transcripts, check_json)},
                  {"notes", report.notes},
                  {"warnings", report.warnings}});
}

}  // namespace octile

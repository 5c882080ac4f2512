#include "operator/cli/status/watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "operator/cli/status/report_json.h"
#include "operator/cli/status/report_text.h"

namespace tandem::cli {
namespace {

constexpr std::string_view kHomeAndErase = "\x1b[H\x1b[J";

// Leaves a row for the cursor, so that the top never scrolls away.
std::string FitTo(Screen screen, const std::string& text) {
  const auto total = std::ranges::count(text, '\n');
  std::istringstream lines(text);
  std::string fitted;
  int rows_left = screen.rows - 2;
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    rows_left -= 1 + (std::max(static_cast<int>(line.size()), 1) - 1) / screen.columns;
    if (rows_left < 0) {
      return fitted + fmt::format("({} more lines without --watch)\n", total - count);
    }
    fitted += line + "\n";
  }
  return fitted;
}

}  // namespace

std::string WatchPrinter::JsonLine(const Result<Reports>& reports) {
  const std::string line =
      reports.ok() ? FormatJson(*reports, JsonLayout::kOneLine) : FormatJsonError(reports.error());
  return IsNew(line) ? line : "";
}

std::string WatchPrinter::Block(const Result<Reports>& reports, kube::WallTime now) {
  const std::string text = Text(reports, std::nullopt);
  return IsNew(text) ? fmt::format("--- {}\n{}", kube::FormatTime(now), text) : "";
}

std::string WatchPrinter::Redraw(const Result<Reports>& reports, kube::WallTime now,
                                 Screen screen) {
  std::string text = Text(reports, now);
  if (reports.ok()) {
    known_ = *reports;
    known_at_ = now;
  } else if (!known_.empty()) {
    text +=
        fmt::format("\nAs it was at {}:\n{}", kube::FormatTime(known_at_), FormatText(known_, now));
  }
  text = FitTo(screen, text);
  return IsNew(text) ? fmt::format("{}{}", kHomeAndErase, text) : "";
}

std::string WatchPrinter::Text(const Result<Reports>& reports,
                               std::optional<kube::WallTime> now) const {
  if (!reports.ok()) {
    return PrintableLine(reports.error().message + "; trying again");
  }
  return reports->empty() ? PrintableLine(empty_) : FormatText(*reports, now);
}

bool WatchPrinter::IsNew(const std::string& content) {
  return std::exchange(last_content_, content) != content;
}

}  // namespace tandem::cli

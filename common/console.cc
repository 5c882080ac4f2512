#include "common/console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <utility>

namespace tandem {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr int kBarWidth = 25;

}  // namespace

bool CanRedraw(int fd) {
  const char* kind = std::getenv("TERM");
  return isatty(fd) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

Console::Console() : is_terminal_(CanRedraw(STDERR_FILENO)) {}

void Console::Print(std::string_view lines) {
  if (lines.empty()) {
    return;
  }
  ++prints_;
  EraseProgress();
  std::cerr << lines;
}

void Console::EraseProgress() {
  if (is_terminal_ && !std::exchange(progress_, "").empty()) {
    std::cerr << kEraseLine;
  }
}

void Console::ShowProgress(std::string_view what, double fraction) {
  const int percent = static_cast<int>(std::clamp(fraction, 0.0, 1.0) * 100);
  const std::string bar(percent * kBarWidth / 100, '#');
  const std::string progress =
      is_terminal_ ? fmt::format("{}{} [{:<{}}] {}%", kEraseLine, what, bar, kBarWidth, percent)
                   : fmt::format("{}: {}%\n", what, percent / 25 * 25);
  if (std::exchange(progress_, progress) != progress) {
    std::cerr << progress;
  }
}

}  // namespace tandem

#include "common/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <fstream>

#include "common/text.h"

namespace tandem::log {
namespace {

// In the order of the enum.
constexpr std::array<std::string_view, 4> kNames = {"debug", "info", "warn", "error"};

std::atomic<Level> lowest_shown = Level::kInfo;

spdlog::level::level_enum ToSpdlog(Level level) {
  switch (level) {
    case Level::kDebug:
      return spdlog::level::debug;
    case Level::kInfo:
      return spdlog::level::info;
    case Level::kWarn:
      return spdlog::level::warn;
    case Level::kError:
      break;
  }
  return spdlog::level::err;
}

}  // namespace

void Init(const std::string& name) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt(name));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %n: %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::debug);
  const char* wanted = std::getenv("TANDEM_LOG_LEVEL");
  if (wanted == nullptr) {
    return;
  }
  if (const std::optional<Level> level = ParseLevel(wanted)) {
    SetLevel(*level);
  } else {
    Warn("TANDEM_LOG_LEVEL is \"{}\"; expected debug, info, warn or error", wanted);
  }
}

std::string_view NameOf(Level level) {
  return kNames.at(static_cast<size_t>(level));
}

std::optional<Level> ParseLevel(std::string_view name) {
  // The log itself spells it out.
  const auto* found = std::ranges::find(kNames, name == "warning" ? "warn" : name);
  if (found == kNames.end()) {
    return std::nullopt;
  }
  return static_cast<Level>(found - kNames.begin());
}

Level SetLevel(Level lowest) {
  return lowest_shown.exchange(lowest);
}

bool Shows(Level level) {
  return level >= lowest_shown.load(std::memory_order_relaxed);
}

void Write(Level level, std::string_view message) {
  if (Shows(level)) {
    Relay(level, message);
  }
}

void Relay(Level level, std::string_view message) {
  spdlog::log(ToSpdlog(level), EscapeControls(message));
}

Entry ParseLine(std::string_view line) {
  constexpr size_t kTimeBytes = std::string_view("2000-01-01T00:00:00.000Z").size();
  const size_t name_end = line.find(": ", kTimeBytes);
  if (name_end == std::string_view::npos || line[kTimeBytes - 1] != 'Z') {
    return {Level::kInfo, line};
  }
  for (const Level level : {Level::kDebug, Level::kInfo, Level::kWarn, Level::kError}) {
    const std::string word = fmt::format(" {} ", spdlog::level::to_string_view(ToSpdlog(level)));
    if (line.substr(kTimeBytes).starts_with(word)) {
      return {level, line.substr(name_end + 2)};
    }
  }
  return {Level::kInfo, line};
}

void Fatal(std::string_view cause, const std::string& termination_log) {
  Write(Level::kError, cause);
  if (!termination_log.empty()) {
    // In place: the kubelet mounts this one file, so it cannot be replaced by a rename.
    std::ofstream(termination_log) << EscapeControls(cause);
  }
}

}  // namespace tandem::log

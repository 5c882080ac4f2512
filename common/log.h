#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tandem::log {

enum class Level { kDebug, kInfo, kWarn, kError };

// Sends the log to stderr, tagged with `name`. TANDEM_LOG_LEVEL (debug, info, warn or error) sets
// the lowest level shown; the default is info.
void Init(const std::string& name);

// One of those four words.
std::string_view NameOf(Level level);
std::optional<Level> ParseLevel(std::string_view name);

// Any thread may call these. The first returns the level before.
Level SetLevel(Level lowest);
bool Shows(Level level);

// Writes one line. Control characters are escaped, so quoted text cannot forge a second one.
void Write(Level level, std::string_view message);

// As Write, whatever our own level, for a line that another process has chosen to show.
void Relay(Level level, std::string_view message);

struct Entry {
  Level level = Level::kInfo;
  std::string_view message;
};

// Reads back a line that Write made in another process. Any other line is a message as it stands.
Entry ParseLine(std::string_view line);

// Logs the cause of an exit, and writes it to `termination_log` unless that is empty.
void Fatal(std::string_view cause, const std::string& termination_log);

template <typename... Args>
void Debug(fmt::format_string<Args...> format, Args&&... args) {
  if (Shows(Level::kDebug)) {
    Write(Level::kDebug, fmt::format(format, std::forward<Args>(args)...));
  }
}

template <typename... Args>
void Info(fmt::format_string<Args...> format, Args&&... args) {
  Write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void Warn(fmt::format_string<Args...> format, Args&&... args) {
  Write(Level::kWarn, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void Error(fmt::format_string<Args...> format, Args&&... args) {
  Write(Level::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tandem::log

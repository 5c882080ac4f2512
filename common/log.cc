#include "common/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdlib>
#include <fstream>

#include "common/text.h"

namespace tandem::log {
namespace {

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
  const char* wanted = std::getenv("TANDEM_LOG_LEVEL");
  if (wanted == nullptr) {
    return;
  }
  // spdlog reads an unknown name as "off", which would hide every error.
  const auto level = spdlog::level::from_str(wanted);
  if (level == spdlog::level::off) {
    Warn("TANDEM_LOG_LEVEL is \"{}\"; expected debug, info, warn or error", wanted);
    return;
  }
  spdlog::set_level(level);
}

void Write(Level level, std::string_view message) {
  if (spdlog::should_log(ToSpdlog(level))) {
    spdlog::log(ToSpdlog(level), EscapeControls(message));
  }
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

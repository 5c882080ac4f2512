#include "agent/worker/llama/llama_log.h"

#include <llama.h>

#include <mutex>
#include <utility>

#include "common/log.h"
#include "common/text.h"

namespace tandem::worker {
namespace {

// A line may quote any amount of a corrupt file.
constexpr size_t kMaxLineBytes = 500;

std::mutex first_error_mutex;
std::string first_error;

// Most lines start with the name of the function that wrote them, which tells a user nothing.
std::string_view WithoutFunctionName(std::string_view line) {
  const size_t name_end = line.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789");
  const bool has_name = name_end != std::string_view::npos && line.substr(name_end, 2) == ": ";
  return has_name ? line.substr(name_end + 2) : line;
}

void OnLog(ggml_log_level level, const char* text, void* /*user_data*/) {
  std::string_view trimmed = text;
  trimmed = trimmed.substr(0, trimmed.find_last_not_of(" \n") + 1);
  const std::string line = Abbreviate(trimmed, kMaxLineBytes);
  if (line.empty()) {
    return;
  }
  if (level == GGML_LOG_LEVEL_ERROR) {
    const std::lock_guard lock(first_error_mutex);
    if (first_error.empty()) {
      first_error = WithoutFunctionName(line);
    }
  }
  // It warns of any context that is shorter than the model's, which is what users ask for.
  const bool notable = level == GGML_LOG_LEVEL_ERROR ||
                       (level == GGML_LOG_LEVEL_WARN && !line.ends_with("will not be utilized"));
  log::Write(notable ? log::Level::kWarn : log::Level::kDebug, line);
}

}  // namespace

void CaptureLlamaLog() {
  llama_log_set(OnLog, nullptr);
}

std::string TakeLlamaError() {
  const std::lock_guard lock(first_error_mutex);
  return first_error.empty() ? "llama.cpp gave no reason" : std::exchange(first_error, "");
}

}  // namespace tandem::worker

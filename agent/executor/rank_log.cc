#include "agent/executor/rank_log.h"

#include <poll.h>

#include <array>

#include "common/files.h"
#include "common/text.h"

namespace tandem::agent {
namespace {

constexpr size_t kMaxQueuedBytes = 1 << 20;
constexpr size_t kPipeBytes = 64 * 1024;
constexpr size_t kMaxLastLineBytes = 300;
constexpr auto kSecond = std::chrono::seconds(1);

}  // namespace

RankLog::RankLog(uint32_t rank, UniqueFd pipe, Sink sink)
    : rank_(rank),
      pipe_(std::move(pipe)),
      outbox_(kMaxQueuedBytes,
              [sink = std::move(sink)](const Line& line) { sink(line.level, line.text); }) {}

RankLog::~RankLog() {
  reader_ = {};
  outbox_.Flush(After(kSecond));
}

void RankLog::Start() {
  reader_ = std::jthread([this](const std::stop_token& stop) { Read(stop); });
}

std::vector<std::string> RankLog::Finish() {
  reader_ = {};
  std::vector<std::string> lines;
  lines.reserve(last_lines_.size());
  for (const std::string& line : last_lines_) {
    lines.push_back(Abbreviate(line, kMaxLastLineBytes));
  }
  return lines;
}

void RankLog::Read(const std::stop_token& stop) {
  std::array<char, kPipeBytes> buffer{};
  // The pipe ends with the rank, unless that has left a process behind. One read after the stop
  // takes all that a pipe holds.
  for (bool is_last = false; !is_last;) {
    is_last = stop.stop_requested();
    const bool readable = WaitForFd(pipe_.get(), POLLIN, is_last ? Now() : After(kSecond));
    if (Now() >= second_end_) {
      second_end_ = After(kSecond);
      lines_this_second_ = 0;
      ReportDropped();
    }
    if (readable) {
      const ssize_t size = TEMP_FAILURE_RETRY(read(pipe_.get(), buffer.data(), buffer.size()));
      if (size <= 0) {
        break;
      }
      Append({buffer.data(), static_cast<size_t>(size)});
    }
  }
  EndLine();
  ReportDropped();
}

void RankLog::Append(std::string_view bytes) {
  for (const char letter : bytes) {
    // Progress bars end their lines with a carriage return alone.
    if (letter == '\n' || letter == '\r') {
      EndLine();
    } else if (unfinished_.size() < kMaxLineBytes) {
      unfinished_ += letter;
    }
  }
}

void RankLog::EndLine() {
  if (unfinished_.empty()) {
    return;
  }
  const log::Entry entry = log::ParseLine(unfinished_);
  if (++lines_this_second_ > kMaxLinesPerSecond || !Post(entry.level, entry.message)) {
    ++dropped_;
  }
  last_lines_.emplace_back(entry.message);
  if (last_lines_.size() > kLastLines) {
    last_lines_.pop_front();
  }
  unfinished_.clear();
}

void RankLog::ReportDropped() {
  if (dropped_ > 0 && Post(log::Level::kWarn, fmt::format("{} lines were dropped", dropped_))) {
    dropped_ = 0;
  }
}

bool RankLog::Post(log::Level level, std::string_view text) {
  return outbox_.Post({level, fmt::format("rank {}: {}", rank_, text)}, sizeof(Line) + text.size());
}

}  // namespace tandem::agent

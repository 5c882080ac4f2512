#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "agent/executor/outbox.h"
#include "common/log.h"
#include "common/unique_fd.h"

namespace tandem::agent {

// Passes what a rank prints on to a log, tagged with the rank. The pipe is always drained, so
// printing never holds the rank up: lines that come too fast, or that the log cannot take, are
// counted and dropped.
class RankLog {
 public:
  using Sink = std::function<void(log::Level, std::string_view)>;

  static constexpr size_t kMaxLineBytes = 4096;
  // Above what llama.cpp says at the debug level while it loads a large model.
  static constexpr uint64_t kMaxLinesPerSecond = 5000;

  static constexpr size_t kLastLines = 20;

  RankLog(uint32_t rank, UniqueFd pipe, Sink sink = log::Relay);
  RankLog(const RankLog&) = delete;
  RankLog& operator=(const RankLog&) = delete;
  // Passes on what is left in the pipe: the last words of a rank that has crashed.
  ~RankLog();

  void Start();

  // Reads what is left in the pipe, and gives the last lines, each cut short. Nothing is read after
  // this.
  std::vector<std::string> Finish();

 private:
  struct Line {
    log::Level level;
    std::string text;
  };

  void Read(const std::stop_token& stop);
  void Append(std::string_view bytes);
  void EndLine();
  void ReportDropped();
  [[nodiscard]] bool Post(log::Level level, std::string_view text);

  const uint32_t rank_;
  const UniqueFd pipe_;
  Outbox<Line> outbox_;
  // The reader's own.
  std::string unfinished_;
  TimePoint second_end_;
  uint64_t lines_this_second_ = 0;
  uint64_t dropped_ = 0;
  std::deque<std::string> last_lines_;
  std::jthread reader_;
};

}  // namespace tandem::agent

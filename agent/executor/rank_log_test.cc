#include "agent/executor/rank_log.h"

#include <gmock/gmock.h>

#include <array>
#include <future>

namespace tandem::agent {
namespace {

using testing::ElementsAre;
using testing::Pair;

class RankLogTest : public testing::Test {
 protected:
  RankLogTest() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    writer_ = UniqueFd(ends[1]);
    log_.emplace(3, UniqueFd(ends[0]), [this](log::Level level, std::string_view text) {
      opened_.wait();
      lines_.emplace_back(level, text);
    });
    log_->Start();
  }

  void Print(const std::string& text) {
    ASSERT_EQ(write(writer_.get(), text.data(), text.size()), text.size());
  }

  void Finish() {
    gate_.set_value();
    writer_.Reset();
    log_.reset();
  }

  // The log takes nothing until Finish.
  std::promise<void> gate_;
  std::future<void> opened_ = gate_.get_future();
  std::vector<std::pair<log::Level, std::string>> lines_;
  UniqueFd writer_;
  std::optional<RankLog> log_;
};

TEST_F(RankLogTest, KeepsTheLastLinesShortAndValidEvenWhileTheLogIsBlocked) {
  for (int line = 0; line < 100; ++line) {
    Print(std::to_string(line) + "\n");
  }
  Print("\xff" + std::string(1000, 'x'));
  writer_.Reset();
  const std::vector<std::string> last = log_->Finish();
  Finish();
  ASSERT_EQ(last.size(), RankLog::kLastLines);
  EXPECT_EQ(last.front(), "81");
  EXPECT_EQ(last.back(), "\uFFFD" + std::string(299, 'x') + "...");
}

TEST_F(RankLogTest, TagsEachLineAndKeepsTheLevelOfOurOwn) {
  Print("2026-01-02T03:04:05.678Z warning rank: low: memory\nplain\r\nlast words");
  Finish();
  EXPECT_THAT(lines_, ElementsAre(Pair(log::Level::kWarn, "rank 3: low: memory"),
                                  Pair(log::Level::kInfo, "rank 3: plain"),
                                  Pair(log::Level::kInfo, "rank 3: last words")));
}

TEST_F(RankLogTest, CutsALongLine) {
  Print(std::string(100'000, 'x') + "\n");
  Finish();
  ASSERT_EQ(lines_.size(), 1);
  EXPECT_EQ(lines_[0].second, "rank 3: " + std::string(RankLog::kMaxLineBytes, 'x'));
}

TEST_F(RankLogTest, AStuckLogNeverHoldsTheRankUpAndEveryLineIsCounted) {
  constexpr int kLines = 100'000;
  std::string flood;
  for (int line = 0; line < kLines; ++line) {
    flood += "some noise\n";
  }
  Print(flood);
  Finish();
  int accounted = 0;
  for (const auto& [level, text] : lines_) {
    accounted += text.ends_with(" lines were dropped") ? std::stoi(text.substr(8)) : 1;
  }
  EXPECT_LT(lines_.size(), kLines / 2);
  EXPECT_EQ(accounted, kLines);
}

}  // namespace
}  // namespace tandem::agent

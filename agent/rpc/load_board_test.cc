#include "agent/rpc/load_board.h"

#include <gtest/gtest.h>

#include <thread>

namespace tandem::agent {
namespace {

TEST(LoadBoard, ShowsEachRouterOnlyTheOthersLegs) {
  LoadBoard board;
  const LoadBoard::Entry first(board, "a");
  {
    const LoadBoard::Entry second(board, "a");
    EXPECT_EQ(board.Await("a", std::nullopt, Now())->legs_of_other_routers, 0);
    EXPECT_EQ(board.Await("b", std::nullopt, Now())->legs_of_other_routers, 2);
  }
  EXPECT_EQ(board.legs(), 1);
}

TEST(LoadBoard, IsSealedOnlyWithoutLegsAndThenTakesNoMore) {
  LoadBoard board;
  {
    const LoadBoard::Entry first(board, "a");
    EXPECT_FALSE(board.SealIfIdle());
    EXPECT_FALSE(LoadBoard::Entry(board, "a").too_late());
  }
  EXPECT_TRUE(board.SealIfIdle());
  EXPECT_TRUE(LoadBoard::Entry(board, "a").too_late());
}

TEST(LoadBoard, WakesAWatcherForAChangeAndForTheEnd) {
  LoadBoard board;
  const TimePoint far_off = After(std::chrono::hours(1));
  const auto first = board.Await("a", std::nullopt, far_off);
  const std::jthread readier([&] { board.Set(LoadBoard::Readiness::kReady); });
  const auto view = board.Await("a", first, far_off);
  EXPECT_EQ(view->readiness, LoadBoard::Readiness::kReady);
  const std::jthread closer([&] { board.Close(); });
  EXPECT_EQ(board.Await("a", view, far_off), std::nullopt);
}

}  // namespace
}  // namespace tandem::agent

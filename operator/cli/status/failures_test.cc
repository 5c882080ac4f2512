#include "operator/cli/status/failures.h"

#include <gtest/gtest.h>

#include <latch>

#include "operator/cli/status/ask_leaders.h"
#include "operator/cli/status/testing/reports.h"

namespace tandem::cli {
namespace {

using testing::Failure;

FailureReport Death(int seconds) {
  FailureReport death = Failure("decode-0", 0, seconds, kAgentDied);
  death.run.clear();
  death.cause.exit_code = 137;
  return death;
}

TEST(Failures, TimesKeepTheirMilliseconds) {
  const kube::WallTime time = testing::Moment(1) + std::chrono::milliseconds(29);
  const FailureReport failure = {.cause = {.time = FormatFailureTime(time)}};
  EXPECT_EQ(failure.cause.time, "2025-01-01T00:00:01.029Z");
  EXPECT_EQ(TimeOf(failure), time);
  EXPECT_EQ(TimeOf({.cause = {.time = "soon.5"}}), kube::WallTime());
}

TEST(Failures, ALeaderCompletesARecordButDoesNotMoveIt) {
  std::vector<FailureReport> failures = {Failure("decode-0", 1, 5)};
  failures[0].node = "then";
  FailureReport news = Failure("decode-0", 1, 5);
  news.node = "now";
  news.cause.stopped_ranks = {1};
  MergeFailure(failures, news);
  ASSERT_EQ(failures.size(), 1U);
  EXPECT_EQ(failures[0].node, "then");
  EXPECT_EQ(failures[0].cause, news.cause);

  news.run = "b";
  MergeFailure(failures, news);
  MergeFailure(failures, Failure("prefill-0", 1, 0));
  ASSERT_EQ(failures.size(), 3U);
  EXPECT_EQ(failures[0].instance, "prefill-0");
}

TEST(Failures, AFollowersDeathAndItsLossAreOneInEitherOrder) {
  const FailureReport loss = Failure("decode-0", 1, 0, "PodLost");
  for (const auto& sightings :
       {std::vector{Death(0), loss, loss}, std::vector{loss, Death(0), loss}}) {
    std::vector<FailureReport> failures;
    for (const FailureReport& sighting : sightings) {
      MergeFailure(failures, sighting);
    }
    ASSERT_EQ(failures.size(), 1U);
    EXPECT_EQ(failures[0].cause.reason, kAgentDied);
    EXPECT_EQ(failures[0].cause.exit_code, 137);
    MergeFailure(failures, Death(1));
    EXPECT_EQ(failures.size(), 2U);
  }
}

TEST(Failures, ATroubleEndsAfterAQuietSpellUnlessTheOperatorKnowsBetter) {
  std::vector<FailureReport> failures = {Failure("decode-0", 1, 0), Failure("decode-0", 2, 700),
                                         Failure("prefill-0", 1, 800), Failure("decode-0", 3, 1200),
                                         Failure("decode-0", 4, 1700)};
  EXPECT_EQ(FirstOfTrouble(failures, 4), 1U);
  EXPECT_EQ(FirstOfTrouble(failures, 2), 2U);
  failures[0].began_open_trouble = true;
  EXPECT_EQ(FirstOfTrouble(failures, 4), 0U);
}

TEST(Failures, AFloodDoesNotPushOutTheFirst) {
  std::vector<FailureReport> failures;
  for (int id = 1; id <= 100; ++id) {
    MergeFailure(failures, Failure("decode-0", id, id));
    TrimFailures(failures, 8);
  }
  ASSERT_EQ(failures.size(), 8U);
  EXPECT_EQ(failures[0].cause.id, 1);
  EXPECT_EQ(failures[1].cause.id, 94);
}

TEST(AskLeaders, AsksAllAtOnceAndKeepsEachOutcome) {
  Reports reports(1);
  for (const char* name : {"up", "denied", "garbled", "pending"}) {
    reports[0].instances.push_back({.name = name, .pods = {{.name = name}}});
  }
  reports[0].instances.back().silence = Silence::kPending;
  std::latch all_asked(3);
  AskLeaders(reports, [&](const PodReport& leader, Duration /*timeout*/) -> Result<std::string> {
    all_asked.arrive_and_wait();
    if (leader.name == "denied") {
      return Error{Code::kPermissionDenied, "no"};
    }
    return std::string(leader.name == "up" ? R"({"state": "Ready"})" : "<html>");
  });
  std::vector<std::string_view> states;
  for (const InstanceReport& instance : reports[0].instances) {
    states.push_back(StateOf(instance));
  }
  EXPECT_EQ(states, (std::vector<std::string_view>{"Ready", "Unknown", "Unreachable", "Pending"}));
}

}  // namespace
}  // namespace tandem::cli

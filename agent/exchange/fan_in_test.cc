#include "agent/exchange/fan_in.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <random>

#include "agent/exchange/testing/group.h"

namespace tandem::exchange {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Every rank gives its place plus one in each value.
Status SumPlaces(FanIn& rank, size_t count = 4) {
  std::vector<float> values(count, rank.index() + 1);
  Status status = rank.Sum({.name = "t", .values = values});
  const float expected = status.ok() ? rank.size() * (rank.size() + 1) / 2 : rank.index() + 1;
  EXPECT_EQ(std::count(values.begin(), values.end(), expected), count);
  return status;
}

std::string Reason(const Status& status) {
  return status.ok() ? "no error" : status.error().message;
}

void ExpectStepWorks(FanIn& rank, uint64_t step) {
  rank.BeginStep(step);
  EXPECT_EQ(Reason(SumPlaces(rank)), "no error");
  EXPECT_FALSE(rank.loss());
}

std::string Bytes(Header header, std::vector<uint32_t> rows, std::vector<float> values) {
  header.number_count = rows.size();
  header.text_bytes = 1;
  return std::string(AsBytes(std::span(&header, 1))) + std::string(AsBytes(std::span(rows))) +
         std::string(AsBytes(std::span(values))) + "t";
}

TEST(FanIn, AddsInTheOrderOfThePlacesWhoeverComesFirst) {
  Group(4).Run([](FanIn& rank) {
    // Only from left to right does the first 1 vanish and the second stay.
    constexpr std::array<float, 4> kTerms = {1, 1e8, -1e8, 1};
    for (int round = 0; round < 200; ++round) {
      float value = kTerms[rank.index()];
      ASSERT_TRUE(rank.Sum({.name = "t", .values = {&value, 1}}).ok());
      ASSERT_EQ(value, 1);
    }
  });
}

TEST(FanIn, AddsTensorsOfAnySize) {
  Group(3).Run([](FanIn& rank) {
    for (const size_t count : {0, 1, 8192, 8193, 1 << 19, 2}) {
      EXPECT_TRUE(SumPlaces(rank, count).ok());
    }
  });
}

TEST(FanIn, CountsUnselectedRowsAsZerosAndForgetsTheSelection) {
  Group(3).Run([](FanIn& rank) {
    const auto sum = [&](const std::vector<uint32_t>& rows) {
      std::vector<float> values(8, 1 << rank.index());
      EXPECT_TRUE(rank.Sum({.name = "t", .width = 2, .values = values, .rows = rows}).ok());
      return values;
    };
    const std::array<std::vector<uint32_t>, 3> rows = {{{1}, {0, 1}, {1, 3}}};
    EXPECT_THAT(sum(rows[rank.index()]), ElementsAre(2, 2, 7, 7, 0, 0, 4, 4));
    EXPECT_THAT(sum({}), ElementsAre(0, 0, 0, 0, 0, 0, 0, 0));
  });
}

TEST(FanIn, AGroupOfOneKeepsTheContractWithoutLinks) {
  FanIn alone({}, {});
  std::vector<float> values = {1, 2, 3};
  const std::vector<uint32_t> rows = {1};
  EXPECT_TRUE(alone.Sum({.name = "t", .values = values, .rows = rows}).ok());
  EXPECT_THAT(values, ElementsAre(0, 2, 0));
  alone.FailStep({.message = "no memory"});
  EXPECT_EQ(Reason(SumPlaces(alone)), "rank 0: no memory");
  ExpectStepWorks(alone, 1);
  alone.Shutdown();
  EXPECT_EQ(SumPlaces(alone).error().code, Code::kUnavailable);
}

TEST(FanIn, AnyRanksFailureReachesAllAndEndsWithTheStep) {
  Group group(3);
  uint64_t step = 0;
  for (const size_t count : {size_t{4}, kLarge}) {
    for (uint32_t failing = 0; failing < 3; ++failing) {
      group.Run([&](FanIn& rank) {
        rank.BeginStep(step);
        EXPECT_TRUE(SumPlaces(rank, count).ok());
        if (rank.index() == failing) {
          rank.FailStep({Code::kResourceExhausted, "no memory"});
        }
        EXPECT_EQ(Reason(SumPlaces(rank, count)),
                  "rank 1" + std::to_string(failing) + ": no memory");
        EXPECT_EQ(SumPlaces(rank).error().code, Code::kResourceExhausted);
      });
      group.Run([&](FanIn& rank) { ExpectStepWorks(rank, step + 1); });
      step += 2;
    }
  }
}

TEST(FanIn, RanksAgreeOnEverySumThroughRandomFailures) {
  Group(4).Run([](FanIn& rank) {
    // Every rank draws the same plan.
    std::mt19937 random(1);
    for (uint64_t step = 0; step < 120; ++step) {
      rank.BeginStep(step);
      bool has_failed = false;
      for (uint32_t rounds = random() % 4;; --rounds) {
        const uint32_t failing = random() % 5 == 0 ? random() % 16 : 0;
        has_failed |= failing != 0;
        if ((failing >> rank.index()) % 2 == 1) {
          rank.FailStep({.message = std::string(2000, 'x')});
        }
        if (rounds == 0) {
          break;
        }
        const size_t count = std::array<size_t, 4>{1, 512, 8000, kLarge}[random() % 4];
        ASSERT_EQ(SumPlaces(rank, count).ok(), !has_failed) << "step " << step;
      }
    }
    EXPECT_FALSE(rank.loss());
  });
}

TEST(FanIn, ALongRunOfFailedStepsFillsNoRing) {
  Group group(2);
  for (uint64_t step = 0; step < 1000; ++step) {
    for (const uint32_t place : {step / 500, 1 - step / 500}) {
      group[place].BeginStep(step);
      group[place].FailStep({.message = std::string(1000, 'x')});
    }
  }
  group.Run([](FanIn& rank) { ExpectStepWorks(rank, 1000); });
}

TEST(FanIn, ATensorThatDiffersOrIsMalformedFailsTheStepOnAll) {
  const std::vector<uint32_t> descending = {1, 0};
  const std::vector<uint32_t> outside = {4};
  std::vector<float> four(4);
  std::vector<float> large(kLarge);
  const std::vector<std::pair<Tensor, std::string>> cases = {
      {{.name = "u", .values = four}, R"(rank 12 sent "u" of 4 x 1 where "t" of 4 x 1 was due)"},
      {{.name = "t", .width = 2, .values = four}, R"(rank 12 sent "t" of 2 x 2)"},
      {{.name = "t", .values = large}, R"(rank 12 sent "t" of 40000 x 1)"},
      {{.name = "t", .width = 3, .values = four}, "rank 12: the 4 values"},
      {{.name = "t", .width = 0, .values = four}, "rank 12: the 4 values"},
      {{.name = "t", .values = four, .rows = descending}, "rank 12: cannot send row 0"},
      {{.name = "t", .values = four, .rows = outside}, "rank 12: cannot send row 4"}};
  for (const auto& bad : cases) {
    Group(3).Run([&](FanIn& rank) {
      const Status status = rank.index() == 2 ? rank.Sum(bad.first) : SumPlaces(rank);
      EXPECT_THAT(Reason(status), HasSubstr(bad.second));
      ExpectStepWorks(rank, 1);
    });
  }
}

TEST(FanIn, RefusesATensorThatNoMessageHolds) {
  std::vector<float> values(shm::Ring::kMaxMessageBytes / sizeof(float));
  EXPECT_THAT(Reason(Group(2)[0].Sum({.name = "t", .width = 1024, .values = values})),
              HasSubstr("over the limit of 67108864"));
}

TEST(FanIn, GarbageFromAMemberFailsOnlyTheStep) {
  const Header dense{.kind = Kind::kDense, .width = 1, .height = 4};
  const Header rows{.kind = Kind::kRows, .width = 1, .height = 4};
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"short", "sent a message that is shorter than a header"},
      {Bytes(dense, {}, {1, 2, 3}), "sent a message that is truncated"},
      {Bytes({.kind = Kind::kDense, .width = 1U << 31, .height = 1U << 31}, {}, {}),
       "sent a message that is truncated"},
      {Bytes({.kind = Kind{99}}, {}, {}), "sent a message of an unknown kind"},
      {Bytes({.kind = Kind::kLoss}, {11}, {}), "sent a message of kind 7"},
      {Bytes(rows, {4}, {1}), "sent row 4"},
      {Bytes(rows, {2, 2}, {1, 1}), "sent row 2"},
      {Bytes({.round = 3, .kind = Kind::kOffer}, {}, {}), "is at round 3 of step 0"},
      {Bytes({.step = 99, .kind = Kind::kOffer}, {}, {}), "is at round 0 of step 99"}};
  for (const auto& bad : cases) {
    Group group(3);
    ASSERT_TRUE(group.link(2).ToRoot().Write(bad.first, Now()).ok());
    group.Run([&](FanIn& rank) {
      EXPECT_THAT(Reason(SumPlaces(rank)), HasSubstr("rank 12 " + bad.second));
      ExpectStepWorks(rank, 1);
    });
  }
}

TEST(FanIn, AMemberThatLeavesAStepEarlyFailsOnlyThatStep) {
  Group(2).Run([](FanIn& rank) {
    if (rank.index() == 0) {
      EXPECT_THAT(Reason(SumPlaces(rank)), HasSubstr("rank 11 is at round 0 of step 1"));
    }
    ExpectStepWorks(rank, 1);
  });
}

TEST(FanIn, RefusesAStepNumberThatDoesNotRise) {
  Group(2).Run([](FanIn& rank) {
    ExpectStepWorks(rank, 5);
    rank.BeginStep(5);
    EXPECT_EQ(Reason(SumPlaces(rank)), "step 5 cannot follow step 5");
    ExpectStepWorks(rank, 6);
  });
}

TEST(FanIn, DropsDuplicatesBehindARelayThatSendsEverythingTwice) {
  Group near(2);
  Group far(2);
  const auto relay = [](shm::Ring from, shm::Ring to) {
    const TimePoint deadline = After(std::chrono::minutes(1));
    std::string last;
    std::string message;
    while (from.Read(message, deadline).ok()) {
      // A copy follows each message, but only once there is a next one for the reader to wait for.
      EXPECT_TRUE(last.empty() || to.Write(last, deadline).ok());
      EXPECT_TRUE(to.Write(message, deadline).ok());
      last = message;
    }
  };
  const auto work = [](FanIn& rank) {
    for (uint64_t step = 0; step < 3; ++step) {
      rank.BeginStep(step);
      for (const size_t count : {size_t{1}, kLarge, kLarge, size_t{2}}) {
        EXPECT_EQ(Reason(SumPlaces(rank, count)), "no error");
      }
    }
  };
  const std::jthread up(relay, far.link(1).ToRoot(), near.link(1).ToRoot());
  const std::jthread down(relay, near.link(1).ToMember(), far.link(1).ToMember());
  std::jthread member(work, std::ref(far[1]));
  work(near[0]);
  member.join();
  near[0].Shutdown();
  far[1].Shutdown();
}

TEST(FanIn, GarbageFromTheRootIsALoss) {
  for (const std::string& bad :
       {std::string("short"), Bytes({.kind = Kind::kSum, .width = 1, .height = 4}, {}, {1}),
        Bytes({.kind = Kind::kSum, .width = 1, .height = 1}, {}, {1}),
        Bytes({.step = 7, .kind = Kind::kFailure}, {}, {})}) {
    Group group(2);
    ASSERT_TRUE(group.link(1).ToMember().Write(bad, Now()).ok());
    EXPECT_EQ(SumPlaces(group[1]).error().code, Code::kUnavailable);
    EXPECT_THAT(group[1].loss().value().ranks, ElementsAre(10));
    group[1].BeginStep(1);
    EXPECT_EQ(SumPlaces(group[1]).error().code, Code::kUnavailable);
  }
}

}  // namespace
}  // namespace tandem::exchange

#include "operator/runtime/elector.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "operator/kube/testing/scripted_server.h"

namespace tandem::runtime {
namespace {

using namespace std::chrono_literals;
using kube::testing::Answer;
using nlohmann::json;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

Answer Lease(const std::string& holder, int version, int seconds = 15) {
  const json lease = {{"metadata", {{"uid", "u"}, {"resourceVersion", std::to_string(version)}}},
                      {"spec",
                       {{"holderIdentity", holder},
                        {"leaseDurationSeconds", seconds},
                        {"renewTime", "2001-01-01T00:00:00.000000Z"},
                        {"leaseTransitions", 4}}}};
  return {lease.dump()};
}

Answer Absent() {
  return {"", 404};
}

Answer Conflict() {
  return {"", 409};
}

class ElectorTest : public ::testing::Test {
 protected:
  Duration Step(std::deque<Answer> answers) {
    server_.answers = std::move(answers);
    server_.requests.clear();
    return elector_.Step();
  }

  void Win() {
    Step({Absent(), Lease("me", 1)});
    ASSERT_TRUE(elector_.leading());
  }

  // Whether a step that reads `answer` goes on to write.
  bool Claims(const Answer& answer) {
    Step({answer});
    return server_.requests.back().method != "GET";
  }

  json LastWrite() { return json::parse(server_.requests.back().body); }
  std::string Loss() { return elector_.Hold({}).error().message; }

  kube::testing::ScriptedServer server_;
  kube::Client client_ = server_.MakeClient();
  TimePoint now_;
  // How much time each request takes.
  Duration latency_{};
  Elector elector_{client_, {.lease = {"space", "lock"}, .identity = "me"}, [this] {
                     return now_ + latency_ * static_cast<int>(server_.requests.size());
                   }};
};

TEST_F(ElectorTest, CreatesAnAbsentLease) {
  Win();
  EXPECT_EQ(server_.requests.back().method, "POST");
  json spec = LastWrite()["spec"];
  EXPECT_EQ(spec["holderIdentity"], "me");
  EXPECT_EQ(spec["leaseDurationSeconds"], 15);
  EXPECT_THAT(spec["acquireTime"].get<std::string>(), MatchesRegex(R"(.*:[0-9]{2}\.[0-9]{6}Z)"));
}

TEST_F(ElectorTest, IsInformedOnlyOnceItCouldLeadOrKnowsWhoDoes) {
  Step({});
  Step({Absent(), {"", 403}});
  EXPECT_FALSE(elector_.informed());
  Step({Lease("other", 1)});
  EXPECT_TRUE(elector_.informed());
  EXPECT_FALSE(elector_.leading());
}

TEST_F(ElectorTest, WaitsAsLongAsTheHolderAskedSinceItLastSawAChange) {
  EXPECT_FALSE(Claims(Lease("other", 1, 40)));
  now_ += 39s;
  EXPECT_FALSE(Claims(Lease("other", 2, 40)));
  now_ += 39s;
  EXPECT_FALSE(Claims(Lease("other", 2, 40)));
  now_ += 1s;
  Step({Lease("other", 2, 40), Lease("me", 3)});
  EXPECT_TRUE(elector_.leading());
  EXPECT_EQ(LastWrite()["metadata"]["resourceVersion"], "2");
  EXPECT_EQ(LastWrite()["spec"]["leaseTransitions"], 5);
}

TEST_F(ElectorTest, TakesAReleasedLeaseAtOnceUnlessAnotherIsQuicker) {
  Step({Lease("other", 1)});
  Step({Lease("", 2), Conflict()});
  EXPECT_EQ(server_.requests.back().method, "PATCH");
  EXPECT_FALSE(elector_.leading());
  EXPECT_FALSE(Claims(Lease("third", 3)));
}

TEST_F(ElectorTest, WaitsOutTheHolderOfADeletedLease) {
  Step({Lease("other", 1)});
  now_ += 10s;
  EXPECT_FALSE(Claims(Absent()));
  now_ += 14s;
  EXPECT_FALSE(Claims(Absent()));
  now_ += 1s;
  EXPECT_TRUE(Claims(Absent()));
}

TEST_F(ElectorTest, GetsOverLostAnswersAndADeletedLease) {
  Step({Absent()});
  Step({Lease("me", 1), Lease("me", 2)});
  for (const Answer& found : {Lease("me", 3), Absent()}) {
    now_ += 9s;
    Step({Conflict(), found, Lease("me", 4)});
  }
  now_ += 9s;
  EXPECT_TRUE(elector_.leading());
}

TEST_F(ElectorTest, ARenewalIsOneRequestAndItsTermCountsFromTheSending) {
  Win();
  latency_ = 4s;
  EXPECT_EQ(Step({Lease("me", 2)}), 2s);
  EXPECT_EQ(server_.requests.size(), 1);
  EXPECT_FALSE(LastWrite()["spec"].contains("acquireTime"));
  now_ += 5s;
  EXPECT_TRUE(elector_.leading());
  now_ += 1s;
  EXPECT_FALSE(elector_.leading());
}

TEST_F(ElectorTest, GivesUpWhenItsTermEndsAndNamesTheLastFailure) {
  Win();
  now_ += 9s;
  EXPECT_EQ(Step({}), 1s);
  EXPECT_TRUE(elector_.leading());
  now_ += 1s;
  EXPECT_THAT(Loss(), HasSubstr("connection refused"));
}

TEST_F(ElectorTest, AfterAFreezeItNeitherLeadsNorRenews) {
  Win();
  now_ += 10s;
  EXPECT_FALSE(elector_.leading());
  Step({Lease("me", 2)});
  EXPECT_TRUE(server_.requests.empty());
  EXPECT_THAT(Loss(), HasSubstr("paused"));
}

TEST_F(ElectorTest, YieldsAtOnceToAnotherHolder) {
  Win();
  Step({Conflict(), Lease("other", 2)});
  EXPECT_FALSE(elector_.leading());
  EXPECT_THAT(Loss(), HasSubstr("other"));
}

TEST_F(ElectorTest, ReleasesItsLease) {
  Win();
  server_.answers = {Lease("me", 7), Lease("", 8)};
  EXPECT_TRUE(elector_.Release().ok());
  EXPECT_FALSE(elector_.leading());
  EXPECT_EQ(LastWrite()["spec"]["holderIdentity"], "");
  EXPECT_EQ(LastWrite()["metadata"]["resourceVersion"], "7");
}

TEST_F(ElectorTest, DoesNotReleaseASuccessorsLease) {
  Win();
  server_.answers = {Lease("other", 7)};
  EXPECT_TRUE(elector_.Release().ok());
  EXPECT_EQ(server_.requests.back().method, "GET");
}

}  // namespace
}  // namespace tandem::runtime

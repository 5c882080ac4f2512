#include "operator/api/agent_status.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

namespace tandem::api {
namespace {

using nlohmann::json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(AgentStatus, ReadsRanksAndFailures) {
  const AgentStatus status = *ParseAgentStatus(R"({
    "instance": "chat-decode", "run": "ab", "state": "Degraded", "loadProgress": 1, "later": {},
    "ranks": [{"rank": 3, "pod": 1, "dpRank": 1, "tpRank": 1, "state": "Stopped", "restarts": 2}],
    "failureCount": 7,
    "failures": [{"id": 7, "reason": "Killed", "ranks": [2], "pod": 1, "stoppedRanks": [3],
                  "exitCode": 137, "signal": 9, "lastLines": ["a", "b"], "loadSeconds": 0.5}]})");
  EXPECT_EQ(status.state, AgentState::kDegraded);
  EXPECT_EQ(status.load_progress, 1);
  EXPECT_EQ(StateName(status.ranks.at(0).state), "Stopped");
  EXPECT_EQ(status.ranks.at(0).restarts, 2);
  EXPECT_EQ(status.failure_count, 7);
  const AgentFailure expected = {.id = 7,
                                 .reason = "Killed",
                                 .ranks = {2},
                                 .pod = 1,
                                 .stopped_ranks = {3},
                                 .exit_code = 137,
                                 .signal = 9,
                                 .last_lines = {"a", "b"},
                                 .load_seconds = 0.5};
  EXPECT_THAT(status.failures, ElementsAre(expected));
}

TEST(AgentStatus, PassesOverValuesOfAnotherKind) {
  const AgentStatus status = *ParseAgentStatus(R"({
    "state": "Napping", "run": 1, "waitingFor": "x", "ranks": [5, {"rank": -1, "pid": 1e99}],
    "failures": [{"reason": "no word", "exitCode": 99999999999, "ranks": {"a": 1}}]})");
  EXPECT_EQ(status.state, AgentState::kUnknown);
  EXPECT_TRUE(status.waiting_for.empty());
  EXPECT_EQ(status.ranks.at(1).rank, 0);
  EXPECT_THAT(status.failures, ElementsAre(AgentFailure{.reason = "Unknown"}));
}

TEST(AgentStatus, RefusesWhatIsNotOne) {
  for (const std::string& text : {std::string(), std::string("<html>"), std::string("{}"),
                                  std::string(R"(["state"])"), std::string(100000, '[')}) {
    EXPECT_THAT(ParseAgentStatus(text).error().message, HasSubstr("not an agent's status"));
  }
  EXPECT_EQ(ParseAgentStatus(std::string(kMaxAgentStatusBytes + 1, ' ')).error().code,
            Code::kResourceExhausted);
}

TEST(AgentStatus, KeepsTheFirstFailureAndTheLatest) {
  json answer = {{"state", "Ready"}};
  for (int id = 1; id <= 40; ++id) {
    answer["failures"].push_back({{"id", id}});
    answer["failures"][0]["lastLines"].push_back(std::to_string(id));
  }
  const std::vector<AgentFailure> failures = ParseAgentStatus(answer.dump())->failures;
  ASSERT_EQ(failures.size(), 16);
  EXPECT_THAT((std::vector{failures[0].id, failures[1].id, failures[15].id}),
              ElementsAre(1, 26, 40));
  EXPECT_EQ(failures[0].last_lines.front(), "21");
}

TEST(AgentStatus, TextMovesNoCursorAndIsBounded) {
  EXPECT_EQ(CleanLine("a\x1b[2J\n\u009b\u00e9\xff", 99), "a\\x1b[2J\\x0a\\x9b\u00e9\ufffd");
  EXPECT_EQ(CleanLine(std::string(50, '\n'), 8), "\\x0a\\x0a...");
  EXPECT_EQ(ParseAgentStatus(R"({"state": "Failed", "givenUp": "\u001b"})")->given_up, "\\x1b");
}

}  // namespace
}  // namespace tandem::api

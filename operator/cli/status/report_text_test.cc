#include "operator/cli/status/report_text.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "operator/cli/status/failure_text.h"
#include "operator/cli/status/rank_grid.h"
#include "operator/cli/status/report_json.h"
#include "operator/cli/status/testing/reports.h"
#include "operator/cli/status/watch.h"

namespace tandem::cli {
namespace {

using api::AgentState;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using testing::Failure;
using ::testing::HasSubstr;
using testing::Instance;
using testing::Moment;
using ::testing::Not;

DeploymentReport Chat() {
  return {.name = "chat",
          .namespace_name = "team",
          .available = true,
          .instances = {Instance("prefill-0", AgentState::kReady, ".."),
                        Instance("decode-0", AgentState::kReady, ".... ....")},
          .routers = {{.name = "router-0", .ready = true}}};
}

std::string Text(const DeploymentReport& report) {
  return FormatText({report}, Moment(300));
}

TEST(ReportText, TellsTheFirstFailureApartFromWhatItStopped) {
  DeploymentReport chat = Chat();
  chat.instances[1] = Instance("decode-0", AgentState::kDegraded, ".... -X--");
  api::AgentStatus answer = *chat.instances[1].leader;
  answer.failures = {{.id = 1,
                      .time = "2025-01-01T00:00:00.250Z",
                      .reason = "Killed",
                      .message = "rank 5 was killed",
                      .ranks = {5},
                      .pod = 1,
                      .stopped_ranks = {4, 6, 7},
                      .exit_code = 139,
                      .signal = 11,
                      .last_lines = {"one", "two"}}};
  AddLeaderAnswer(chat, chat.instances[1], answer);
  EXPECT_EQ(Text(chat), R"(chat (namespace team): serving, but not all is ready

INSTANCE   STATE     PODS  RANKS  FAILURES
prefill-0  Ready     1/1   2/2    0         ..
decode-0   Degraded  2/2   4/8    1         .... -X--
router     Ready     1/1
Ranks, by pod: . ready  X failed  - stopped or not yet started  L loading

First failure of decode-0, at 2025-01-01T00:00:00Z (4 min ago)
  failed     rank 5
  pod        decode-0-1 on node node1
  reason     Killed: rank 5 was killed
  exit       status 139: it was killed by SIGSEGV
  stopped    ranks 4, 6-7, only because of this
  log        | one
             | two
)");
}

TEST(ReportText, LeadsWithTheTroubleThatIsNotOver) {
  DeploymentReport chat = Chat();
  chat.instances[1].held = "why";
  chat.failures = {Failure("decode-0", 1, -90'000), Failure("decode-0", 2, 0),
                   Failure("decode-0", 3, 1), Failure("decode-0", 4, 2),
                   Failure("prefill-0", 5, 9)};
  const std::string text = Text(chat);
  EXPECT_THAT(
      text,
      HasSubstr("  held: why\n  once the cause is mended, run: tandem resume chat -n team\n"));
  EXPECT_THAT(text, HasSubstr("First failure of decode-0, at 2025-01-01T00:00:00Z"));
  EXPECT_THAT(text, HasSubstr("Latest failure of decode-0, at 2025-01-01T00:00:02Z"));
  EXPECT_THAT(text, Not(HasSubstr("failure of prefill-0")));
  EXPECT_THAT(text, HasSubstr("Other failures\n  2024-12-30T23:00:00Z (25 h ago)   decode-0-0"));
}

TEST(ReportText, SaysWhomALoadingInstanceWaitsFor) {
  DeploymentReport chat = Chat();
  chat.instances[1] = Instance("decode-0", AgentState::kLoading, "LL --");
  chat.instances[1].leader->load_progress = 0.5;
  chat.instances[1].leader->waiting_for = {"pod 1"};
  chat.instances[1].pods[1] = {.name = "decode-0-1", .problem = "has no node yet"};
  EXPECT_THAT(Text(chat), HasSubstr("Loading 50%  1/2   0/4    0         LL --\n"
                                    "  waits for pod 1\n"
                                    "  pod decode-0-1: has no node yet\n"));
}

TEST(ReportText, ManyThatAreWellDoNotBuryOneThatIsNot) {
  DeploymentReport chat = Chat();
  for (int index = 1; index <= 500; ++index) {
    chat.instances.push_back(Instance("decode-" + std::to_string(index), AgentState::kReady, "."));
    chat.failures.push_back(Failure(chat.instances.back().name, 1, index));
  }
  AddLeaderAnswer(chat, chat.instances[400], Error{Code::kDeadlineExceeded, "timed out"});
  const std::string text = Text(chat);
  EXPECT_LT(std::ranges::count(text, '\n'), 40);
  EXPECT_THAT(text, HasSubstr("decode-399  Unreachable  1/1   ?      1\n"
                              "  its leader does not answer: timed out\n"));
  EXPECT_THAT(text, HasSubstr("Ready and not shown: 492 more of decode"));
}

TEST(ReportText, OthersTextMovesNoCursorInEitherFormat) {
  const std::string hostile = "\x1b[2J\r\n\x7f\xc2\x9b\xff";
  DeploymentReport chat = Chat();
  chat.notes = {hostile};
  chat.instances[0].pods[0].problem = hostile;
  chat.failures = {Failure("decode-0", 1, 0)};
  chat.failures[0].cause.last_lines = {hostile};
  EXPECT_THAT(Text(chat), EndsWith("| \\x1b[2J\\x0d\\x0a\\x7f\\x9b\xEF\xBF\xBD\n"));
  for (const std::string& output : {Text(chat), FormatJson({chat}, JsonLayout::kIndented)}) {
    EXPECT_EQ(output.find_first_of("\x1b\r\x7f\x9b\xff"), std::string::npos) << output;
  }
}

TEST(RankGrid, FoldsTheLinesThatSayNothing) {
  std::string cells = "........";
  for (int pod = 1; pod < 64; ++pod) {
    cells += pod == 25 ? " --X-----" : " ........";
  }
  EXPECT_THAT(
      DrawRanks(testing::Ranks(cells)).lines,
      ElementsAre(
          "0-191    all Ready",
          "192-255  ........ --X----- ........ ........ ........ ........ ........ ........",
          "256-511  all Ready"));
  EXPECT_EQ(DrawRanks(testing::Ranks(std::string(300, 'L'))).summary, "all Loading");
  EXPECT_EQ(DrawRanks(testing::Ranks("X" + std::string(64, '-'))).lines.back(), "64-64  -");
  EXPECT_EQ(DrawRanks({}).summary, "");
}

TEST(DescribeRanks, JoinsNeighbours) {
  EXPECT_EQ(DescribeRanks({}), "");
  EXPECT_EQ(DescribeRanks({3}), "rank 3");
  EXPECT_EQ(DescribeRanks({7, 0, 2, 1}), "ranks 0-2, 7");
}

TEST(ReportJson, ReadsBackWhatARunPublishes) {
  DeploymentReport chat = Chat();
  chat.pid = 7;
  chat.notes = {"note"};
  for (InstanceReport& instance : chat.instances) {
    instance.leader.reset();
  }
  chat.instances[0].held = "why";
  chat.instances[0].replacements = 3;
  chat.instances[1].replacing = true;
  chat.failures = {Failure("decode-0", 1, 0), Failure("decode-0", 2, 1)};
  chat.failures[0].cause.exit_code = 0;
  chat.failures[0].cause.recovery_seconds = 0.25;
  const std::string published = FormatJson({chat}, JsonLayout::kOneLine);
  const Reports read = *ParseReports(published);
  EXPECT_EQ(FormatJson(read, JsonLayout::kOneLine), published);
  EXPECT_EQ(read[0].failures[0].cause, chat.failures[0].cause);
  EXPECT_FALSE(ParseReports(published.substr(0, 100)).ok());
}

TEST(WatchPrinter, AppendsOnlyChangesAndTimePassingIsNone) {
  DeploymentReport chat = Chat();
  chat.failures = {Failure("decode-0", 1, 0)};
  WatchPrinter printer("none");
  EXPECT_EQ(printer.Block(Reports(), Moment(0)), "--- 2025-01-01T00:00:00Z\nnone\n");
  EXPECT_THAT(printer.Block(Reports{chat}, Moment(1)), HasSubstr("First failure"));
  EXPECT_EQ(printer.Block(Reports{chat}, Moment(500)), "");
  const Error down = {Code::kUnavailable, "down"};
  EXPECT_THAT(printer.Block(down, Moment(501)), EndsWith("\ndown; trying again\n"));
  EXPECT_EQ(printer.Block(down, Moment(502)), "");
  EXPECT_THAT(printer.Block(Reports{chat}, Moment(503)), HasSubstr("First failure"));
}

TEST(WatchPrinter, RedrawsWhatFitsAndKeepsItThroughAnError) {
  WatchPrinter printer("none");
  EXPECT_EQ(printer.Redraw(Reports{Chat()}, Moment(0), {.rows = 5, .columns = 50}),
            "\x1b[H\x1b[Jchat (namespace team): serving, but not all is ready\n\n"
            "(4 more lines without --watch)\n");
  EXPECT_THAT(printer.Redraw(Error{Code::kUnavailable, "down"}, Moment(9), Screen()),
              HasSubstr("down; trying again\n\nAs it was at 2025-01-01T00:00:00Z:\nchat"));
}

}  // namespace
}  // namespace tandem::cli

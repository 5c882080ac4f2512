#include "operator/cli/status/ask_leaders.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

namespace tandem::cli {
namespace {

// A leader answers in milliseconds, and one on a lost node never.
constexpr Duration kLeaderTimeout = std::chrono::seconds(3);
constexpr Duration kTotalTimeout = std::chrono::seconds(10);
constexpr std::size_t kMaxThreads = 32;

struct Question {
  DeploymentReport* deployment;
  InstanceReport* instance;
  Result<api::AgentStatus> answer =
      Error{Code::kDeadlineExceeded, "not asked, since other leaders took all the time"};
};

Result<api::AgentStatus> Ask(const FetchStatus& fetch, const PodReport& leader, Duration timeout) {
  TANDEM_ASSIGN_OR_RETURN(const std::string text, fetch(leader, timeout));
  return api::ParseAgentStatus(text);
}

void AskAll(std::vector<Question>& questions, const FetchStatus& fetch) {
  const TimePoint deadline = After(kTotalTimeout);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t index = next++; index < questions.size() && Now() < deadline; index = next++) {
      Question& question = questions[index];
      question.answer = Ask(fetch, question.instance->pods.front(),
                            std::min(kLeaderTimeout, TimeUntil(deadline)));
    }
  };
  std::vector<std::jthread> threads;
  while (threads.size() < std::min(questions.size(), kMaxThreads)) {
    threads.emplace_back(work);
  }
}

}  // namespace

void AskLeaders(Reports& reports, const FetchStatus& fetch) {
  std::vector<Question> questions;
  for (DeploymentReport& deployment : reports) {
    for (InstanceReport& instance : deployment.instances) {
      if (!instance.pods.empty() && instance.silence != Silence::kPending) {
        questions.push_back({&deployment, &instance});
      }
    }
  }
  AskAll(questions, fetch);
  for (Question& question : questions) {
    AddLeaderAnswer(*question.deployment, *question.instance, std::move(question.answer));
  }
}

}  // namespace tandem::cli

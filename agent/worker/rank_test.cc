#include "agent/worker/rank.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <deque>

#include "agent/shm/endpoint.h"
#include "agent/shm/link.h"

namespace tandem::worker {
namespace {

using shm::Channel;

constexpr auto kPatience = std::chrono::seconds(60);
// What a token does to the rank at that place.
constexpr int32_t kBreaksDeviceOfPlace0 = 0;
constexpr int32_t kHarmless = 2;
constexpr int32_t kKillsAll = 3;

class BrittleBackend final : public Backend, public Vocabulary {
 public:
  explicit BrittleBackend(RankContext rank) : rank_(std::move(rank)) {}

  [[nodiscard]] int32_t size() const override { return 4; }
  [[nodiscard]] std::vector<std::string> tokenizer_command() const override { return {}; }
  [[nodiscard]] std::string_view Text(int32_t /*token*/) const override { return ""; }
  [[nodiscard]] bool EndsGeneration(int32_t /*token*/) const override { return false; }
  [[nodiscard]] ChatTemplate chat_template() const override { return {}; }
  [[nodiscard]] const Vocabulary& vocabulary() const override { return *this; }
  [[nodiscard]] v1::ModelShare share() const override { return {}; }
  Status WarmUp() override { return {}; }
  std::span<const float> Logits(size_t /*index*/) override { return {}; }
  Result<std::string> ExportKv(uint32_t /*slot*/) override { return std::string(); }
  Status ImportKv(uint32_t /*slot*/, std::string_view /*kv*/, uint32_t /*tokens*/) override {
    return {};
  }
  void ClearKv(uint32_t /*slot*/) override {}

  Status Forward(std::span<const BatchToken> batch) override {
    if (batch.front().token == kKillsAll) {
      raise(SIGKILL);
    }
    if (batch.front().token == kBreaksDeviceOfPlace0 + static_cast<int>(rank_.exchange.index())) {
      rank_.report_device_fault("too hot");
      return Error{Code::kInternal, "cannot compute"};
    }
    return {};
  }

 private:
  RankContext rank_;
};

// A real rank in a child process, for which the test is the agent.
class ChildRank {
 public:
  ChildRank(uint32_t rank, const shm::Link& link)
      : segment_(*shm::Segment::Create({.rank = rank})), pid_(fork()) {
    if (pid_ == 0) {
      Serve(link);
    }
  }
  ChildRank(const ChildRank&) = delete;
  ChildRank& operator=(const ChildRank&) = delete;
  ~ChildRank() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  [[nodiscard]] shm::Vitals vitals() const { return segment_.vitals(); }

  void Send(const std::string& text) {
    v1::RankRequest request;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &request));
    request.set_deadline_nanoseconds(INT64_MAX);
    auto endpoint = shm::Endpoint::OfAgent(segment_, shm::ChannelOf(request).value());
    ASSERT_TRUE(endpoint.Send(request, After(kPatience)).ok());
  }

  template <typename Message = v1::RankReply>
  Message Receive(Channel channel) {
    Message message;
    EXPECT_TRUE(segment_.ToAgent(channel).AwaitReadable(After(kPatience)) &&
                shm::Endpoint::OfAgent(segment_, channel).Await(message).ok());
    return message;
  }

  void AwaitDeath() const {
    siginfo_t ending{};
    waitid(P_PID, pid_, &ending, WEXITED | WNOWAIT);
  }

 private:
  [[noreturn]] void Serve(const shm::Link& link) const {
    const int link_fd = fcntl(link.fd(), F_DUPFD, shm::kFirstLinkFd + 1);
    dup2(segment_.fd(), shm::kSegmentFd);
    dup2(link_fd, shm::kFirstLinkFd);
    const Status status = ServeRank([](const v1::LoadModel& /*settings*/, const RankContext& rank) {
      return std::unique_ptr<Backend>(std::make_unique<BrittleBackend>(rank));
    });
    _exit(status.ok() ? 0 : 1);
  }

  const shm::Segment segment_;
  const pid_t pid_;
};

std::string StepWith(int number, int32_t token) {
  return "step { number: " + std::to_string(number) +
         " chunks { sequence: 1 tokens: " + std::to_string(token) + " } }";
}

class RankPair : public testing::TestWithParam<int> {
 protected:
  RankPair() {
    ranks_.emplace_back(0, link_);
    ranks_.emplace_back(1, link_);
    for (const char* request :
         {"load_model { slots: 1 max_seq_len: 8 tp: 2 exchange_timeout_seconds: 60 }",
          "link_peers {}"}) {
      SendToAll(request);
      for (ChildRank& rank : ranks_) {
        EXPECT_FALSE(rank.Receive(Channel::kControl).has_failure());
      }
    }
  }

  void SendToAll(const std::string& request) {
    for (ChildRank& rank : ranks_) {
      rank.Send(request);
    }
  }

  ChildRank& chosen() { return ranks_[GetParam()]; }
  ChildRank& other() { return ranks_[1 - GetParam()]; }

  static Code StepFailureOf(ChildRank& rank) {
    return shm::FromFailure(rank.Receive(Channel::kExecute).failure()).code;
  }

 private:
  const shm::Link link_ = *shm::Link::Create();
  std::deque<ChildRank> ranks_;
};

INSTANTIATE_TEST_SUITE_P(, RankPair, testing::Values(0, 1),
                         [](const auto& test) { return test.param == 0 ? "Root" : "Member"; });

TEST_P(RankPair, ADeviceFaultIsReportedAndFailsWholeStepsOnBothRanks) {
  SendToAll(StepWith(7, kBreaksDeviceOfPlace0 + GetParam()));
  SendToAll("step { number: 8 }");
  const auto fault = chosen().Receive<v1::Fault>(Channel::kError);
  EXPECT_EQ(fault.cause(), v1::Fault::CAUSE_DEVICE);
  EXPECT_EQ(fault.message(), "too hot");
  EXPECT_EQ(fault.step(), 7);
  for (int step = 0; step < 2; ++step) {
    EXPECT_EQ(StepFailureOf(chosen()), Code::kUnavailable);
    EXPECT_EQ(StepFailureOf(other()), Code::kUnavailable);
  }
  EXPECT_THAT(other().Receive<v1::Fault>(Channel::kError).ranks(),
              testing::ElementsAre(GetParam()));
}

TEST_P(RankPair, AnInterruptedStepFailsAsAWhole) {
  chosen().Send(StepWith(1, kHarmless));
  chosen().Send("interrupt {}");
  EXPECT_EQ(StepFailureOf(chosen()), Code::kUnavailable);
}

TEST_P(RankPair, TheStepInHandShowsAfterACrashAndNotAfterItsEnd) {
  const uint32_t progress = chosen().vitals().progress;
  SendToAll(StepWith(1, kHarmless));
  EXPECT_TRUE(chosen().Receive(Channel::kExecute).has_step());
  EXPECT_EQ(chosen().vitals().step, 0);
  // Its start, its one sum and its end.
  EXPECT_EQ(chosen().vitals().progress, progress + 3);

  chosen().Send("step { number: 2 releases { sequence: 1 } }");
  chosen().Send(StepWith(3, kKillsAll));
  chosen().AwaitDeath();
  EXPECT_EQ(chosen().vitals().step, 3);
}

}  // namespace
}  // namespace tandem::worker

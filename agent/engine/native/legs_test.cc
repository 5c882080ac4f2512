#include "agent/engine/native/legs.h"

#include <gmock/gmock.h>

#include "agent/engine/native/kv_chunks.h"

namespace tandem::agent {
namespace {

using testing::HasSubstr;

// Takes KV and steps, and computes nothing.
class RecordingExecutor final : public Executor {
 public:
  Result<v1::ControlReply> Control(const v1::ControlRequest& /*request*/,
                                   Duration /*timeout*/) override {
    return v1::ControlReply();
  }
  Result<v1::KvReply> Kv(const v1::KvRequest& request, Duration /*timeout*/) override {
    kv += request.write().data();
    return v1::KvReply();
  }
  Status Submit(const v1::Step& step, Duration /*timeout*/) override {
    steps.push_back(step);
    return {};
  }
  Status Collect(v1::StepResult& result, Duration /*timeout*/) override {
    if (collected == results) {
      return Error{Code::kDeadlineExceeded, "no result"};
    }
    result.Clear();
    result.set_number(++collected);
    result.add_sequences()->set_sequence(1);
    return {};
  }

  // How many steps give the first sequence a token.
  int results = 0;
  int collected = 0;
  std::string kv;
  std::vector<v1::Step> steps;
};

// A router that hands over `ticket` and then leaves, and a prefill that sends `chunks`.
class ScriptedLeg final : public DecodeLeg {
 public:
  [[nodiscard]] bool cancelled() const override { return true; }
  Status Send(const v1::DecodeEvent& /*event*/) override { return {}; }

  Result<v1::Handoff> AwaitHandoff() override {
    v1::Handoff handoff;
    handoff.set_ticket(ticket.SerializeAsString());
    return handoff;
  }

  Status PullKv(const std::string& /*address*/, const std::string& /*lease*/, Duration /*timeout*/,
                const ChunkHandler& handle) override {
    for (v1::KvChunk& chunk : chunks) {
      TANDEM_RETURN_IF_ERROR(handle(chunk));
    }
    return {};
  }

  v1::NativeTicket ticket;
  std::vector<v1::KvChunk> chunks = {MakeKvChunk(0, "abcd"), MakeKvChunk(4, "ef")};
};

class DecodeLegTest : public testing::Test {
 protected:
  DecodeLegTest() {
    config_.set_revision("new");
    leg_.ticket.set_revision("new");
    leg_.ticket.set_kv_bytes(6);
  }

  // The error, having checked that nothing was generated and that the slot is free again.
  std::string Refusal() {
    const Status status = legs_.ServeDecode(leg_);
    for (const v1::Step& step : executor_.steps) {
      EXPECT_EQ(step.resumes_size(), 0);
    }
    EXPECT_EQ(metrics_.admitted_sequences.Value(), 0);
    return status.error().message;
  }

  v1::AgentConfig config_;
  prometheus::Registry registry_;
  NativeMetrics metrics_ = NativeMetrics::Register(registry_);
  RecordingExecutor executor_;
  ExecutionLoop loop_{executor_, {}, metrics_};
  NativeLegs legs_{config_, executor_, loop_, metrics_};
  ScriptedLeg leg_;
};

TEST_F(DecodeLegTest, QueuesASecondStepBeforeTheFirstHasAResult) {
  EXPECT_EQ(legs_.ServeDecode(leg_).error().code, Code::kCancelled);
  EXPECT_EQ(executor_.kv, "abcdef");
  ASSERT_EQ(executor_.steps.size(), 2);
  EXPECT_EQ(executor_.steps[0].resumes_size(), 1);
  EXPECT_EQ(loop_.Run().message, "rank 0 did not finish step 1: no result");
}

TEST_F(DecodeLegTest, ASlowReaderGetsItsBacklogInPartsAndThenTheFailure) {
  executor_.results = 300;
  const auto sequence = *loop_.Admit(leg_);
  sequence->StartDecode({});
  loop_.Run();
  EXPECT_EQ(sequence->AwaitProgress()->output.tokens_size(), 256);
  EXPECT_EQ(sequence->AwaitProgress()->output.tokens_size(), 44);
  EXPECT_THAT(sequence->AwaitProgress().error().message, HasSubstr("did not finish step 301"));
}

TEST_F(DecodeLegTest, RefusesKvOfAnotherRevision) {
  leg_.ticket.set_revision("old");
  EXPECT_THAT(Refusal(), HasSubstr("of revision old, and this instance runs revision new"));
}

TEST_F(DecodeLegTest, RefusesAChangedChunk) {
  leg_.chunks[1].set_data("eF");
  EXPECT_THAT(Refusal(), HasSubstr("at byte 4 fails its checksum"));
}

TEST_F(DecodeLegTest, RefusesATruncatedTransfer) {
  leg_.chunks.pop_back();
  EXPECT_THAT(Refusal(), HasSubstr("ended after 4 of 6 bytes"));
}

TEST_F(DecodeLegTest, RefusesChunksOutOfOrder) {
  std::swap(leg_.chunks[0], leg_.chunks[1]);
  EXPECT_THAT(Refusal(), HasSubstr("starts at byte 4 instead of 0"));
}

TEST_F(DecodeLegTest, RefusesMoreThanWasAnnounced) {
  leg_.chunks.push_back(MakeKvChunk(6, "g"));
  EXPECT_THAT(Refusal(), HasSubstr("longer than the 6 bytes"));
}

TEST_F(DecodeLegTest, FailsAtOnceWhenTheRankIsLost) {
  loop_.Stop({Code::kUnavailable, "rank 0 was killed by SIGKILL"});
  EXPECT_EQ(Refusal(), "rank 0 was killed by SIGKILL");
}

}  // namespace
}  // namespace tandem::agent

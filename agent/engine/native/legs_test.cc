#include "agent/engine/native/legs.h"

#include <gmock/gmock.h>

#include <future>
#include <thread>

#include "agent/engine/native/kv_chunks.h"
#include "agent/executor/testing/scripted_ranks.h"
#include "agent/shm/endpoint.h"
#include "common/rpc/release.h"

namespace tandem::agent {
namespace {

using testing::HasSubstr;

// A router that hands over `ticket` and then leaves, and a prefill that sends `chunks`.
class ScriptedLeg final : public DecodeLeg {
 public:
  ScriptedLeg() { first.set_expected_length(1); }

  [[nodiscard]] bool cancelled() const override { return true; }
  [[nodiscard]] const v1::DecodeRequest& opening() const override { return first; }
  Status Send(const v1::DecodeEvent& /*event*/) override { return {}; }

  Result<v1::Handoff> AwaitHandoff() override {
    before_handoff();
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

  std::function<void()> before_handoff = [] {};
  v1::DecodeRequest first;
  v1::NativeTicket ticket;
  std::vector<v1::KvChunk> chunks = {MakeKvChunk(0, "abcd"), MakeKvChunk(4, "ef")};
};

v1::ModelShare Share(uint32_t first_part, uint32_t parts) {
  v1::ModelShare share;
  share.set_first_kv_part(first_part);
  share.set_kv_parts(parts);
  share.set_total_kv_parts(3);
  return share;
}

// A group of two ranks, which hold one and two of three KV parts. They take KV and steps, and
// compute nothing.
class DecodeLegTest : public testing::Test {
 protected:
  DecodeLegTest() {
    config_.set_revision("new");
    config_.set_max_seq_len(16);
    config_.set_hang_timeout_seconds(60);
    config_.mutable_native()->set_tp(2);
    config_.mutable_native()->set_max_batch_size(1);
    config_.mutable_native()->set_max_batch_tokens(4);
    *leg_.ticket.mutable_release() = rpc::OwnRelease();
    leg_.ticket.set_revision("new");
    leg_.ticket.set_kv_bytes(6);
    leg_.ticket.set_kv_parts(3);
    legs_.emplace(config_, metrics_);
    BeginEpoch();
  }

  void BeginEpoch() {
    const std::array shares = {Share(0, 1), Share(1, 2)};
    group_ = std::make_shared<RankGroup>(
        config_, executor_, LoadedGroup{{0, 2}, *KvLayout::Of({0, 2}, shares)}, metrics_, [] {});
    legs_->Open(0, group_);
  }

  static v1::Fault Crash(uint64_t step) {
    v1::Fault fault = MakeFault(v1::Fault::CAUSE_SIGNAL, std::array{1U}, "rank 1 crashed");
    fault.set_step(step);
    return fault;
  }

  void Answer(uint32_t rank, const v1::RankRequest& request, v1::RankReply& reply) {
    if (request.has_write_kv()) {
      kv_[rank] += request.write_kv().data();
      reply.mutable_write_kv();
    } else if (request.step().number() > steps_that_work_) {
      *reply.mutable_failure() = shm::ToFailure({Code::kInternal, "no result"});
    } else if (rank == 0) {
      v1::SequenceResult& result = *reply.mutable_step()->add_sequences();
      result.set_sequence(1);
      result.mutable_token();
    } else {
      reply.mutable_step();
    }
  }

  std::vector<v1::Step> Steps() {
    std::vector<v1::Step> steps;
    for (const v1::RankRequest& request : ranks_.requests()) {
      if (request.has_step()) {
        steps.push_back(request.step());
      }
    }
    return steps;
  }

  // The error, having checked that nothing was generated and that the slot is free again.
  std::string Refusal() {
    const Status status = legs_->ServeDecode(leg_);
    for (const v1::Step& step : Steps()) {
      EXPECT_EQ(step.resumes_size(), 0);
    }
    EXPECT_EQ(metrics_.admitted_sequences.Value(), 0);
    return status.error().message;
  }

  ExecutionLoop& loop() { return group_->loop(); }

  v1::AgentConfig config_;
  prometheus::Registry registry_;
  NativeMetrics metrics_ = NativeMetrics::Register(registry_, {.group_size = 2});
  uint64_t steps_that_work_ = 0;
  std::array<std::string, 2> kv_;
  Executor executor_;
  ScriptedRanks ranks_{executor_, std::bind_front(&DecodeLegTest::Answer, this)};
  std::shared_ptr<RankGroup> group_;
  std::optional<NativeLegs> legs_;
  ScriptedLeg leg_;
};

TEST_F(DecodeLegTest, CutsTheKvForItsRanksWhereverTheChunksEnd) {
  EXPECT_EQ(legs_->ServeDecode(leg_).error().code, Code::kCancelled);
  EXPECT_THAT(kv_, testing::ElementsAre("ab", "cdef"));
}

TEST_F(DecodeLegTest, QueuesASecondStepBeforeTheFirstHasAResult) {
  EXPECT_EQ(legs_->ServeDecode(leg_).error().code, Code::kCancelled);
  ASSERT_EQ(Steps().size(), 2);
  EXPECT_EQ(Steps()[0].resumes_size(), 1);
  EXPECT_EQ(loop().Run().message(), "ranks 0-1: no result");
}

TEST_F(DecodeLegTest, ASlowReaderGetsItsBacklogInPartsAndThenTheFailure) {
  steps_that_work_ = 300;
  ExecutionLoop::Sequence sequence(loop(), leg_, 1, 0);
  sequence.StartDecode({});
  loop().Stop(loop().Run());
  EXPECT_EQ(sequence.AwaitProgress()->output.tokens_size(), 256);
  EXPECT_EQ(sequence.AwaitProgress()->output.tokens_size(), 44);
  EXPECT_THAT(sequence.AwaitProgress().error().message, HasSubstr("no result"));
}

TEST_F(DecodeLegTest, OnlyTheSequencesOfTheFatalStepAreAborted) {
  ExecutionLoop::Sequence running(loop(), leg_, 1, 0);
  ExecutionLoop::Sequence waiting(loop(), leg_, 2, 1);
  ExecutionLoop::Sequence importing(loop(), leg_, 3, 2);
  running.StartDecode({});
  waiting.StartDecode({});
  loop().Stop(Crash(2));
  EXPECT_EQ(running.AwaitProgress().error().code, Code::kAborted);
  EXPECT_EQ(waiting.AwaitProgress().error().code, Code::kUnavailable);
  EXPECT_EQ(importing.AwaitProgress().error().code, Code::kUnavailable);
}

TEST_F(DecodeLegTest, ASuspectAnswersOnlyForTheStepInWhichItResumed) {
  for (const auto& [step, code] : {std::pair(1, Code::kAborted), {2, Code::kUnavailable}}) {
    BeginEpoch();
    ExecutionLoop::Sequence suspect(loop(), leg_, 1, 0);
    suspect.StartDecode({.suspect = true});
    loop().Stop(Crash(step));
    EXPECT_EQ(suspect.AwaitProgress().error().code, code);
  }
}

TEST_F(DecodeLegTest, ASeatOfAnEndedEpochIsExchangedForOneOfTheNext) {
  leg_.before_handoff = [this] {
    legs_->Close(0, {Code::kUnavailable, "rank 1 crashed"});
    loop().Stop(Crash(0));
    BeginEpoch();
  };
  EXPECT_EQ(legs_->ServeDecode(leg_).error().code, Code::kCancelled);
  EXPECT_EQ(Steps().at(0).resumes_size(), 1);
  EXPECT_EQ(metrics_.admitted_sequences.Value(), 0);
}

TEST_F(DecodeLegTest, ALegThatLosesItsSeatToAnotherIsLostAndNotTurnedAway) {
  config_.mutable_native()->set_dp(2);
  const NativeMetrics metrics = NativeMetrics::Register(registry_, {.groups = 2});
  NativeLegs legs(config_, metrics);
  legs.Open(0, group_);
  legs.Open(1, group_);
  std::promise<void> other_seated;
  std::promise<void> over;
  ScriptedLeg other;
  other.before_handoff = [&] {
    other_seated.set_value();
    over.get_future().wait();
  };
  std::jthread other_call;
  leg_.before_handoff = [&] {
    other_call = std::jthread([&] { std::ignore = legs.ServeDecode(other); });
    other_seated.get_future().wait();
    legs.Close(0, {Code::kUnavailable, "rank 1 crashed"});
  };
  const Error error = legs.ServeDecode(leg_).error();
  over.set_value();
  EXPECT_EQ(error.code, Code::kUnavailable);
  EXPECT_THAT(error.message, HasSubstr("is full"));
}

TEST_F(DecodeLegTest, RefusesKvOfOtherParts) {
  leg_.ticket.set_kv_parts(1);
  EXPECT_THAT(Refusal(), HasSubstr("has 1 parts, and this instance's model has 3"));
}

TEST_F(DecodeLegTest, RefusesKvThatDoesNotDivideIntoItsParts) {
  leg_.ticket.set_kv_bytes(7);
  EXPECT_THAT(Refusal(), HasSubstr("7 bytes does not divide into 3 equal parts"));
}

TEST_F(DecodeLegTest, RefusesRanksThatDoNotHoldEachPartOnce) {
  for (const v1::ModelShare& second : {Share(0, 3), Share(2, 1), Share(1, 1), Share(1, 0)}) {
    const std::array shares = {Share(0, 1), second};
    EXPECT_THAT(KvLayout::Of({4, 2}, shares).error().message, HasSubstr("rank 5 holds"));
  }
}

TEST_F(DecodeLegTest, RefusesKvOfAnotherRevision) {
  leg_.ticket.set_revision("old");
  EXPECT_THAT(Refusal(), HasSubstr("of revision old, and this instance runs revision new"));
}

TEST_F(DecodeLegTest, NamesEachFieldInWhichTheRevisionsDiffer) {
  const auto add_term = [this](const char* field, const char* theirs, const char* ours) {
    v1::RevisionTerm term;
    term.set_field(field);
    term.set_value(theirs);
    *leg_.ticket.add_revision_terms() = term;
    term.set_value(ours);
    *config_.add_revision_terms() = term;
  };
  leg_.ticket.set_revision("old");
  add_term("model.name", "chat", "chat");
  EXPECT_THAT(Refusal(), HasSubstr("which leaves the image"));
  add_term("model.revision", "v1", "v2");
  add_term("maxSeqLen", "8", "16");
  EXPECT_THAT(Refusal(), testing::EndsWith(R"(new: model.revision is "v1" there and "v2" here; )"
                                           R"(maxSeqLen is "8" there and "16" here)"));
}

TEST_F(DecodeLegTest, RefusesKvFromAReleaseThatItCannotWorkWith) {
  v1::ProgramRelease& release = *leg_.ticket.mutable_release();
  release.set_version("9.9.9");
  release.set_protocol(99);
  release.set_oldest_protocol(99);
  EXPECT_THAT(Refusal(), HasSubstr("with prefill, which runs release 9.9.9 (protocol 99)"));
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
  legs_->Close(0, {Code::kUnavailable, "rank 0 was killed by SIGKILL"});
  EXPECT_EQ(Refusal(), "rank 0 was killed by SIGKILL");
}

}  // namespace
}  // namespace tandem::agent

#include "agent/worker/step_runner.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <array>
#include <cmath>
#include <deque>

#include "agent/exchange/testing/group.h"
#include "agent/shm/plain_tokens.h"

namespace tandem::worker {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A model of ten tokens whose next token is the sum of its KV, modulo ten. Zero ends the text.
// Every rank holds the whole KV, and adds its share of each sum.
class SummingBackend final : public Backend, public Vocabulary {
 public:
  explicit SummingBackend(exchange::Exchange& exchange) : exchange_(exchange) {}

  [[nodiscard]] int32_t size() const override { return 10; }
  [[nodiscard]] std::vector<std::string> tokenizer_command() const override { return {}; }
  [[nodiscard]] std::string_view Text(int32_t token) const override {
    return std::string_view("0123456789").substr(token, 1);
  }
  [[nodiscard]] bool EndsGeneration(int32_t token) const override { return token == 0; }
  [[nodiscard]] ChatTemplate chat_template() const override { return {}; }
  [[nodiscard]] const Vocabulary& vocabulary() const override { return *this; }
  [[nodiscard]] v1::ModelShare share() const override { return {}; }
  Status WarmUp() override { return {}; }

  Status Forward(std::span<const BatchToken> batch) override {
    TANDEM_RETURN_IF_ERROR(early_status);
    std::vector<float> sums(batch.size());
    for (size_t index = 0; index < batch.size(); ++index) {
      std::string& cells = kv[batch[index].slot];
      EXPECT_EQ(cells.size(), batch[index].position);
      cells += static_cast<char>(batch[index].token);
      for (size_t cell = exchange_.index(); cell < cells.size(); cell += exchange_.size()) {
        sums[index] += cells[cell];
      }
    }
    TANDEM_RETURN_IF_ERROR(exchange_.Sum({.name = "cells", .values = sums}));
    logits.assign(batch.size(), {});
    for (size_t index = 0; index < batch.size(); ++index) {
      const bool is_corrupt = batch[index].slot == corrupt_slot;
      logits[index][static_cast<int>(sums[index]) % 10] = is_corrupt ? NAN : 1;
    }
    return forward_status;
  }
  std::span<const float> Logits(size_t index) override {
    EXPECT_EQ(exchange_.index(), 0);
    return logits[index];
  }
  Result<std::string> ExportKv(uint32_t slot) override {
    TANDEM_RETURN_IF_ERROR(transfer_status);
    return kv[slot];
  }
  Status ImportKv(uint32_t slot, std::string_view cells, uint32_t /*tokens*/) override {
    kv[slot] = cells;
    return transfer_status;
  }
  Status CutKv(uint32_t slot, uint32_t tokens) override {
    kv[slot].resize(tokens);
    return {};
  }
  void ClearKv(uint32_t slot) override { kv[slot].clear(); }

  std::array<std::string, 2> kv;
  std::vector<std::array<float, 10>> logits;
  // What Forward returns before and after its sum.
  Status early_status;
  Status forward_status;
  Status transfer_status;
  std::optional<uint32_t> corrupt_slot;

 private:
  exchange::Exchange& exchange_;
};

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

// Lists the plain tokens with the other results, before the first of a later sequence.
void MergePlainTokens(v1::StepResult& result) {
  ASSERT_TRUE(shm::IsWellFormed(result.plain_tokens()));
  auto& entries = *result.mutable_sequences();
  for (int index = 0; index < result.plain_tokens().ids_size(); ++index) {
    const shm::PlainToken plain = shm::PlainTokenAt(result.plain_tokens(), index);
    v1::SequenceResult& entry = *entries.Add();
    entry.set_sequence(plain.sequence);
    entry.mutable_token()->set_id(plain.id);
    entry.mutable_token()->set_text(std::string(plain.text));
    const auto later = std::find_if(entries.begin(), entries.end() - 1, [&](const auto& other) {
      return other.sequence() > plain.sequence;
    });
    std::rotate(later, entries.end() - 1, entries.end());
  }
}

struct Rank {
  explicit Rank(exchange::Exchange& exchange)
      : backend(exchange),
        runner({backend, exchange, buffers, shelf, recorder},
               Parse<v1::LoadModel>("slots: 2 max_seq_len: 8")) {}

  v1::StepResult Run(const std::string& step) {
    auto parsed = Parse<v1::Step>(step);
    parsed.set_number(++steps);
    v1::StepResult result;
    runner.Run(parsed, result);
    MergePlainTokens(result);
    return result;
  }

  Result<std::string> ReadKv(uint64_t sequence, uint64_t offset, uint32_t size) {
    v1::ReadKv read;
    read.set_sequence(sequence);
    read.set_offset(offset);
    read.set_size(size);
    return buffers.Read(read);
  }

  void WriteKv(uint64_t sequence, const std::string& data, uint64_t total_bytes,
               uint64_t offset = 0) {
    v1::WriteKv write;
    write.set_sequence(sequence);
    write.set_offset(offset);
    write.set_total_bytes(total_bytes);
    write.set_data(data);
    EXPECT_TRUE(buffers.Write(write).ok());
  }

  SummingBackend backend;
  KvBuffers buffers;
  AdapterShelf shelf{backend};
  Recorder recorder;
  StepRunner runner;
  uint64_t steps = 0;
};

class StepRunnerTest : public testing::Test {
 protected:
  v1::StepResult Run(const std::string& step) { return rank_.Run(step); }

  exchange::FanIn alone_{{}, {}};
  Rank rank_{alone_};
  SummingBackend& backend_ = rank_.backend;
};

TEST_F(StepRunnerTest, KeepsAPromptsKvUntilItIsReleased) {
  EXPECT_EQ(Run("chunks {sequence: 1 tokens: [1, 2]}").sequences_size(), 0);
  const auto result = Run("chunks {sequence: 1 position: 2 tokens: 4 sampling {} max_length: 8}");
  EXPECT_EQ(result.prompt_tokens(), 1);
  EXPECT_EQ(result.sequences(0).token().text(), "7");
  EXPECT_EQ(result.sequences(0).kv_bytes(), 3);
  EXPECT_EQ(*rank_.ReadKv(1, 1, 2), "\2\4");
  EXPECT_FALSE(rank_.ReadKv(1, 2, 2).ok());
  Run("releases {sequence: 1}");
  EXPECT_FALSE(rank_.ReadKv(1, 0, 1).ok());
}

TEST_F(StepRunnerTest, StartsFromKeptKvUntilItIsForgotten) {
  Run("chunks {sequence: 1 tokens: [1, 2, 4] sampling {} max_length: 8}");
  const std::string reuse =
      "position: 2 tokens: 5 sampling {} max_length: 8 reuses {sequence: 1 length: 3}}";
  const auto reused = Run("releases {sequence: 1 keeps_kv: true} chunks {sequence: 2 " + reuse);
  EXPECT_EQ(reused.prompt_tokens(), 1);
  EXPECT_EQ(reused.sequences(0).token().text(), "8");
  EXPECT_EQ(*rank_.ReadKv(2, 0, 3), "\1\2\5");

  const auto late = Run("releases {sequence: 2} forgotten_kv: 1 chunks {sequence: 3 " + reuse);
  ASSERT_EQ(late.sequences_size(), 1);
  EXPECT_THAT(late.sequences(0).failure().message(), HasSubstr("earlier prompt's KV"));
}

TEST_F(StepRunnerTest, ARunningSequenceSitsOutAStepOfResumesOnlyAndThenGoesOn) {
  rank_.WriteKv(1, "\1\2", 2);
  rank_.WriteKv(2, "\1\2", 2);
  Run("resumes {sequence: 1 slot: 0 position: 2 token: 3 max_length: 8}");
  const auto alone =
      Run("only_resumes: true resumes {sequence: 2 slot: 1 position: 2 token: 3 max_length: 8}");
  ASSERT_EQ(alone.sequences_size(), 1);
  EXPECT_EQ(alone.sequences(0).sequence(), 2);
  const auto both = Run("");
  ASSERT_EQ(both.sequences_size(), 2);
  EXPECT_EQ(both.sequences(0).token().id(), both.sequences(1).token().id());
}

TEST_F(StepRunnerTest, DecodesFromImportedKvWithEmptyStepsUntilTheLimit) {
  rank_.WriteKv(1, "\1", 2);
  rank_.WriteKv(1, "\2", 2, 1);
  const auto first = Run("resumes {sequence: 1 slot: 1 position: 2 token: 3 max_length: 5}");
  EXPECT_EQ(first.prompt_tokens(), 0);
  EXPECT_EQ(first.sequences(0).token().id(), 6);
  const auto second = Run("");
  EXPECT_EQ(second.sequences(0).token().id(), 2);
  EXPECT_EQ(second.sequences(0).finish_reason(), v1::FINISH_REASON_LENGTH);
  EXPECT_EQ(Run("").sequences_size(), 0);
  EXPECT_EQ(backend_.kv[1], "");
}

TEST_F(StepRunnerTest, KeepsNoKvForAPromptThatEndsAtOnce) {
  const auto result = Run("chunks {sequence: 1 tokens: [4, 6] sampling {} max_length: 8}");
  EXPECT_EQ(result.sequences(0).finish_reason(), v1::FINISH_REASON_STOP);
  EXPECT_FALSE(rank_.ReadKv(1, 0, 1).ok());
}

TEST_F(StepRunnerTest, ABadSequenceFailsAloneAndLeavesItsSlotFree) {
  rank_.WriteKv(2, "\1", 2);
  for (const char* bad :
       {"resumes {sequence: 2 slot: 1 position: 2}", "chunks {sequence: 2 slot: 9 tokens: 1}",
        "chunks {sequence: 2 slot: 1 tokens: 10}", "chunks {sequence: 2 slot: 1 position: 3}",
        "chunks {sequence: 2 slot: 1 tokens: [1, 1, 1, 1, 1, 1, 1, 1]}"}) {
    const auto result = Run(bad + std::string("chunks {sequence: 1 tokens: 3 sampling {}}"));
    ASSERT_EQ(result.sequences_size(), 2) << bad;
    EXPECT_TRUE(result.sequences(0).has_failure()) << bad;
    EXPECT_EQ(result.sequences(1).token().id(), 3) << bad;
    EXPECT_EQ(backend_.kv[1], "");
  }
}

TEST_F(StepRunnerTest, AFailedBatchFailsEachOfItsSequencesOnce) {
  backend_.forward_status = Error{Code::kInternal, "out of memory"};
  const auto result =
      Run("chunks {sequence: 1 tokens: [1, 2]} chunks {sequence: 2 slot: 1 tokens: 1}");
  ASSERT_EQ(result.sequences_size(), 2);
  EXPECT_THAT(result.sequences(1).failure().message(), HasSubstr("out of memory"));
  EXPECT_EQ(backend_.kv[0] + backend_.kv[1], "");
}

class StepRunnerGroupTest : public testing::Test {
 protected:
  static constexpr uint32_t kSize = 3;

  StepRunnerGroupTest() {
    for (uint32_t place = 0; place < kSize; ++place) {
      ranks_.emplace_back(group_[place]);
    }
  }

  // Each rank's result in short: "1:7" for a token, "1+3" for KV bytes and "1!why" for a failure.
  std::array<std::string, kSize> Run(const std::string& step) {
    std::array<std::string, kSize> summaries;
    group_.Run([&](exchange::FanIn& rank) {
      const v1::StepResult result = ranks_[rank.index()].Run(step);
      std::string& summary = summaries[rank.index()];
      for (const v1::SequenceResult& sequence : result.sequences()) {
        summary += (summary.empty() ? "" : " ") + std::to_string(sequence.sequence());
        summary += sequence.has_token() ? ":" + sequence.token().text() : "";
        summary += sequence.kv_bytes() > 0 ? "+" + std::to_string(sequence.kv_bytes()) : "";
        summary += sequence.has_failure() ? "!" + sequence.failure().message() : "";
      }
    });
    for (const Rank& rank : ranks_) {
      EXPECT_EQ(rank.backend.kv, ranks_[0].backend.kv);
    }
    return summaries;
  }

  // Sequence 1 goes on with 6, 2, 4, and sequence 2 with 5, 0.
  std::array<std::string, kSize> ResumeTwo() {
    for (Rank& rank : ranks_) {
      rank.WriteKv(1, "\1\2", 2);
      rank.WriteKv(2, "\4", 1);
    }
    return Run(
        "resumes {sequence: 1 position: 2 token: 3 max_length: 6}"
        "resumes {sequence: 2 slot: 1 position: 1 token: 1 max_length: 8}");
  }

  exchange::Group group_{kSize};
  std::deque<Rank> ranks_;
};

TEST_F(StepRunnerGroupTest, EveryRankKeepsAPromptsKvAndOnlyTheRootSamples) {
  EXPECT_THAT(Run("chunks {sequence: 1 tokens: [1, 2]}"), ElementsAre("", "", ""));
  EXPECT_THAT(Run("chunks {sequence: 1 position: 2 tokens: 4 sampling {} max_length: 8}"),
              ElementsAre("1:7+3", "1+3", "1+3"));
  EXPECT_EQ(*ranks_[2].buffers.TakeComplete(1), "\1\2\4");
}

TEST_F(StepRunnerGroupTest, MembersFollowTheRootsTokensAndFinishes) {
  EXPECT_THAT(ResumeTwo(), ElementsAre("1:6 2:5", "", ""));
  EXPECT_THAT(Run(""), ElementsAre("1:2 2:0", "", ""));
  EXPECT_THAT(Run(""), ElementsAre("1:4", "", ""));
  EXPECT_THAT(ranks_[2].backend.kv, ElementsAre("", ""));
}

TEST_F(StepRunnerGroupTest, AnImportThatFailsOnOneRankDropsThatSequenceOnAll) {
  for (uint32_t failing = 0; failing < kSize; ++failing) {
    for (uint32_t place = 0; place < kSize; ++place) {
      ranks_[place].WriteKv(1, place == failing ? "\1" : "\1\2", 2);
      ranks_[place].WriteKv(2, "\4", 1);
    }
    const auto results =
        Run("resumes {sequence: 1 position: 2 token: 3 max_length: 6}"
            "resumes {sequence: 2 slot: 1 position: 1 token: 1 max_length: 3}");
    for (uint32_t place = 0; place < kSize; ++place) {
      EXPECT_EQ(results[place].starts_with("1!"), place == failing);
    }
    EXPECT_TRUE(results[0].ends_with("2:5"));
    EXPECT_THAT(Run(""), ElementsAre("", "", ""));
  }
}

TEST_F(StepRunnerGroupTest, AForwardThatFailsOnOneRankFailsTheBatchOnAll) {
  for (uint32_t failing = 0; failing < kSize; ++failing) {
    SummingBackend& backend = ranks_[failing].backend;
    for (Status* status : {&backend.early_status, &backend.forward_status}) {
      *status = Error{.message = "full"};
      // It wants no logits, so the root has no token to share.
      const auto results = Run("chunks {sequence: 1 tokens: [1, 2]}");
      for (uint32_t place = 0; place < kSize; ++place) {
        const std::string named = "1!rank 1" + std::to_string(failing) + ": full";
        EXPECT_EQ(results[place], place == failing ? "1!full" : named);
      }
      *status = {};
      EXPECT_EQ(Run("chunks {sequence: 2 tokens: [1, 2] sampling {}}")[0], "2:3");
    }
  }
}

TEST_F(StepRunnerGroupTest, ASequenceThatTheRootCannotSampleEndsOnAll) {
  ranks_[0].backend.corrupt_slot = 1;
  EXPECT_THAT(ResumeTwo(), ElementsAre(HasSubstr("1:6 2!the model's output"), "", ""));
  EXPECT_THAT(Run(""), ElementsAre("1:2", "", ""));
}

TEST_F(StepRunnerGroupTest, ARankReportsItsOwnFailedExport) {
  ranks_[1].backend.transfer_status = Error{.message = "full"};
  EXPECT_THAT(Run("chunks {sequence: 1 tokens: 4 sampling {} max_length: 8}"),
              ElementsAre("1:4+1", "1!full", "1+1"));
}

TEST_F(StepRunnerGroupTest, ALostRankFailsEveryResumeOnce) {
  group_[2].Shutdown();
  for (const std::string& summary : ResumeTwo()) {
    EXPECT_THAT(summary, testing::MatchesRegex("1![^!]* 2![^!]*"));
  }
  EXPECT_THAT(ranks_[0].backend.kv, ElementsAre("", ""));
}

}  // namespace
}  // namespace tandem::worker

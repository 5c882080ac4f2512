#include "agent/worker/step_runner.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <array>
#include <numeric>

namespace tandem::worker {
namespace {

using testing::HasSubstr;

// A model of ten tokens whose next token is the sum of its KV, modulo ten. Zero ends the text.
class SummingBackend final : public Backend, public Vocabulary {
 public:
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
    logits.assign(batch.size(), {});
    for (size_t index = 0; index < batch.size(); ++index) {
      std::string& cells = kv[batch[index].slot];
      EXPECT_EQ(cells.size(), batch[index].position);
      cells += static_cast<char>(batch[index].token);
      logits[index][std::accumulate(cells.begin(), cells.end(), 0) % 10] = 1;
    }
    return forward_status;
  }
  std::span<const float> Logits(size_t index) override { return logits[index]; }
  Result<std::string> ExportKv(uint32_t slot) override { return kv[slot]; }
  Status ImportKv(uint32_t slot, std::string_view cells, uint32_t /*tokens*/) override {
    kv[slot] = cells;
    return {};
  }
  void ClearKv(uint32_t slot) override { kv[slot].clear(); }

  std::array<std::string, 2> kv;
  std::vector<std::array<float, 10>> logits;
  Status forward_status;
};

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

class StepRunnerTest : public testing::Test {
 protected:
  v1::StepResult Run(const std::string& step) {
    v1::StepResult result;
    runner_.Run(Parse<v1::Step>(step), result);
    return result;
  }

  v1::KvReply Kv(const std::string& request) {
    return buffers_.Serve(Parse<v1::KvRequest>(request));
  }

  SummingBackend backend_;
  KvBuffers buffers_;
  StepRunner runner_{backend_, buffers_, Parse<v1::LoadModel>("slots: 2 max_seq_len: 8")};
};

TEST_F(StepRunnerTest, KeepsAPromptsKvUntilItIsReleased) {
  EXPECT_EQ(Run("chunks {sequence: 1 tokens: [1, 2]}").sequences_size(), 0);
  const auto result = Run("chunks {sequence: 1 position: 2 tokens: 4 sampling {} max_length: 8}");
  EXPECT_EQ(result.prompt_tokens(), 1);
  EXPECT_EQ(result.sequences(0).token().text(), "7");
  EXPECT_EQ(result.sequences(0).kv_bytes(), 3);
  EXPECT_EQ(Kv("sequence: 1 read {offset: 1 size: 2}").data(), "\2\4");
  EXPECT_TRUE(Kv("sequence: 1 read {offset: 2 size: 2}").has_failure());
  Run("releases {sequence: 1}");
  EXPECT_TRUE(Kv("sequence: 1 read {size: 1}").has_failure());
}

TEST_F(StepRunnerTest, DecodesFromImportedKvWithEmptyStepsUntilTheLimit) {
  Kv(R"(sequence: 1 write {total_bytes: 2 data: "\1"})");
  Kv(R"(sequence: 1 write {offset: 1 total_bytes: 2 data: "\2"})");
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
  EXPECT_TRUE(Kv("sequence: 1 read {size: 1}").has_failure());
}

TEST_F(StepRunnerTest, ABadSequenceFailsAloneAndLeavesItsSlotFree) {
  Kv(R"(sequence: 2 write {total_bytes: 2 data: "\1"})");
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

}  // namespace
}  // namespace tandem::worker

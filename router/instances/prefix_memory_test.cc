#include "router/instances/prefix_memory.h"

#include <gtest/gtest.h>

namespace tandem::router {
namespace {

PrefixKeys KeysOf(const std::string& text, std::string_view model = "m") {
  v1::Prompt prompt;
  prompt.set_text(text);
  return PrefixKeys::Of(model, prompt);
}

class PrefixMemoryTest : public testing::Test {
 protected:
  std::shared_ptr<Instance> HolderOf(const PrefixKeys& keys) {
    return memory_.HolderOf(keys, {first_, second_});
  }

  const std::string start_ = std::string(1000, 's');
  std::shared_ptr<Instance> first_ = std::make_shared<Instance>();
  std::shared_ptr<Instance> second_ = std::make_shared<Instance>();
  PrefixMemory memory_;
};

TEST_F(PrefixMemoryTest, NamesWhoWasSentTheLongestStartForThatModel) {
  memory_.Note(KeysOf(start_ + std::string(1000, 'a')), first_);
  memory_.Note(KeysOf(start_ + std::string(1000, 'b')), second_);
  EXPECT_EQ(HolderOf(KeysOf(start_ + std::string(1200, 'a'))), first_);
  EXPECT_EQ(HolderOf(KeysOf(start_ + std::string(1200, 'c'))), second_);
  EXPECT_EQ(HolderOf(KeysOf(start_, "adapter")), nullptr);
}

TEST_F(PrefixMemoryTest, FollowsAChatFromTurnToTurn) {
  v1::Prompt prompt;
  const auto say = [&prompt](const std::string& content) {
    v1::ChatMessage& message = *prompt.mutable_chat()->add_messages();
    message.set_role("user");
    message.set_content(content);
  };
  say(std::string(200, 'a'));
  say(std::string(200, 'b'));
  memory_.Note(PrefixKeys::Of("m", prompt), first_);
  say(std::string(200, 'c'));
  EXPECT_EQ(HolderOf(PrefixKeys::Of("m", prompt)), first_);
  prompt.mutable_chat()->mutable_messages(0)->set_content(std::string(200, 'z'));
  EXPECT_EQ(HolderOf(PrefixKeys::Of("m", prompt)), nullptr);
}

TEST_F(PrefixMemoryTest, PassesOverAStartThatIsLittleOfThePrompt) {
  memory_.Note(KeysOf(start_), first_);
  EXPECT_EQ(HolderOf(KeysOf(start_ + std::string(9000, 'a'))), nullptr);
}

TEST_F(PrefixMemoryTest, FallsBackToAShorterStartThatACandidateHas) {
  memory_.Note(KeysOf(start_ + start_), first_);
  memory_.Note(KeysOf(start_), second_);
  EXPECT_EQ(memory_.HolderOf(KeysOf(start_ + start_), {second_}), second_);
}

TEST_F(PrefixMemoryTest, RemembersAHolderForEachRevision) {
  second_->state.set_revision("new");
  memory_.Note(KeysOf(start_), first_);
  memory_.Note(KeysOf(start_), second_);
  EXPECT_EQ(memory_.HolderOf(KeysOf(start_), {first_}), first_);
  EXPECT_EQ(memory_.HolderOf(KeysOf(start_), {second_}), second_);
}

TEST_F(PrefixMemoryTest, ForgetsWhatIsOldAndWhoIsGone) {
  memory_.Note(KeysOf(start_), first_);
  const auto other = [](size_t number) { return std::to_string(number) + std::string(256, 'o'); };
  for (size_t number = 0; number <= PrefixMemory::kMaxKeys; ++number) {
    memory_.Note(KeysOf(other(number)), second_);
  }
  EXPECT_EQ(HolderOf(KeysOf(start_)), nullptr);
  EXPECT_EQ(HolderOf(KeysOf(other(PrefixMemory::kMaxKeys))), second_);
  second_.reset();
  EXPECT_EQ(HolderOf(KeysOf(other(PrefixMemory::kMaxKeys))), nullptr);
}

}  // namespace
}  // namespace tandem::router

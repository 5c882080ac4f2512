#include "agent/engine/native/scheduler.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

namespace tandem::agent {
namespace {

using testing::ElementsAre;

PromptWork Prompt(std::vector<int32_t> tokens) {
  return {std::move(tokens), {}, 100};
}

class SchedulerTest : public testing::Test {
 protected:
  Scheduler scheduler_{{.slots = 2, .max_batch_tokens = 4, .max_queue_size = 2}};
  v1::Step step_;

  void AddAll(std::initializer_list<SequenceId> ids) {
    for (const SequenceId id : ids) {
      ASSERT_TRUE(scheduler_.Add(id).ok());
    }
  }
};

TEST_F(SchedulerTest, MakesNoStepForAReservation) {
  AddAll({1});
  EXPECT_FALSE(scheduler_.NextStep(step_));
}

TEST_F(SchedulerTest, QueuesInOrderAndRefusesPastTheBound) {
  AddAll({1, 2, 3, 4});
  EXPECT_EQ(scheduler_.Add(5).error().code, Code::kResourceExhausted);
  EXPECT_FALSE(scheduler_.HasSlot(3));
  EXPECT_EQ(scheduler_.Remove(2), 3);
  EXPECT_EQ(scheduler_.Remove(4), std::nullopt);
  EXPECT_EQ(scheduler_.Remove(1), std::nullopt);
  EXPECT_EQ(scheduler_.admitted(), 1);
}

TEST_F(SchedulerTest, SplitsPromptsAtTheTokenBudgetAndSamplesAfterTheLastPart) {
  AddAll({1, 2});
  scheduler_.StartPrompt(1, Prompt({10, 11, 12, 13, 14}));
  scheduler_.StartPrompt(2, Prompt({20, 21}));
  ASSERT_TRUE(scheduler_.NextStep(step_));
  ASSERT_EQ(step_.chunks_size(), 1);
  EXPECT_FALSE(step_.chunks(0).has_sampling());
  ASSERT_TRUE(scheduler_.NextStep(step_));
  ASSERT_EQ(step_.chunks_size(), 2);
  EXPECT_EQ(step_.chunks(0).position(), 4);
  EXPECT_THAT(step_.chunks(0).tokens(), ElementsAre(14));
  EXPECT_TRUE(step_.chunks(0).has_sampling());
  EXPECT_THAT(step_.chunks(1).tokens(), ElementsAre(20, 21));
  EXPECT_FALSE(scheduler_.NextStep(step_));
}

TEST_F(SchedulerTest, TellsTheRankOfADecodeOnceAndStepsUntilItFinishes) {
  AddAll({1});
  scheduler_.StartDecode(1, {});
  ASSERT_TRUE(scheduler_.NextStep(step_));
  EXPECT_EQ(step_.resumes_size(), 1);
  ASSERT_TRUE(scheduler_.NextStep(step_));
  EXPECT_EQ(step_.resumes_size(), 0);
  scheduler_.Finish(1);
  EXPECT_FALSE(scheduler_.NextStep(step_));
}

// Plays the rank's part: which sequence is in which slot, as far as the steps have said.
void ApplyStep(const v1::Step& step, std::map<uint32_t, SequenceId>& slots) {
  const auto occupy = [&](const auto& change) {
    EXPECT_EQ(slots.try_emplace(change.slot(), change.sequence()).first->second, change.sequence());
  };
  for (const v1::Release& release : step.releases()) {
    occupy(release);
    slots.erase(release.slot());
  }
  std::ranges::for_each(step.resumes(), occupy);
  int tokens = 0;
  for (const v1::PromptChunk& chunk : step.chunks()) {
    occupy(chunk);
    tokens += chunk.tokens_size();
  }
  EXPECT_LE(tokens, 4);
}

TEST_F(SchedulerTest, NeverSharesOrLeaksASlotUnderRandomArrivalsAndAborts) {
  std::mt19937 random(1);
  std::map<SequenceId, bool> started;
  std::map<uint32_t, SequenceId> slots;
  for (SequenceId next = 1; next < 5000; ++next) {
    if (random() % 2 == 0 && scheduler_.Add(next).ok()) {
      started[next] = false;
    }
    if (started.empty()) {
      continue;
    }
    const auto chosen = std::next(started.begin(), random() % started.size());
    if (random() % 3 == 0) {
      scheduler_.Remove(chosen->first);
      started.erase(chosen);
    } else if (scheduler_.HasSlot(chosen->first) && !std::exchange(chosen->second, true)) {
      if (random() % 2 == 0) {
        scheduler_.StartDecode(chosen->first, {});
      } else {
        scheduler_.StartPrompt(chosen->first, Prompt(std::vector<int32_t>(1 + random() % 9)));
      }
    }
    if (random() % 2 == 0 && scheduler_.NextStep(step_)) {
      ApplyStep(step_, slots);
    }
  }
  for (const auto& entry : started) {
    scheduler_.Remove(entry.first);
  }
  while (scheduler_.NextStep(step_)) {
    ApplyStep(step_, slots);
  }
  EXPECT_TRUE(slots.empty());
  EXPECT_EQ(scheduler_.admitted() + scheduler_.queued(), 0);
}

}  // namespace
}  // namespace tandem::agent

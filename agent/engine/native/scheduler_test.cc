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
  Scheduler scheduler_{4};
  v1::Step step_;
};

TEST_F(SchedulerTest, SplitsPromptsAtTheTokenBudgetAndSamplesAfterTheLastPart) {
  scheduler_.StartPrompt(1, 0, Prompt({10, 11, 12, 13, 14}));
  scheduler_.StartPrompt(2, 1, Prompt({20, 21}));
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

TEST_F(SchedulerTest, ASuspectsPromptSharesNoStep) {
  for (const SequenceId id : {1, 2, 3, 4}) {
    scheduler_.StartPrompt(id, id, {.tokens = {7}, .suspect = id == 2});
  }
  std::vector<int> chunks;
  while (scheduler_.NextStep(step_)) {
    chunks.push_back(step_.chunks_size());
  }
  EXPECT_THAT(chunks, ElementsAre(1, 1, 2));
}

TEST_F(SchedulerTest, ASuspectResumesAloneAndTheOthersGetEverySecondStep) {
  for (const SequenceId id : {1, 2, 3, 4}) {
    scheduler_.StartDecode(id, id, {.suspect = id > 2});
  }
  for (const int resumes : {2, 1, 0, 1, 0}) {
    ASSERT_TRUE(scheduler_.NextStep(step_));
    EXPECT_EQ(step_.resumes_size(), resumes);
    EXPECT_EQ(step_.only_resumes(), resumes == 1);
  }
}

TEST_F(SchedulerTest, TellsTheRankOfADecodeOnceAndStepsUntilItFinishes) {
  scheduler_.StartDecode(1, 0, {});
  ASSERT_TRUE(scheduler_.NextStep(step_));
  EXPECT_EQ(step_.resumes_size(), 1);
  ASSERT_TRUE(scheduler_.NextStep(step_));
  EXPECT_EQ(step_.resumes_size(), 0);
  scheduler_.Finish(1);
  EXPECT_FALSE(scheduler_.NextStep(step_));
}

TEST_F(SchedulerTest, ALongPromptGoesOnWhileShortOnesKeepComing) {
  scheduler_.StartPrompt(1, 0, Prompt(std::vector<int32_t>(40)));
  for (SequenceId next = 2; next < 12; ++next) {
    scheduler_.StartPrompt(next, next, Prompt({1}));
    ASSERT_TRUE(scheduler_.NextStep(step_));
    EXPECT_EQ(step_.chunks(0).sequence(), 1);
  }
  EXPECT_TRUE(step_.chunks(0).has_sampling());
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
  Admission admission({.slots = 2, .kv_tokens = 2, .max_queue_size = 2});
  std::map<SequenceId, bool> started;
  std::map<uint32_t, SequenceId> slots;
  const auto remove = [&](SequenceId id) {
    if (const std::optional<Seat> seat = admission.SeatOf(id)) {
      scheduler_.Release(id, seat->slot);
    }
    admission.Remove(id);
  };
  for (SequenceId next = 1; next < 5000; ++next) {
    if (random() % 2 == 0 && admission.Add(next, 1).ok()) {
      started[next] = false;
    }
    if (started.empty()) {
      continue;
    }
    const auto chosen = std::next(started.begin(), random() % started.size());
    const std::optional<Seat> seat = admission.SeatOf(chosen->first);
    if (random() % 3 == 0) {
      remove(chosen->first);
      started.erase(chosen);
    } else if (seat && !std::exchange(chosen->second, true)) {
      if (random() % 2 == 0) {
        scheduler_.StartDecode(chosen->first, seat->slot, {});
      } else {
        scheduler_.StartPrompt(chosen->first, seat->slot,
                               Prompt(std::vector<int32_t>(1 + random() % 9)));
      }
    }
    if (random() % 2 == 0 && scheduler_.NextStep(step_)) {
      ApplyStep(step_, slots);
    }
  }
  for (const auto& entry : started) {
    remove(entry.first);
  }
  while (scheduler_.NextStep(step_)) {
    ApplyStep(step_, slots);
  }
  EXPECT_TRUE(slots.empty());
}

}  // namespace
}  // namespace tandem::agent

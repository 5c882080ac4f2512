#include "agent/engine/native/admission.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

namespace tandem::agent {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// The sequences are numbered from 1.
Admission With(const AdmissionLimits& limits, std::initializer_list<uint32_t> lengths) {
  Admission admission(limits);
  SequenceId id = 0;
  for (const uint32_t length : lengths) {
    EXPECT_TRUE(admission.Add(++id, length).ok());
  }
  return admission;
}

TEST(Admission, QueuesInOrderAndRefusesPastTheBound) {
  Admission admission = With({.slots = 2, .kv_tokens = 100, .max_queue_size = 2}, {1, 1, 1, 1});
  EXPECT_EQ(admission.Add(5, 1).error().code, Code::kResourceExhausted);
  EXPECT_FALSE(admission.SeatOf(3));
  EXPECT_THAT(admission.Remove(2), ElementsAre(3));
  EXPECT_THAT(admission.Remove(4), IsEmpty());
  EXPECT_THAT(admission.Remove(1), IsEmpty());
  EXPECT_EQ(admission.seated(), 1);
}

TEST(Admission, AClosedGroupSeatsNobodyUntilItOpens) {
  Admission admission = With({.groups = 2, .kv_tokens = 100, .max_queue_size = 2}, {1, 1, 1});
  admission.Close(admission.SeatOf(1)->group);
  EXPECT_THAT(admission.Remove(1), IsEmpty());
  EXPECT_THAT(admission.Open(0), ElementsAre(3));
}

TEST(Admission, ShortSequencesDoNotPassALongOneThatWaitsForKv) {
  Admission admission = With({.slots = 8, .kv_tokens = 100, .max_queue_size = 8}, {30, 30, 90, 5});
  EXPECT_EQ(admission.queued(), 2);
  EXPECT_THAT(admission.Remove(1), IsEmpty());
  EXPECT_THAT(admission.Remove(2), ElementsAre(3, 4));
}

TEST(Admission, TheQueueMovesWhenItsHeadGivesUpOrAReservationShrinks) {
  Admission admission = With({.slots = 8, .kv_tokens = 100, .max_queue_size = 8}, {60, 90, 5, 60});
  EXPECT_THAT(admission.Remove(2), ElementsAre(3));
  EXPECT_FALSE(admission.Resize(1, 96));
  EXPECT_THAT(*admission.Resize(1, 95), IsEmpty());
  EXPECT_THAT(*admission.Resize(1, 35), ElementsAre(4));
  EXPECT_EQ(admission.reserved_tokens(), 100);
}

TEST(Admission, RefusesWhatCouldNeverFit) {
  EXPECT_EQ(Admission({.kv_tokens = 9}).Add(1, 10).error().code, Code::kOutOfRange);
}

TEST(Admission, IdleGroupsTakeTurns) {
  Admission admission({.groups = 3});
  for (SequenceId id = 0; id < 7; ++id) {
    ASSERT_TRUE(admission.Add(id, 1).ok());
    EXPECT_EQ(admission.SeatOf(id)->group, id % 3);
    admission.Remove(id);
  }
}

TEST(Admission, AWaitingSequenceGoesToWhicheverGroupFreesASlot) {
  Admission admission = With({.groups = 2, .max_queue_size = 1}, {1, 1, 1});
  EXPECT_THAT(admission.Remove(2), ElementsAre(3));
  EXPECT_EQ(admission.SeatOf(3)->group, 1);
}

TEST(Admission, NeverOverfillsAGroupAndSeatsInOrderOfArrival) {
  std::mt19937 random(1);
  Admission admission({.groups = 3, .slots = 4, .kv_tokens = 100, .max_queue_size = 5});
  std::map<SequenceId, uint32_t> lengths;
  for (SequenceId next = 1; next < 3000; ++next) {
    if (const uint32_t length = 1 + random() % 100; admission.Add(next, length).ok()) {
      lengths[next] = length;
    }
    const auto chosen = std::next(lengths.begin(), random() % lengths.size());
    if (random() % 3 != 0) {
      admission.Remove(chosen->first);
      lengths.erase(chosen);
    } else if (const uint32_t length = random() % 100;
               admission.SeatOf(chosen->first) && admission.Resize(chosen->first, length)) {
      chosen->second = length;
    }
    std::map<uint32_t, uint32_t> tokens;
    std::set<std::pair<uint32_t, uint32_t>> seats;
    bool someone_waits = false;
    for (const auto& [id, length] : lengths) {
      const std::optional<Seat> seat = admission.SeatOf(id);
      someone_waits = someone_waits || !seat;
      if (seat) {
        ASSERT_FALSE(someone_waits);
        ASSERT_LE(tokens[seat->group] += length, 100);
        ASSERT_TRUE(seat->slot < 4 && seats.emplace(seat->group, seat->slot).second);
      }
    }
  }
  for (const auto& entry : lengths) {
    admission.Remove(entry.first);
  }
  EXPECT_EQ(admission.reserved_tokens() + admission.seated() + admission.queued(), 0);
}

}  // namespace
}  // namespace tandem::agent

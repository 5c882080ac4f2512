#include "router/instances/balance.h"

#include <gtest/gtest.h>

namespace tandem::router {
namespace {

struct Size {
  uint32_t slots = 8;
  uint32_t ranks = 1;
};

Candidates Instances(int count, v1::Role role, Size size = {}) {
  Candidates instances;
  for (int index = 0; index < count; ++index) {
    v1::InstanceState& state = instances.emplace_back(std::make_shared<Instance>())->state;
    state.set_role(role);
    state.set_slots(size.slots);
    state.set_ranks(size.ranks);
  }
  return instances;
}

Pool PoolOf(int prefills, int decodes, Size size = {}) {
  return {Instances(prefills, v1::ROLE_PREFILL, size), Instances(decodes, v1::ROLE_DECODE, size)};
}

// How many of `count` requests the last pool gets. Each keeps a leg in the role `lingering`, if
// any.
int TakenByLast(const std::vector<Pool>& pools, int count, Candidates Pool::*lingering = nullptr,
                const Strikes& strikes = {}) {
  RevisionChooser chooser;
  int taken = 0;
  for (int request = 0; request < count; ++request) {
    const Pool& pool = chooser.Choose(pools, strikes);
    taken += &pool == &pools.back() ? 1 : 0;
    if (lingering != nullptr) {
      ++ChooseInstance(pool.*lingering, strikes)->own_legs;
    }
  }
  return taken;
}

TEST(RevisionChooser, LightLoadFollowsEachRevisionsScarcerRole) {
  // An eighth of prefill against a third of decode is 3 to 8.
  EXPECT_NEAR(TakenByLast({PoolOf(7, 1), PoolOf(1, 2)}, 110), 30, 2);
  EXPECT_NEAR(TakenByLast({PoolOf(1, 7), PoolOf(2, 1)}, 110), 30, 2);
  EXPECT_NEAR(TakenByLast({PoolOf(2, 2), PoolOf(1, 1), PoolOf(1, 1)}, 100), 25, 2);
}

TEST(RevisionChooser, TheShareGrowsWithEachStepOfARollout) {
  for (int replaced = 1; replaced < 10; ++replaced) {
    const int left = 10 - replaced;
    EXPECT_NEAR(TakenByLast({PoolOf(2 * left, left), PoolOf(2 * replaced, replaced)}, 100),
                10 * replaced, 2);
  }
}

TEST(RevisionChooser, CountsCapacityAndNotInstances) {
  EXPECT_NEAR(TakenByLast({PoolOf(4, 4), PoolOf(1, 1, {.slots = 32, .ranks = 4})}, 100), 50, 2);
  // A larger batch does not make prefill any faster.
  EXPECT_NEAR(TakenByLast({PoolOf(4, 4), PoolOf(1, 1, {.slots = 32})}, 70), 20, 2);
}

TEST(RevisionChooser, HeavyLoadFillsTheRoleThatIsTheBottleneckEvenly) {
  EXPECT_EQ(TakenByLast({PoolOf(7, 1), PoolOf(1, 2)}, 64, &Pool::prefills), 8);
  EXPECT_EQ(TakenByLast({PoolOf(7, 1), PoolOf(1, 2)}, 192, &Pool::prefills), 24);
  EXPECT_EQ(TakenByLast({PoolOf(7, 1), PoolOf(1, 2)}, 24, &Pool::decodes), 16);
  EXPECT_EQ(TakenByLast({PoolOf(7, 1), PoolOf(1, 2)}, 72, &Pool::decodes), 48);
}

TEST(RevisionChooser, SeesWhatOtherRoutersHaveSent) {
  const std::vector pools = {PoolOf(1, 1), PoolOf(1, 1)};
  pools.back().prefills[0]->state.set_legs_of_other_routers(8);
  EXPECT_EQ(TakenByLast(pools, 10), 0);
}

TEST(RevisionChooser, AvoidsARevisionWhoseOnlyPrefillHasJustFailed) {
  const std::vector pools = {PoolOf(1, 9), PoolOf(1, 1)};
  pools.front().prefills[0]->address = "failed";
  EXPECT_EQ(TakenByLast(pools, 10, nullptr, {{"failed", 1}}), 10);
}

TEST(ChooseInstance, LoadsEachInProportionToItsCapacity) {
  for (const v1::Role role : {v1::ROLE_PREFILL, v1::ROLE_DECODE}) {
    const Candidates both = {Instances(1, role)[0],
                             Instances(1, role, {.slots = 24, .ranks = 3})[0]};
    for (int request = 0; request < 16; ++request) {
      ++ChooseInstance(both, {})->own_legs;
    }
    EXPECT_EQ(both[1]->own_legs, 12);
  }
}

}  // namespace
}  // namespace tandem::router

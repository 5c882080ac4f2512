#include "operator/reconcile/lost_pods.h"

#include <gtest/gtest.h>

namespace tandem::reconcile {
namespace {

class LostPodsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const char* uid : {"a", "b", "c"}) {
      pods_.push_back({.meta = {.uid = uid}, .agent_started = true});
    }
    ASSERT_EQ(Lost(), "");
  }

  std::string Lost() {
    std::string described;
    for (const plan::LostPod& lost : lost_pods_.Notice(deployment_, pods_, now_)) {
      described += lost.pod.meta.uid + " " + lost.failure.value_or("deleted") + ";";
    }
    return described;
  }

  kube::ObjectMeta deployment_ = {.key = {"space", "chat"}, .uid = "u1"};
  std::vector<plan::ObservedPod> pods_;
  kube::WallTime now_;
  LostPods lost_pods_;
};

TEST_F(LostPodsTest, EachLossIsNoticedOnceAndKeptForAWhile) {
  pods_[0].meta.deleting = true;
  pods_[1].finished = true;
  pods_[1].problem = {plan::Reason::kPodFailed, "Evicted"};
  pods_.pop_back();
  EXPECT_EQ(Lost(), "a deleted;b Evicted;c deleted;");
  pods_.clear();
  EXPECT_EQ(Lost(), "a deleted;b Evicted;c deleted;");
  now_ += std::chrono::hours(1);
  EXPECT_EQ(Lost(), "");
}

TEST_F(LostPodsTest, OurOwnDeletionsAndPodsThatNeverRanAreNoLoss) {
  pods_.push_back({.meta = {.uid = "pending"}});
  Lost();
  lost_pods_.Excuse(deployment_.key, {{plan::Verb::kDelete, kube::kPods, pods_[0].meta},
                                      {plan::Verb::kPatch, kube::kPods, pods_[1].meta}});
  pods_ = {pods_[2]};
  EXPECT_EQ(Lost(), "b deleted;");
}

TEST_F(LostPodsTest, AnEvictionFromALostNodeIsNoSecondLoss) {
  pods_[0].node_lost_since = now_;
  Lost();
  pods_.erase(pods_.begin());
  EXPECT_EQ(Lost(), "");
}

TEST_F(LostPodsTest, ADeploymentOfTheSameNameStartsAfresh) {
  pods_.clear();
  deployment_.uid = "u2";
  EXPECT_EQ(Lost(), "");
}

}  // namespace
}  // namespace tandem::reconcile

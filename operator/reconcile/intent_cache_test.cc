#include "operator/reconcile/intent_cache.h"

#include <gmock/gmock.h>

#include "operator/plan/testing/world.h"

namespace tandem::reconcile {
namespace {

class IntentCacheTest : public ::testing::Test {
 protected:
  void SetUp() override { world_.Settle(); }

  Result<std::shared_ptr<const plan::Intent>> Resolve() {
    return cache_.Resolve({kube::MetaOf(world_.deployment), world_.deployment}, world_.Observe());
  }

  nlohmann::json& Metadata() { return world_.deployment["metadata"]; }

  plan::testing::World world_;
  IntentCache cache_{world_.renderer};
};

TEST_F(IntentCacheTest, KeepsTheIntentWhileOnlyPodsAndStatusChange) {
  const auto first = *Resolve();
  world_.Publish();
  world_.pods().clear();
  EXPECT_EQ(*Resolve(), first);
}

TEST_F(IntentCacheTest, FollowsAnEditEvenAtTheSameGeneration) {
  const auto first = *Resolve();
  world_.spec()["maxSeqLen"] = 512;
  EXPECT_NE(Resolve().value()->rendering.revision, first->rendering.revision);
  world_.spec()["maxSeqLen"] = -1;
  EXPECT_THAT(Resolve().error().message, ::testing::HasSubstr("spec.maxSeqLen"));
}

TEST_F(IntentCacheTest, GivesARecreatedDeploymentItsOwnUid) {
  ASSERT_TRUE(Resolve().ok());
  Metadata()["uid"] = "recreated";
  const nlohmann::json pod = Resolve().value()->rendering.decode.pod_template;
  EXPECT_EQ(kube::MetaOf(pod).controller.uid, "recreated");
}

TEST_F(IntentCacheTest, NoticesTheStoredRenderingGoAndComeBack) {
  auto& config_maps = world_.objects[kube::kConfigMaps.plural];
  ASSERT_EQ(config_maps.erase(Resolve().value()->stored_name), 1);
  EXPECT_FALSE(Resolve().value()->to_store.is_null());
  world_.Pass();
  EXPECT_TRUE(Resolve().value()->to_store.is_null());
}

TEST_F(IntentCacheTest, TakesTheScalersCountOnEveryPass) {
  world_.spec()["decode"].erase("replicas");
  world_.Settle();
  const auto first = *Resolve();
  world_.objects[plan::kScalers.plural].at("chat-decode")["spec"]["replicas"] = 3;
  const auto second = *Resolve();
  EXPECT_EQ(second, first);
  EXPECT_EQ(second->rendering.decode.replicas, 3);
}

TEST_F(IntentCacheTest, DropsTheIntentThatHasGoneLongestWithoutAPass) {
  const auto resolve = [&](size_t number) {
    Metadata()["name"] = "chat-" + std::to_string(number);
    return *Resolve();
  };
  const auto busy = resolve(0);
  const auto idle = resolve(1);
  for (size_t number = 2; number <= IntentCache::kCapacity; ++number) {
    resolve(number);
    EXPECT_EQ(resolve(0), busy);
  }
  EXPECT_NE(resolve(1), idle);
}

}  // namespace
}  // namespace tandem::reconcile

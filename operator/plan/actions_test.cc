#include "operator/plan/actions.h"

#include <gmock/gmock.h>

#include "operator/plan/testing/world.h"
#include "operator/render/labels.h"

namespace tandem::plan {
namespace {

using api::Role;
using nlohmann::json;
using testing::World;

class ActionsTest : public ::testing::Test, protected World {
 protected:
  void SetUp() override { Settle(); }

  void EditModel(const std::string& path) {
    spec()["model"]["path"] = path;
    Pass();
  }
};

TEST(FirstPassTest, StoresTheRenderingAndCreatesItsObjectsAndThenNothing) {
  World world;
  std::vector<json> expected = render::AllObjects(world.Render());
  expected.push_back(world.Resolve().to_store);
  std::vector<json> created;
  for (const Action& action : world.Pass().actions) {
    created.push_back(action.body);
    if (action.resource == kube::kSecrets) {
      created.back()["metadata"]["annotations"].erase(kRenewAtAnnotation);
    }
  }
  EXPECT_THAT(created, ::testing::UnorderedElementsAreArray(expected));
  EXPECT_EQ(created.at(0), expected.back());
  EXPECT_TRUE(world.Pass().actions.empty());
}

TEST_F(ActionsTest, ALargeScaleUpTakesSeveralPasses) {
  spec()["decode"]["replicas"] = kMaxPodsCreatedInAPass + 3;
  Pass();
  EXPECT_EQ(pods().size(), 3 + kMaxPodsCreatedInAPass);
  EXPECT_EQ(Pass().actions.size(), 2);
}

TEST_F(ActionsTest, APodThatFailsAtOnceIsReplacedOnlyAfterAPause) {
  spec()["decode"]["replicas"] = 2;
  Pass();
  Pod(Role::kDecode, 1)["status"] = {{"phase", "Failed"}};
  const Plan waiting = Pass();
  EXPECT_TRUE(waiting.actions.empty());
  ASSERT_EQ(waiting.review_at, now + kShortestPodLife);

  now = *waiting.review_at;
  const Plan replacing = Pass();
  EXPECT_EQ(replacing.actions.at(0).verb, Verb::kDelete);
  EXPECT_EQ(replacing.actions.at(1).verb, Verb::kCreate);
}

TEST_F(ActionsTest, OldPodsGoOnceBothNewRolesHaveBeenReadyForTheHandover) {
  EditModel("b.gguf");
  MakeReady(Pod(Role::kPrefill));
  now += kHandoverDelay;
  Pass();
  EXPECT_EQ(pods().size(), 5);

  MakeReady(Pod(Role::kDecode));
  const Plan waiting = Pass();
  EXPECT_EQ(pods().size(), 5);
  ASSERT_EQ(waiting.review_at, now + kHandoverDelay);

  now = *waiting.review_at;
  Pass();
  EXPECT_EQ(pods().size(), 3);
  Pass();
  EXPECT_EQ(objects[kube::kConfigMaps.plural].size(), 3);
}

TEST_F(ActionsTest, ATerminatingPodKeepsItsConfigMapAndIsNotDeletedTwice) {
  json& old = Pod(Role::kDecode);
  old["metadata"]["deletionTimestamp"] = kube::FormatTime(now);
  spec()["decode"]["config"]["threads"] = 3;
  Settle();
  EXPECT_EQ(pods().size(), 4);
  EXPECT_EQ(objects[kube::kConfigMaps.plural].size(), 5);
}

TEST_F(ActionsTest, ASecondEditRemovesTheBrokenPodsAndKeepsTheServingOnes) {
  const std::string serving = Pod(Role::kDecode)["metadata"]["name"];
  EditModel("broken.gguf");
  const std::string broken = Pod(Role::kDecode)["metadata"]["name"];
  MakeReady(Pod(Role::kPrefill));
  EditModel("c.gguf");
  Pass();
  EXPECT_EQ(pods().size(), 5);
  EXPECT_TRUE(pods().contains(serving));
  EXPECT_FALSE(pods().contains(broken));
}

TEST_F(ActionsTest, AnOldPodThatRestartsDuringAStalledEditIsKept) {
  json& old = Pod(Role::kDecode);
  EditModel("broken.gguf");
  for (auto& entry : pods()) {
    entry.second["spec"]["nodeName"] = "node";
  }
  old["status"] = {{"phase", "Running"}};
  EXPECT_TRUE(Pass().actions.empty());
}

TEST_F(ActionsTest, MendsOnlyWhatWasRendered) {
  json& service = objects[kube::kServices.plural].at("chat-router");
  service["spec"]["clusterIP"] = "10.0.0.1";
  service["spec"]["ports"][0]["nodePort"] = 30000;
  service["metadata"]["labels"]["team"] = "a";
  EXPECT_TRUE(Pass().actions.empty());

  service["spec"]["selector"]["extra"] = "b";
  Pod(Role::kDecode)["metadata"]["labels"].erase(render::kLeaderLabel);
  EXPECT_EQ(Pass().actions.size(), 2);
  EXPECT_EQ(service["spec"]["selector"], Render().services[0]["spec"]["selector"]);
  EXPECT_EQ(service["metadata"]["labels"]["team"], "a");
  EXPECT_TRUE(Pass().actions.empty());
}

}  // namespace
}  // namespace tandem::plan

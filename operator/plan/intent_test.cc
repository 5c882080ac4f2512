#include "operator/plan/intent.h"

#include <gmock/gmock.h>

#include "operator/plan/testing/world.h"
#include "operator/render/stored.h"

namespace tandem::plan::testing {
namespace {

using api::Role;
using nlohmann::json;
using ::testing::IsEmpty;

class IntentTest : public ::testing::Test, protected World {
 protected:
  IntentTest() { Settle(); }

  void UpgradeOperator() { renderer.options.image = "localhost/tandem:next"; }

  bool UsesNextImage(Role role) { return Pod(role).dump().find(":next") != std::string::npos; }

  json& Stored() {
    json& config_map = objects[kube::kConfigMaps.plural].at(Resolve().stored_name);
    return config_map["data"][render::kStoredRenderingKey];
  }

  std::map<std::string, json>& scalers() { return objects[kScalers.plural]; }
};

TEST_F(IntentTest, AnotherOperatorTouchesNothingAndSaysThatItWouldRenderOtherwise) {
  EXPECT_FALSE(Publish().status.contains("newerRendering"));
  UpgradeOperator();
  EXPECT_THAT(Pass().actions, IsEmpty());
  EXPECT_EQ(Publish().status["newerRendering"], true);
  EXPECT_EQ(Verdict("Ready"), "True AllReady");
}

TEST_F(IntentTest, ItsRepairsAndScalingUseTheStoredRendering) {
  UpgradeOperator();
  const json lost = Pod(Role::kDecode);
  pods().erase(lost["metadata"]["name"]);
  spec()["prefill"]["replicas"] = 2;
  Settle();
  EXPECT_EQ(Pod(Role::kDecode)["spec"], lost["spec"]);
  EXPECT_EQ(Pod(Role::kPrefill, 1)["spec"], Pod(Role::kPrefill, 0)["spec"]);
}

TEST_F(IntentTest, AnEditToOneRoleAfterAnUpgradeKeepsTheOthersAndTheRevision) {
  UpgradeOperator();
  const json prefill = Pod(Role::kPrefill);
  const std::string revision = Render().revision;
  spec()["decode"]["config"]["threads"] = 3;
  Settle();
  EXPECT_EQ(Pod(Role::kPrefill), prefill);
  EXPECT_EQ(Render().revision, revision);
  EXPECT_FALSE(UsesNextImage(Role::kDecode));
}

TEST_F(IntentTest, TheStoredImageIsNotGivenWhatAnotherRendererMakes) {
  json document = json::parse(Stored().get<std::string>());
  document["decode"]["templateHash"] = "0123abcd";
  Stored() = document.dump();
  Settle();
  UpgradeOperator();
  spec()["decode"]["config"]["threads"] = 3;
  Settle();
  EXPECT_TRUE(UsesNextImage(Role::kDecode));
}

TEST_F(IntentTest, ARefreshTakesTheNewRendering) {
  UpgradeOperator();
  spec()["rollout"]["refresh"] = "noon";
  Settle();
  for (const Role role : api::kRoles) {
    EXPECT_TRUE(UsesNextImage(role));
  }
  EXPECT_FALSE(Resolve().has_newer);
}

TEST_F(IntentTest, ARefreshWithNothingNewRestartsNothing) {
  const auto before = pods();
  spec()["rollout"]["refresh"] = "noon";
  Settle();
  EXPECT_EQ(pods(), before);
}

TEST_F(IntentTest, ADamagedRenderingIsStoredAgain) {
  const auto before = pods();
  const json good = Stored();
  json wrong_hash = json::parse(good.get<std::string>());
  wrong_hash["decode"]["templateHash"] = "not a hash";
  for (const std::string& damage : {std::string("{"), std::string("{}"), wrong_hash.dump()}) {
    Stored() = damage;
    Settle();
    EXPECT_EQ(Stored(), good);
    EXPECT_EQ(pods(), before);
  }
}

TEST_F(IntentTest, AStoredRenderingCannotPlacePodsInAnotherNamespace) {
  json document = json::parse(Stored().get<std::string>());
  document["decode"]["pod"]["metadata"]["namespace"] = "elsewhere";
  Stored() = document.dump();
  EXPECT_EQ(render::MakePod(Render().decode, 0)["metadata"]["namespace"], "space");
}

// Users' clusters hold such documents, under such names. Neither may change.
TEST(StoredFormatTest, TheFirstIsReadAsItWasWritten) {
  json document = json::parse(R"({
    "format": 1, "generation": 1, "image": "old", "imagePullPolicy": "Never", "revision": "0123abcd",
    "spec": {"scene": "cpu", "maxSeqLen": 256, "model": {"uri": "pvc://weights", "path": "a.gguf"}}
  })");
  for (const char* role : {"prefill", "decode", "router"}) {
    document[role] = json::parse(R"({
      "templateHash": "000000aa", "podsPerReplica": 1, "leadersService": "", "leadersAddress": "",
      "pod": {"metadata": {"labels": {}}, "spec": {"containers": [{"image": "old"}]}},
      "podGroup": null, "configMap": {"metadata": {"name": "chat-config"}}})");
  }
  World world;
  const std::string name = "chat-rendering-2be0d69e";
  world.objects[kube::kConfigMaps.plural][name] = {{"metadata", {{"name", name}}},
                                                   {"data", {{"rendering.json", document.dump()}}}};
  const Intent intent = world.Resolve();
  EXPECT_EQ(intent.stored_name, name);
  EXPECT_EQ(intent.rendering.revision, "0123abcd");
  const json pod = render::MakePod(intent.rendering.decode, 2, 0, 1);
  EXPECT_EQ(pod["metadata"]["name"], "chat-decode-000000ab-2");
  EXPECT_EQ(pod["spec"], document["decode"]["pod"]["spec"]);
}

TEST_F(IntentTest, AScalerStartsFromTheCountInForceAndThenOwnsIt) {
  spec()["decode"]["replicas"] = 3;
  Settle();
  Publish();
  const auto before = pods();
  spec()["decode"].erase("replicas");
  Settle();
  EXPECT_EQ(pods(), before);
  EXPECT_EQ(scalers().at("chat-decode")["status"]["replicas"], 3);

  scalers().at("chat-decode")["spec"]["replicas"] = 0;
  Settle();
  EXPECT_EQ(pods().size(), 2);

  spec()["decode"]["replicas"] = 2;
  Settle();
  EXPECT_THAT(scalers(), IsEmpty());
  EXPECT_EQ(pods().size(), 4);
}

TEST_F(IntentTest, WithoutAStatusAScalerStartsFromThePods) {
  spec()["decode"]["replicas"] = 3;
  Settle();
  spec()["decode"].erase("replicas");
  EXPECT_EQ(Render().decode.replicas, 3);
}

}  // namespace
}  // namespace tandem::plan::testing

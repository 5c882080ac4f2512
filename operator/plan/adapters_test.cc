#include "operator/plan/adapters.h"

#include <gmock/gmock.h>

#include "common/order_digest.h"
#include "operator/api/pod_template.h"
#include "operator/plan/testing/world.h"

namespace tandem::plan {
namespace {

using api::AdapterState;
using api::Role;
using nlohmann::json;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Adapters : public ::testing::Test {
 protected:
  void Order(const std::string& name) {
    world_.spec()["model"]["adapters"] = json::array({{{"name", name}, {"path", "lora.gguf"}}});
  }

  static std::string OrderOn(const json& pod) {
    return kube::TextAt(pod, {"metadata", "annotations", api::kAdaptersAnnotation});
  }

  void Report(Role role, const api::AdapterStatus& adapter) {
    const json& pod = world_.Pod(role);
    AgentReport& report = world_.reports[pod["metadata"]["uid"]];
    report.adapter_order = OrderDigest(OrderOn(pod));
    report.adapters = {adapter};
    world_.Publish();
  }

  testing::World world_;
};

TEST_F(Adapters, AnEditOnlyAnnotatesTheLeaders) {
  world_.Settle();
  Order("poet");
  const Plan plan = world_.Pass();
  EXPECT_EQ(plan.actions.size(), 2);
  for (const Role role : api::kEngineRoles) {
    EXPECT_THAT(OrderOn(world_.Pod(role)), HasSubstr("poet"));
  }
  EXPECT_THAT(world_.Pass().actions, IsEmpty());
  world_.spec()["model"].erase("adapters");
  world_.Pass();
  EXPECT_EQ(OrderOn(world_.Pod(Role::kDecode)), "");
}

TEST_F(Adapters, ThoseOfAnotherModelDoNotReachTheOldRevision) {
  Order("poet");
  world_.Settle();
  const json* old = &world_.Pod(Role::kDecode);
  world_.spec()["model"]["path"] = "b.gguf";
  Order("coder");
  world_.Pass();
  EXPECT_THAT(OrderOn(*old), HasSubstr("poet"));
  EXPECT_THAT(OrderOn(world_.Pod(Role::kDecode)), HasSubstr("coder"));
}

TEST_F(Adapters, AreReadyOnceEveryLeaderHasTheSameFile) {
  Order("poet");
  world_.Settle();
  Report(Role::kPrefill, {"poet", AdapterState::kReady, "", "aa"});
  EXPECT_EQ(world_.Verdict("Ready"), "False LoadingAdapters");
  Report(Role::kDecode, {"poet", AdapterState::kReady, "", "bb"});
  EXPECT_EQ(world_.Verdict("Ready"), "False AdapterFailed");
  EXPECT_THAT(world_.deployment["status"]["adapters"].dump(), HasSubstr("have different files"));
  Report(Role::kDecode, {"poet", AdapterState::kReady, "", "aa"});
  EXPECT_EQ(world_.Verdict("Ready"), "True AllReady");
}

}  // namespace
}  // namespace tandem::plan

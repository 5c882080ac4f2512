#include "operator/plan/certificates.h"

#include <gmock/gmock.h>

#include "operator/plan/testing/world.h"
#include "operator/plan/upkeep.h"

namespace tandem::plan {
namespace {

using api::Role;
using nlohmann::json;

class CertificatesTest : public ::testing::Test, public testing::World {
 protected:
  CertificatesTest() { Settle(); }

  int Renewals() {
    return static_cast<int>(std::ranges::count(Pass().actions, Verb::kRenew, &Action::verb));
  }

  json& Secret() { return objects[kube::kSecrets.plural].at("chat-pod-tls"); }

  std::string Uid(Role role) { return Pod(role)["metadata"]["uid"]; }

  void ReportStale(Role role) {
    reports[Uid(role)] = {.state = api::AgentState::kReady, .has_stale_certificates = true};
  }
};

TEST_F(CertificatesTest, ASecretIsRenewedOnceInEachPeriod) {
  const kube::WallTime due = *ObserveSecret(Secret()).renew_at;
  EXPECT_EQ(Pass().review_at, due);
  now = due - std::chrono::seconds(1);
  EXPECT_EQ(Renewals(), 0);
  now = due;
  EXPECT_EQ(Renewals(), 1);
  EXPECT_EQ(Pass().review_at, due + kRenewalPeriod);
}

TEST_F(CertificatesTest, ChangedDataOrALostDateRenewsItAtOnce) {
  Secret()["data"]["someone-elses"] = "AAAA";
  EXPECT_EQ(Renewals(), 0);
  Secret()["data"]["tls.key"] = "AAAA";
  EXPECT_EQ(Renewals(), 1);
  Secret()["metadata"]["annotations"].erase(kRenewAtAnnotation);
  EXPECT_EQ(Renewals(), 1);
  EXPECT_EQ(Renewals(), 0);
}

TEST_F(CertificatesTest, AnInvalidEditStopsNoRenewalAndDropsNoPolicy) {
  spec()["networkPolicy"]["enabled"] = true;
  Settle();
  Publish();
  spec()["maxSeqLen"] = -1;
  const Plan plan = PlanUpkeep(deployment, Observe(), renderer, now + kRenewalPeriod);
  ASSERT_EQ(plan.actions.size(), 1);
  EXPECT_EQ(plan.actions[0].verb, Verb::kRenew);
}

TEST_F(CertificatesTest, StaleServersAreRolledWithinTheirRevisionEachTime) {
  const std::string revision = Render().revision;
  const std::string router = Uid(Role::kRouter);
  for (const Role reporter : {Role::kDecode, Role::kPrefill}) {
    const std::array before = {Uid(Role::kPrefill), Uid(Role::kDecode)};
    ReportStale(reporter);
    Pass();
    EXPECT_EQ(pods().size(), 5);
    Settle();
    EXPECT_EQ(pods().size(), 3);
    EXPECT_NE(Uid(Role::kPrefill), before[0]);
    EXPECT_NE(Uid(Role::kDecode), before[1]);
    EXPECT_FALSE(Resolve().has_newer);
    EXPECT_TRUE(Resolve().earlier.empty());
  }
  EXPECT_EQ(Render().revision, revision);
  EXPECT_EQ(Uid(Role::kRouter), router);

  const std::string prefill = Uid(Role::kPrefill);
  spec()["decode"]["config"]["threads"] = 3;
  Settle();
  EXPECT_EQ(Uid(Role::kPrefill), prefill);
}

TEST_F(CertificatesTest, APauseOrAPartitionHoldsTheRollBack) {
  spec()["rollout"]["paused"] = true;
  ReportStale(Role::kDecode);
  EXPECT_TRUE(Pass().actions.empty());
  spec()["rollout"] = {{"partition", 1}};
  EXPECT_TRUE(Pass().actions.empty());
  spec().erase("rollout");
  EXPECT_FALSE(Pass().actions.empty());
}

}  // namespace
}  // namespace tandem::plan

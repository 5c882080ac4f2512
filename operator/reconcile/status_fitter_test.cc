#include "operator/reconcile/status_fitter.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

namespace tandem::reconcile {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

constexpr const char* kRefusal =
    "failed to create typed patch object (a/b; v1, Kind=PDDeployment): errors:\n"
    "  .status.decode.ranks: field not declared in schema\n"
    "  .status.failures[0].first: field not declared in schema";

class StatusFitterTest : public ::testing::Test {
 protected:
  plan::StatusPlan Fit(bool changed) {
    plan::StatusPlan plan = {.status = whole_, .changed = changed};
    fitter_.Fit(deployment_, plan);
    return plan;
  }

  json whole_ = json::parse(R"({"decode": {"replicas": 1, "ranks": 2},
                                "failures": [{"rank": 0, "first": true}, {"first": false}],
                                "conditions": [{"type": "Ready"}]})");
  json deployment_ = json::object();
  TimePoint now_;
  StatusFitter fitter_{[this] { return now_; }};
};

TEST_F(StatusFitterTest, LearnsNothingFromOtherFailures) {
  EXPECT_FALSE(fitter_.Learn({Code::kInternal, "etcd is away"}));
  EXPECT_FALSE(fitter_.Learn({Code::kInternal, " .spec.a: field not declared in schema"}));
  EXPECT_EQ(Fit(true).status, whole_);
}

TEST_F(StatusFitterTest, LeavesOutAndNamesWhatTheServerLacks) {
  EXPECT_TRUE(fitter_.Learn({Code::kInternal, kRefusal}));
  json status = Fit(true).status;
  EXPECT_EQ(status["decode"], json::parse(R"({"replicas": 1})"));
  EXPECT_EQ(status["failures"], json::parse(R"([{"rank": 0}, {}])"));
  EXPECT_THAT(status["conditions"][1]["message"].get<std::string>(),
              HasSubstr("status.decode.ranks, status.failures.first;"));
}

TEST_F(StatusFitterTest, WritesOnlyWhatDiffersFromTheStoredStatus) {
  fitter_.Learn({Code::kInternal, kRefusal});
  deployment_["status"] = Fit(true).status;
  deployment_["status"]["conditions"].push_back({{"type", "SomeoneElses"}});
  EXPECT_FALSE(Fit(true).changed);
  whole_.erase("failures");
  EXPECT_TRUE(Fit(true).changed);
}

TEST_F(StatusFitterTest, TriesTheWholeStatusAgainLater) {
  fitter_.Learn({Code::kInternal, kRefusal});
  deployment_["status"] = Fit(true).status;
  now_ += StatusFitter::kMemory;
  const plan::StatusPlan plan = Fit(false);
  EXPECT_EQ(plan.status, whole_);
  EXPECT_TRUE(plan.changed);
}

}  // namespace
}  // namespace tandem::reconcile

#include "operator/reconcile/reconciler.h"

#include <gmock/gmock.h>

#include "operator/kube/testing/scripted_server.h"
#include "operator/plan/testing/world.h"

// Stale caches, which a real API server does not produce on demand. e2e/ covers the rest.
namespace tandem::reconcile {
namespace {

using nlohmann::json;

class ReconcilerTest : public ::testing::Test {
 protected:
  void SetUp() override {
    deployment_["metadata"]["resourceVersion"] = "1";
    caches_.deployments.Apply(kube::Change::kAdded, deployment_);
  }

  // The methods of the requests that one pass makes.
  std::vector<std::string> Pass() {
    server_.requests.clear();
    succeeded_ = reconciler_.Reconcile(kube::MetaOf(deployment_).key).ok();
    std::vector<std::string> methods;
    methods.reserve(server_.requests.size());
    for (const kube::Request& request : server_.requests) {
      methods.push_back(request.method);
    }
    return methods;
  }

  // The writer first asks whether a Secret's name is taken.
  void AnswerCreation(plan::Action& action, int status) {
    if (action.resource == kube::kSecrets) {
      server_.answers.push_back({"", 404});
      plan::Seal(action.body);
    }
    server_.answers.push_back({action.body.dump(), status});
  }

  plan::testing::World world_;
  json& deployment_ = world_.deployment;
  bool succeeded_ = false;
  kube::testing::ScriptedServer server_;
  kube::Client client_ = server_.MakeClient();
  runtime::WorkQueue queue_;
  Caches caches_{queue_};
  runtime::EventRecorder events_{client_, "test"};
  LeaderPoller leaders_{client_, queue_};
  Reconciler reconciler_{client_, caches_, leaders_, events_, {}};
};

TEST_F(ReconcilerTest, WritesNothingForADeploymentThatTheServerHasMovedOnFrom) {
  server_.answers = {{"", 404}};
  EXPECT_THAT(Pass(), ::testing::ElementsAre("GET"));
  for (const char* change : {R"({"deletionTimestamp": "2030-01-01T00:00:00Z"})",
                             R"({"uid": "recreated"})", R"({"generation": 2})"}) {
    json latest = deployment_;
    latest["metadata"].update(json::parse(change));
    server_.answers = {{latest.dump()}};
    EXPECT_THAT(Pass(), ::testing::ElementsAre("GET")) << change;
  }
}

TEST_F(ReconcilerTest, RepeatsNoWriteWhileTheWatchesLag) {
  server_.answers = {{deployment_.dump()}};
  world_.now = std::chrono::system_clock::now();
  plan::Plan plan = world_.Pass();
  for (plan::Action& action : plan.actions) {
    action.body["metadata"]["resourceVersion"] = "2";
    action.body["metadata"]["creationTimestamp"] = kube::FormatTime(world_.now);
    AnswerCreation(action, 201);
  }
  world_.Publish();
  deployment_["metadata"]["resourceVersion"] = "3";
  server_.answers.push_back({deployment_.dump()});

  EXPECT_THAT(Pass(), ::testing::Contains("POST").Times(plan.actions.size()));
  EXPECT_TRUE(succeeded_);
  EXPECT_THAT(Pass(), ::testing::IsEmpty());
}

TEST_F(ReconcilerTest, ARefusedPodHoldsBackOnlyThoseOfItsTemplate) {
  world_.spec()["prefill"]["replicas"] = 2;
  deployment_["metadata"]["resourceVersion"] = "2";
  caches_.deployments.Apply(kube::Change::kModified, deployment_);
  server_.answers = {{deployment_.dump()}};
  plan::Plan plan = world_.Pass();
  const std::string refused = world_.Pod(api::Role::kPrefill, 0)["metadata"]["name"];
  const std::string held_back = world_.Pod(api::Role::kPrefill, 1)["metadata"]["name"];
  for (plan::Action& action : plan.actions) {
    action.body["metadata"]["resourceVersion"] = "3";
    if (action.target.key.name != held_back) {
      AnswerCreation(action, action.target.key.name == refused ? 403 : 201);
    }
  }
  server_.answers.push_back({deployment_.dump()});

  EXPECT_THAT(Pass(), ::testing::Contains("POST").Times(plan.actions.size() - 1));
  EXPECT_THAT(caches_.ObjectsOf(kube::MetaOf(deployment_)).pods, ::testing::SizeIs(2));
}

}  // namespace
}  // namespace tandem::reconcile

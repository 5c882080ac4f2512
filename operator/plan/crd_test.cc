// Catches drift between crds/ and what the operator writes.

#include "operator/api/testing/crd.h"

#include <gmock/gmock.h>

#include <map>

#include "common/order_digest.h"
#include "operator/plan/failure_log.h"
#include "operator/plan/testing/failing_world.h"

namespace tandem::plan {
namespace {

using nlohmann::json;

// By the path of each field, with [0] for any entry of a list.
using Types = std::map<std::string, std::string>;

Types Declared(std::string_view plural, const std::string& top) {
  Types types;
  for (const api::testing::CrdField& field : api::testing::CrdFields(plural, top)) {
    types[field.path] = field.schema.at("type");
  }
  return types;
}

void CollectTypes(const json& value, const std::string& path, Types& types) {
  types[path] = value.is_number_integer() ? "integer" : value.type_name();
  if (value.is_structured()) {
    for (const auto& item : value.items()) {
      CollectTypes(item.value(), path + (value.is_array() ? "[0]" : "." + item.key()), types);
    }
  }
}

Types Written(const json& object, const std::string& top) {
  Types types;
  CollectTypes(object.at(top), top, types);
  return types;
}

class CrdTest : public ::testing::Test, protected testing::FailingWorld {
 protected:
  // Leaves a status that has every field.
  void HaveEveryTrouble() {
    deployment["metadata"]["annotations"][api::kResumeAnnotation] = "once";
    spec()["model"]["adapters"] = json::parse(R"([{"name": "lora", "path": "lora.gguf"}])");
    Publish();
    // Only a second replacement has to wait.
    GiveUp();
    Publish();
    Settle();
    Publish();

    api::AgentFailure& mended = FailRank();
    mended.last_lines = {"last words"};
    mended.recovery_seconds = 1;
    EndAgent(1, 137);
    GiveUp();
    Report().adapter_order = OrderDigest(Render().adapters.value());
    Report().adapters = {{"lora", api::AdapterState::kFailed, "it is damaged"}};
    renderer.options.image = "localhost/tandem:newer";
    Publish();
  }
};

TEST_F(CrdTest, DeclaresJustTheStatusThatIsWritten) {
  HaveEveryTrouble();
  EXPECT_THAT(Written(deployment, "status"),
              ::testing::ContainerEq(Declared(api::kPlural, "status")));
}

TEST_F(CrdTest, ARefusedSpecLosesNoFieldOfItsStatus) {
  HaveEveryTrouble();
  status() = PlanRefusedStatus(deployment, "a mistake", Observe(), now).status;
  EXPECT_THAT(Written(deployment, "status"),
              ::testing::ContainerEq(Declared(api::kPlural, "status")));
}

TEST_F(CrdTest, DeclaresJustTheScalerThatIsWritten) {
  const json scaler = objects[kScalers.plural].at("chat-decode");
  for (const std::string top : {"spec", "status"}) {
    EXPECT_EQ(Written(scaler, top), Declared(kScalers.plural, top));
  }
}

TEST(Crd, HasRoomForTheLongestLists) {
  std::map<std::string, int> limits;
  for (const std::string top : {"spec", "status"}) {
    for (const api::testing::CrdField& field : api::testing::CrdFields(api::kPlural, top)) {
      limits[field.path] = field.schema.value("maxItems", 0);
    }
  }
  EXPECT_EQ(limits.at("status.failures"), 2 * kRecentFailures);
  EXPECT_EQ(limits.at("status.recoveries"), 2 * api::kMaxPodsInRole);
  EXPECT_EQ(limits.at("status.adapters"), limits.at("spec.model.adapters"));
}

}  // namespace
}  // namespace tandem::plan

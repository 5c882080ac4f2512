#include "operator/reconcile/node_faults.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

namespace tandem::reconcile {
namespace {

using kube::Change;
using nlohmann::json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Optional;

constexpr const char* kFault = R"([{"npu_name": "Ascend910-1", "fault_handling": "RestartNPU"}])";

json ConfigMap(const std::string& node, const std::string& faults, int update_time = 0) {
  json info;
  info["DeviceInfo"]["DeviceList"]["huawei.com/Ascend910-Fault"] = faults;
  info["DeviceInfo"]["UpdateTime"] = update_time;
  json config_map;
  config_map["metadata"]["name"] = "mindx-dl-deviceinfo-" + node;
  config_map["data"]["DeviceInfoCfg"] = info.dump();
  return config_map;
}

class NodeFaultsTest : public ::testing::Test {
 protected:
  void List(const std::vector<json>& config_maps) {
    faults_.BeginList();
    for (const json& config_map : config_maps) {
      faults_.AddListed(config_map);
    }
    faults_.EndList("1");
  }

  std::vector<std::string> heard_;
  NodeFaults faults_{
      [this](std::optional<std::string_view> node) { heard_.emplace_back(node.value_or("all")); }};
};

TEST_F(NodeFaultsTest, KnowsNothingWithoutAList) {
  EXPECT_EQ(faults_.Of("a"), std::nullopt);
  List({ConfigMap("b", kFault)});
  EXPECT_EQ(faults_.Of("a"), "");
  EXPECT_THAT(faults_.Of("b"), Optional(HasSubstr("RestartNPU")));
  faults_.MarkAbsent();
  EXPECT_EQ(faults_.Of("b"), std::nullopt);
}

TEST_F(NodeFaultsTest, SpeaksOnlyWhenFaultsChange) {
  List({ConfigMap("a", "[]")});
  faults_.Apply(Change::kModified, ConfigMap("a", "[]", 1));
  faults_.Apply(Change::kModified, ConfigMap("a", kFault, 2));
  faults_.Apply(Change::kModified, ConfigMap("a", kFault, 3));
  faults_.Apply(Change::kAdded, json::parse(R"({"metadata": {"name": "cluster-info-device-0"}})"));
  List({ConfigMap("a", kFault, 4)});
  EXPECT_THAT(heard_, ElementsAre("all", "a"));
  faults_.Apply(Change::kDeleted, ConfigMap("a", kFault, 4));
  EXPECT_THAT(heard_, ElementsAre("all", "a", "a"));
  EXPECT_EQ(faults_.Of("a"), "");
}

TEST_F(NodeFaultsTest, AMalformedConfigMapMakesOnlyItsNodeUnknown) {
  List({ConfigMap("a", "[{"), ConfigMap("b", kFault)});
  EXPECT_EQ(faults_.Of("a"), std::nullopt);
  EXPECT_THAT(faults_.Of("b"), Optional(HasSubstr("RestartNPU")));
  faults_.Apply(Change::kModified, ConfigMap("a", "[]"));
  EXPECT_EQ(faults_.Of("a"), "");
  EXPECT_THAT(heard_, ElementsAre("all", "a"));
}

}  // namespace
}  // namespace tandem::reconcile

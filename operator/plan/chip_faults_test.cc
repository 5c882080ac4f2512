#include "operator/plan/chip_faults.h"

#include <gmock/gmock.h>

namespace tandem::plan {
namespace {

using nlohmann::json;

Result<std::string> Summarize(const json& list, const char* key = "huawei.com/Ascend910-Fault") {
  json info;
  info["DeviceInfo"]["DeviceList"][key] = list;
  return SummarizeChipFaults(info.dump());
}

TEST(ChipFaults, AreReadInEveryFormAndSortedByDevice) {
  const char* list = R"([
      {"npu_name": "npu-10", "fault_handling": "SeparateNPU", "fault_level": "Other",
       "fault_code": "80E01801,80CB8009", "fault_type": "CardUnhealthy",
       "fault_time_and_level_map": {"80E01801": {"fault_time": 1}}},
      {"npu_name": "Ascend910-2", "fault_level": "RestartNPU"},
      {"npu_name": "Ascend910-2", "fault_level": "RestartNPU"},
      {"npu_name": "Ascend910-0", "large_model_fault_level": "NotHandleFault"},
      {"npu_name": "Ascend910-"}, {"npu_name": "npu-99999999999"}, {"npu_name": 3}, 4, []])";
  EXPECT_EQ(*Summarize(list),
            R"([{"code":"","device":"0","handling":"NotHandleFault","type":""},)"
            R"({"code":"","device":"2","handling":"RestartNPU","type":""},)"
            R"({"code":"80E01801,80CB8009","device":"10","handling":"SeparateNPU",)"
            R"("type":"CardUnhealthy"}])");
  EXPECT_EQ(*Summarize(list, "huawei.com/npu-Fault"), *Summarize(list));
}

TEST(ChipFaults, AHealthyNodeHasNoText) {
  for (const char* list : {"[]", "null", ""}) {
    EXPECT_EQ(*Summarize(list), "") << list;
  }
  EXPECT_EQ(*Summarize("Ascend910-0", "huawei.com/Ascend910"), "");
}

TEST(ChipFaults, WhatCannotBeReadIsNotTakenForHealth) {
  for (const char* info : {"", "{", "[]", "{}", R"({"DeviceInfo": {"DeviceList": 1}})"}) {
    EXPECT_FALSE(SummarizeChipFaults(info).ok()) << info;
  }
  for (const json& list : {json(1), json("[{"), json("{}"), json(std::string(500'000, '['))}) {
    EXPECT_FALSE(Summarize(list).ok());
  }
}

TEST(ChipFaults, TheTextIsBounded) {
  json list;
  for (int device = 0; device < 300; ++device) {
    list.push_back(
        {{"npu_name", "npu-" + std::to_string(device)}, {"fault_code", std::string(2000, 'A')}});
  }
  const std::string text = *Summarize(list.dump());
  EXPECT_EQ(json::parse(text).size(), kMaxChipFaults);
  EXPECT_LT(text.size(), 32'000U);
}

// The patches of a pod on the node "a".
std::vector<json> Patches(const std::optional<std::string>& told, const std::string& node,
                          const std::string& faults, Plan plan = {}) {
  Observed observed;
  observed.pods.push_back({.node = "a", .chip_faults = told});
  observed.chip_faults[node] = faults;
  PlanChipFaults(observed, plan);
  std::vector<json> patches;
  for (const Action& action : plan.actions) {
    if (action.verb == Verb::kPatch) {
      patches.push_back(action.body["metadata"]["annotations"]["serving.tandem.dev/chip-faults"]);
    }
  }
  return patches;
}

TEST(ChipFaults, APodIsToldOnlyOfAChangeOnItsNode) {
  EXPECT_THAT(Patches("", "a", "[1]"), testing::ElementsAre(json("[1]")));
  EXPECT_THAT(Patches("[1]", "a", ""), testing::ElementsAre(json()));
  EXPECT_THAT(Patches("[1]", "a", "[1]"), testing::IsEmpty());
  EXPECT_THAT(Patches("[1]", "b", ""), testing::IsEmpty());
  EXPECT_THAT(Patches(std::nullopt, "a", "[1]"), testing::IsEmpty());
  Plan deletes_it;
  deletes_it.Delete(kube::kPods, {});
  EXPECT_THAT(Patches("", "a", "[1]", deletes_it), testing::IsEmpty());
}

}  // namespace
}  // namespace tandem::plan

#include "operator/render/pod_info.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "operator/api/pod_template.h"
#include "operator/api/testing/ascend.h"
#include "operator/render/render.h"

namespace tandem::render {
namespace {

using api::testing::AscendDeployment;
using api::testing::Yaml;
using nlohmann::json;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

json DecodePod(const std::string& spec) {
  return MakePod(Render(AscendDeployment(spec), {}).decode, 0);
}

TEST(PodInfo, AnExternalEnginesAgentLearnsItsAddressesAndDevices) {
  for (const std::string engine : {"mindie", "vllm"}) {
    const json pod =
        DecodePod("engine: " + engine + ", decode: {env: [{name: TANDEM_POD_IP, value: mine}]}");
    EXPECT_TRUE(ReadsAnnotation(pod, api::kChipFaultsAnnotation));
    EXPECT_FALSE(ReadsAnnotation(pod, api::kAdaptersAnnotation));
    const json& container = pod["spec"]["containers"][0];
    EXPECT_THAT(container["command"].get<std::vector<std::string>>(),
                testing::IsSupersetOf({"--pod-ip=$(TANDEM_POD_IP)", "--host-ip=$(TANDEM_HOST_IP)",
                                       "--pod-info=/tandem/pod"}));
    EXPECT_THAT(
        container["env"].get<std::vector<json>>(),
        Contains(Yaml("{name: TANDEM_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}")));
    EXPECT_THAT(container["env"].dump(), Not(HasSubstr("mine")));
    EXPECT_THAT(container["volumeMounts"].get<std::vector<json>>(),
                Contains(Yaml("{name: tandem-pod, mountPath: /tandem/pod, readOnly: true}")));
    for (const std::string file :
         {"ascend-910-configuration", "ascend-npu-configuration", "chip-faults"}) {
      EXPECT_THAT(pod["spec"]["volumes"].dump(),
                  HasSubstr(fmt::format(R"({0}']"}},"path":"{0})", file)));
    }
  }
}

TEST(PodInfo, ANativePodLearnsOnlyItsOrders) {
  const json pod = DecodePod("engine: native");
  EXPECT_FALSE(ReadsAnnotation(pod, api::kChipFaultsAnnotation));
  EXPECT_TRUE(ReadsAnnotation(pod, api::kAdaptersAnnotation));
  EXPECT_TRUE(ReadsAnnotation(pod, api::kCommandAnnotation));
  EXPECT_THAT(pod.dump(), Not(HasSubstr("--pod-ip")));
}

}  // namespace
}  // namespace tandem::render

#include "operator/api/mounts.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "operator/api/testing/ascend.h"

namespace tandem::api {
namespace {

using ::testing::HasSubstr;

// The mistakes in a spec whose decode has the volume `own`, and one mount in `container`.
std::string Mistakes(const std::string& spec, const std::string& mount,
                     const std::string& container = "engine") {
  nlohmann::json object = testing::AscendObject(spec);
  object["spec"]["decode"]["template"]["spec"] = testing::Yaml(fmt::format(
      "{{volumes: [{{name: own}}], containers: [{{name: {}, image: x, volumeMounts: [{{{}}}]}}]}}",
      container, mount));
  return Describe(ParsePDDeployment(object).errors);
}

TEST(Mounts, OneMayNotHideTheWeights) {
  for (const auto& [spec, folder] : std::vector<std::pair<std::string, std::string>>{
           {"", "/weights"},
           {"", "/weights/"},
           {"", "/weights/r1"},
           {"model: {uri: 'pvc://claim'}", "/tandem/model"},
           {"engine: vllm", "/tandem/model/r1"},
           {"engine: native", "/tandem/model"}}) {
    EXPECT_THAT(Mistakes(spec, "name: own, mountPath: " + folder), HasSubstr("hide the weights"))
        << spec << folder;
  }
}

TEST(Mounts, OneMayLieBesideAboveOrInsideTheWeights) {
  for (const std::string folder : {"/weights2", "/weights/r2", "/weights/r1/config.json"}) {
    EXPECT_EQ(Mistakes("", "name: own, mountPath: " + folder), "");
  }
  EXPECT_EQ(Mistakes("model: {uri: 'host:///mnt/weights'}", "name: own, mountPath: /mnt"), "");
  EXPECT_EQ(Mistakes("engine: vllm", "name: own, mountPath: /weights"), "");
  EXPECT_EQ(Mistakes("", "name: own, mountPath: /weights", "sidecar"), "");
}

TEST(Mounts, OneMayNotReplaceTandemsHoweverItIsSpelt) {
  for (const std::string folder :
       {"/tandem/pod", "/tandem/agent/", "/tandem//config", "/tandem/cache", "/tandem/prepared"}) {
    EXPECT_THAT(Mistakes("", "name: own, mountPath: " + folder), HasSubstr("is set by Tandem"));
  }
}

TEST(Mounts, OneNamesAVolumeOfTheTemplateTheSceneOrTandem) {
  for (const std::string volume : {"own", "hccn-conf", "tandem-model", "tandem-tls-management"}) {
    EXPECT_EQ(Mistakes("", "mountPath: /a, name: " + volume, "sidecar"), "");
  }
  EXPECT_EQ(Mistakes("", "mountPath: /a, name: hccn-cnf"),
            "spec.decode.template.spec.containers[0].volumeMounts[0].name: \"hccn-cnf\" is not a "
            "volume of the pod; did you mean \"hccn-conf\"?");
  const std::string router = R"(router: {template: {spec: {initContainers: [
      {name: first, image: x, volumeMounts: [{name: hccn-conf, mountPath: /a}]}]}}})";
  EXPECT_THAT(Mistakes(router, "mountPath: /a, name: own"), HasSubstr("add it to the template's"));
}

}  // namespace
}  // namespace tandem::api

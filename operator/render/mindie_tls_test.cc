#include "operator/render/mindie_tls.h"

#include <gmock/gmock.h>

#include <set>

#include "operator/api/testing/ascend.h"
#include "operator/render/engine.h"
#include "operator/render/render.h"

namespace tandem::render {
namespace {

using nlohmann::json;

api::PDDeployment WithTls(const json& tls) {
  return api::testing::AscendDeployment("scene: a910_93, tls: " + tls.dump());
}

// The files that the pod's Secrets provide, at the paths that MindIE will find them under.
std::set<std::string> ProvidedFiles(const api::PDDeployment& deployment) {
  const json pod = Render(deployment, {}).decode.pod_template.at("spec");
  std::set<std::string> files;
  for (const json& folder : TlsFolders(deployment.spec.tls)) {
    for (const json& mount : pod["containers"][0]["volumeMounts"]) {
      for (const json& volume : pod["volumes"]) {
        if (mount["mountPath"] != folder["source"] || volume["name"] != mount["name"]) {
          continue;
        }
        EXPECT_EQ(volume["secret"]["defaultMode"], 0444);
        for (const json& item : volume["secret"]["items"]) {
          // That one is for the agent, which does not copy it.
          if (item["path"] != "ca.key") {
            files.insert(folder["target"].get<std::string>() + item["path"].get<std::string>());
          }
        }
      }
    }
  }
  return files;
}

std::set<std::string> NamedFiles(const json& config) {
  std::set<std::string> files;
  for (const json& section : {config["ServerConfig"], config["BackendConfig"]}) {
    for (const auto& item : section.items()) {
      const std::string& key = item.key();
      const std::string path = item.value().is_string() ? item.value() : "";
      if (path.starts_with("security/") && path.ends_with('/')) {
        const std::string list = key.substr(0, key.rfind("Path")) + "File";
        const json& names = section.at(section.contains(list) ? list : list + "s");
        files.insert(path + names.at(0).get<std::string>());
      } else if (path.starts_with("security/")) {
        files.insert(path);
      }
    }
  }
  return files;
}

void ExpectConsistent(const json& tls) {
  SCOPED_TRACE(tls.dump());
  const api::PDDeployment deployment = WithTls(tls);
  const bool mutual = tls["mode"] == "Mutual";
  const bool https = mutual || tls.contains("infer") || tls.contains("metrics");
  const json config = EngineSettings(deployment.spec)["decode"]["config"];
  EXPECT_EQ(config["ServerConfig"]["httpsEnabled"], https);
  EXPECT_EQ(config["ServerConfig"]["interCommTLSEnabled"], mutual);
  EXPECT_EQ(config["BackendConfig"]["interNodeTLSEnabled"], mutual);
  EXPECT_EQ(NamedFiles(config), ProvidedFiles(deployment));
  EXPECT_EQ(NamedFiles(config).empty(), !https);

  const json user = UserTlsConfig(deployment.spec);
  for (const auto& [channel, on] :
       {std::pair("infer", https), std::pair("management", mutual), std::pair("metrics", https),
        std::pair("cluster", tls.contains("cluster")), std::pair("ccae", tls.contains("ccae")),
        std::pair("etcd_server", tls.contains("etcdServer"))}) {
    // As MindIE's scripts read it.
    const json& own = user.at(std::string(channel) + "_tls_enable");
    EXPECT_EQ(user["tls_enable"].is_null() ? own : user["tls_enable"], on) << channel;
    const json& items = user.at(std::string(channel) + "_tls_items");
    EXPECT_TRUE(!on || !items.at("tls_key").get<std::string>().empty()) << channel;
  }
}

TEST(MindieTls, SwitchesPathsAndMountsAgreeForEverySetOfChannels) {
  const std::vector<std::string> keys = {"management", "infer", "metrics", "cluster",
                                         "etcdServer", "ccae",  "kmc"};
  for (unsigned chosen = 0; chosen < 256; ++chosen) {
    json tls = {{"mode", chosen >= 128 ? "Mutual" : "Disabled"}};
    for (size_t i = 0; i < keys.size(); ++i) {
      if ((chosen >> i & 1U) != 0) {
        tls[keys[i]]["secretName"] = "secret-" + std::to_string(i);
      }
    }
    if (tls.contains("infer")) {
      tls["infer"]["crl"] = true;
    }
    ExpectConsistent(tls);
  }
}

TEST(MindieTls, TheServersLinksAloneCanBeLeftOut) {
  const api::PDDeployment deployment = WithTls({{"serverLinks", "Disabled"}});
  const json config = EngineSettings(deployment.spec)["decode"]["config"];
  EXPECT_EQ(config["ServerConfig"]["httpsEnabled"], true);
  EXPECT_EQ(config["ServerConfig"]["interCommTLSEnabled"], false);
  EXPECT_EQ(config["BackendConfig"]["interNodeTLSEnabled"], false);
  EXPECT_THAT(Render(deployment, {}).decode.pod_template.dump(),
              testing::HasSubstr("--tls-folder"));
  EXPECT_NE(Render(deployment, {}).revision, Render(WithTls(json::object()), {}).revision);
}

TEST(MindieTls, EachChannelUsesItsOwnSecret) {
  const api::PDDeployment deployment = WithTls(api::testing::Yaml(
      "{infer: {secretName: i}, metrics: {secretName: m}, kmc: {secretName: k}}"));
  const json server = EngineSettings(deployment.spec)["prefill"]["config"]["ServerConfig"];
  EXPECT_EQ(server["tlsCert"], "security/infer/tls.crt");
  EXPECT_EQ(server["metricsTlsCert"], "security/metrics/tls.crt");
  EXPECT_EQ(server["interCommPk"], "security/management/tls.key");
  EXPECT_EQ(server["tlsPkPwd"], "security/infer/tls.passwd");
  // The operator's keys are not encrypted.
  EXPECT_EQ(server["interCommPkPwd"], "");
  EXPECT_EQ(server["kmcKsfMaster"], "security/kmc/ksfa");
  EXPECT_EQ(server["tlsCrlFiles"], json::array());
  EXPECT_THAT(Render(deployment, {}).prefill.pod_template.dump(),
              testing::HasSubstr(R"("secretName":"chat-pod-tls-rsa")"));
}

TEST(MindieTls, OnlyThe91093SceneHasCcae) {
  EXPECT_FALSE(UserTlsConfig(api::testing::AscendDeployment().spec).contains("ccae_tls_items"));
}

}  // namespace
}  // namespace tandem::render

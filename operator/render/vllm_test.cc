#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>

#include "operator/api/testing/ascend.h"
#include "operator/render/render.h"
#include "proto/config.pb.h"

namespace tandem::render {
namespace {

using api::Role;
using api::testing::Yaml;
using nlohmann::json;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsSupersetOf;
using ::testing::Not;
using ::testing::StartsWith;

Rendering Rendered(const std::string& fields) {
  return Render(api::testing::AscendDeployment("engine: vllm, " + fields), {});
}

v1::VllmConfig ConfigOf(Role role, const std::string& fields = "") {
  const std::string text = ConfigMapOf(Rendered(fields), role).at("data").at("agent.json");
  v1::AgentConfig config;
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(text, &config).ok()) << text;
  return config.vllm();
}

TEST(Vllm, TheLeaderServesAndItsFollowersRunTheRemainingGroups) {
  const v1::VllmConfig config = ConfigOf(Role::kDecode);
  ASSERT_EQ(config.pods_size(), 4);
  const auto& leader = config.pods(0).command();
  EXPECT_THAT(std::vector(leader.begin(), leader.begin() + 5),
              ElementsAre("vllm", "serve", "/tandem/model/r1", "--served-model-name=chat",
                          "--max-model-len=18000"));
  EXPECT_THAT(leader, IsSupersetOf({"--data-parallel-size=32", "--data-parallel-size-local=8",
                                    "--enable-expert-parallel", "--api-server-count=4"}));
  EXPECT_THAT(leader, Not(Contains("--headless")));
  EXPECT_THAT(leader, Not(Contains(StartsWith("--data-parallel-start-rank"))));
  const auto& last = config.pods(3).command();
  EXPECT_THAT(last, IsSupersetOf({"--headless", "--data-parallel-start-rank=24"}));
  EXPECT_THAT(last, Not(Contains(StartsWith("--api-server-count"))));
  EXPECT_THAT(config.leader_address_flags(), ElementsAre("--data-parallel-address"));
  EXPECT_EQ(config.max_batch_size(), 40U);
  EXPECT_THAT(config.pod_address_variables(), Contains("HCCL_IF_IP"));
}

TEST(Vllm, AGroupMaySpanPods) {
  const v1::VllmConfig one = ConfigOf(Role::kPrefill, "prefill: {parallelism: {tp: 16}}");
  EXPECT_THAT(one.pods(1).command(), IsSupersetOf({"--nnodes=2", "--node-rank=1", "--headless"}));
  EXPECT_THAT(one.leader_address_flags(), ElementsAre("--master-addr"));
  const v1::VllmConfig two = ConfigOf(Role::kPrefill, "prefill: {parallelism: {dp: 2, tp: 16}}");
  EXPECT_THAT(two.pods(2).command(), Not(Contains(StartsWith("--data-parallel-start-rank"))));
  EXPECT_THAT(two.leader_address_flags(), ElementsAre("--data-parallel-address", "--master-addr"));
  EXPECT_THAT(ConfigOf(Role::kPrefill, "scene: a910_93").leader_address_flags(), ElementsAre());
}

TEST(Vllm, MooncakeIsToldOfBothRoles) {
  EXPECT_EQ(json::parse(ConfigOf(Role::kDecode).kv_transfer_config()), Yaml(R"(
      {kv_connector: MooncakeConnectorV1, kv_role: kv_consumer, kv_port: 61000,
       kv_connector_extra_config: {prefill: {dp_size: 2, tp_size: 8},
                                   decode: {dp_size: 32, tp_size: 1}}})"));
  EXPECT_EQ(json::parse(ConfigOf(Role::kPrefill).kv_transfer_config())["kv_role"], "kv_producer");
}

TEST(Vllm, AUsersFlagsAreLaidOverTheScenes) {
  const v1::VllmConfig config = ConfigOf(Role::kPrefill, R"(prefill: {config: {
      enforce-eager: false, trust-remote-code: true, quantization: "", chat-template: "a $(B) 'c'",
      speculative-config: {num_speculative_tokens: 3}, cudagraph-capture-sizes: [1, 2]}})");
  const auto& command = config.pods(0).command();
  EXPECT_THAT(
      command,
      IsSupersetOf({"--no-enforce-eager", "--trust-remote-code", "--chat-template=a $(B) 'c'",
                    R"(--speculative-config={"method":"mtp","num_speculative_tokens":3})"}));
  EXPECT_THAT(command, Not(Contains(StartsWith("--quantization"))));
  const auto list = std::find(command.begin(), command.end(), "--cudagraph-capture-sizes");
  ASSERT_GE(command.end() - list, 3);
  EXPECT_THAT(std::vector(list + 1, list + 3), ElementsAre("1", "2"));
}

TEST(Vllm, TheRevisionChangesOnlyWithWhatTheRolesMustAgreeOn) {
  const Rendering before = Rendered("");
  const Rendering tuned = Rendered("decode: {config: {max-num-seqs: 8}}");
  EXPECT_EQ(tuned.revision, before.revision);
  EXPECT_EQ(tuned.prefill.template_hash, before.prefill.template_hash);
  EXPECT_EQ(Rendered("decode: {podsPerReplica: 8}").revision, before.revision);
  for (const char* edit :
       {"decode: {parallelism: {dp: 16, tp: 2}}", "decode: {config: {speculative-config: ''}}",
        "prefill: {config: {block-size: 64}}"}) {
    EXPECT_NE(Rendered(edit).revision, before.revision) << edit;
  }
}

}  // namespace
}  // namespace tandem::render

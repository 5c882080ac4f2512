#include <gmock/gmock.h>

#include "operator/api/testing/ascend.h"

namespace tandem::api {
namespace {

using ::testing::HasSubstr;

Spec SpecOf(const std::string& fields) {
  return testing::AscendDeployment("engine: vllm, " + fields).spec;
}

std::string Mistakes(const std::string& fields) {
  return Describe(ParsePDDeployment(testing::AscendObject("engine: vllm, " + fields)).errors);
}

TEST(Vllm, DeepSeekSpreadsItsExpertsInAnyLayoutAndOtherModelsOnlyIfAsked) {
  const Spec deepseek = SpecOf("decode: {parallelism: {dp: 8, tp: 2}}");
  EXPECT_EQ(deepseek.prefill.layout.parallelism, (Parallelism{.dp = 2, .tp = 8, .ep = 16}));
  EXPECT_EQ(deepseek.decode.layout.parallelism, (Parallelism{.dp = 8, .tp = 2, .ep = 16}));
  EXPECT_EQ(deepseek.decode.layout.pods, 2);
  const Spec generic = SpecOf(R"(model: {family: generic}, prefill: {parallelism: {tp: 4}},
                                 decode: {parallelism: {dp: 4, ep: 4}})");
  EXPECT_EQ(generic.prefill.layout.parallelism.ep, 1);
  EXPECT_EQ(generic.decode.layout.parallelism.ep, 4);
  EXPECT_EQ(SpecOf("decode: {podsPerReplica: 8}").decode.layout.parallelism.dp, 64);
}

TEST(Vllm, ALargeModelHasTimeToLoad) {
  EXPECT_EQ(SpecOf("").startup_timeout_seconds, 3600);
  EXPECT_EQ(SpecOf("recovery: {startupTimeoutSeconds: 5}").startup_timeout_seconds, 5);
  EXPECT_EQ(testing::AscendDeployment().spec.startup_timeout_seconds, 3600);
  EXPECT_EQ(testing::AscendDeployment("engine: native").spec.startup_timeout_seconds, 600);
}

TEST(Vllm, EachMistakeIsNamedOnce) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"image: ''", "spec.image: is required"},
      {"model: {uri: 'hf://org/name'}", "does not download weights for vLLM"},
      {"model: {expertMapFile: map.json}", "spec.model.expertMapFile"},
      {"model: {adapters: [{name: a, path: a}]}", "cannot give them adapters"},
      {"model: {path: r1.tar.gz}", "reads only a folder"},
      {"hostLogPath: /var/log/x", "spec.hostLogPath"},
      {"tls: {metrics: {secretName: s}}", "this is the vllm engine"},
      {"decode: {workerCommand: [a]}", "starts its ranks itself"},
      {"prefill: {parallelism: {tp: 8, pp: 2}}", "parallelism.pp: is 2, but"},
      {"prefill: {parallelism: {dp: 2, tp: 8, ep: 4}}", "dp 2 x tp 8 = 16 ranks or not at all"},
      {"prefill: {parallelism: {tp: 8, ep: 8, moeTp: 8}}", "ep 8 x moeTp 8 = 64, but"},
      {"prefill: {parallelism: {dp: 2, tp: 12}}", "set it to 1 or 2 or 3 or 4 or 6"},
      {"prefill: {podsPerReplica: 3}", "which 3 does not divide"},
      {"decode: {parallelism: {dp: 512, tp: 2}}", "an instance has at most 512"},
      {"decode: {parallelism: {tp: 16}}", "prefill's tp >= decode's, but 8 < 16"},
      {"decode: {parallelism: {tp: 3}}", "prefill has 8 and decode 3"},
      {"decode: {config: {kv-cache-dtype: fp8}}", R"(but prefill's is the text "auto")"},
      {"decode: {config: {max-model-len: 5}}", "follows from spec.maxSeqLen"},
      {"decode: {config: {data-parallel-rank: 0}}", "follows from parallelism"},
      {"decode: {config: {api-key: a}}", "keep the agent from reaching"},
      {"decode: {env: [{name: VLLM_API_KEY, value: a}]}", "keep the agent from reaching"},
      {"decode: {config: {maxNumSeqs: 5}}", R"(such as "max-num-seqs")"},
      {"decode: {config: {--tensor_parallel_size: 5}}", R"(such as "tensor-parallel-size")"},
      {"decode: {config: {no-headless: true}}", R"(set "headless" to false)"},
      {"decode: {config: {max-num-seqs: ''}}", "a whole number from 1 to 4096"},
      {"decode: {config: {max-num-seqs: 300}}", "256 is less than max-num-seqs"},
      {"decode: {config: {middleware: [a, --port=1]}}", "none that begins with '-'"},
      {R"(decode: {config: {seed: "a\0"}})", "NUL"},
      {"decode: {podsPerReplica: 8, config: {chat-template: " + std::string(20000, 'a') + "}}",
       "x 8 pods is more than 131072"},
  };
  for (const auto& [fields, cause] : cases) {
    const std::string mistakes = Mistakes(fields);
    EXPECT_THAT(mistakes, HasSubstr(cause));
    EXPECT_THAT(mistakes, ::testing::Not(HasSubstr("\nspec")));
  }
}

TEST(Vllm, FlagsAreNotBlamedForAMisspeltScene) {
  EXPECT_THAT(Mistakes("scene: a910c, decode: {config: {seed: 1}}"),
              ::testing::Not(HasSubstr("seed")));
}

}  // namespace
}  // namespace tandem::api

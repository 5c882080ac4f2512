#include "agent/config.h"

#include <gmock/gmock.h>

#include "common/version.h"

namespace tandem::agent {
namespace {

using testing::HasSubstr;

constexpr std::string_view kConfig = R"({
  "deployment": "default/a", "role": "ROLE_DECODE", "revision": "r",
  "model": {"name": "a", "path": "/a.gguf"}, "maxSeqLen": 64, "startupTimeoutSeconds": 5,
  "native": {"maxBatchSize": 8, "maxBatchTokens": 16, "workerCommand": ["w"]}})";

std::string ErrorWith(std::string_view before, std::string_view after) {
  std::string text(kConfig);
  return ParseConfig(text.replace(text.find(before), before.size(), after)).error().message;
}

TEST(ParseConfig, ReadsAFileWithAByteOrderMark) {
  EXPECT_EQ(ParseConfig("\xEF\xBB\xBF" + std::string(kConfig))->native().max_batch_size(), 8);
}

TEST(ParseConfig, NamesTheFieldAtFault) {
  EXPECT_THAT(ErrorWith("\"maxSeqLen\"", "\"maxSeqLength\""), HasSubstr("maxSeqLength"));
  EXPECT_EQ(ErrorWith("/a.gguf", ""), "model.path is missing");
  EXPECT_EQ(ErrorWith("16", "4"), "native.maxBatchTokens is 4; it must be from 8 to 8192");
}

TEST(ParseConfig, NamesAnUnknownFieldAndItsOwnVersion) {
  const std::string error = ErrorWith("\"workerC", R"("draftTokens": 2, "workerC)");
  EXPECT_THAT(error, HasSubstr("draftTokens"));
  EXPECT_THAT(error, HasSubstr(std::string("tandem-agent ") + Version()));
}

TEST(ParseConfig, RefusesALayoutThatDoesNotAddUp) {
  const auto error_of = [](std::string fields) {
    return ErrorWith("\"workerC", fields + ", \"workerC");
  };
  EXPECT_EQ(error_of(R"("tp": 2, "ep": 4)"), "native.ep is 4; it must divide tp, which is 2");
  EXPECT_EQ(error_of(R"("dp": 3, "ranksPerPod": 2)"),
            "native.ranksPerPod is 2; it must divide dp times tp, which is 3");
  EXPECT_EQ(error_of(R"("tp": 4, "dp": 1073741824)"),
            "native.dp is 1073741824; it must be from 1 to 256");
  EXPECT_THAT(error_of(R"("kvCacheTokens": 63)"), HasSubstr("is 63; it must be from 64"));
}

TEST(ParseConfig, RefusesAnEngineThatItCannotRun) {
  const std::string_view native = kConfig.substr(kConfig.find("\"native\""));
  EXPECT_THAT(ErrorWith(native, R"("mindie": {"pods": 2}})"), HasSubstr("mindie.ranksPerPod is 0"));
  EXPECT_THAT(ErrorWith(native, R"("vllm": {"ranksPerPod": 2}})"), HasSubstr("vllm.pods is 0"));
}

}  // namespace
}  // namespace tandem::agent

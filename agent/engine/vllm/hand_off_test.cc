#include "agent/engine/vllm/hand_off.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

namespace tandem::agent::vllm {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

TEST(HandOff, AsksPrefillForOneTokenAndItsKv) {
  const json body = json::parse(PrefillBody(R"({"stream": true, "stream_options": {"a": [1, 2]},
      "max\u005ftokens": 9, "max_completion_tokens": 9, "min_tokens": 5, "prompt": [1, 2]})")
                                    ->value());
  EXPECT_EQ(body["stream"], false);
  EXPECT_FALSE(body.contains("stream_options"));
  for (const char* count : {"max_tokens", "max_completion_tokens", "min_tokens"}) {
    EXPECT_EQ(body[count], 1) << count;
  }
  EXPECT_EQ(body["kv_transfer_params"]["do_remote_decode"], true);
}

TEST(HandOff, KeepsWhatItDoesNotKnowByteForByte) {
  const std::string tools = R"([{"z": 1.10, "a": "},\"\\", "n": 123456789012345678901234}])";
  const std::string request = " { \"tools\" : " + tools + " ,\n\"kv_transfer_params\": null } ";
  EXPECT_THAT(PrefillBody(request)->value(), HasSubstr(tools));
  const std::string ticket = TicketIn(R"({"kv_transfer_params": {"b": [[1]], "a": null}})").value();
  EXPECT_EQ(DecodeBody(request, ticket).value(),
            "{\"tools\":" + tools + R"(,"kv_transfer_params":{"b": [[1]], "a": null}})");
}

TEST(HandOff, IsLeftOutForSeveralSequencesOrNoKv) {
  for (const char* request :
       {R"({"n": 2})", R"({"prompt": ["a", "b"]})", R"({"prompt": [ [1], [2]]})"}) {
    EXPECT_FALSE(PrefillBody(request).value()) << request;
  }
  for (const char* request : {"{}", R"({"n": 1, "prompt": ["a,b"]})", R"({"prompt": []})"}) {
    EXPECT_TRUE(PrefillBody(request).value()) << request;
  }
  EXPECT_EQ(TicketIn(R"({"kv_transfer_params": null})").value(), "");
  EXPECT_EQ(DecodeBody("{}", "").value(), "{}");
}

TEST(HandOff, RefusesAClientsOwnParametersAndRubbish) {
  EXPECT_THAT(PrefillBody(R"({"kv_transfer_param\u0073": {"remote_host": "h"}})").error().message,
              HasSubstr("for Tandem alone"));
  EXPECT_FALSE(PrefillBody(R"({"n": 2, "vllm_xargs": {"kv_transfer_params": "x"}})").ok());
  EXPECT_EQ(PrefillBody("[1]").error().code, Code::kInvalidArgument);
  EXPECT_EQ(TicketIn("<html>").error().code, Code::kDataLoss);
  EXPECT_FALSE(DecodeBody("{}", R"({}, "n": 2)").ok());
}

}  // namespace
}  // namespace tandem::agent::vllm

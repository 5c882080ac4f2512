#include "router/api_keys.h"

#include <gmock/gmock.h>

namespace tandem::router {
namespace {

using namespace std::string_literals;

TEST(ApiKeysTest, EachLineOfEachFileIsAKeyHoweverItWasSaved) {
  const ApiKeys keys =
      *ApiKeys::Read({{"a", "\xEF\xBB\xBFone\r\n\r\n# the second team\r\n two \r\n"},
                      {"b", "\xFF\xFEs\0i\0x\0\r\0\n\0"s},
                      {"c", "ten"}});
  for (const char* header : {"Bearer one", "Bearer two", "bearer six", "Bearer  ten"}) {
    EXPECT_TRUE(keys.Admits(header)) << header;
  }
  for (const char* header :
       {"", "Bearer ", "one", "Basic one", "Bearer on", "Bearer ONE", "Bearer # the second team"}) {
    EXPECT_FALSE(keys.Admits(header)) << header;
  }
}

TEST(ApiKeysTest, ASecretWithoutAKeyOpensNothing) {
  EXPECT_FALSE(ApiKeys::Read({}).ok());
  EXPECT_FALSE(ApiKeys::Read({{"a", "\n# none yet\n"}}).ok());
}

TEST(ApiKeysTest, AMistakeIsPlacedButNotQuoted) {
  const std::string message = ApiKeys::Read({{"team", "one\nhush hush"}}).error().message;
  EXPECT_THAT(message, testing::StartsWith("team, line 2: "));
  EXPECT_THAT(message, testing::Not(testing::HasSubstr("hush")));
}

}  // namespace
}  // namespace tandem::router

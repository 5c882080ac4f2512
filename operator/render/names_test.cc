#include "operator/render/names.h"

#include <gtest/gtest.h>

namespace tandem::render {
namespace {

TEST(NamesTest, ALifeIsAddedToTheHashAndReadBack) {
  const Life life = {api::Role::kDecode, "ffffffff", 12, 2};
  EXPECT_EQ(LifeName("a-decode", life), "a-decode-decode-00000001-12");
  const ParsedName parsed = ParseName("a-decode", "a-decode-decode-00000001-12-3", 2).value();
  EXPECT_TRUE(parsed.life == life);
  EXPECT_EQ(parsed.member, 3);
}

TEST(NamesTest, OtherNamesAreNotOurs) {
  for (const char* name : {"b-decode-00000001-0", "a-decode", "a-decode-00000001", "a-decode-x-0",
                           "a-decode-00000001-0-1-2", "a-decode-00000001-4000000000"}) {
    EXPECT_FALSE(ParseName("a", name, 0)) << name;
  }
}

}  // namespace
}  // namespace tandem::render

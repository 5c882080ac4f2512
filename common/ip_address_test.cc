#include "common/ip_address.h"

#include <gtest/gtest.h>

namespace tandem {
namespace {

TEST(IpAddress, TellsTheFamily) {
  EXPECT_TRUE(ParseIpAddress("192.0.2.1").value().is_v4);
  EXPECT_FALSE(ParseIpAddress("2001:db8::1").value().is_v4);
}

TEST(IpAddress, KnowsTheUnspecifiedOneOfEachFamily) {
  EXPECT_TRUE(ParseIpAddress("0.0.0.0").value().is_unspecified);
  EXPECT_TRUE(ParseIpAddress("::").value().is_unspecified);
  EXPECT_FALSE(ParseIpAddress("0.0.0.1").value().is_unspecified);
  EXPECT_FALSE(ParseIpAddress("::1").value().is_unspecified);
}

TEST(IpAddress, NamesBracketsAndPortsAreNone) {
  for (const char* text : {"", "localhost", "[::1]", "192.0.2.1:80", "192.0.2"}) {
    EXPECT_FALSE(ParseIpAddress(text)) << text;
  }
}

}  // namespace
}  // namespace tandem

#include "common/host_port.h"

#include <gtest/gtest.h>

namespace tandem {
namespace {

TEST(HostPort, RoundTrips) {
  for (const char* text : {"agents.ns.svc:8470", "127.0.0.1:0", "[::1]:65535", ":80"}) {
    EXPECT_EQ(ParseHostPort(text)->ToString(), text);
  }
  EXPECT_EQ(ParseHostPort("[::1]:80")->host, "::1");
}

TEST(HostPort, RefusesWhatIsAmbiguousOrOutOfRange) {
  for (const char* text : {"", "host", "host:", "host:65536", "host:-1", "host:80x", "::1:80"}) {
    EXPECT_FALSE(ParseHostPort(text).ok()) << text;
  }
}

}  // namespace
}  // namespace tandem

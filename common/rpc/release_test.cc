#include "common/rpc/release.h"

#include <gmock/gmock.h>

namespace tandem::rpc {
namespace {

v1::ProgramRelease Speaking(uint32_t oldest, uint32_t newest) {
  v1::ProgramRelease release;
  release.set_version(std::to_string(newest) + ".0.0");
  release.set_oldest_protocol(oldest);
  release.set_protocol(newest);
  return release;
}

TEST(Releases, WorkTogetherIfTheyShareAProtocol) {
  EXPECT_TRUE(WorkTogether(Speaking(1, 2), Speaking(2, 4)));
  EXPECT_TRUE(WorkTogether(Speaking(2, 4), Speaking(1, 2)));
  EXPECT_FALSE(WorkTogether(Speaking(1, 2), Speaking(3, 4)));
  EXPECT_FALSE(WorkTogether(Speaking(3, 4), Speaking(1, 2)));
}

TEST(Releases, ARefusalNamesBoth) {
  EXPECT_EQ(CheckReleases({"a", Speaking(1, 1)}, {"b", Speaking(2, 3)}).error().message,
            "a runs release 1.0.0 (protocol 1) and cannot work with b, which runs release 3.0.0 "
            "(protocols 2 to 3)");
}

TEST(Releases, APeerThatNamesNoneSpeaksTheFirstProtocol) {
  EXPECT_TRUE(WorkTogether(Speaking(1, 2), {}));
  EXPECT_THAT(CheckReleases({"a", Speaking(2, 2)}, {"b", {}}).error().message,
              testing::EndsWith("runs an unnamed release (protocol 1)"));
}

}  // namespace
}  // namespace tandem::rpc

#include "agent/engine/native/leases.h"

#include <gtest/gtest.h>

#include "agent/engine/testing/fixed_call.h"

namespace tandem::agent {
namespace {

class LeasesTest : public testing::Test {
 protected:
  Status Hold(Duration timeout, bool pulled) {
    Status status = leases_.Hold({7, 100}, call_, timeout, [&](const std::string& lease) {
      name_ = lease;
      EXPECT_EQ(leases_.Find(lease)->sequence, 7);
      if (pulled) {
        leases_.Settle(lease);
      }
      return Status();
    });
    EXPECT_FALSE(leases_.Find(name_).ok());
    EXPECT_EQ(count_.Value(), 0);
    return status;
  }

  prometheus::Gauge count_;
  Leases leases_{count_};
  FixedCall call_;
  std::string name_;
};

TEST_F(LeasesTest, EndsWhenTheKvIsPulled) {
  EXPECT_TRUE(Hold(std::chrono::hours(1), /*pulled=*/true).ok());
}

TEST_F(LeasesTest, EndsWhenTheRouterLeaves) {
  call_.gone = true;
  EXPECT_EQ(Hold(std::chrono::hours(1), /*pulled=*/false).error().code, Code::kCancelled);
}

TEST_F(LeasesTest, Expires) {
  EXPECT_EQ(Hold(Duration::zero(), /*pulled=*/false).error().code, Code::kDeadlineExceeded);
}

}  // namespace
}  // namespace tandem::agent

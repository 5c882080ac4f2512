#include "agent/executor/outbox.h"

#include <gmock/gmock.h>

#include <future>

namespace tandem::agent {
namespace {

TEST(Outbox, HoldsUpToItsBoundBehindABlockedDestinationAndKeepsTheOrder) {
  std::promise<void> gate;
  const std::future<void> opened = gate.get_future();
  std::vector<int> delivered;
  Outbox<int> outbox(10, [&](int message) {
    opened.wait();
    delivered.push_back(message);
  });
  EXPECT_TRUE(outbox.Post(1, 6));
  EXPECT_FALSE(outbox.Post(2, 5));
  EXPECT_TRUE(outbox.Post(3, 4));
  EXPECT_FALSE(outbox.Bypass([] { return true; }));
  gate.set_value();
  outbox.Flush(After(std::chrono::seconds(60)));
  EXPECT_THAT(delivered, testing::ElementsAre(1, 3));
  EXPECT_TRUE(outbox.Bypass([] { return true; }));
  EXPECT_TRUE(outbox.Post(4, 1000));
}

}  // namespace
}  // namespace tandem::agent

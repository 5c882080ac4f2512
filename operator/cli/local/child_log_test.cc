#include "operator/cli/local/child_log.h"

#include <gtest/gtest.h>

namespace tandem::cli {
namespace {

TEST(ChildLog, JoinsALineThatArrivesInPieces) {
  ChildLog log("a");
  EXPECT_EQ(log.Append("one\ntw"), "a | one\n");
  EXPECT_EQ(log.Tail(), "a | one\na | tw\n");
  EXPECT_EQ(log.Append("o\n"), "a | two\n");
}

TEST(ChildLog, KeepsABoundedTail) {
  ChildLog log("a");
  log.Append("1\n2\n3\n4\n5\n6\n");
  EXPECT_EQ(log.Tail(), "a | 2\na | 3\na | 4\na | 5\na | 6\n");
  log.Append(std::string(1'000'000, 'x'));
  EXPECT_LT(log.Tail().size(), 30'000U);
}

}  // namespace
}  // namespace tandem::cli

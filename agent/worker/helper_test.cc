#include "agent/worker/helper.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

namespace tandem::worker {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;

// A shell double that does what each request says. The end-to-end tests use the real helpers.
class HelperTest : public testing::Test {
 protected:
  // Also checks that the next request is served.
  Error FailureOf(const std::string& order, Duration timeout = std::chrono::seconds(60)) {
    Error failure = helper_.Call(order, "a", After(timeout)).error();
    EXPECT_EQ(*helper_.Call("answer", "a", After(std::chrono::seconds(60))), 1);
    return failure;
  }

  Helper helper_{"it", {"sh", "-c", R"(while read -r order; do case $order in
      *answer*) echo '{"a": 1}';;
      *refuse*) echo '{"error": "no"}';;
      *babble*) echo nonsense;;
      *stall*) sleep 600;;
      *overflow*) kill -SEGV $$;;
      *) exit 4;;
    esac; done)"}};
};

TEST_F(HelperTest, BlamesTheRequestForARefusalAStallOrAnOverflow) {
  EXPECT_THAT(FailureOf("refuse"), FieldsAre(Code::kInvalidArgument, "no"));
  EXPECT_THAT(FailureOf("stall", std::chrono::milliseconds(10)),
              FieldsAre(Code::kInvalidArgument, "it took too long on this prompt"));
  EXPECT_THAT(FailureOf("overflow"),
              FieldsAre(Code::kInvalidArgument, "it was killed by SIGSEGV on this prompt"));
}

TEST_F(HelperTest, BlamesItselfForAnExitOrNonsense) {
  EXPECT_THAT(FailureOf("exit"), FieldsAre(Code::kInternal, "it exited with status 4"));
  EXPECT_THAT(FailureOf("babble"), FieldsAre(Code::kInternal, "it sent a malformed reply"));
}

TEST(Helper, NamesAMissingProgram) {
  EXPECT_THAT(Helper("it", {"no-such-helper"}).Start().error().message,
              HasSubstr("it: cannot start no-such-helper"));
}

}  // namespace
}  // namespace tandem::worker

#include "operator/kube/credential_source.h"

#include <gmock/gmock.h>

#include "common/files.h"
#include "operator/kube/testing/certificates.h"
#include "operator/kube/testing/scratch_folder.h"

namespace tandem::kube {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

class CredentialSourceTest : public ::testing::Test {
 protected:
  CredentialSource Source(Config config) {
    return CredentialSource(std::move(config), [this] { return now_; });
  }

  static Config Plugin(const std::string& script) {
    return {.endpoint = {"https://one"},
            .exec = ExecPlugin{.api_version = "v1", .command = {"sh", "-c", script}}};
  }

  // Makes `cat` print this status, and returns that command.
  std::string Prints(const std::string& status) const {
    return "cat " + folder_.Write("answer", R"({"apiVersion": "v1", "kind": "ExecCredential",
                                                "status": )" +
                                                status + "}");
  }

  std::string Failure(Config config) {
    return Source(std::move(config)).Current({}).error().message;
  }

  testing::ScratchFolder folder_;
  WallTime now_ = *ParseTime("2030-01-01T00:00:00Z");
};

TEST_F(CredentialSourceTest, ReadsARotatedTokenAfterAMinuteAndKeepsTheLastGoodOne) {
  CredentialSource source = Source({.token = {.file = folder_.Write("token", "first\n")}});
  EXPECT_EQ(source.Current({})->token, "first");
  folder_.Write("token", "\xEF\xBB\xBFsecond\r\n");
  EXPECT_EQ(source.Current({})->token, "first");
  now_ += 1min;
  EXPECT_EQ(source.Current({})->token, "second");
  folder_.Write("token", "");
  now_ += 1min;
  EXPECT_EQ(source.Current({})->token, "second");
}

TEST_F(CredentialSourceTest, RefusesUnusableMaterialAtTheStart) {
  const testing::Identity one = testing::Issue("one");
  EXPECT_THAT(Failure({.token = {"a\nX-Header: b"}}), HasSubstr("one line"));
  EXPECT_THAT(Failure({.token = {.file = folder_.Path("absent")}}), HasSubstr("absent"));
  EXPECT_THAT(Failure({.authority = {"junk"}}), HasSubstr("no certificate in PEM form"));
  EXPECT_THAT(Failure({.certificate = {one.certificate_pem}, .key = {testing::Issue("b").key_pem}}),
              HasSubstr("does not match"));
}

TEST_F(CredentialSourceTest, RunsAPluginAgainOnlyOnExpiryOrRejection) {
  CredentialSource source = Source(Plugin(
      Prints(R"({"token": "first", "expirationTimestamp": "2030-01-01T02:10:00.5+02:00"})")));
  EXPECT_EQ(source.Current({})->token, "first");
  Prints(R"({"token": "second"})");
  now_ += 9min;
  EXPECT_EQ(source.Current({})->token, "first");
  now_ += 1min;
  const Credentials second = *source.Current({});
  EXPECT_EQ(second.token, "second");

  Prints(R"({"token": "third"})");
  now_ += 1000min;
  source.Reject({.token = "first"});
  EXPECT_EQ(source.Current({})->token, "second");
  source.Reject(second);
  EXPECT_EQ(source.Current({})->token, "third");
}

TEST_F(CredentialSourceTest, TellsAPluginAboutTheCluster) {
  Config config =
      Plugin(R"(echo "$KUBERNETES_EXEC_INFO" >"$COPY"; )" + Prints(R"({"token": "secret"})"));
  config.exec->environment["COPY"] = folder_.Path("info");
  config.exec->provide_cluster_info = true;
  ASSERT_TRUE(Source(config).Current({}).ok());
  EXPECT_THAT(*ReadFile(folder_.Path("info"), 4096), HasSubstr(R"("server":"https://one")"));
}

TEST_F(CredentialSourceTest, SaysHowAPluginFailed) {
  EXPECT_THAT(Failure(Plugin("exit 4")), HasSubstr("credential plugin sh: exited with status 4"));
  EXPECT_THAT(Failure(Plugin("echo hello")), HasSubstr("did not print an ExecCredential"));
  EXPECT_THAT(Failure(Plugin(Prints("{}"))), HasSubstr("must print a token"));
  EXPECT_THAT(Failure(Plugin("head -c 2000000 /dev/zero")), HasSubstr("more than 1 MiB"));
  EXPECT_THAT(
      Failure({.exec = ExecPlugin{.command = {folder_.Path("absent")}, .install_hint = "Get it"}}),
      HasSubstr("Get it"));
}

TEST_F(CredentialSourceTest, AStopEndsAHungPlugin) {
  std::stop_source stop;
  stop.request_stop();
  EXPECT_EQ(Source(Plugin("sleep 1000")).Current(stop.get_token()).error().code, Code::kCancelled);
}

}  // namespace
}  // namespace tandem::kube

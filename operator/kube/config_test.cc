#include "operator/kube/config.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "operator/kube/testing/scratch_folder.h"

namespace tandem::kube {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// `cluster` and `user` are the insides of YAML flow mappings.
std::string Kubeconfig(std::string_view cluster, std::string_view user) {
  return fmt::format(R"(kind: Config
current-context: main
contexts: [{{name: main, context: {{cluster: one, user: me}}}}]
clusters: [{{name: one, cluster: {{{}}}}}]
users: [{{name: me, user: {{{}}}}}]
)",
                     cluster, user);
}

class ConfigTest : public ::testing::Test {
 protected:
  Result<Config> Load(const std::string& text) const {
    return LoadConfig({.kubeconfig = folder_.Write("config", text)});
  }
  Result<Config> LoadUser(std::string_view user) const {
    return Load(Kubeconfig("server: 'https://one'", user));
  }

  testing::ScratchFolder folder_;
};

TEST_F(ConfigTest, ReadsDataAndResolvesFilesBesideTheKubeconfig) {
  const Config config =
      *Load(Kubeconfig("server: 'one:6443', certificate-authority: ca.crt, tls-server-name: api",
                       "client-certificate-data: Y2VydA==, client-key: /keys/me"));
  EXPECT_EQ(config.endpoint.url, "https://one:6443");
  EXPECT_EQ(config.endpoint.tls_server_name, "api");
  EXPECT_EQ(config.authority.file, folder_.Path("ca.crt"));
  EXPECT_EQ(config.certificate.data, "cert");
  EXPECT_EQ(config.key.file, "/keys/me");
}

TEST_F(ConfigTest, RefusesANamespaceThatNoClusterCanHave) {
  const auto config = Load(
      "current-context: main\ncontexts:\n- name: main\n  context:\n"
      "    namespace: team,\n");
  EXPECT_THAT(config.error().message, HasSubstr(R"("main": namespace may have only)"));
}

TEST_F(ConfigTest, TellsAMissingSpaceFromAMissingKey) {
  const std::string start = "clusters:\n- name: one\n  cluster:\n    ";
  EXPECT_THAT(Load(start + "server:https://one").error().message,
              HasSubstr("no space after its colon"));
  EXPECT_THAT(Load(start + "https://one:6443").error().message, HasSubstr("must be a mapping"));
}

TEST_F(ConfigTest, TheNamespaceIsTheContextsOrThePods) {
  EXPECT_EQ(LoadUser("token: t")->namespace_name, "default");
  EXPECT_EQ(Load(R"(current-context: main
contexts: [{name: main, context: {cluster: one, namespace: team}}]
clusters: [{name: one, cluster: {server: one}}])")
                ->namespace_name,
            "team");
  folder_.Write("account/namespace", "own");
  const ConfigSources in_pod = {.service_host = "one",
                                .service_port = "443",
                                .service_account_folder = folder_.Path("account")};
  EXPECT_EQ(LoadConfig(in_pod)->namespace_name, "own");
}

TEST_F(ConfigTest, InAListTheFirstDefinitionWinsAndKeepsItsOwnFolder) {
  const std::string first = folder_.Write("a/config", R"(
clusters: null
users: [{name: me, user: {tokenFile: token, token: unused}}]
contexts: [{name: other, context: {cluster: one}}])");
  const std::string second = folder_.Write("b/config", Kubeconfig("server: one", "token: second"));
  ConfigSources sources{.kubeconfig_list = fmt::format("{}::{}:{}:{}", first, folder_.Path("none"),
                                                       folder_.Write("empty", ""), second)};
  EXPECT_EQ(LoadConfig(sources)->token.file, folder_.Path("a/token"));
  EXPECT_EQ(LoadConfig(sources)->token.data, "");

  sources.context = "other";
  EXPECT_TRUE(LoadConfig(sources)->token.empty());
  sources.context = "typo";
  EXPECT_THAT(LoadConfig(sources).error().message,
              HasSubstr("no context \"typo\"; it has main, other"));
}

TEST_F(ConfigTest, PrefersTheFlagThenTheListThenThePodThenHome) {
  folder_.Write(".kube/config", Kubeconfig("server: home", ""));
  ConfigSources sources{.kubeconfig = folder_.Write("flag", Kubeconfig("server: flag", "")),
                        .kubeconfig_list = folder_.Write("list", Kubeconfig("server: list", "")),
                        .home = folder_.Path(""),
                        .service_host = "fd00::1",
                        .service_port = "443"};
  EXPECT_EQ(LoadConfig(sources)->endpoint.url, "https://flag");
  sources.kubeconfig.clear();
  EXPECT_EQ(LoadConfig(sources)->endpoint.url, "https://list");
  sources.kubeconfig_list.clear();
  EXPECT_EQ(LoadConfig(sources)->endpoint.url, "https://[fd00::1]:443");
  EXPECT_EQ(LoadConfig(sources)->token.file, sources.service_account_folder + "/token");
  sources.service_host.clear();
  EXPECT_EQ(LoadConfig(sources)->endpoint.url, "https://home");
  sources.home = folder_.Path("nowhere");
  EXPECT_THAT(LoadConfig(sources).error().message, HasSubstr("pass --kubeconfig"));
}

TEST_F(ConfigTest, ReadsAFileSavedOnWindows) {
  std::string utf16 = "\xFF\xFE";
  for (const char letter : Kubeconfig("server: one", "token: secret")) {
    utf16 += letter == '\n' ? std::string("\r\0\n\0", 4) : std::string{letter, '\0'};
  }
  EXPECT_EQ(Load(utf16)->token.data, "secret");
}

TEST_F(ConfigTest, ReadsAnExecPlugin) {
  const Config config = *LoadUser(
      "exec: {apiVersion: client.authentication.k8s.io/v1, command: bin/login, args: [a b],"
      " env: [{name: A, value: b}]}");
  EXPECT_THAT(config.exec->command, ElementsAre(folder_.Path("bin/login"), "a b"));
  EXPECT_EQ(config.exec->environment.at("A"), "b");
}

TEST_F(ConfigTest, KeepsCredentialsOffPlainHttp) {
  EXPECT_TRUE(Load(Kubeconfig("server: 'http://one'", "token: secret"))->token.empty());
}

TEST_F(ConfigTest, NamesWhatItRefusesWithoutQuotingSecrets) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"auth-provider: {name: oidc}", "\"me\": auth-provider is not supported"},
      {"as: admin", "as is not supported"},
      {"as-groups: [admins]", "as-groups is not supported"},
      {"password: hunter2", "password is not supported"},
      {"token: [hunter2]", "token must be a string"},
      {"token:hunter2", "\"me\" has a key with no space after its colon"},
      {"exec: {command:hunter2}", "exec has a key with no space after its colon"},
      {"client-key: a, client-key-data: YQ==", "both client-key and client-key-data"},
      {"client-key-data: hunter2!", "client-key-data is not base64"},
      {"client-key: a", "needs both client-certificate and client-key"},
      {"exec: {command: a, apiVersion: v0}", "apiVersion v0 is not supported"},
      {"exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Always}",
       "interactiveMode: Always"},
  };
  for (const auto& [user, expected] : cases) {
    const std::string message = LoadUser(user).error().message;
    EXPECT_THAT(message, HasSubstr(expected));
    EXPECT_THAT(message, Not(HasSubstr("hunter2")));
  }
  EXPECT_THAT(Load(Kubeconfig("server: a, proxy-url: b", "")).error().message,
              HasSubstr("proxy-url is not supported"));
  EXPECT_THAT(Load(Kubeconfig("", "")).error().message, HasSubstr("server is missing"));
  EXPECT_THAT(Load("").error().message, HasSubstr("config: is empty"));
  EXPECT_THAT(Load("kind: Pod").error().message, HasSubstr("is not a kubeconfig"));
  EXPECT_THAT(Load("users: [{name: a}, {name: a}]").error().message, HasSubstr("defined twice"));
}

}  // namespace
}  // namespace tandem::kube

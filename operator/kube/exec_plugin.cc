#include "operator/kube/exec_plugin.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "common/files.h"
#include "common/process.h"
#include "common/unique_fd.h"
#include "operator/kube/base64.h"
#include "operator/kube/fields.h"

namespace tandem::kube {
namespace {

using nlohmann::json;

constexpr auto kTimeout = std::chrono::minutes(1);
constexpr auto kStopCheckInterval = std::chrono::milliseconds(100);
constexpr off_t kMaxOutputBytes = 1 << 20;

std::string ExecInfo(const ExecPlugin& plugin, const Endpoint& endpoint,
                     const std::string& authority) {
  json spec = {{"interactive", false}};
  if (plugin.provide_cluster_info) {
    spec["cluster"] = {{"server", endpoint.url},
                       {"tls-server-name", endpoint.tls_server_name},
                       {"insecure-skip-tls-verify", endpoint.skip_verification},
                       {"certificate-authority-data", EncodeBase64(authority)}};
    if (const auto config = ParseObject(plugin.cluster_config); config.ok()) {
      spec["cluster"]["config"] = *config;
    }
  }
  return ToText({{"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}, {"spec", spec}});
}

Status AwaitSuccess(ChildProcess& child, int output_fd, const std::stop_token& stop) {
  const TimePoint deadline = After(kTimeout);
  while (!stop.stop_requested()) {
    const std::optional<ExitStatus> exit = child.WaitUntil(After(kStopCheckInterval));
    if (lseek(output_fd, 0, SEEK_CUR) > kMaxOutputBytes) {
      return Error{Code::kUnauthenticated, "printed more than 1 MiB"};
    }
    if (exit) {
      return exit->code == 0 ? Status() : Error{Code::kUnauthenticated, exit->Describe()};
    }
    if (Now() > deadline) {
      return Error{Code::kDeadlineExceeded, "did not finish within a minute"};
    }
  }
  return Error{Code::kCancelled, "cancelled"};
}

Result<std::string> CaptureOutput(const ExecPlugin& plugin, const std::string& exec_info,
                                  const std::stop_token& stop) {
  // Not a pipe: a helper that the plugin leaves running would hold that open.
  const UniqueFd output(memfd_create("credential", MFD_CLOEXEC));
  const UniqueFd no_input(open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (!output.valid() || !no_input.valid()) {
    return ErrnoError("open its standard streams");
  }
  ProcessSpec spec{.command = plugin.command,
                   .environment = plugin.environment,
                   .descriptors = {{STDIN_FILENO, no_input.get()}, {STDOUT_FILENO, output.get()}}};
  spec.environment["KUBERNETES_EXEC_INFO"] = exec_info;
  Result<ChildProcess> child = ChildProcess::Spawn(spec);
  if (!child.ok()) {
    const std::string hint = plugin.install_hint.empty() ? "" : ". " + plugin.install_hint;
    return Error{Code::kUnauthenticated, child.error().message + hint};
  }
  TANDEM_RETURN_IF_ERROR(AwaitSuccess(*child, output.get(), stop));
  lseek(output.get(), 0, SEEK_SET);
  return ReadToEnd(output.get(), "its output", kMaxOutputBytes);
}

Result<ExecCredential> ParseCredential(const std::string& output, const std::string& api_version) {
  const Result<json> answer = ParseObject(output);
  if (!answer.ok() || TextAt(*answer, {"kind"}) != "ExecCredential" ||
      TextAt(*answer, {"apiVersion"}) != api_version) {
    return Error{Code::kUnauthenticated, "did not print an ExecCredential of " + api_version};
  }
  const json& status = At(*answer, {"status"});
  const std::string expiry = TextAt(status, {"expirationTimestamp"});
  ExecCredential credential{.token = TextAt(status, {"token"}),
                            .certificate = TextAt(status, {"clientCertificateData"}),
                            .key = TextAt(status, {"clientKeyData"}),
                            .expiry = ParseTime(expiry)};
  if (credential.certificate.empty() != credential.key.empty() ||
      (credential.token.empty() && credential.key.empty())) {
    return Error{Code::kUnauthenticated, "must print a token, or a certificate and its key"};
  }
  if (!expiry.empty() && !credential.expiry) {
    return Error{Code::kUnauthenticated, "printed an expirationTimestamp that is not RFC 3339"};
  }
  return credential;
}

}  // namespace

Result<ExecCredential> RunExecPlugin(const ExecPlugin& plugin, const Endpoint& endpoint,
                                     const std::string& authority, const std::stop_token& stop) {
  const auto output = CaptureOutput(plugin, ExecInfo(plugin, endpoint, authority), stop);
  auto credential = output.ok() ? ParseCredential(*output, plugin.api_version) : output.error();
  if (!credential.ok()) {
    return credential.error().Within("credential plugin " + plugin.command.front());
  }
  return credential;
}

}  // namespace tandem::kube

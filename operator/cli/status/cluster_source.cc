#include "operator/cli/status/cluster_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "operator/api/pod_template.h"
#include "operator/api/types.h"
#include "operator/cli/status/ask_leaders.h"
#include "operator/cli/status/cluster_report.h"
#include "operator/cli/status/failures.h"
#include "operator/kube/client.h"
#include "operator/kube/fields.h"
#include "operator/render/labels.h"
#include "operator/render/services.h"

namespace tandem::cli {
namespace {

using nlohmann::json;
using Pods = std::vector<plan::ObservedPod>;

constexpr kube::Resource kDeployments = {api::kApiVersion, api::kKind, api::kPlural};
constexpr Duration kCallTimeout = std::chrono::seconds(10);
// The operator writes the status meanwhile, at most once a second.
constexpr int kPatchAttempts = 5;
constexpr auto kOperatorTimeout = std::chrono::seconds(10);
constexpr auto kOperatorPollInterval = std::chrono::milliseconds(200);

// A person waits less long for a silent server than a controller does. A trace is just large.
class ImpatientTransport final : public kube::Transport {
 public:
  explicit ImpatientTransport(std::unique_ptr<kube::Transport> inner) : inner_(std::move(inner)) {}

  Result<kube::ResponseHead> Send(const kube::Request& request,
                                  const kube::Credentials& credentials, const kube::BodySink& sink,
                                  const std::stop_token& stop) override {
    kube::Request hurried = request;
    if (!request.target.ends_with(api::kAgentTracePath)) {
      hurried.timeout = std::min(request.timeout, kCallTimeout);
    }
    return inner_->Send(hurried, credentials, sink, stop);
  }

 private:
  std::unique_ptr<kube::Transport> inner_;
};

class ClusterSource final : public Source {
 public:
  ClusterSource(std::unique_ptr<kube::Transport> transport, const kube::Config& config)
      : client_(std::make_unique<ImpatientTransport>(std::move(transport)), config,
                {.field_manager = "tandem"}),
        namespace_name_(config.namespace_name) {}

  Result<Reports> Gather(const std::string& name) override {
    TANDEM_ASSIGN_OR_RETURN(const std::vector<json> deployments, Find(name));
    Reports reports;
    const Result<Pods> pods = deployments.empty() ? Pods() : ListPods(name);
    for (const json& deployment : deployments) {
      reports.push_back(ReportOnCluster(deployment, pods));
    }
    AskLeaders(reports, std::bind_front(&Source::ReadStatus, this));
    for (std::size_t index = 0; index < reports.size(); ++index) {
      BelieveLeaders(reports[index]);
      NoteForbiddenLeaders(deployments[index], reports[index]);
    }
    return reports;
  }

  Result<std::vector<std::string>> Resume(const std::string& name) override {
    const std::string order = FormatFailureTime(std::chrono::system_clock::now());
    TANDEM_ASSIGN_OR_RETURN(const DeploymentReport before, OrderResumption(name, order));
    std::vector<std::string> sentences = {name + ": " + DescribeResumption(before)};
    if (CanBeResumed(before) && !WaitForOperator(name, order)) {
      sentences.emplace_back(
          "The operator has not acted on that yet; is it running? The request stands.");
    }
    return sentences;
  }

  Status Command(const DeploymentReport& /*deployment*/, const InstanceReport& instance,
                 const std::string& command) override {
    const std::string& leader = instance.pods.front().name;
    json patch;
    patch["metadata"]["annotations"][api::kCommandAnnotation] = command;
    for (int attempt = 1;; ++attempt) {
      const Result<json> pod = client_.Get(kube::kPods, {namespace_name_, leader});
      const Result<json> patched =
          pod.ok() ? client_.Patch(kube::kPods, kube::MetaOf(*pod), patch) : pod;
      if (patched.ok()) {
        return {};
      }
      if (patched.error().code != Code::kAborted || attempt == kPatchAttempts) {
        return patched.error().Within("cannot annotate pod " + leader);
      }
    }
  }

  Result<std::string> ReadPage(const PodReport& pod, const Page& page) override {
    Result<std::string> body = client_.GetPodPage({.pod = {namespace_name_, pod.name},
                                                   .port = render::kProbePort,
                                                   .path = page.path,
                                                   .timeout = page.timeout,
                                                   .max_bytes = page.max_bytes});
    // The client's message names the API server, which only passes the request on.
    if (!body.ok() && body.error().code == Code::kDeadlineExceeded) {
      return Error{Code::kDeadlineExceeded,
                   fmt::format("no answer in time from pod {} on node {}", pod.name, pod.node)};
    }
    return body;
  }

  [[nodiscard]] std::string DescribeEmpty() const override {
    return fmt::format("No PDDeployments in namespace {}.", namespace_name_);
  }

 private:
  Result<json> Get(const std::string& name) {
    Result<json> deployment = client_.Get(kDeployments, {namespace_name_, name});
    if (deployment.ok()) {
      return deployment;
    }
    return deployment.error().Within(
        fmt::format("cannot read PDDeployment {} in namespace {}", name, namespace_name_));
  }

  Result<std::vector<json>> Find(const std::string& name) {
    std::vector<json> deployments;
    if (!name.empty()) {
      TANDEM_ASSIGN_OR_RETURN(deployments.emplace_back(), Get(name));
      return deployments;
    }
    const auto listed = client_.List({kDeployments, namespace_name_},
                                     [&](json item) { deployments.push_back(std::move(item)); });
    if (listed.ok()) {
      return deployments;
    }
    Error error =
        listed.error().Within("cannot list PDDeployments in namespace " + namespace_name_);
    if (error.code == Code::kNotFound) {
      error.message += "; is Tandem installed in this cluster?";
    }
    return error;
  }

  Result<Pods> ListPods(const std::string& name) {
    const std::string selector =
        fmt::format("{}{}{}", render::kDeploymentLabel, name.empty() ? "" : "=", name);
    Pods pods;
    TANDEM_RETURN_IF_ERROR(
        client_.List({kube::kPods, namespace_name_, selector},
                     [&](const json& pod) { pods.push_back(plan::ObservePod(pod)); }));
    return pods;
  }

  // Returns the deployment as it was. One with nothing to resume is left as it is.
  Result<DeploymentReport> OrderResumption(const std::string& name, const std::string& order) {
    json patch;
    patch["metadata"]["annotations"][api::kResumeAnnotation] = order;
    for (int attempt = 1;; ++attempt) {
      TANDEM_ASSIGN_OR_RETURN(const json deployment, Get(name));
      DeploymentReport report = ReportOnCluster(deployment, Pods());
      if (!CanBeResumed(report)) {
        return report;
      }
      const Result<json> patched = client_.Patch(kDeployments, kube::MetaOf(deployment), patch);
      if (patched.ok()) {
        return report;
      }
      if (patched.error().code != Code::kAborted || attempt == kPatchAttempts) {
        return patched.error().Within("cannot resume " + name);
      }
    }
  }

  bool WaitForOperator(const std::string& name, const std::string& order) {
    for (const TimePoint deadline = After(kOperatorTimeout); Now() < deadline;) {
      const Result<json> deployment = Get(name);
      if (deployment.ok() && kube::TextAt(*deployment, {"status", "observedResume"}) == order) {
        return true;
      }
      std::this_thread::sleep_for(kOperatorPollInterval);
    }
    return false;
  }

  kube::Client client_;
  std::string namespace_name_;
};

}  // namespace

Result<std::unique_ptr<Source>> MakeClusterSource(const kube::Config& config) {
  TANDEM_ASSIGN_OR_RETURN(auto transport, kube::MakeHttpTransport(config.endpoint));
  return std::unique_ptr<Source>(std::make_unique<ClusterSource>(std::move(transport), config));
}

}  // namespace tandem::cli

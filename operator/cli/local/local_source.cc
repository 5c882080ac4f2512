#include "operator/cli/local/local_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "common/http/client.h"
#include "operator/api/pod_template.h"
#include "operator/cli/local/run_folder.h"
#include "operator/cli/status/ask_leaders.h"
#include "operator/cli/status/report_json.h"

namespace tandem::cli {
namespace {

constexpr auto kResumeTimeout = std::chrono::seconds(10);

struct Run {
  std::string folder;
  DeploymentReport report;
};

// In a cluster the operator does this.
void Judge(DeploymentReport& report) {
  const auto is_served = [&](std::string_view role) {
    return std::ranges::any_of(report.instances, [&](const InstanceReport& instance) {
      return instance.role == role && Serves(instance);
    });
  };
  const auto is_ready = [](const InstanceReport& instance) {
    return StateOf(instance) == "Ready" && instance.leader &&
           std::ranges::count(instance.leader->adapters, api::AdapterState::kReady,
                              &api::AdapterStatus::state) == std::ssize(instance.leader->adapters);
  };
  report.available = std::ranges::any_of(report.routers, &PodReport::ready) &&
                     is_served("prefill") && is_served("decode");
  report.ready = report.available && std::ranges::all_of(report.instances, is_ready);
}

class LocalSource final : public Source {
 public:
  explicit LocalSource(std::string namespace_name) : namespace_name_(std::move(namespace_name)) {}

  Result<Reports> Gather(const std::string& name) override {
    TANDEM_ASSIGN_OR_RETURN(std::vector<Run> runs, Find(name));
    Reports reports;
    for (Run& run : runs) {
      for (InstanceReport& instance : run.report.instances) {
        if (instance.pods.empty() || instance.pods.front().pid == 0) {
          instance.silence = Silence::kPending;
        }
      }
      reports.push_back(std::move(run.report));
    }
    AskLeaders(reports, std::bind_front(&Source::ReadStatus, this));
    std::ranges::for_each(reports, Judge);
    return reports;
  }

  Result<std::vector<std::string>> Resume(const std::string& name) override {
    TANDEM_ASSIGN_OR_RETURN(const std::vector<Run> runs, Find(name));
    std::vector<std::string> sentences;
    for (const Run& run : runs) {
      const std::string title = fmt::format("{} (tandem up, pid {})", name, run.report.pid);
      if (CanBeResumed(run.report)) {
        const Status asked = AskToResume(run.folder, After(kResumeTimeout));
        if (!asked.ok()) {
          return asked.error().Within("cannot resume " + title);
        }
      }
      sentences.push_back(fmt::format("{}: {}", title, DescribeResumption(run.report)));
    }
    return sentences;
  }

  Status Command(const DeploymentReport& deployment, const InstanceReport& instance,
                 const std::string& command) override {
    TANDEM_ASSIGN_OR_RETURN(const std::vector<Run> runs, Find(deployment.name));
    for (const Run& run : runs) {
      if (run.report.pid == deployment.pid) {
        return Annotate(PodInfoIn(run.folder) + "/" + instance.name, api::kCommandAnnotation,
                        command);
      }
    }
    return Error{Code::kUnavailable, "tandem up has ended"};
  }

  Result<std::string> ReadPage(const PodReport& pod, const Page& page) override {
    TANDEM_ASSIGN_OR_RETURN(const HostPort address, ParseHostPort(pod.probe_address));
    TANDEM_ASSIGN_OR_RETURN(
        http::Response response,
        http::Client({address}).Fetch({page.path}, {After(page.timeout)}, page.max_bytes));
    return std::move(response.body);
  }

  [[nodiscard]] std::string DescribeEmpty() const override {
    return fmt::format("No tandem up of yours is running{}.", Scope());
  }

 private:
  [[nodiscard]] std::string Scope() const {
    return namespace_name_.empty() ? "" : " in namespace " + namespace_name_;
  }

  [[nodiscard]] Result<std::vector<Run>> Find(const std::string& name) const {
    TANDEM_ASSIGN_OR_RETURN(const std::vector<FoundRun> found, FindRuns(RuntimeFolder()));
    std::vector<Run> runs;
    for (const FoundRun& run : found) {
      Result<Reports> reports = ParseReports(run.state);
      if (!reports.ok()) {
        return reports.error().Within("the state in " + run.folder);
      }
      for (DeploymentReport& report : *reports) {
        if ((name.empty() || report.name == name) &&
            (namespace_name_.empty() || report.namespace_name == namespace_name_)) {
          runs.push_back({run.folder, std::move(report)});
        }
      }
    }
    if (runs.empty() && !name.empty()) {
      return Error{Code::kNotFound, fmt::format("no tandem up of yours runs \"{}\"{}; looked in {}",
                                                name, Scope(), RuntimeFolder())};
    }
    std::ranges::sort(runs, {},
                      [](const Run& run) { return std::tie(run.report.name, run.report.pid); });
    return runs;
  }

  std::string namespace_name_;
};

}  // namespace

std::unique_ptr<Source> MakeLocalSource(std::string namespace_name) {
  return std::make_unique<LocalSource>(std::move(namespace_name));
}

}  // namespace tandem::cli

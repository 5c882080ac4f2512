#include "operator/reconcile/run.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <thread>
#include <vector>

#include "common/hash.h"
#include "common/http/probe_server.h"
#include "common/log.h"
#include "common/sleep.h"
#include "common/version.h"
#include "operator/reconcile/deployment_metrics.h"
#include "operator/reconcile/metrics.h"
#include "operator/reconcile/reconciler.h"
#include "operator/runtime/elector.h"
#include "operator/runtime/shutdown.h"
#include "operator/runtime/watcher.h"

namespace tandem::reconcile {
namespace {

constexpr const char* kComponent = "tandem-operator";
// A pass mostly waits for the server. With several workers, one slow pass holds up no other.
constexpr int kWorkers = 4;
constexpr auto kSyncCheckInterval = std::chrono::milliseconds(50);

class Controller {
 public:
  Controller(kube::Client& client, Metrics& metrics, const Options& options)
      : client_(client),
        metrics_(metrics),
        namespace_name_(options.namespace_name),
        ignores_chip_faults_(options.ignores_chip_faults),
        caches_(queue_),
        events_(client, kComponent),
        leaders_(client, queue_),
        reconciler_(client, caches_, leaders_, events_, options.render, options.scenes) {}

  [[nodiscard]] bool started() const { return started_; }
  [[nodiscard]] bool synced() const { return caches_.synced(); }

  void Describe(metrics::Snapshot& snapshot) const {
    caches_.deployments.ForEach(
        [&](const Deployment& deployment) { DescribeDeployment(deployment.object, snapshot); });
  }

  // Lists only now, so it sees all that an earlier leader wrote. Returns whether it ended in good
  // order, with no write cut short.
  bool Run(runtime::Shutdown& shutdown) {
    started_ = true;
    metrics_.SetLeading(true);
    std::vector<std::jthread> readers;
    for (const Source& source : Sources()) {
      readers.emplace_back([this, source, &shutdown] { Watch(source, shutdown.cancelled()); });
    }
    const std::stop_token stop = shutdown.begun();
    while (!synced() && !stop.stop_requested()) {
      Sleep(kSyncCheckInterval, stop);
    }
    if (!stop.stop_requested()) {
      metrics_.SetSynced();
      log::Info("ready; PDDeployments found: {}", caches_.deployments.size());
      for (int request = 0; request < PollSchedule::kMaxRequests; ++request) {
        readers.emplace_back([this, stop] { leaders_.Run(stop); });
      }
      RunWriters(stop);
    }
    return shutdown.Cancel();
  }

 private:
  std::vector<Source> Sources() {
    std::vector<Source> sources = caches_.Sources();
    for (Source& source : sources) {
      source.selection.namespace_name = namespace_name_;
    }
    if (ignores_chip_faults_) {
      log::Info("--no-chip-faults is set, so {}", caches_.ChipFaultSource().loss_without);
    } else {
      sources.push_back(caches_.ChipFaultSource());
    }
    return sources;
  }

  void Watch(const Source& source, const std::stop_token& stop) {
    runtime::Watcher watcher(client_, source.selection, *source.mirror);
    if (!source.loss_without.empty()) {
      watcher.TolerateAbsence(std::string(source.loss_without));
    }
    watcher.Run(stop);
  }

  void RunWriters(const std::stop_token& stop) {
    std::array<std::jthread, kWorkers> workers;
    for (std::jthread& worker : workers) {
      worker = std::jthread([this, &stop] { Work(stop); });
    }
    events_.Run(stop);
    for (std::jthread& worker : workers) {
      worker.join();
    }
    // Status says that these were announced, so no successor would send them.
    events_.Flush();
  }

  void Work(const std::stop_token& stop) {
    while (const std::optional<kube::ObjectKey> key = queue_.Take(stop)) {
      const TimePoint started = Now();
      const Result<Reconciler::Revisit> pass = reconciler_.Reconcile(*key);
      if (pass.ok()) {
        queue_.Succeed(*key, *pass);
      } else {
        Report(*key, pass.error());
        queue_.Fail(*key);
      }
      metrics_.CountPass(pass.ok(), ToSeconds(Now() - started));
      metrics_.SetSizes(caches_.deployments.size(), queue_.depth());
    }
  }

  static void Report(const kube::ObjectKey& key, const Error& error) {
    const bool is_routine = error.code == Code::kAborted || error.code == Code::kNotFound ||
                            error.code == Code::kCancelled;
    log::Write(is_routine ? log::Level::kDebug : log::Level::kWarn,
               key.ToString() + ": " + error.message);
  }

  kube::Client& client_;
  Metrics& metrics_;
  const std::string namespace_name_;
  const bool ignores_chip_faults_;
  runtime::WorkQueue queue_;
  Caches caches_;
  runtime::EventRecorder events_;
  LeaderPoller leaders_;
  Reconciler reconciler_;
  std::atomic<bool> started_ = false;
};

runtime::Election ElectionOf(const Options& options, const kube::Config& config) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  // In a pod the host name is the pod's, which a restarted container shares with the last.
  runtime::Election election = {.lease = options.lease,
                                .identity = fmt::format("{}_{}", host.data(), RandomHex(8)),
                                .duration = std::chrono::seconds(options.lease_seconds)};
  if (election.lease.namespace_name.empty()) {
    election.lease.namespace_name = config.namespace_name;
  }
  return election;
}

Status RunElected(runtime::Elector& elector, Controller& controller, runtime::Shutdown& shutdown) {
  if (!elector.Campaign(shutdown.begun())) {
    return {};
  }
  Status held;
  std::jthread holder([&](const std::stop_token& work_ended) {
    held = elector.Hold(work_ended);
    shutdown.Cancel();
  });
  const bool in_good_order = controller.Run(shutdown);
  holder.request_stop();
  holder.join();
  TANDEM_RETURN_IF_ERROR(held);
  const Status released =
      in_good_order ? elector.Release() : Error{Code::kCancelled, "a request went unanswered"};
  if (!released.ok()) {
    log::Warn("leaving the lease to expire: {}", released.error().message);
  }
  return {};
}

}  // namespace

Status Run(const Options& options, const std::stop_token& stop) {
  runtime::Shutdown shutdown;
  const std::jthread follower([&](const std::stop_token& returning) {
    const std::stop_callback finish(returning, [&] { shutdown.Cancel(); });
    shutdown.Follow(stop);
  });
  Metrics metrics;
  TANDEM_ASSIGN_OR_RETURN(const kube::Config config, kube::LoadConfig(options.cluster));
  kube::ClientOptions client_options = {
      .field_manager = kComponent, .on_request = std::bind_front(&Metrics::CountRequest, &metrics)};

  // The Lease has a client of its own, which outlasts the work and waits for nothing else.
  std::unique_ptr<kube::Client> lease_client;
  std::unique_ptr<runtime::Elector> elector;
  if (!options.lease.name.empty()) {
    const runtime::Election election = ElectionOf(options, config);
    kube::ClientOptions lease_options = client_options;
    lease_options.timeout = election.request_timeout();
    TANDEM_ASSIGN_OR_RETURN(lease_client, kube::Client::Connect(config, lease_options));
    elector = std::make_unique<runtime::Elector>(*lease_client, election);
  }
  client_options.stop = shutdown.cancelled();
  client_options.may_write = [&] {
    return shutdown.allows_writes() && (!elector || elector->leading());
  };
  TANDEM_ASSIGN_OR_RETURN(const auto client, kube::Client::Connect(config, client_options));

  Controller controller(*client, metrics, options);
  const auto is_ready = [&] {
    return controller.started() ? controller.synced() : elector && elector->informed();
  };
  const auto describe = std::bind_front(&Controller::Describe, &controller);
  const http::ProbeOptions probe_options = {
      .address = options.probe_address,
      .is_ready = is_ready,
      .metrics = tandem::metrics::WithSnapshot(metrics.registry(), describe)};
  TANDEM_ASSIGN_OR_RETURN(const auto probes, http::ProbeServer::Start(probe_options));
  log::Info("version {}, API server {}, probes on port {}", Version(), config.endpoint.url,
            probes->port());
  if (elector) {
    return RunElected(*elector, controller, shutdown);
  }
  controller.Run(shutdown);
  return {};
}

}  // namespace tandem::reconcile

#include "operator/reconcile/run.h"

#include <thread>
#include <vector>

#include "common/http/probe_server.h"
#include "common/log.h"
#include "common/sleep.h"
#include "common/version.h"
#include "operator/reconcile/metrics.h"
#include "operator/reconcile/reconciler.h"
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
        caches_(queue_),
        events_(client, kComponent),
        leaders_(client, queue_),
        reconciler_(client, caches_, leaders_, events_, options.render, options.scenes) {}

  [[nodiscard]] bool synced() const { return caches_.synced(); }

  void Run(const std::stop_token& stop) {
    std::vector<std::jthread> threads;
    for (const Source& source : caches_.Sources()) {
      threads.emplace_back([this, source, &stop] {
        runtime::Watcher watcher(client_, source.selection, *source.mirror);
        if (source.is_optional) {
          watcher.TolerateAbsence();
        }
        watcher.Run(stop);
      });
    }

    while (!synced()) {
      if (stop.stop_requested()) {
        return;
      }
      Sleep(kSyncCheckInterval, stop);
    }
    log::Info("ready; PDDeployments found: {}", caches_.deployments.size());
    for (int worker = 0; worker < kWorkers; ++worker) {
      threads.emplace_back([this, &stop] { Work(stop); });
    }
    for (int request = 0; request < PollSchedule::kMaxRequests; ++request) {
      threads.emplace_back([this, &stop] { leaders_.Run(stop); });
    }
    events_.Run(stop);
  }

 private:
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
  runtime::WorkQueue queue_;
  Caches caches_;
  runtime::EventRecorder events_;
  LeaderPoller leaders_;
  Reconciler reconciler_;
};

}  // namespace

Status Run(const Options& options, const std::stop_token& stop) {
  Metrics metrics;
  TANDEM_ASSIGN_OR_RETURN(const kube::Config config, kube::LoadConfig(options.cluster));
  const kube::ClientOptions client_options = {
      .field_manager = kComponent,
      .stop = stop,
      .on_request = std::bind_front(&Metrics::CountRequest, &metrics)};
  TANDEM_ASSIGN_OR_RETURN(const auto client, kube::Client::Connect(config, client_options));

  Controller controller(*client, metrics, options);
  const http::ProbeOptions probe_options = {.address = options.probe_address,
                                            .is_ready = [&] { return controller.synced(); },
                                            .metrics = metrics.registry()};
  TANDEM_ASSIGN_OR_RETURN(const auto probes, http::ProbeServer::Start(probe_options));
  log::Info("version {}, API server {}, probes on port {}", Version(), config.endpoint.url,
            probes->port());
  controller.Run(stop);
  return {};
}

}  // namespace tandem::reconcile

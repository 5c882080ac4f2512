#include "router/run.h"

#include <atomic>
#include <cstdlib>

#include "common/descriptor_limit.h"
#include "common/exit_code.h"
#include "common/hash.h"
#include "common/http/probe_server.h"
#include "common/log.h"
#include "common/rpc/credentials.h"
#include "common/rpc/release.h"
#include "common/signals.h"
#include "router/front_door.h"
#include "router/gate.h"
#include "router/instances/completion_queue.h"
#include "router/instances/discovery.h"
// After task.h, which mends Boost's includes.
#include <boost/asio/post.hpp>

namespace tandem::router {
namespace {

// About two million tokens of English.
constexpr size_t kMaxBodyBytes = 8 << 20;
constexpr size_t kRouterIdBytes = 8;
// A Service sends us connections until every kube-proxy has heard that the pod is going, and
// nothing tells us when that is. They update their rules at most once a second.
constexpr auto kServiceLag = std::chrono::seconds(3);
// A client that was told to keep its connection may send its next request at any moment. One that
// has paused for this long is likely to see the connection close first, and to open another.
constexpr auto kLull = std::chrono::seconds(2);
// For the errors to go out at the drain's deadline. Only a client that does not read takes it all.
constexpr auto kFarewellTimeout = std::chrono::seconds(1);
constexpr auto kDrainCheckInterval = std::chrono::milliseconds(20);

v1::Caller MakeCaller(const std::string& deployment) {
  v1::Caller caller;
  caller.set_deployment(deployment);
  caller.set_router_id(RandomHex(kRouterIdBytes));
  *caller.mutable_release() = rpc::OwnRelease();
  return caller;
}

http::Response WordRefusal(const http::Refusal& refusal) {
  const bool lacks_key = refusal.rejection == http::Rejection::kUnauthorized;
  const ApiError error{.status = refusal.status,
                       .message = refusal.reason,
                       .code = lacks_key ? "invalid_api_key" : ""};
  http::Response response = error.ToResponse();
  if (lacks_key) {
    response.headers.emplace_back("WWW-Authenticate", "Bearer");
  }
  return response;
}

class Router {
 public:
  explicit Router(const RunOptions& options)
      : options_(options),
        caller_(MakeCaller(options.deployment)),
        metrics_(RouterMetrics::Register(*registry_)),
        front_door_({queue_, table_, caller_, metrics_,
                     std::chrono::seconds(options.resume_timeout_seconds)}) {}

  Status Start() {
    TANDEM_ASSIGN_OR_RETURN(certificates_,
                            rpc::DemandCertificates(options_.server.tls_folder, *registry_));
    http::ServerOptions server_options{
        .address = options_.server.listen,
        .handle = [this](http::Exchange& exchange) { return front_door_.Handle(exchange); },
        .refuse = WordRefusal,
        .note_rejection = [this](http::Rejection why) { metrics_.rejections(why).Increment(); },
        .max_body_bytes = kMaxBodyBytes,
        .max_total_body_bytes = options_.max_buffered_mib << 20,
        .max_connections = options_.max_connections,
        .transfer_timeout = std::chrono::seconds(options_.client_timeout_seconds),
    };
    TANDEM_RETURN_IF_ERROR(
        gate_.Guard({options_.https_folder, options_.api_keys_folder}, *registry_, server_options));
    TANDEM_ASSIGN_OR_RETURN(server_, http::Server::Listen(loop_, server_options));
    const http::ProbeOptions probe_options{
        .address = options_.server.probe_listen,
        .is_ready = [this] { return has_seen_pair_ && !draining_; },
        .metrics = registry_,
    };
    TANDEM_ASSIGN_OR_RETURN(probes_, http::ProbeServer::Start(probe_options));
    TANDEM_RETURN_IF_ERROR(
        WritePortFile(options_.server.port_file, server_->port(), probes_->port()));
    log::Info("listening on port {}, probes on {}", server_->port(), probes_->port());

    StartDiscovery(queue_, table_, {options_.instances, caller_});
    queue_.Start();
    loop_thread_ = std::jthread([this] { loop_.run(); });
    return {};
  }

  void Drain(const SignalWaiter& signals) {
    draining_ = true;
    server_->StopKeepingAlive();
    log::Info("draining {} requests", server_->active_requests());
    const TimePoint out_of_service = After(kServiceLag);
    const TimePoint deadline = After(std::chrono::seconds(options_.drain_timeout_seconds));
    Await(signals, deadline, [&] { return Now() >= out_of_service && IsQuiet(); });
    if (const size_t open = server_->active_requests(); open > 0) {
      log::Warn("ending {} requests that are still open", open);
      boost::asio::post(loop_, [this] { front_door_.Close(); });
      Await(signals, After(kFarewellTimeout), [this] { return server_->active_requests() == 0; });
    }
  }

 private:
  // SIGINT cuts it short.
  static void Await(const SignalWaiter& signals, TimePoint deadline,
                    const std::function<bool()>& done) {
    while (!done() && Now() < deadline) {
      if (signals.WaitUntil(After(kDrainCheckInterval)) == SIGINT) {
        return;
      }
    }
  }

  [[nodiscard]] bool IsQuiet() const {
    // First: a request notes the time before it ceases to count.
    if (server_->active_requests() > 0) {
      return false;
    }
    const std::optional<TimePoint> last = server_->last_activity();
    return !last || Now() >= *last + kLull;
  }

  void NoteInstances() {
    metrics_.ready_prefills.Set(table_.CountReady(v1::ROLE_PREFILL));
    metrics_.ready_decodes.Set(table_.CountReady(v1::ROLE_DECODE));
    has_seen_pair_ = has_seen_pair_ || table_.HasReadyPair();
    const std::string last_conflict = std::exchange(conflict_, table_.ReleaseConflict());
    if (!conflict_.empty() && conflict_ != last_conflict) {
      log::Warn("{}", conflict_);
    }
  }

  const RunOptions& options_;
  const v1::Caller caller_;
  const std::shared_ptr<prometheus::Registry> registry_ = std::make_shared<prometheus::Registry>();
  RouterMetrics metrics_;
  std::unique_ptr<tls::SecretWatch> certificates_;
  Gate gate_;
  boost::asio::io_context loop_{1};
  CompletionQueue queue_{loop_};
  InstanceTable table_;
  std::string conflict_;
  Listeners<>::Entry table_listener_{table_.on_change(), [this] { NoteInstances(); }};
  FrontDoor front_door_;
  std::unique_ptr<http::Server> server_;
  std::unique_ptr<http::ProbeServer> probes_;
  // It never turns false: with its instances gone, a router in the Service can tell clients why,
  // whereas they would meet a refused connection if it left.
  std::atomic<bool> has_seen_pair_ = false;
  std::atomic<bool> draining_ = false;
  std::jthread loop_thread_;
};

}  // namespace

void Run(const RunOptions& options) {
  const SignalWaiter signals({SIGINT, SIGTERM});
  RaiseDescriptorLimit();
  Router router(options);
  if (const Status started = router.Start(); !started.ok()) {
    log::Fatal(started.error().message, options.server.termination_log);
    std::_Exit(kExitFailure);
  }
  std::optional<int> signal;
  while (!signal) {
    signal = signals.WaitUntil(After(std::chrono::hours(1)));
  }
  if (signal == SIGTERM) {
    router.Drain(signals);
  }
  // No destructors: suspended coroutines hold calls that gRPC may still write to, and the router
  // has nothing to save.
  std::_Exit(kExitOk);
}

}  // namespace tandem::router

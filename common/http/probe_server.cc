#include "common/http/probe_server.h"

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <thread>

#include "common/http/server.h"
// After server.h, which mends Boost's includes.
#include <boost/asio/io_context.hpp>

namespace tandem::http {
namespace {

Response PlainText(int status, std::string_view text) {
  return {.status = status, .body = std::string(text) + "\n"};
}

Response Answer(const ProbeOptions& options, const Request& request) {
  if (request.method != "GET" && request.method != "HEAD") {
    return PlainText(405, "this port is read-only");
  }
  if (request.path == "/healthz") {
    return PlainText(200, "ok");
  }
  if (request.path == "/readyz") {
    return options.is_ready() ? PlainText(200, "ok") : PlainText(503, "not ready");
  }
  if (request.path == "/metrics") {
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
            .body = prometheus::TextSerializer().Serialize(options.metrics->Collect())};
  }
  if (request.path == "/status" && options.status) {
    return {.content_type = "application/json", .body = options.status()};
  }
  if (request.path == "/trace" && options.trace) {
    if (std::string trace = options.trace(); !trace.empty()) {
      return {.content_type = "application/x-protobuf", .body = std::move(trace)};
    }
  }
  return PlainText(404, "not found");
}

class ThreadedProbeServer final : public ProbeServer {
 public:
  ~ThreadedProbeServer() override { loop_.stop(); }

  Status Run(const ProbeOptions& options) {
    const auto handle = [options](Exchange& exchange) {
      return exchange.Respond(Answer(options, exchange.request()));
    };
    const auto refuse = [](const Refusal& refusal) {
      return PlainText(refusal.status, refusal.reason);
    };
    // Idle connections must not make a liveness probe fail.
    const ServerOptions settings = {
        .address = options.address, .handle = handle, .refuse = refuse, .drops_oldest = true};
    TANDEM_ASSIGN_OR_RETURN(server_, Server::Listen(loop_, settings));
    thread_ = std::jthread([this] { loop_.run(); });
    return {};
  }

  [[nodiscard]] uint16_t port() const override { return server_->port(); }

 private:
  boost::asio::io_context loop_{1};
  std::unique_ptr<Server> server_;
  std::jthread thread_;
};

}  // namespace

Result<std::unique_ptr<ProbeServer>> ProbeServer::Start(ProbeOptions options) {
  auto server = std::make_unique<ThreadedProbeServer>();
  TANDEM_RETURN_IF_ERROR(server->Run(options));
  return std::unique_ptr<ProbeServer>(std::move(server));
}

}  // namespace tandem::http

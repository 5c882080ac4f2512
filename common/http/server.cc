#include "common/http/server.h"

#include <fmt/core.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "common/http/connection.h"
#include "common/log.h"

namespace tandem::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr auto kAcceptRetryDelay = std::chrono::milliseconds(100);
// This many beyond the limit are told why they are refused. The rest are just closed.
constexpr size_t kMaxSurplusConnections = 64;

auto Into(error_code& error) {
  return asio::redirect_error(asio::use_awaitable, error);
}

Task<void> AcceptConnections(std::shared_ptr<tcp::acceptor> acceptor,
                             std::shared_ptr<ServerState> shared) {
  asio::steady_timer retry(acceptor->get_executor());
  while (acceptor->is_open()) {
    error_code error;
    tcp::socket socket(acceptor->get_executor());
    co_await acceptor->async_accept(socket, Into(error));
    const ServerOptions& options = shared->options;
    const bool is_flooded = !options.drops_oldest &&
                            shared->connections >= options.max_connections + kMaxSurplusConnections;
    if (!error && is_flooded) {
      options.note_rejection(Rejection::kConnections);
    } else if (!error) {
      socket.set_option(tcp::no_delay(true), error);
      asio::co_spawn(acceptor->get_executor(), ServeConnection(std::move(socket), shared),
                     RethrowIfAny);
    } else if (acceptor->is_open()) {
      log::Warn("cannot accept a connection: {}", error.message());
      retry.expires_after(kAcceptRetryDelay);
      co_await retry.async_wait(Into(error));
    }
  }
}

// Throws boost::system::system_error.
void Bind(tcp::acceptor& acceptor, const HostPort& address) {
  tcp::endpoint endpoint(tcp::v6(), address.port);
  if (address.host.empty()) {
    error_code no_ipv6;
    acceptor.open(tcp::v6(), no_ipv6);
    if (no_ipv6) {
      endpoint = tcp::endpoint(tcp::v4(), address.port);
    } else {
      acceptor.set_option(asio::ip::v6_only(false));
    }
  } else {
    tcp::resolver resolver(acceptor.get_executor());
    endpoint = *resolver.resolve(address.host, std::to_string(address.port), tcp::resolver::passive)
                    .begin();
  }
  if (!acceptor.is_open()) {
    acceptor.open(endpoint.protocol());
  }
  acceptor.set_option(tcp::acceptor::reuse_address(true));
  acceptor.bind(endpoint);
  acceptor.listen();
}

class BeastServer final : public Server {
 public:
  BeastServer(std::shared_ptr<tcp::acceptor> acceptor, std::shared_ptr<ServerState> shared)
      : acceptor_(std::move(acceptor)),
        shared_(std::move(shared)),
        port_(acceptor_->local_endpoint().port()) {}

  ~BeastServer() override {
    error_code ignored;
    acceptor_->close(ignored);
  }

  [[nodiscard]] uint16_t port() const override { return port_; }
  void StopKeepingAlive() override { shared_->keeps_alive = false; }
  [[nodiscard]] size_t active_requests() const override { return shared_->active_requests; }

  [[nodiscard]] std::optional<TimePoint> last_activity() const override {
    return shared_->connections > 0 ? std::optional(shared_->last_activity.load()) : std::nullopt;
  }

 private:
  std::shared_ptr<tcp::acceptor> acceptor_;
  std::shared_ptr<ServerState> shared_;
  uint16_t port_;
};

}  // namespace

Result<std::unique_ptr<Server>> Server::Listen(asio::io_context& loop, ServerOptions options) {
  auto acceptor = std::make_shared<tcp::acceptor>(loop);
  try {
    Bind(*acceptor, options.address);
  } catch (const boost::system::system_error& failure) {
    return Error{Code::kUnavailable,
                 fmt::format("cannot listen on {}: {}", options.address.ToString(),
                             failure.code().message())};
  }
  auto shared = std::make_shared<ServerState>();
  shared->options = std::move(options);
  asio::co_spawn(loop, AcceptConnections(acceptor, shared), RethrowIfAny);
  return std::unique_ptr<Server>(std::make_unique<BeastServer>(acceptor, shared));
}

}  // namespace tandem::http

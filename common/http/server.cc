#include "common/http/server.h"

#include <fmt/core.h>

#include <atomic>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>

#include "common/log.h"

namespace tandem::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::ip::tcp;
using boost::system::error_code;
using Parser = beast::http::request_parser<beast::http::string_body>;

constexpr uint32_t kMaxHeaderBytes = 32 * 1024;
// Longer than the 60 s for which common proxies keep an idle connection, so they close first.
constexpr auto kIdleTimeout = std::chrono::seconds(75);
constexpr auto kTransferTimeout = std::chrono::seconds(60);
constexpr auto kLingerTimeout = std::chrono::seconds(5);
constexpr auto kAcceptRetryDelay = std::chrono::milliseconds(100);

auto Into(error_code& error) {
  return asio::redirect_error(asio::use_awaitable, error);
}

// Coroutines can outlive the Server, until the loop itself is destroyed, so they share this.
struct Shared {
  ServerOptions options;
  std::atomic<size_t> connections = 0;
  std::atomic<TimePoint> last_activity;
  std::atomic<size_t> active_requests = 0;
  std::atomic<bool> keeps_alive = true;
};

// Counts one request for as long as it lives.
class ActiveRequest {
 public:
  explicit ActiveRequest(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {
    ++shared_->active_requests;
  }
  ActiveRequest(const ActiveRequest&) = delete;
  ActiveRequest& operator=(const ActiveRequest&) = delete;
  ~ActiveRequest() {
    shared_->last_activity = Now();
    --shared_->active_requests;
  }

 private:
  std::shared_ptr<Shared> shared_;
};

class Connection final : public Exchange, public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, std::shared_ptr<Shared> shared)
      : socket_(std::move(socket)), timer_(socket_.get_executor()), shared_(std::move(shared)) {
    shared_->last_activity = Now();
    ++shared_->connections;
  }
  ~Connection() override { --shared_->connections; }

  Task<void> Serve() {
    if (shared_->connections > shared_->options.max_connections) {
      co_await Refuse(503, fmt::format("the server is at its limit of {} connections",
                                       shared_->options.max_connections));
    }
    while (keep_alive_) {
      std::optional<ActiveRequest> active;
      const bool received = co_await ReadRequest(active);
      if (!received) {
        break;
      }
      WatchForHangUp();
      co_await shared_->options.handle(*this);
      on_disconnect_ = nullptr;
      error_code ignored;
      socket_.cancel(ignored);
    }
  }

  [[nodiscard]] const Request& request() const override { return request_; }

  Task<void> Respond(Response response) override {
    response.headers.emplace_back("Content-Length", std::to_string(response.body.size()));
    std::string bytes = FormatHeader(response);
    if (request_.method != "HEAD") {
      bytes += response.body;
    }
    co_await Send(std::move(bytes));
  }

  Task<void> Write(std::string part) override {
    std::string bytes = TakeStreamHeader();
    if (!part.empty()) {
      bytes += chunked_ ? fmt::format("{:x}\r\n{}\r\n", part.size(), part) : part;
    }
    return Send(std::move(bytes));
  }

  Task<void> EndStream() override {
    std::string bytes = TakeStreamHeader() + (chunked_ ? "0\r\n\r\n" : "");
    co_await Send(std::move(bytes));
  }

  [[nodiscard]] bool disconnected() const override { return disconnected_; }

  void OnDisconnect(std::function<void()> callback) override {
    on_disconnect_ = std::move(callback);
  }

 private:
  Task<bool> ReadRequest(std::optional<ActiveRequest>& active) {
    request_ = {};
    streaming_ = false;
    Parser parser;
    parser.header_limit(kMaxHeaderBytes);
    parser.body_limit(shared_->options.max_body_bytes);
    error_code error;
    CloseAfter(kIdleTimeout);
    co_await beast::http::async_read_header(socket_, input_, parser, Into(error));
    if (!error) {
      active.emplace(shared_);
    }
    if (!error && beast::iequals(parser.get()[beast::http::field::expect], "100-continue")) {
      co_await Send("HTTP/1.1 100 Continue\r\n\r\n");
    }
    CloseAfter(kTransferTimeout);
    if (!error && !parser.is_done()) {
      co_await beast::http::async_read(socket_, input_, parser, Into(error));
    }
    timer_.cancel();
    if (error) {
      co_await RefuseUnreadable(error);
      co_return false;
    }
    auto& message = parser.get();
    chunked_ = message.version() >= 11;
    keep_alive_ = chunked_ && message.keep_alive();
    request_.method = message.method_string();
    request_.path = message.target().substr(0, message.target().find('?'));
    request_.body = std::move(message.body());
    co_return true;
  }

  Task<void> RefuseUnreadable(error_code error) {
    const error_code end_of_stream = beast::http::error::end_of_stream;
    if (error == beast::http::error::body_limit) {
      co_await Refuse(413, fmt::format("the request body is larger than the limit of {} bytes",
                                       shared_->options.max_body_bytes));
    } else if (error == beast::http::error::header_limit) {
      co_await Refuse(431, fmt::format("the request headers are larger than the limit of {} bytes",
                                       kMaxHeaderBytes));
    } else if (error.category() == end_of_stream.category() && error != end_of_stream) {
      co_await Refuse(400, "the request is not valid HTTP: " + error.message());
    }
  }

  // Closing with unread input resets the connection, and the client may lose the answer. So this
  // discards what the client is still sending, for a short while.
  Task<void> Refuse(int status, std::string reason) {
    keep_alive_ = false;
    co_await Respond(shared_->options.refuse(status, reason));
    error_code error;
    socket_.shutdown(tcp::socket::shutdown_send, error);
    CloseAfter(kLingerTimeout);
    input_.clear();
    while (!error) {
      co_await socket_.async_read_some(input_.prepare(kMaxHeaderBytes), Into(error));
    }
  }

  Task<void> Send(std::string bytes) {
    error_code error;
    CloseAfter(kTransferTimeout);
    co_await asio::async_write(socket_, asio::buffer(bytes), Into(error));
    timer_.cancel();
    if (error) {
      NoteHangUp();
    }
  }

  // Settles whether the connection is kept, since the client goes by what this says.
  std::string FormatHeader(const Response& response) {
    keep_alive_ = keep_alive_ && shared_->keeps_alive;
    const auto reason = beast::http::obsolete_reason(beast::http::int_to_status(response.status));
    std::string header = fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\n", response.status,
                                     reason, response.content_type);
    for (const auto& [name, value] : response.headers) {
      header += fmt::format("{}: {}\r\n", name, value);
    }
    return header + (keep_alive_ ? "\r\n" : "Connection: close\r\n\r\n");
  }

  // The header of a stream the first time, and nothing after that.
  std::string TakeStreamHeader() {
    if (std::exchange(streaming_, true)) {
      return "";
    }
    Response response{.content_type = "text/event-stream; charset=utf-8",
                      .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}};
    if (chunked_) {
      response.headers.emplace_back("Transfer-Encoding", "chunked");
    }
    return FormatHeader(response);
  }

  void CloseAfter(Duration timeout) {
    timer_.expires_after(timeout);
    timer_.async_wait([weak = weak_from_this()](error_code error) {
      const auto self = weak.lock();
      if (!error && self) {
        self->socket_.close(error);
      }
    });
  }

  // If the client sends its next request early, the watch ends, and a failed write tells instead.
  void WatchForHangUp() {
    socket_.async_receive(asio::buffer(&peeked_, 1), tcp::socket::message_peek,
                          [self = shared_from_this()](error_code error, size_t /*size*/) {
                            if (error && error != asio::error::operation_aborted) {
                              self->NoteHangUp();
                            }
                          });
  }

  void NoteHangUp() {
    disconnected_ = true;
    keep_alive_ = false;
    if (on_disconnect_) {
      std::exchange(on_disconnect_, nullptr)();
    }
  }

  tcp::socket socket_;
  asio::steady_timer timer_;
  std::shared_ptr<Shared> shared_;
  beast::flat_buffer input_;
  Request request_;
  std::function<void()> on_disconnect_;
  char peeked_ = 0;
  bool disconnected_ = false;
  bool keep_alive_ = true;
  bool chunked_ = true;
  bool streaming_ = false;
};

Task<void> ServeConnection(std::shared_ptr<Connection> connection) {
  co_await connection->Serve();
}

Task<void> AcceptConnections(std::shared_ptr<tcp::acceptor> acceptor,
                             std::shared_ptr<Shared> shared) {
  asio::steady_timer retry(acceptor->get_executor());
  while (acceptor->is_open()) {
    error_code error;
    tcp::socket socket(acceptor->get_executor());
    co_await acceptor->async_accept(socket, Into(error));
    if (!error) {
      socket.set_option(tcp::no_delay(true), error);
      asio::co_spawn(acceptor->get_executor(),
                     ServeConnection(std::make_shared<Connection>(std::move(socket), shared)),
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
  BeastServer(std::shared_ptr<tcp::acceptor> acceptor, std::shared_ptr<Shared> shared)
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
  std::shared_ptr<Shared> shared_;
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
  auto shared = std::make_shared<Shared>();
  shared->options = std::move(options);
  asio::co_spawn(loop, AcceptConnections(acceptor, shared), RethrowIfAny);
  return std::unique_ptr<Server>(std::make_unique<BeastServer>(acceptor, shared));
}

}  // namespace tandem::http

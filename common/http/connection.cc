#include "common/http/connection.h"

#include <fmt/core.h>
#include <poll.h>

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/http/status.hpp>

#include "common/files.h"
#include "common/http/request_reader.h"

namespace tandem::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::ip::tcp;
using boost::system::error_code;

// Longer than the 60 s for which common proxies keep an idle connection, so they close first.
constexpr auto kIdleTimeout = std::chrono::seconds(75);
// For the handshake too. Each takes a round trip or two.
constexpr Duration kHeaderTimeout = std::chrono::seconds(10);
constexpr auto kLingerTimeout = std::chrono::seconds(5);
constexpr auto kHangUpCheckInterval = std::chrono::milliseconds(100);
constexpr size_t kReadBytes = 4096;
constexpr size_t kBodyReadBytes = 64 * 1024;

// Counts one request, and its body, for as long as it lives.
class ActiveRequest {
 public:
  explicit ActiveRequest(ServerState& server) : server_(server) { ++server_.active_requests; }
  ActiveRequest(const ActiveRequest&) = delete;
  ActiveRequest& operator=(const ActiveRequest&) = delete;
  ~ActiveRequest() {
    server_.body_bytes -= body_bytes_;
    server_.last_activity = Now();
    --server_.active_requests;
  }

  // False if the bodies of all requests now exceed their budget.
  [[nodiscard]] bool Grow(size_t body_bytes) {
    server_.body_bytes += body_bytes - std::exchange(body_bytes_, body_bytes);
    return server_.body_bytes <= server_.options.max_total_body_bytes;
  }

 private:
  ServerState& server_;
  size_t body_bytes_ = 0;
};

class Connection final : public Exchange, public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, std::shared_ptr<ServerState> server)
      : server_(std::move(server)),
        options_(server_->options),
        transport_(std::move(socket), options_.tls ? options_.tls() : nullptr),
        timer_(transport_.socket().get_executor()),
        hang_up_timer_(timer_.get_executor()),
        reader_(options_.max_body_bytes),
        is_surplus_(++server_->connections > options_.max_connections && !options_.drops_oldest),
        number_(++server_->connections_ever) {
    server_->last_activity = Now();
    if (options_.drops_oldest) {
      TakeAPlace();
    }
  }
  ~Connection() override {
    server_->places.erase(number_);
    --server_->connections;
  }

  Task<void> Serve() {
    const bool greeted = co_await Greet();
    if (!greeted) {
      co_return;
    }
    while (keep_alive_) {
      std::optional<ActiveRequest> active;
      const bool received = co_await ReadRequest(active);
      if (!received) {
        break;
      }
      WatchForHangUp();
      co_await options_.handle(*this);
      on_disconnect_ = nullptr;
      ++requests_answered_;
      error_code ignored;
      transport_.socket().cancel(ignored);
    }
    co_await Finish();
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
  [[nodiscard]] Duration HeaderTimeout() const {
    return std::min(kHeaderTimeout, options_.transfer_timeout);
  }

  void TakeAPlace() {
    server_->places[number_] = &transport_.socket();
    if (server_->places.size() > options_.max_connections) {
      error_code ignored;
      server_->places.extract(server_->places.begin()).mapped()->close(ignored);
    }
  }

  // False if there is no way to talk to the client.
  Task<bool> Greet() {
    error_code error;
    ExpireAfter(HeaderTimeout());
    co_await transport_.Handshake(error);
    if (error) {
      options_.note_rejection(Rejection::kHandshake);
      co_return false;
    }
    if (is_surplus_) {
      const Refusal full = {
          Rejection::kConnections, 503,
          fmt::format("the server is at its limit of {} connections", options_.max_connections)};
      co_await Refuse(full);
    }
    co_return true;
  }

  Task<bool> ReadRequest(std::optional<ActiveRequest>& active) {
    // Assigning would keep the last body's memory.
    std::exchange(request_, {});
    streaming_ = false;
    reader_.Begin();
    ExpireAfter(kIdleTimeout);
    bool is_sound = reader_.has_input();
    if (!is_sound) {
      is_sound = co_await ReadMore(kReadBytes);
    }
    if (is_sound) {
      is_sound = co_await ReadHeader();
    }
    if (is_sound) {
      active.emplace(*server_);
      is_sound = co_await ReadBody(*active);
    }
    Disarm();
    if (refusal_) {
      co_await Refuse(*refusal_);
    }
    co_return is_sound;
  }

  Task<bool> ReadHeader() {
    ExpireAfter(HeaderTimeout());
    while (!(refusal_ = reader_.Parse()) && !reader_.has_header()) {
      const bool has_more = co_await ReadMore(kReadBytes);
      if (!has_more) {
        NoteSlowWriter("headers", HeaderTimeout());
        co_return false;
      }
    }
    if (!refusal_) {
      request_ = reader_.Header();
      refusal_ = options_.admit(request_);
    }
    co_return !refusal_;
  }

  Task<bool> ReadBody(ActiveRequest& active) {
    if (reader_.expects_continue()) {
      co_await Send("HTTP/1.1 100 Continue\r\n\r\n");
    }
    ExpireAfter(options_.transfer_timeout);
    while (!(refusal_ = reader_.Parse())) {
      if (!active.Grow(reader_.body_bytes()) && reader_.body_bytes() > 0) {
        refusal_ = {Rejection::kBodyBudget, 503,
                    fmt::format("the open requests' bodies are at their limit of {} bytes",
                                options_.max_total_body_bytes)};
        break;
      }
      if (reader_.is_done()) {
        chunked_ = reader_.takes_chunks();
        keep_alive_ = reader_.keeps_alive();
        request_.body = reader_.TakeBody();
        co_return true;
      }
      const bool has_more = co_await ReadMore(kBodyReadBytes);
      if (!has_more) {
        NoteSlowWriter("body", options_.transfer_timeout);
        break;
      }
    }
    co_return false;
  }

  Task<bool> ReadMore(size_t max_bytes) {
    error_code error;
    if (!expired_) {
      const size_t count = co_await transport_.ReadSome(reader_.Prepare(max_bytes), error);
      reader_.Commit(count);
    }
    co_return !error && !expired_;
  }

  void NoteSlowWriter(std::string_view part, Duration timeout) {
    if (expired_) {
      refusal_ = {Rejection::kSlowWriter, 408,
                  fmt::format("the request's {} did not arrive within the limit of {:g} s", part,
                              ToSeconds(timeout))};
    }
  }

  Task<void> Refuse(Refusal refusal) {
    options_.note_rejection(refusal.rejection);
    keep_alive_ = false;
    has_refused_ = true;
    reader_.Discard();
    co_await Respond(options_.refuse(refusal));
  }

  // Closing with unread input resets the connection, and the client may lose the answer. So after a
  // refusal this discards what the client is still sending, for a short while.
  Task<void> Finish() {
    if (disconnected_) {
      co_return;
    }
    ExpireAfter(kLingerTimeout);
    co_await transport_.Finish();
    tcp::socket& socket = transport_.socket();
    error_code error;
    socket.shutdown(tcp::socket::shutdown_send, error);
    while (has_refused_ && !error && !expired_) {
      co_await socket.async_read_some(reader_.Prepare(kBodyReadBytes / 4),
                                      asio::redirect_error(asio::use_awaitable, error));
    }
  }

  Task<void> Send(std::string bytes) {
    if (disconnected_) {
      co_return;
    }
    // Nearly every token goes at once, and so needs no timer and no turn of the loop.
    const size_t sent = transport_.WriteAtOnce(asio::buffer(bytes));
    if (sent > 0 && sent == bytes.size()) {
      Disarm();
      co_return;
    }
    error_code error;
    ExpireAfter(options_.transfer_timeout);
    co_await transport_.Write(asio::buffer(bytes) + sent, error);
    Disarm();
    if (expired_) {
      options_.note_rejection(Rejection::kSlowReader);
    }
    if (error || expired_) {
      NoteHangUp();
    }
  }

  // Settles whether the connection is kept, since the client goes by what this says.
  std::string FormatHeader(const Response& response) {
    keep_alive_ = keep_alive_ && server_->keeps_alive;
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

  // Then the operation in progress fails, and the socket stays fit for a refusal.
  void ExpireAfter(Duration timeout) {
    expired_ = false;
    timer_.expires_after(timeout);
    AwaitExpiry();
  }

  void Disarm() { timer_.expires_at(TimePoint::max()); }

  // Again and again, since a cancellation can fall between two steps of a TLS operation.
  void AwaitExpiry() {
    timer_.async_wait([weak = weak_from_this()](error_code error) {
      const auto self = weak.lock();
      // The timer may have been set anew after this was queued.
      if (!error && self && self->timer_.expiry() <= Now()) {
        self->expired_ = true;
        self->transport_.socket().cancel(error);
        self->timer_.expires_after(kHangUpCheckInterval);
        self->AwaitExpiry();
      }
    });
  }

  void WatchForHangUp() {
    transport_.socket().async_receive(
        asio::buffer(&peeked_, 1), tcp::socket::message_peek,
        [self = shared_from_this(), request = requests_answered_](error_code error, size_t) {
          if (!error) {
            self->PollForHangUp(request);
          } else if (error != asio::error::operation_aborted) {
            self->NoteHangUp();
          }
        });
  }

  // For when the end would lie behind unread bytes: TLS's farewell, or the next request.
  void PollForHangUp(uint64_t request) {
    if (request != requests_answered_) {
      return;
    }
    if (WaitForFd(transport_.socket().native_handle(), POLLRDHUP, Now())) {
      NoteHangUp();
      return;
    }
    hang_up_timer_.expires_after(kHangUpCheckInterval);
    hang_up_timer_.async_wait([weak = weak_from_this(), request](error_code error) {
      if (const auto self = weak.lock(); self && !error) {
        self->PollForHangUp(request);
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

  const std::shared_ptr<ServerState> server_;
  const ServerOptions& options_;
  Transport transport_;
  asio::steady_timer timer_;
  asio::steady_timer hang_up_timer_;
  RequestReader reader_;
  const bool is_surplus_;
  const uint64_t number_;
  Request request_;
  // Why the request that is being read will not be handled.
  std::optional<Refusal> refusal_;
  std::function<void()> on_disconnect_;
  uint64_t requests_answered_ = 0;
  char peeked_ = 0;
  bool expired_ = false;
  bool has_refused_ = false;
  bool disconnected_ = false;
  bool keep_alive_ = true;
  bool chunked_ = true;
  bool streaming_ = false;
};

Task<void> Serve(std::shared_ptr<Connection> connection) {
  co_await connection->Serve();
}

}  // namespace

Task<void> ServeConnection(tcp::socket socket, std::shared_ptr<ServerState> server) {
  return Serve(std::make_shared<Connection>(std::move(socket), std::move(server)));
}

}  // namespace tandem::http

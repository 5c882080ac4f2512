#include "common/http/client.h"

#include <fmt/core.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/parser.hpp>
#include <limits>
#include <optional>

namespace tandem::http {

namespace asio = boost::asio;
namespace beast = boost::beast;
using boost::system::error_code;

class ClientTls {
 public:
  asio::ssl::context context{asio::ssl::context::tls_client};
};

namespace {

constexpr auto kAbandonCheckInterval = std::chrono::milliseconds(50);
constexpr size_t kReadBytes = 16 << 10;
// Bounds a header, or a chunk's size line, that never ends.
constexpr size_t kMaxUnparsedBytes = 64 << 10;
constexpr size_t kMaxProbeBodyBytes = 8'000'000;

std::string FormatHead(const Query& query, const HostPort& server) {
  std::string head =
      fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\n", query.body.empty() ? "GET" : "POST", query.path,
                  server.ToString());
  if (!query.body.empty()) {
    head +=
        fmt::format("Content-Type: application/json\r\nContent-Length: {}\r\n", query.body.size());
  }
  for (const auto& [name, value] : query.headers) {
    head += fmt::format("{}: {}\r\n", name, value);
  }
  return head + "\r\n";
}

Status CheckHeaders(const Query& query) {
  for (const auto& [name, value] : query.headers) {
    if (value.find_first_of("\r\n") != std::string_view::npos) {
      return Error{Code::kInvalidArgument, fmt::format("the header {} has a line break", name)};
    }
  }
  return {};
}

}  // namespace

// After an error it is of no more use.
class Client::Connection {
 public:
  Status Open(const Target& target, const Patience& patience) {
    error_code error;
    const asio::ip::address address = asio::ip::make_address(target.address.host, error);
    if (error) {
      return Error{Code::kUnavailable, error.message()};
    }
    socket_.async_connect({address, target.address.port}, Recorder{*this});
    TANDEM_RETURN_IF_ERROR(Complete(patience, Code::kUnavailable));
    socket_.set_option(asio::ip::tcp::no_delay(true), error);
    if (!target.tls) {
      return {};
    }
    tls_.emplace(socket_, target.tls->context);
    tls_->async_handshake(asio::ssl::stream_base::client, Recorder{*this});
    return Complete(patience, Code::kUnavailable);
  }

  Result<int> Send(std::string_view head, std::string_view body, const Patience& patience) {
    parser_.emplace();
    parser_->eager(true);
    parser_->body_limit(std::numeric_limits<uint64_t>::max());
    const std::array buffers = {asio::buffer(head), asio::buffer(body)};
    if (tls_) {
      asio::async_write(*tls_, buffers, Recorder{*this});
    } else {
      asio::async_write(socket_, buffers, Recorder{*this});
    }
    TANDEM_RETURN_IF_ERROR(Complete(patience, Code::kDataLoss));
    while (!parser_->is_header_done()) {
      TANDEM_RETURN_IF_ERROR(Receive(patience));
    }
    return static_cast<int>(parser_->get().result_int());
  }

  Result<std::string> Read(const Patience& patience) {
    std::string& body = parser_->get().body();
    while (body.empty() && !parser_->is_done()) {
      TANDEM_RETURN_IF_ERROR(Receive(patience));
    }
    return std::exchange(body, {});
  }

  [[nodiscard]] bool reusable() const {
    return parser_ && parser_->is_done() && parser_->keep_alive() && unparsed_.empty();
  }

 private:
  // Beast's string body would reserve whatever length the server announces.
  struct Parts {
    using value_type = std::string;

    // NOLINTBEGIN(readability-identifier-naming): Beast's names.
    struct reader {
      template <typename Header>
      reader(Header& /*header*/, std::string& body) : parts(body) {}

      static void init(const boost::optional<uint64_t>& /*length*/, error_code& error) {
        error = {};
      }
      size_t put(const asio::const_buffer& part, error_code& error) {
        error = {};
        parts.append(static_cast<const char*>(part.data()), part.size());
        return part.size();
      }
      static void finish(error_code& error) { error = {}; }

      std::string& parts;
    };
    // NOLINTEND(readability-identifier-naming)
  };

  struct Recorder {
    void operator()(error_code error, size_t size = 0) const {
      connection.outcome_ = error;
      connection.transferred_ = size;
    }

    Connection& connection;
  };

  // Runs the operation that has been started. `failure` is the code if the socket fails.
  Status Complete(const Patience& patience, Code failure) {
    outcome_.reset();
    loop_.restart();
    const std::stop_callback interrupt(patience.stop, [this] { loop_.stop(); });
    while (!outcome_) {
      if (patience.stop.stop_requested() || IsAbandoned(patience)) {
        return Error{Code::kCancelled, "cancelled"};
      }
      if (Now() >= patience.deadline) {
        return Error{Code::kDeadlineExceeded, "no answer in time"};
      }
      loop_.run_until(patience.abandoned ? std::min(patience.deadline, After(kAbandonCheckInterval))
                                         : patience.deadline);
    }
    return *outcome_ ? Error{failure, outcome_->message()} : Status();
  }

  // Asking may take a system call, which is too much for each token of a stream.
  bool IsAbandoned(const Patience& patience) {
    if (!patience.abandoned || Now() < next_abandon_check_) {
      return false;
    }
    next_abandon_check_ = After(kAbandonCheckInterval);
    return patience.abandoned();
  }

  Status Receive(const Patience& patience) {
    if (tls_) {
      tls_->async_read_some(asio::buffer(input_), Recorder{*this});
    } else {
      socket_.async_read_some(asio::buffer(input_), Recorder{*this});
    }
    const Status received = Complete(patience, Code::kDataLoss);
    if (outcome_ == error_code(asio::error::eof)) {
      return ParseEnd();
    }
    TANDEM_RETURN_IF_ERROR(received);
    unparsed_.append(input_.data(), transferred_);
    return Parse();
  }

  Status Parse() {
    error_code error;
    while (!error && !unparsed_.empty() && !parser_->is_done()) {
      unparsed_.erase(0, parser_->put(asio::buffer(unparsed_), error));
    }
    if (error && (error != beast::http::error::need_more || unparsed_.size() > kMaxUnparsedBytes)) {
      return Error{Code::kDataLoss, fmt::format("the answer is not HTTP ({})", error.message())};
    }
    return {};
  }

  Status ParseEnd() {
    error_code error = beast::http::error::partial_message;
    if (parser_->got_some()) {
      parser_->put_eof(error);
    }
    return error ? Error{Code::kDataLoss, "the server closed the connection early"} : Status();
  }

  asio::io_context loop_{1};
  asio::ip::tcp::socket socket_{loop_};
  std::optional<asio::ssl::stream<asio::ip::tcp::socket&>> tls_;
  // Of the last operation.
  std::optional<error_code> outcome_;
  size_t transferred_ = 0;
  TimePoint next_abandon_check_;

  std::array<char, kReadBytes> input_;
  std::string unparsed_;
  std::optional<beast::http::response_parser<Parts>> parser_;
};

Result<std::shared_ptr<ClientTls>> LoadClientTls(const TlsFiles& files) {
  auto tls = std::make_shared<ClientTls>();
  asio::ssl::context& context = tls->context;
  // OpenSSL would otherwise ask the terminal for an encrypted key's password.
  context.set_password_callback([](size_t /*length*/, auto /*purpose*/) { return std::string(); });
  context.set_verify_mode(asio::ssl::verify_peer);
  error_code error;
  const auto complain = [&error](std::string_view what, const std::string& file) {
    return Error{Code::kFailedPrecondition,
                 fmt::format("cannot read {} from {}: {}", what, file, error.message())};
  };
  if (context.load_verify_file(files.authority, error)) {
    return complain("an authority", files.authority);
  }
  if (context.use_certificate_chain_file(files.certificate, error)) {
    return complain("a certificate", files.certificate);
  }
  if (context.use_private_key_file(files.key, asio::ssl::context::pem, error)) {
    return complain("the certificate's key, unencrypted,", files.key);
  }
  return tls;
}

Client::Client(Target target) : target_(std::move(target)) {}

Client::~Client() = default;

Result<Response> Client::Fetch(const Query& query, const Patience& patience,
                               size_t max_body_bytes) {
  TANDEM_ASSIGN_OR_RETURN(const int status, Send(query, patience));
  TANDEM_ASSIGN_OR_RETURN(std::string body, ReadAll(patience, max_body_bytes));
  return Response{.status = status, .body = std::move(body)};
}

Result<int> Client::Send(const Query& query, const Patience& patience) {
  TANDEM_RETURN_IF_ERROR(CheckHeaders(query));
  context_ = fmt::format("{} {}://{}{}", query.body.empty() ? "GET" : "POST",
                         target_.tls ? "https" : "http", target_.address.ToString(), query.path);
  const std::string head = FormatHead(query, target_.address);
  // The server may have closed a kept connection, and only a GET can be sent twice.
  if (connection_ && connection_->reusable() && query.body.empty()) {
    Result<int> status = connection_->Send(head, query.body, patience);
    if (status.ok() || status.error().code != Code::kDataLoss) {
      return status.ok() ? status : Fail(status.error());
    }
  }
  try {
    connection_ = std::make_unique<Connection>();
  } catch (const boost::system::system_error& failure) {
    return Fail({Code::kUnavailable, failure.what()});
  }
  if (const Status opened = connection_->Open(target_, patience); !opened.ok()) {
    return Fail(opened.error());
  }
  Result<int> status = connection_->Send(head, query.body, patience);
  return status.ok() ? status : Fail(status.error());
}

Result<std::string> Client::Read(const Patience& patience) {
  Result<std::string> part = connection_->Read(patience);
  return part.ok() ? std::move(part) : Fail(part.error());
}

Result<std::string> Client::ReadAll(const Patience& patience, size_t max_bytes) {
  std::string body;
  while (body.size() <= max_bytes) {
    TANDEM_ASSIGN_OR_RETURN(const std::string part, Read(patience));
    if (part.empty()) {
      return body;
    }
    body += part;
  }
  return Fail({Code::kDataLoss, fmt::format("the answer is longer than {} bytes", max_bytes)});
}

Error Client::Fail(const Error& error) {
  connection_.reset();
  return error.Within(context_);
}

Result<Response> Get(const HostPort& server, std::string_view path, Duration timeout) {
  return Client({server}).Fetch({.path = path, .headers = {{"Connection", "close"}}},
                                {After(timeout)}, kMaxProbeBodyBytes);
}

}  // namespace tandem::http

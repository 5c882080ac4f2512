#include "common/http/transport.h"

#include <sys/socket.h>

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include "common/http/server_tls.h"

namespace tandem::http {

namespace asio = boost::asio;

class ServerTls {
 public:
  asio::ssl::context context{asio::ssl::context::tls_server};
};

struct Transport::Secured {
  Secured(Socket& socket, std::shared_ptr<ServerTls> settings)
      : tls(std::move(settings)), stream(socket, tls->context) {}

  std::shared_ptr<ServerTls> tls;
  asio::ssl::stream<Socket&> stream;
};

namespace {

auto Into(Transport::ErrorCode& error) {
  return asio::redirect_error(asio::use_awaitable, error);
}

}  // namespace

Result<std::shared_ptr<ServerTls>> MakeServerTls(const tls::Identity& identity) {
  auto settings = std::make_shared<ServerTls>();
  asio::ssl::context& context = settings->context;
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.native_handle(), SSL_OP_NO_RENEGOTIATION);
  // Clients resume with tickets, which cost us no memory.
  SSL_CTX_set_session_cache_mode(context.native_handle(), SSL_SESS_CACHE_OFF);
  try {
    SSL_CTX_set_cipher_list(context.native_handle(), "ECDHE+AESGCM:ECDHE+CHACHA20");
    context.use_certificate_chain(asio::buffer(identity.chain));
    context.use_private_key(asio::buffer(identity.key), asio::ssl::context::pem);
  } catch (const boost::system::system_error& failure) {
    return Error{Code::kInvalidArgument, "OpenSSL refuses it: " + failure.code().message()};
  }
  return settings;
}

Transport::Transport(Socket socket, std::shared_ptr<ServerTls> tls)
    : socket_(std::move(socket)),
      secured_(tls ? std::make_unique<Secured>(socket_, std::move(tls)) : nullptr) {}

Transport::~Transport() = default;

Task<void> Transport::Handshake(ErrorCode& error) {
  if (secured_) {
    co_await secured_->stream.async_handshake(asio::ssl::stream_base::server, Into(error));
  }
}

Task<void> Transport::Finish() {
  if (secured_) {
    SSL_set_shutdown(secured_->stream.native_handle(), SSL_RECEIVED_SHUTDOWN);
    ErrorCode ignored;
    co_await secured_->stream.async_shutdown(Into(ignored));
  }
}

Task<size_t> Transport::ReadSome(asio::mutable_buffer buffer, ErrorCode& error) {
  if (secured_) {
    return secured_->stream.async_read_some(buffer, Into(error));
  }
  return socket_.async_read_some(buffer, Into(error));
}

size_t Transport::WriteAtOnce(asio::const_buffer buffer) {
  if (secured_) {
    return 0;
  }
  const ssize_t sent =
      send(socket_.native_handle(), buffer.data(), buffer.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  return std::max<ssize_t>(sent, 0);
}

Task<size_t> Transport::Write(asio::const_buffer buffer, ErrorCode& error) {
  if (secured_) {
    return asio::async_write(secured_->stream, buffer, Into(error));
  }
  return asio::async_write(socket_, buffer, Into(error));
}

}  // namespace tandem::http

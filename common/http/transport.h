#pragma once

#include <memory>

#include "common/http/task.h"
// After task.h, which mends Boost's includes.
#include <boost/asio/ip/tcp.hpp>

namespace tandem::http {

class ServerTls;

// The bytes of one accepted connection, with or without TLS. Errors come back in `error`.
class Transport {
 public:
  using Socket = boost::asio::ip::tcp::socket;
  using ErrorCode = boost::system::error_code;

  // `tls` is null for none.
  Transport(Socket socket, std::shared_ptr<ServerTls> tls);
  ~Transport();

  // These two do nothing without TLS. Finish does not wait for the client's answer.
  Task<void> Handshake(ErrorCode& error);
  Task<void> Finish();

  Task<size_t> ReadSome(boost::asio::mutable_buffer buffer, ErrorCode& error);
  // As much as goes without waiting, which may be nothing. Any error is left for Write to find.
  size_t WriteAtOnce(boost::asio::const_buffer buffer);
  Task<size_t> Write(boost::asio::const_buffer buffer, ErrorCode& error);

  Socket& socket() { return socket_; }

 private:
  struct Secured;

  Socket socket_;
  std::unique_ptr<Secured> secured_;
};

}  // namespace tandem::http

#include "common/http/client.h"

#include <fmt/core.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>

namespace tandem::http {

Result<Response> Get(const HostPort& server, std::string_view path, Duration timeout) {
  namespace asio = boost::asio;
  const std::string context = fmt::format("GET http://{}{}", server.ToString(), path);
  const TimePoint deadline = After(timeout);
  boost::system::error_code error;
  const asio::ip::tcp::endpoint endpoint(asio::ip::make_address(server.host, error), server.port);
  const std::string request = fmt::format(
      "GET {} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", path, server.ToString());
  boost::beast::flat_buffer input;
  boost::beast::http::response<boost::beast::http::string_body> response;
  asio::io_context loop(1);
  asio::ip::tcp::socket socket(loop);

  const auto record = [&](boost::system::error_code result, size_t /*size*/ = 0) {
    error = result;
  };
  const auto complete = [&] {
    error = asio::error::timed_out;
    loop.restart();
    loop.run_until(deadline);
  };
  if (!error) {
    socket.async_connect(endpoint, record);
    complete();
  }
  if (!error) {
    asio::async_write(socket, asio::buffer(request), record);
    complete();
  }
  if (!error) {
    boost::beast::http::async_read(socket, input, response, record);
    complete();
  }
  if (error) {
    const Code code =
        error == asio::error::timed_out ? Code::kDeadlineExceeded : Code::kUnavailable;
    return Error{code, error.message()}.Within(context);
  }
  return Response{.status = static_cast<int>(response.result_int()),
                  .body = std::move(response.body())};
}

}  // namespace tandem::http

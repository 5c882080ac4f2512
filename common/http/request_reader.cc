#include "common/http/request_reader.h"

#include <fmt/core.h>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

namespace tandem::http {
namespace {

namespace beast = boost::beast;
using Field = beast::http::field;
using Failure = beast::http::error;

constexpr unsigned kHttp11 = 11;

Refusal HeaderTooLarge() {
  return {Rejection::kHeaderSize, 431,
          fmt::format("the request headers are larger than the limit of {} bytes",
                      RequestReader::kMaxHeaderBytes)};
}

}  // namespace

struct RequestReader::State {
  beast::flat_buffer input;
  // Since the request's start, or the last byte of its body.
  size_t framing_bytes = 0;
  std::optional<beast::http::request_parser<beast::http::string_body>> parser;
};

RequestReader::RequestReader(size_t max_body_bytes)
    : max_body_bytes_(max_body_bytes), state_(std::make_unique<State>()) {
  Begin();
}

RequestReader::~RequestReader() = default;

void RequestReader::Begin() {
  state_->framing_bytes = 0;
  state_->parser.emplace();
  state_->parser->header_limit(kMaxHeaderBytes);
  state_->parser->body_limit(max_body_bytes_);
}

void RequestReader::Discard() {
  state_ = std::make_unique<State>();
  Begin();
}

boost::asio::mutable_buffer RequestReader::Prepare(size_t max_bytes) {
  return state_->input.prepare(max_bytes);
}

void RequestReader::Commit(size_t bytes) {
  state_->input.commit(bytes);
}

bool RequestReader::has_input() const {
  return state_->input.size() > 0;
}

std::optional<Refusal> RequestReader::Parse() {
  const bool had_header = has_header();
  boost::system::error_code error;
  // Beast limits neither a header that comes field by field, nor a chunk's size line, nor trailers,
  // and throws at a field of 64 KiB. So it is shown only what is left of the limit.
  bool is_over_limit = false;
  while (!error && has_input() && !is_done() && has_header() == had_header) {
    const size_t allowed = kMaxHeaderBytes - state_->framing_bytes;
    const size_t body_before = body_bytes();
    if (allowed == 0) {
      return HeaderTooLarge();
    }
    is_over_limit = state_->input.size() >= allowed;
    const size_t used =
        state_->parser->put(boost::asio::buffer(state_->input.data(), allowed), error);
    state_->input.consume(used);
    const bool starts_anew = body_bytes() > body_before || has_header() != had_header;
    state_->framing_bytes = starts_anew ? 0 : state_->framing_bytes + used;
  }
  if (error == Failure::body_limit) {
    return Refusal{
        Rejection::kBodySize, 413,
        fmt::format("the request body is larger than the limit of {} bytes", max_body_bytes_)};
  }
  if (error == Failure::header_limit || (error == Failure::need_more && is_over_limit)) {
    return HeaderTooLarge();
  }
  if (error && error != Failure::need_more) {
    return Refusal{Rejection::kMalformed, 400, "the request is not valid HTTP: " + error.message()};
  }
  return std::nullopt;
}

bool RequestReader::has_header() const {
  return state_->parser->is_header_done();
}

bool RequestReader::is_done() const {
  return state_->parser->is_done();
}

Request RequestReader::Header() const {
  const auto& message = state_->parser->get();
  return {.method = std::string(message.method_string()),
          .path = std::string(message.target().substr(0, message.target().find('?'))),
          .authorization = std::string(message[Field::authorization])};
}

bool RequestReader::expects_continue() const {
  return beast::iequals(state_->parser->get()[Field::expect], "100-continue");
}

bool RequestReader::takes_chunks() const {
  return state_->parser->get().version() >= kHttp11;
}

bool RequestReader::keeps_alive() const {
  return takes_chunks() && state_->parser->get().keep_alive();
}

size_t RequestReader::body_bytes() const {
  return state_->parser->get().body().size();
}

// A stream may last for minutes, and needs no input buffer meanwhile.
std::string RequestReader::TakeBody() {
  state_->input.shrink_to_fit();
  return std::move(state_->parser->get().body());
}

}  // namespace tandem::http

#pragma once

#include <string>
#include <utility>
#include <vector>

namespace tandem::http {

struct Request {
  std::string method;
  // Without the query, and not decoded.
  std::string path;
  // The header's value. Empty for none.
  std::string authorization;
  std::string body;
};

struct Response {
  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

}  // namespace tandem::http

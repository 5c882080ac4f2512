// A client's bytes, as HTTP and as the body of a completion request.
#include "router/openai/request.h"

#include <nlohmann/json.hpp>

#include "common/http/request_reader.h"
#include "e2e/fuzz/target.h"

namespace tandem::fuzz {
namespace {

void ReadAsHttp(std::string_view input) {
  constexpr size_t kMaxBodyBytes = 200;
  http::RequestReader reader(kMaxBodyBytes);
  for (const std::string_view part : Cut(input)) {
    reader.Commit(part.copy(static_cast<char*>(reader.Prepare(part.size()).data()), part.size()));
    // It stops once at the header's end.
    if (reader.Parse() || reader.Parse()) {
      return;
    }
    if (reader.is_done()) {
      std::ignore = reader.Header();
      Require(reader.TakeBody().size() <= kMaxBodyBytes, "a body is over the limit");
      reader.Begin();
    }
  }
}

}  // namespace

void Try(std::string_view input) {
  ReadAsHttp(input);
  for (const auto endpoint : {router::Endpoint::kChat, router::Endpoint::kCompletion}) {
    for (const auto& parsed :
         {router::ParseRequest(endpoint, input, 0), router::ParseEnvelope(endpoint, input)}) {
      if (const auto* mistake = std::get_if<router::ApiError>(&parsed)) {
        Require(nlohmann::json::accept(mistake->ToJson()), "an error is not JSON");
      }
    }
  }
}

}  // namespace tandem::fuzz

#pragma once

#include <string>
#include <string_view>

namespace tandem::router {

// `text`, which must be valid UTF-8, as a JSON string with its quotes. Answers are written by hand
// with this, because building a JSON tree for each token would cost more than the rest of its path.
std::string Quoted(std::string_view text);

}  // namespace tandem::router

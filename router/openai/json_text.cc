#include "router/openai/json_text.h"

#include <fmt/core.h>

namespace tandem::router {

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) {
    if (character == '"' || character == '\\') {
      quoted += '\\';
      quoted += character;
    } else if (character == '\n') {
      quoted += "\\n";
    } else if (static_cast<unsigned char>(character) < 0x20) {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(character));
    } else {
      quoted += character;
    }
  }
  return quoted + '"';
}

}  // namespace tandem::router

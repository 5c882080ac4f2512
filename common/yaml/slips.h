#pragma once

#include <string>
#include <string_view>

namespace YAML {  // NOLINT(readability-identifier-naming): yaml-cpp's.
class Exception;
}  // namespace YAML

// Slips of typing and pasting, which are hard to see and which the parser meets late or never.
namespace tandem::yaml {

// Throws a Refusal if an unquoted scalar has curly quotes around it, or an unusual space at either
// end. YAML would make them part of the text, which is seldom what was meant.
void RefuseLookalikesAround(std::string_view scalar);

// What to add to yaml-cpp's complaint about `text`. It starts with "; ", or is empty.
std::string LikelyCause(const std::string& text, const YAML::Exception& failure);

}  // namespace tandem::yaml

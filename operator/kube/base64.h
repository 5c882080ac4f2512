#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tandem::kube {

std::string EncodeBase64(std::string_view bytes);

// Passes over white space. Nothing if the rest is not padded base64.
std::optional<std::string> DecodeBase64(std::string_view text);

}  // namespace tandem::kube

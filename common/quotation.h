#pragma once

#include <string>
#include <string_view>

// What an engine says about a request may repeat its prompt or its answer. The client may see that,
// and a log must not.
namespace tandem {

inline constexpr std::string_view kQuotationMark = "; it said: ";

inline std::string WithQuotation(std::string_view summary, std::string_view quotation) {
  return std::string(summary).append(kQuotationMark).append(quotation);
}

// For a message that may have been wrapped in others since.
inline std::string_view WithoutQuotation(std::string_view message) {
  return message.substr(0, message.find(kQuotationMark));
}

}  // namespace tandem

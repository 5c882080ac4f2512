#include "router/openai/text_stream.h"

#include <algorithm>
#include <utility>

#include "common/text.h"

namespace tandem::router {

std::string TextStream::Append(std::string_view bytes) {
  unfinished_character_ += bytes;
  held_ += TakeWholeCharacters(unfinished_character_);
  FindStop();
  const size_t safe = held_.size() - (stopped_ ? 0 : UndecidedBytes());
  std::string text = held_.substr(0, safe);
  held_.erase(0, safe);
  return text;
}

std::string TextStream::Flush() {
  held_ += ToValidUtf8(std::exchange(unfinished_character_, ""));
  FindStop();
  return std::exchange(held_, "");
}

void TextStream::FindStop() {
  size_t first = std::string::npos;
  for (const std::string& stop : stops_) {
    first = std::min(first, held_.find(stop));
  }
  if (first != std::string::npos) {
    held_.resize(first);
    stopped_ = true;
  }
}

size_t TextStream::UndecidedBytes() const {
  for (std::string_view end = held_; !end.empty(); end.remove_prefix(1)) {
    if (std::ranges::any_of(stops_, [end](const auto& stop) { return stop.starts_with(end); })) {
      return end.size();
    }
  }
  return 0;
}

}  // namespace tandem::router

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tandem::router {

// Turns tokens' bytes into text that is safe to send: whole UTF-8 characters, and nothing of a stop
// string. It holds back an end that could still become either.
class TextStream {
 public:
  // The stop strings are valid UTF-8, and not empty.
  explicit TextStream(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  // Neither may be called once the stream has stopped.
  std::string Append(std::string_view bytes);
  // At the end of the tokens: all that was held back.
  std::string Flush();

  [[nodiscard]] bool stopped() const { return stopped_; }

 private:
  // Cuts `held_` at its first stop string, if it has one.
  void FindStop();
  // The length of the longest end of `held_` that starts a stop string.
  [[nodiscard]] size_t UndecidedBytes() const;

  std::vector<std::string> stops_;
  std::string unfinished_character_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace tandem::router

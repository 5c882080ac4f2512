#pragma once

#include <array>
#include <string_view>

namespace tandem {

// A character that a web page, a word processor or an input method puts in place of the ASCII one
// that a file's syntax needs.
struct Lookalike {
  enum class Kind { kSpace, kQuote, kPunctuation };

  std::string_view character;
  Kind kind;
  // Completes "line 3 has".
  std::string_view advice;
};

inline constexpr std::array<Lookalike, 11> kLookalikes = {{
    {"\u00a0", Lookalike::Kind::kSpace, "a no-break space, so type a plain one"},
    {"\u3000", Lookalike::Kind::kSpace, "a full-width space, so type a plain one"},
    {"\u200b", Lookalike::Kind::kSpace, "a zero-width space, so remove it"},
    {"\u2018", Lookalike::Kind::kQuote, "a curly quote, so type a straight one"},
    {"\u2019", Lookalike::Kind::kQuote, "a curly quote, so type a straight one"},
    {"\u201c", Lookalike::Kind::kQuote, "a curly quote, so type a straight one"},
    {"\u201d", Lookalike::Kind::kQuote, "a curly quote, so type a straight one"},
    {"\uff0c", Lookalike::Kind::kPunctuation, "a full-width comma, so type a plain one"},
    {"\uff1a", Lookalike::Kind::kPunctuation, "a full-width colon, so type a plain one"},
    {"\u2013", Lookalike::Kind::kPunctuation, "a dash, so type a hyphen"},
    {"\u2014", Lookalike::Kind::kPunctuation, "a dash, so type a hyphen"},
}};

}  // namespace tandem
